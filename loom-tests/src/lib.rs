//! What the loom models share. The models are in `tests/`; `cargo loom` runs them.

#![cfg(loom)]

mod hashing;
mod quarantine;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use loom::cell::UnsafeCell;

pub use hashing::{Placed, PlacedHasher};

/// Checks every execution of `body` that has at most `preemptions` preemptions.
/// `LOOM_MAX_PREEMPTIONS` overrides that bound.
pub fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = builder.max_branches.max(20_000);
    let body = Arc::new(body);
    for theirs_first in [false, true] {
        THEIRS_FIRST.set(theirs_first);
        let body = body.clone();
        builder.check(move || {
            LIVES.take();
            quarantine::release();
            body();
        });
        if !USED_BOTH.take() {
            break;
        }
    }
}

std::thread_local! {
    static USED_BOTH: Cell<bool> = const { Cell::new(false) };
    static THEIRS_FIRST: Cell<bool> = const { Cell::new(false) };
    /// Keeps every `Life` until the next execution, so that a stale reader finds the mark.
    /// All of a model's threads run on one real thread and share this list.
    static LIVES: RefCell<Vec<Arc<Life>>> = const { RefCell::new(Vec::new()) };
}

/// Whether a payload is alive. Its drop writes the cell, so loom reports any read that is not
/// ordered before the drop, even in an execution where the read happens to come first.
#[derive(Debug)]
struct Life(UnsafeCell<bool>);

// SAFETY: loom runs one thread at a time, and fails the model on accesses that could race.
unsafe impl Sync for Life {}

impl Life {
    fn get(&self) -> bool {
        // SAFETY: see the `Sync` implementation.
        self.0.with(|alive| unsafe { *alive })
    }
}

/// A value that fails the model if it is read before it is published, read during or after its
/// drop, or dropped twice.
#[derive(Debug)]
pub struct Payload {
    value: u64,
    life: Arc<Life>,
}

impl Payload {
    /// Makes a live payload.
    pub fn new(value: u64) -> Self {
        let life = Arc::new(Life(UnsafeCell::new(true)));
        LIVES.with_borrow_mut(|lives| lives.push(life.clone()));
        Self { value, life }
    }

    /// Reads the value.
    pub fn get(&self) -> u64 {
        assert!(self.life.get(), "read after drop");
        self.value
    }

    /// Returns a handle that outlives the payload.
    pub fn witness(&self) -> Witness {
        Witness(self.life.clone())
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: see the `Sync` implementation of `Life`.
            let was_alive = self
                .life
                .0
                .with_mut(|alive| unsafe { alive.replace(false) });
            assert!(was_alive, "dropped twice");
        }
    }
}

/// Tells whether a [`Payload`] has been dropped.
#[derive(Clone, Debug)]
pub struct Witness(Arc<Life>);

impl Witness {
    /// Whether the drop has happened. A drop that races with this call fails the model.
    pub fn is_dropped(&self) -> bool {
        !self.0.get()
    }
}

/// Runs `theirs` on a new thread and `ours` on this one, and returns both results.
///
/// Loom remembers only the last access to an atomic, so it can miss a race between a load and
/// another thread's load and store. [`model`] therefore starts once with each side first.
pub fn both<S: 'static, A: 'static, B>(
    shared: &Arc<S>,
    theirs: impl FnOnce(&S) -> A + 'static,
    ours: impl FnOnce(&S) -> B,
) -> (A, B) {
    let handle = shared.clone();
    let thread = loom::thread::spawn(move || theirs(&handle));
    USED_BOTH.set(true);
    if THEIRS_FIRST.get() {
        loom::thread::yield_now();
    }
    let ours = ours(shared);
    (thread.join().unwrap(), ours)
}
