//! What each kind of lock lends of an entry.
//!
//! The read and the write guard have two words, so they travel in registers. A larger one is copied
//! through the stack, which stalls, and keeps one lookup's cache misses from overlapping the next's.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::cell::Cell;
use super::header::Header;
use super::index::Index;
use super::rwlock::{Lock, ReadLock, Refusal, WriteLock};
use super::waiter::Patience;

/// A cell with the right hash, on its way to being locked.
pub(crate) struct Found<'a, K, V> {
    index: &'a Index<K, V>,
    hash: u64,
    cell: &'a Cell<K, V>,
}

impl<'a, K, V> Found<'a, K, V> {
    /// # Safety
    /// The cell has had the tag of `hash`, in a table of its shard of `index`. A hazard protects the
    /// table until the result's last use.
    #[inline]
    pub(super) unsafe fn new(index: &'a Index<K, V>, hash: u64, cell: &'a Cell<K, V>) -> Self {
        Self { index, hash, cell }
    }

    /// The map, and the hash that was looked up.
    #[inline]
    pub(super) fn origin(&self) -> (&'a Index<K, V>, u64) {
        (self.index, self.hash)
    }

    #[inline]
    fn lock(&self) -> Lock<'a> {
        // SAFETY: tags follow starts. The hazard keeps the table for now, and held entries stay.
        unsafe { Lock::new(self.cell.as_ptr(), &self.index.locks) }
    }

    /// Tests the key, even if a writer holds the entry.
    pub(super) fn has_key(
        &self,
        serial: u32,
        patience: Patience,
        is_key: impl FnOnce(&K) -> bool,
    ) -> Result<bool, Refusal> {
        let _pin = self.lock().pin_key(serial, patience)?;
        // SAFETY: pinned keys stay.
        Ok(is_key(unsafe { self.cell.key() }))
    }
}

/// A way to lock an entry.
pub(crate) trait Guard<'a, K, V>: Sized {
    const IS_EXCLUSIVE: bool;

    /// Locks whichever entry the cell has, if that needs no waiting and no second try.
    fn at_once(found: &Found<'a, K, V>) -> Option<Self>;

    /// Locks the entry with this serial.
    fn lock(found: &Found<'a, K, V>, serial: u32, patience: Patience) -> Result<Self, Refusal>;

    fn key(&self) -> &K;

    fn header(&self) -> &Header;
}

/// A read-locked entry, which has a value.
pub(crate) struct ReadGuard<'a, K, V> {
    lock: ReadLock<'a>,
    lends: PhantomData<(&'a K, &'a V)>,
}

impl<'a, K, V> Guard<'a, K, V> for ReadGuard<'a, K, V> {
    const IS_EXCLUSIVE: bool = false;

    #[inline(always)]
    fn at_once(found: &Found<'a, K, V>) -> Option<Self> {
        let (lock, lends) = (found.lock().read_at_once()?, PhantomData);
        Some(Self { lock, lends })
    }

    fn lock(found: &Found<'a, K, V>, serial: u32, patience: Patience) -> Result<Self, Refusal> {
        let (lock, lends) = (found.lock().read(serial, patience)?, PhantomData);
        Ok(Self { lock, lends })
    }

    #[inline]
    fn key(&self) -> &K {
        self.pair().0
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: held entries stay.
        unsafe { self.lock.header().as_ref() }
    }
}

impl<'a, K, V> ReadGuard<'a, K, V> {
    #[inline]
    pub(crate) fn pair(&self) -> (&K, &V) {
        // SAFETY: held entries stay, a vacant one is never unlocked, and the lock excludes writers.
        unsafe {
            let cell = Cell::<K, V>::of(self.lock.header());
            (cell.key(), cell.value())
        }
    }

    #[inline]
    pub(crate) fn try_map<T: ?Sized>(
        self,
        select: impl FnOnce(&V) -> Option<&T>,
    ) -> Result<ReadPart<'a, K, V, T>, Self> {
        match select(self.pair().1).map(NonNull::from) {
            Some(part) => Ok(ReadPart::new(self, part)),
            None => Err(self),
        }
    }
}

/// A write-locked entry, which has a value.
pub(crate) struct WriteGuard<'a, K, V> {
    lock: WriteLock<'a>,
    lends: PhantomData<(&'a mut K, &'a mut V)>,
}

// SAFETY: it can exchange the key and the value, while others read the key.
unsafe impl<K: Send + Sync, V: Send> Send for WriteGuard<'_, K, V> {}

impl<'a, K, V> Guard<'a, K, V> for WriteGuard<'a, K, V> {
    const IS_EXCLUSIVE: bool = true;

    #[inline(always)]
    fn at_once(found: &Found<'a, K, V>) -> Option<Self> {
        found.lock().write_at_once().map(Self::new)
    }

    fn lock(found: &Found<'a, K, V>, serial: u32, patience: Patience) -> Result<Self, Refusal> {
        found.lock().write(serial, patience).map(Self::new)
    }

    #[inline]
    fn key(&self) -> &K {
        // SAFETY: only this guard can move the key, and it is borrowed.
        unsafe { self.cell().key() }
    }

    #[inline]
    fn header(&self) -> &Header {
        self.cell().header()
    }
}

impl<'a, K, V> WriteGuard<'a, K, V> {
    #[inline]
    pub(super) fn new(lock: WriteLock<'a>) -> Self {
        let lends = PhantomData;
        Self { lock, lends }
    }

    #[inline]
    pub(super) fn into_lock(self) -> WriteLock<'a> {
        self.lock
    }

    /// The cell, which lasts until the lock is released or the cell is freed.
    #[inline]
    pub(super) fn cell(&self) -> &'a Cell<K, V> {
        // SAFETY: held entries stay.
        unsafe { Cell::of(self.lock.header()) }
    }

    #[inline]
    pub(crate) fn pair(&self) -> (&K, &V) {
        // SAFETY: there is a value, and only this guard, which is borrowed, can change it.
        (self.key(), unsafe { self.cell().value() })
    }

    #[inline]
    pub(crate) fn pair_mut(&mut self) -> (&K, &mut V) {
        self.lock.adopt();
        // SAFETY: there is a value, and the lock and the borrow exclude all others from it.
        (self.key(), unsafe { &mut *self.cell().value_place() })
    }

    #[inline]
    pub(crate) fn downgrade(self) -> ReadGuard<'a, K, V> {
        let (lock, lends) = (self.lock.downgrade(), PhantomData);
        ReadGuard { lock, lends }
    }

    #[inline]
    pub(crate) fn try_map<T: ?Sized>(
        mut self,
        select: impl FnOnce(&mut V) -> Option<&mut T>,
    ) -> Result<WritePart<'a, K, V, T>, Self> {
        match select(self.pair_mut().1).map(NonNull::from) {
            Some(part) => Ok(WritePart::new(self, part)),
            None => Err(self),
        }
    }

    /// Exchanges the key for an equal one.
    pub(crate) fn replace_key(&mut self, key: K) -> K {
        let cell = self.cell();
        // SAFETY: the seal excludes pins, the lock readers, and the borrow this guard's loans.
        (self.lock).with_key_sealed(|| unsafe { cell.key_place().replace(key) })
    }
}

/// A read-locked entry, and a part of its value.
pub(crate) struct ReadPart<'a, K, V, T: ?Sized> {
    guard: ReadGuard<'a, K, V>,
    /// Borrowed from the value, which does not move with the guard.
    part: NonNull<T>,
    /// `T` must outlive `'a`, or a further `try_map` could forget what it borrows.
    lends: PhantomData<&'a T>,
}

// SAFETY: it is a guard and a `&T`.
unsafe impl<K: Sync, V: Sync, T: ?Sized + Sync> Send for ReadPart<'_, K, V, T> {}
// SAFETY: as above.
unsafe impl<K: Sync, V: Sync, T: ?Sized + Sync> Sync for ReadPart<'_, K, V, T> {}

impl<'a, K, V, T: ?Sized> ReadPart<'a, K, V, T> {
    fn new(guard: ReadGuard<'a, K, V>, part: NonNull<T>) -> Self {
        let lends = PhantomData;
        Self { guard, part, lends }
    }

    pub(crate) fn pair(&self) -> (&K, &T) {
        // SAFETY: it was borrowed from the value under this guard, which is still held.
        (self.guard.key(), unsafe { self.part.as_ref() })
    }

    pub(crate) fn try_map<U: ?Sized>(
        self,
        select: impl FnOnce(&T) -> Option<&U>,
    ) -> Result<ReadPart<'a, K, V, U>, Self> {
        match select(self.pair().1).map(NonNull::from) {
            Some(part) => Ok(ReadPart::new(self.guard, part)),
            None => Err(self),
        }
    }
}

/// A write-locked entry, and a part of its value.
pub(crate) struct WritePart<'a, K, V, T: ?Sized> {
    /// Its value is not touched again, as `part` borrows that.
    guard: WriteGuard<'a, K, V>,
    part: NonNull<T>,
    /// As in `ReadPart`, and it is invariant in `T`.
    lends: PhantomData<&'a mut T>,
}

// SAFETY: it is a guard and a `&mut T`.
unsafe impl<K: Send + Sync, V: Send, T: ?Sized + Send> Send for WritePart<'_, K, V, T> {}
// SAFETY: a shared one lends only `&K` and `&T`.
unsafe impl<K: Sync, V, T: ?Sized + Sync> Sync for WritePart<'_, K, V, T> {}

impl<'a, K, V, T: ?Sized> WritePart<'a, K, V, T> {
    fn new(guard: WriteGuard<'a, K, V>, part: NonNull<T>) -> Self {
        Self {
            guard,
            part,
            lends: PhantomData,
        }
    }

    pub(crate) fn pair(&self) -> (&K, &T) {
        // SAFETY: it was borrowed from the value under this guard, which is still held.
        (self.guard.key(), unsafe { self.part.as_ref() })
    }

    pub(crate) fn pair_mut(&mut self) -> (&K, &mut T) {
        self.guard.lock.adopt();
        // SAFETY: as in `pair`, and that borrow was exclusive, as this one is.
        (self.guard.key(), unsafe { self.part.as_mut() })
    }

    pub(crate) fn try_map<U: ?Sized>(
        mut self,
        select: impl FnOnce(&mut T) -> Option<&mut U>,
    ) -> Result<WritePart<'a, K, V, U>, Self> {
        match select(self.pair_mut().1).map(NonNull::from) {
            Some(part) => Ok(WritePart::new(self.guard, part)),
            None => Err(self),
        }
    }
}
