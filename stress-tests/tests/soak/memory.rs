//! Resident memory over a run. The heap maps its own segments, so no allocator's count would do.

use std::sync::Mutex;
use std::{fmt, fs};

const MIB: f64 = (1 << 20) as f64;

/// What the threads' stacks and their caches of free memory can add from one moment to another.
const ALLOWANCE: f64 = 16.0 * MIB;

/// Readings at even numbers of steps, so that a pause of the process counts for nothing.
pub struct Readings(Mutex<Series>);

struct Series {
    bytes: Vec<f64>,
    /// It doubles whenever there are many readings, so that they do not grow either.
    interval: u64,
    peak: f64,
}

impl Default for Readings {
    fn default() -> Self {
        Self(Mutex::new(Series {
            bytes: Vec::new(),
            interval: 1_000,
            peak: 0.0,
        }))
    }
}

/// Not counting the pages of files, such as the program's own.
fn resident_bytes() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mut lines = status.lines();
    let field = lines
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    field.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

impl Readings {
    pub fn take_if_due(&self, steps: u64) {
        let Ok(mut series) = self.0.try_lock() else {
            return;
        };
        if steps / series.interval <= series.bytes.len() as u64 {
            return;
        }
        let (bytes, due) = (resident_bytes(), steps / series.interval);
        series.peak = series.peak.max(bytes);
        series.bytes.resize(due as usize, bytes);
        if series.bytes.len() >= 2_000 {
            series.bytes = series.bytes.iter().copied().step_by(2).collect();
            series.interval *= 2;
        }
    }

    /// The median of each fifth of the run.
    fn medians(&self) -> [f64; 5] {
        let bytes = &self.0.lock().unwrap().bytes;
        let mut fifths = bytes.chunks_exact(bytes.len() / 5);
        std::array::from_fn(|_| {
            let mut fifth = fifths.next().unwrap().to_vec();
            fifth.sort_by(f64::total_cmp);
            fifth[fifth.len() / 2]
        })
    }

    /// Whether the last fifth is within a tenth of the second, and the allowance. In the first, the
    /// structures fill.
    pub fn are_flat(&self) -> bool {
        let [_, second, .., last] = self.medians();
        last <= second * 1.1 + ALLOWANCE
    }
}

impl fmt::Display for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let medians = self.medians().map(|bytes| bytes / MIB);
        let peak = self.0.lock().unwrap().peak / MIB;
        write!(
            f,
            "resident MiB by fifths: {medians:.1?}, and {peak:.1} at most"
        )
    }
}
