//! Resident memory over a run. The heap maps its own segments, so no allocator's count would do.
//!
//! A thread that loses its core inside a guard holds up reclaiming, so garbage comes in waves that
//! are as high as the scheduler is unfair, and glibc keeps what it got for the highest. A leak is
//! what raises the troughs between them. So the measure is the least resident memory in a stretch of
//! the run, and glibc is asked to return its free pages first. nearside's own heap is not.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, fs, thread};

use nearside::rcu::pending;

const MIB: f64 = (1 << 20) as f64;

/// What the threads' stacks and their caches of free memory can add from one moment to another.
const ALLOWANCE_MIB: f64 = 16.0;

/// Readings by the count of batches, so that a pause of the process counts for nothing.
pub struct Readings {
    batches: AtomicU64,
    /// How many readings are under way.
    readers: AtomicU64,
    taken: Mutex<Vec<Reading>>,
}

struct Reading {
    /// The count when it was due. It may be taken later, which can hide a trough but not fake one.
    batches: u64,
    resident_mib: f64,
    garbage: f64,
}

/// Not counting the pages of files, such as the program's own.
fn resident_mib() -> f64 {
    #[cfg(all(target_env = "gnu", not(nearside_sanitize)))]
    // SAFETY: both take numbers, and touch only the allocator's settings and free memory.
    unsafe {
        // Trimming skips the tops of the threads' arenas. Unless it is set, the size from which
        // those are returned rises with the largest block that has been freed.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10);
        libc::malloc_trim(0);
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let field = status.lines().find_map(|it| it.strip_prefix("RssAnon:"));
    let kib: f64 = field
        .unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse()
        .unwrap();
    kib * 1024.0 / MIB
}

impl Readings {
    pub fn new() -> Self {
        // If it cannot be read, that should fail now, when no thread is waiting for a reading.
        resident_mib();
        Self {
            batches: AtomicU64::new(0),
            readers: AtomicU64::new(0),
            taken: Mutex::default(),
        }
    }

    /// Counts a batch, and returns how many there have been. Readings thin out as the run goes on,
    /// so that they take no memory to speak of.
    pub fn count_batch(&self) -> u64 {
        let batches = self.batches.fetch_add(1, Relaxed) + 1;
        if batches.is_multiple_of((batches / 256).next_power_of_two().max(32)) {
            self.readers.fetch_add(1, Relaxed);
            let reading = Reading {
                resident_mib: resident_mib(),
                garbage: pending() as f64,
                batches,
            };
            self.readers.fetch_sub(1, Relaxed);
            self.taken.lock().unwrap().push(reading);
        }
        // A reading is slow, and a short run could be over before it is done.
        while self.readers.load(Relaxed) != 0 {
            thread::sleep(Duration::from_millis(1));
        }
        batches
    }

    pub fn batches(&self) -> u64 {
        self.batches.load(Relaxed)
    }

    /// The given quantile of `measure`, in each fifth of the run.
    fn by_fifths(&self, quantile: f64, measure: fn(&Reading) -> f64) -> [f64; 5] {
        let (taken, end) = (self.taken.lock().unwrap(), self.batches() + 1);
        [0, 1, 2, 3, 4].map(|nth| {
            let fifth = taken.iter().filter(|it| it.batches * 5 / end == nth);
            let mut values: Vec<_> = fifth.map(measure).collect();
            values.sort_by(f64::total_cmp);
            values[((values.len() - 1) as f64 * quantile) as usize]
        })
    }

    /// Whether the last fifth is within a tenth of the second, and the allowance. In the first, the
    /// structures fill.
    pub fn are_flat(&self) -> bool {
        let [_, second, .., last] = self.by_fifths(0.0, |it| it.resident_mib);
        last <= second * 1.1 + ALLOWANCE_MIB
    }
}

impl fmt::Display for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "in each fifth of the run:")?;
        for (name, quantile) in [("at least", 0.0), ("as a median", 0.5), ("at most", 1.0)] {
            let resident = self.by_fifths(quantile, |it| it.resident_mib);
            let garbage = self.by_fifths(quantile, |it| it.garbage);
            writeln!(f, "{resident:8.1?} MiB resident {name}")?;
            writeln!(f, "{garbage:8.0?} objects retired {name}")?;
        }
        Ok(())
    }
}
