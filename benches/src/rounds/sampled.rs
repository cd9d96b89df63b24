//! A turn that measures latency as well as throughput.
//!
//! It has three parts, with no pause between them, so that the load on the subject never lets up:
//! a lead-in that brings its data back into the processor's caches, the turn proper, and a part in
//! which single operations are timed. Reading the clock takes longer than many an operation, which
//! is why throughput is not taken from that part.
//!
//! From the gate to the end of the turn, a thread writes only memory of its own.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;

use super::Length;
use super::contender::{CLOCK_INTERVAL, Contender, Lap, Runner};
use super::gate::{Abandoned, Gate};

/// How long the lead-in and the sampling last, as shares of the turn proper.
const LEAD_IN: f64 = 0.25;
const SAMPLING: f64 = 0.5;
/// One operation in this many is timed.
const SAMPLE_EVERY: u64 = 8;
/// The most operations between two readings of the clock.
const LONGEST_BATCH: u64 = 1 << 13;
/// Longer operations are recorded as this many nanoseconds.
const LONGEST_SAMPLE: u64 = 1 << 36;

/// Performs as many operations as it is told.
pub type Batch<'a> = Box<dyn FnMut(u64) + 'a>;

/// How long single operations took, to two significant digits. Each time includes one reading of
/// the clock.
#[derive(Debug)]
pub struct Latencies(Mutex<Histogram<u64>>);

impl Latencies {
    /// The time of a sampled turn, as a multiple of the turn proper.
    pub const TURN: f64 = LEAD_IN + 1.0 + SAMPLING;

    /// The nanoseconds within which this share of the operations finished. `None` if there are
    /// too few samples for any to lie beyond it.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        let histogram = self.0.lock().expect("merging does not panic");
        let beyond = histogram.len() as f64 * (1.0 - share);
        (beyond > 0.999).then(|| histogram.value_at_quantile(share))
    }
}

impl Default for Latencies {
    fn default() -> Self {
        // It grows to fit what is merged into it.
        Self(Mutex::new(Histogram::new(2).expect("the digits are valid")))
    }
}

pub(super) struct Sampled<'a> {
    pub(super) make: Box<dyn Fn(usize) -> Batch<'a> + Sync + 'a>,
    pub(super) latencies: &'a Latencies,
    pub(super) is_timed: fn(usize) -> bool,
}

impl Contender for Sampled<'_> {
    fn runner(&self, thread: usize) -> Runner<'_> {
        let samples = Histogram::new_with_max(LONGEST_SAMPLE, 2).expect("the bounds are valid");
        let mut worker = CachePadded::new(Worker {
            batch: (self.make)(thread),
            samples,
            total: self.latencies,
            is_timed: (self.is_timed)(thread),
            is_warm: false,
        });
        Box::new(move |gate, length| worker.turn(gate, length))
    }
}

struct Worker<'a> {
    batch: Batch<'a>,
    samples: Histogram<u64>,
    total: &'a Latencies,
    is_timed: bool,
    is_warm: bool,
}

impl Worker<'_> {
    fn turn(&mut self, gate: &Gate, length: Length) -> Result<Lap, Abandoned> {
        let Length::Time(time) = length else {
            panic!("a sampled turn lasts for a time");
        };
        let opened = gate.start()?;
        let start = opened + time.mul_f64(LEAD_IN);
        let end = start + time.mul_f64(1.0 + SAMPLING);
        let is_warm = std::mem::replace(&mut self.is_warm, true);
        if !is_warm || !self.is_timed {
            self.work(opened, if is_warm { end..end } else { start..start });
            return Ok(Lap::default());
        }
        let operations = self.work(opened, start..start + time);
        self.sample_until(end);
        Ok(Lap {
            operations,
            elapsed: time,
        })
    }

    /// Works from `before` until `window` has ended, and returns the operations that fell in it.
    ///
    /// A batch across an edge counts in part. A thread that is slow, or off its CPU when the window
    /// ends, therefore does not lengthen the turn for the others.
    fn work(&mut self, mut before: Instant, window: Range<Instant>) -> f64 {
        // Starting small bounds the overrun if the other threads slow this one down.
        let (mut operations, mut size) = (0.0, 1);
        loop {
            (self.batch)(size);
            let now = Instant::now();
            let inside = (now.min(window.end)).saturating_duration_since(before.max(window.start));
            if !inside.is_zero() {
                operations += size as f64 * inside.div_duration_f64(now - before);
            }
            if now >= window.end {
                return operations;
            }
            size = next_size(size, now - before);
            before = now;
        }
    }

    fn sample_until(&mut self, deadline: Instant) {
        loop {
            (self.batch)(SAMPLE_EVERY - 1);
            let before = Instant::now();
            (self.batch)(1);
            let after = Instant::now();
            let nanos = (after - before).as_nanos() as u64;
            self.samples.saturating_record(nanos);
            if after >= deadline {
                return;
            }
        }
    }
}

fn next_size(size: u64, took: Duration) -> u64 {
    if took < CLOCK_INTERVAL / 2 {
        (size * 2).min(LONGEST_BATCH)
    } else if took > CLOCK_INTERVAL * 2 {
        size.div_ceil(2)
    } else {
        size
    }
}

/// A worker is dropped when its race is over, so the merging disturbs no turn.
impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if let Ok(mut total) = self.total.0.lock() {
            total.add(&self.samples).expect("the total grows to fit");
        }
    }
}
