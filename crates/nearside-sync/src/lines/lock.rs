//! Locks that report each write of their word, and that wait in the model instead of the kernel.
//!
//! The word is taken to be a lock's first byte: std puts the value last, since it may be unsized.
//! Accesses to the value are not reported. Nothing is ever poisoned.

use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::ptr;
use std::sync::{self, LockResult, PoisonError, TryLockError, TryLockResult};
use std::time::Duration;

use super::{Access, Site, observer};
use crate::lock::unless_busy;

/// A lock's word, with the place in the source that is using it.
#[derive(Clone, Copy, Debug)]
struct Word {
    address: usize,
    site: Site,
}

impl Word {
    #[track_caller]
    fn of<L>(lock: &L) -> Self {
        Self {
            address: ptr::from_ref(lock).addr(),
            site: Location::caller(),
        }
    }

    fn write(self) {
        if let Some(observer) = observer() {
            observer.access(Access::Write, self.address, 1, self.site);
        }
    }

    fn wake(self, most: usize) {
        if let Some(observer) = observer() {
            observer.wake(self.address, most);
        }
    }

    /// In a model, repeats `attempt` after each release. Elsewhere it calls `block`.
    fn acquire<G>(
        self,
        attempt: impl Fn() -> TryLockResult<G>,
        block: impl FnOnce() -> LockResult<G>,
    ) -> G {
        let Some(observer) = observer() else {
            return block().unwrap_or_else(PoisonError::into_inner);
        };
        loop {
            self.write();
            if let Some(guard) = unless_busy(attempt()) {
                return guard;
            }
            observer.wait(self.address, None);
        }
    }
}

/// Reports a release when it is dropped, and wakes this many waiters.
#[derive(Debug)]
struct Release(Word, usize);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.write();
        self.0.wake(self.1);
    }
}

/// The fields drop in order, and no other thread runs between the waking and the unlocking.
#[derive(Debug)]
pub struct Guard<'a, L, G> {
    _release: Release,
    inner: G,
    lock: &'a L,
}

pub type MutexGuard<'a, T> = Guard<'a, Mutex<T>, sync::MutexGuard<'a, T>>;
pub type RwLockReadGuard<'a, T> = Guard<'a, RwLock<T>, sync::RwLockReadGuard<'a, T>>;
pub type RwLockWriteGuard<'a, T> = Guard<'a, RwLock<T>, sync::RwLockWriteGuard<'a, T>>;

impl<'a, L, G> Guard<'a, L, G> {
    fn new(lock: &'a L, inner: G, word: Word, wakes: usize) -> Self {
        Self {
            _release: Release(word, wakes),
            inner,
            lock,
        }
    }
}

impl<L, G: Deref> Deref for Guard<'_, L, G> {
    type Target = G::Target;

    fn deref(&self) -> &G::Target {
        &self.inner
    }
}

impl<L, G: DerefMut> DerefMut for Guard<'_, L, G> {
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.inner
    }
}

#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let word = Word::of(self);
        let inner = word.acquire(|| self.0.try_lock(), || self.0.lock());
        Ok(Guard::new(self, inner, word, 1))
    }

    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let word = Word::of(self);
        word.write();
        let inner = unless_busy(self.0.try_lock()).ok_or(TryLockError::WouldBlock)?;
        Ok(Guard::new(self, inner, word, 1))
    }

    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        self.0.get_mut()
    }
}

#[derive(Debug, Default)]
#[repr(transparent)]
pub struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }

    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let word = Word::of(self);
        let inner = word.acquire(|| self.0.try_read(), || self.0.read());
        Ok(Guard::new(self, inner, word, 1))
    }

    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let word = Word::of(self);
        let inner = word.acquire(|| self.0.try_write(), || self.0.write());
        Ok(Guard::new(self, inner, word, usize::MAX))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    pub const fn new() -> Self {
        Self(sync::Condvar::new())
    }

    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        Ok(self.wait_for(guard, None).0)
    }

    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        Ok(self.wait_for(guard, Some(limit)))
    }

    #[track_caller]
    fn wait_for<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Option<Duration>,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let Some(observer) = observer() else {
            let waited = (self.0).wait_timeout(guard.inner, limit.unwrap_or(Duration::MAX));
            let (inner, result) = waited.unwrap_or_else(PoisonError::into_inner);
            let guard = Guard { inner, ..guard };
            return (guard, WaitTimeoutResult(result.timed_out()));
        };
        let mutex = guard.lock;
        drop(guard);
        let woken = observer.wait(Word::of(self).address, limit);
        let guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
        (guard, WaitTimeoutResult(!woken))
    }

    #[track_caller]
    pub fn notify_one(&self) {
        drop(Release(Word::of(self), 1));
        self.0.notify_one();
    }

    #[track_caller]
    pub fn notify_all(&self) {
        drop(Release(Word::of(self), usize::MAX));
        self.0.notify_all();
    }
}
