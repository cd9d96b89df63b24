//! Locks that ignore poisoning.
//!
//! A panic in user code must leave a structure usable, so each critical section keeps its own
//! invariants while unwinding, and a poisoned lock has nothing to report.

use std::sync::{PoisonError, TryLockError, TryLockResult};
use std::time::Duration;

use crate::const_unless_loom;
use crate::imp::sync;
pub use crate::imp::sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

pub(crate) fn unless_busy<G>(attempt: TryLockResult<G>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// A mutual-exclusion lock.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    const_unless_loom! {
        /// Wraps `value`, unlocked.
        pub fn new(value: T) -> Self {
            Self(sync::Mutex::new(value))
        }
    }

    /// Waits for the lock.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the lock if it is free.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        unless_busy(self.0.try_lock())
    }

    /// Borrows the value without locking.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A reader-writer lock.
#[derive(Debug, Default)]
pub struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    const_unless_loom! {
        /// Wraps `value`, unlocked.
        pub fn new(value: T) -> Self {
            Self(sync::RwLock::new(value))
        }
    }

    /// Waits for shared access.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for exclusive access.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A condition variable for [`Mutex`].
#[derive(Debug, Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    const_unless_loom! {
        /// Makes a condition variable that nobody waits on.
        pub fn new() -> Self {
            Self(sync::Condvar::new())
        }
    }

    /// Unlocks, waits for a notification or a spurious wake-up, and locks again.
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.0.wait(guard).unwrap_or_else(PoisonError::into_inner)
    }

    /// Like [`wait`](Self::wait), for `limit` at most. The flag tells whether the time ran out,
    /// which under loom it never does.
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Duration,
    ) -> (MutexGuard<'a, T>, bool) {
        let (guard, result) = self
            .0
            .wait_timeout(guard, limit)
            .unwrap_or_else(PoisonError::into_inner);
        (guard, result.timed_out())
    }

    /// Wakes one waiter.
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes every waiter.
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
