//! Values whose misuse fails a model.

use std::cell::RefCell;
use std::sync::Arc;

use loom::cell::UnsafeCell;
use nearside_testkit::Cells;

std::thread_local! {
    /// Keeps every `Life` until the next execution, so that a stale reader finds the mark.
    /// All of a model's threads run on one real thread and share this list.
    static LIVES: RefCell<Vec<Arc<Life>>> = const { RefCell::new(Vec::new()) };
}

/// Frees the marks of the last execution.
pub(crate) fn forget_all() {
    LIVES.take();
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
        // Loom dates a cell's making at the thread's last operation, which may have been a release
        // that another thread has seen. A write gets a date of its own.
        life.0.with_mut(|_| ());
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

impl Clone for Payload {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        // SAFETY: see the `Sync` implementation of `Life`.
        let was_alive = (self.life.0).with_mut(|alive| unsafe { alive.replace(false) });
        assert!(was_alive, "dropped twice");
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

/// A container whose only place has a payload of 0.
pub fn one_value() -> (Cells<Payload>, Witness) {
    let (cells, payload) = (Cells::new(1), Payload::new(0));
    let witness = payload.witness();
    cells.set(0, Some(payload));
    (cells, witness)
}

/// Stands for data that is not atomic: a write that is not ordered with another access fails the
/// model.
#[derive(Debug, Default)]
pub struct Plain(UnsafeCell<()>);

// SAFETY: the cell holds no data.
unsafe impl Sync for Plain {}

impl Plain {
    /// Reads it.
    #[track_caller]
    pub fn read(&self) {
        self.0.with(|_| ());
    }

    /// Writes it.
    #[track_caller]
    pub fn write(&self) {
        self.0.with_mut(|_| ());
    }
}
