//! What a worker thread does in one contender's turn.

use std::marker::PhantomData;
use std::sync::RwLock;
use std::time::{Duration, Instant};

use super::Length;
use super::gate::{Abandoned, Gate};

/// Reading the clock costs about 25 ns, so it is read about this rarely.
pub(super) const CLOCK_INTERVAL: Duration = Duration::from_micros(50);

/// One thread's part of a turn.
#[derive(Clone, Copy, Default)]
pub(super) struct Lap {
    pub(super) operations: f64,
    /// The time that they took, from the common start.
    pub(super) elapsed: Duration,
}

impl Lap {
    pub(super) fn since(start: Instant, operations: u64) -> Self {
        let elapsed = start.elapsed();
        Self {
            operations: operations as f64,
            elapsed,
        }
    }
}

/// Runs one thread's part of a turn each time it is called.
pub(super) type Runner<'a> = Box<dyn FnMut(&Gate, Length) -> Result<Lap, Abandoned> + 'a>;

pub(super) trait Contender: Sync {
    /// Called once on each worker thread.
    fn runner(&self, thread: usize) -> Runner<'_>;

    /// Called on the race's own thread before each turn.
    fn set_up(&self) {}

    /// Called on the race's own thread after each turn.
    fn tear_down(&self) {}
}

/// Calls a closure over and over until the turn is up.
pub(super) struct Repeated<M, F> {
    pub(super) make: M,
    pub(super) made: PhantomData<fn() -> F>,
}

impl<M, F> Contender for Repeated<M, F>
where
    M: Fn(usize) -> F + Sync,
    F: FnMut() -> u64,
{
    fn runner(&self, thread: usize) -> Runner<'_> {
        let mut work = (self.make)(thread);
        Box::new(move |gate, length| {
            let start = gate.start()?;
            let operations = match length {
                Length::Calls(calls) => repeat(&mut work, calls),
                Length::Time(time) => repeat_until(&mut work, start + time),
            };
            Ok(Lap::since(start, operations))
        })
    }
}

/// The timed loop. It stays out of line so that a profile names each contender's copy.
#[inline(never)]
fn repeat(work: &mut impl FnMut() -> u64, calls: u64) -> u64 {
    let mut operations = 0;
    for _ in 0..calls {
        operations += work();
    }
    operations
}

fn repeat_until(work: &mut impl FnMut() -> u64, deadline: Instant) -> u64 {
    let (mut operations, mut calls) = (0, 1u64);
    let mut before = Instant::now();
    loop {
        operations += repeat(work, calls);
        let now = Instant::now();
        if now >= deadline {
            return operations;
        }
        if now - before < CLOCK_INTERVAL {
            calls = (calls * 2).min(1 << 20);
        }
        before = now;
    }
}

/// Builds a subject off the clock, works on it once on every thread, and drops it off the clock.
pub(super) struct Fresh<S, B, W> {
    pub(super) subject: RwLock<Option<S>>,
    pub(super) build: B,
    pub(super) work: W,
}

impl<S, B, W> Contender for Fresh<S, B, W>
where
    S: Send + Sync,
    B: Fn() -> S + Sync,
    W: Fn(&S, usize) -> u64 + Sync,
{
    fn runner(&self, thread: usize) -> Runner<'_> {
        Box::new(move |gate, _| {
            let subject = self.subject.read().map_err(|_| Abandoned)?;
            let subject = subject.as_ref().expect("it is set up before each turn");
            let start = gate.start()?;
            let operations = (self.work)(subject, thread);
            Ok(Lap::since(start, operations))
        })
    }

    fn set_up(&self) {
        *self.subject.write().expect("no turn has panicked") = Some((self.build)());
    }

    fn tear_down(&self) {
        *self.subject.write().expect("no turn has panicked") = None;
    }
}
