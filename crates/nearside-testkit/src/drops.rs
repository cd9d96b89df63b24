//! Values that show when they are dropped.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// Counts the values that it has made and that are not dropped yet.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<AtomicUsize>);

impl Census {
    /// A new value, which is alive until it is dropped.
    pub fn value(&self, number: u64) -> Counted {
        self.0.fetch_add(1, SeqCst);
        Counted {
            number,
            check: !number,
            census: self.clone(),
        }
    }

    /// How many values have been made or cloned, and not dropped.
    pub fn alive(&self) -> usize {
        self.0.load(SeqCst)
    }
}

/// A number that its [`Census`] counts. It panics if it is read or dropped after a drop.
#[derive(Debug)]
pub struct Counted {
    number: u64,
    check: u64,
    census: Census,
}

impl Counted {
    /// The number.
    pub fn get(&self) -> u64 {
        assert_eq!(self.check, !self.number, "read after drop");
        self.number
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        self.census.value(self.get())
    }
}

impl PartialEq for Counted {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Counted {}

impl Hash for Counted {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get().hash(state);
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.check = self.get();
        // Keeps the store, which is otherwise dead.
        std::hint::black_box(&*self);
        self.census.0.fetch_sub(1, SeqCst);
    }
}

/// Runs a closure when dropped.
pub struct OnDrop(Mutex<Option<Box<dyn FnOnce() + Send>>>);

/// A value whose destructor is `action`.
pub fn on_drop(action: impl FnOnce() + Send + 'static) -> OnDrop {
    OnDrop(Mutex::new(Some(Box::new(action))))
}

impl fmt::Debug for OnDrop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("OnDrop")
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.get_mut().unwrap().take().unwrap()();
    }
}
