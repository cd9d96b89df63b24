//! Write-locked entries that can be removed, with a value and without.

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use super::guard::{Found, Guard, WriteGuard};
use super::header::Header;
use super::holder::Holder;
use super::index::Index;
use super::rwlock::{Lock, Refusal, WriteLock};
use super::waiter::Patience;

/// A write guard that knows its map.
pub(crate) struct Occupant<'a, K, V> {
    guard: WriteGuard<'a, K, V>,
    index: &'a Index<K, V>,
    /// The hash that was looked up. It has the entry's shard, but perhaps not its tag.
    hash: u64,
}

impl<'a, K, V> Guard<'a, K, V> for Occupant<'a, K, V> {
    const IS_EXCLUSIVE: bool = true;

    #[inline(always)]
    fn at_once(found: &Found<'a, K, V>) -> Option<Self> {
        let (guard, (index, hash)) = (WriteGuard::at_once(found)?, found.origin());
        Some(Self { guard, index, hash })
    }

    fn lock(found: &Found<'a, K, V>, serial: u32, patience: Patience) -> Result<Self, Refusal> {
        let (guard, (index, hash)) = (WriteGuard::lock(found, serial, patience)?, found.origin());
        Ok(Self { guard, index, hash })
    }

    #[inline]
    fn key(&self) -> &K {
        self.guard.key()
    }

    #[inline]
    fn header(&self) -> &Header {
        self.guard.header()
    }
}

impl<'a, K, V> Occupant<'a, K, V> {
    #[inline]
    pub(crate) fn pair(&self) -> (&K, &V) {
        self.guard.pair()
    }

    #[inline]
    pub(crate) fn pair_mut(&mut self) -> (&K, &mut V) {
        self.guard.pair_mut()
    }

    pub(crate) fn replace_key(&mut self, key: K) -> K {
        self.guard.replace_key(key)
    }

    #[inline]
    pub(crate) fn into_guard(self) -> WriteGuard<'a, K, V> {
        self.guard
    }

    /// Passes the value through `change`. If that panics, it has consumed the value, and the entry
    /// is removed.
    pub(crate) fn alter(self, change: impl FnOnce(&K, V) -> V) {
        /// The entry while `change` has its value, which still counts in the map's length.
        struct Lent<'a, K, V>(Option<Vacancy<'a, K, V>>);

        impl<K, V> Drop for Lent<'_, K, V> {
            fn drop(&mut self) {
                if let Some(vacancy) = &self.0 {
                    vacancy.0.index.domain().add_len(-1);
                }
            }
        }

        let cell = self.guard.cell();
        let mut lent = Lent(Some(Vacancy(ManuallyDrop::new(self))));
        // SAFETY: we hold the lock. The value is written back, or else the `Vacancy` removes the
        // entry without touching it. Nobody can forget that, so the word need not say vacant.
        unsafe {
            let value = change(cell.key(), cell.value_place().read());
            cell.value_place().write(value);
        }
        drop(lent.0.take().map(Vacancy::into_occupant));
    }

    #[inline]
    pub(crate) fn remove(self) -> (K, V) {
        self.index.domain().add_len(-1);
        // SAFETY: we hold the lock, and nobody gets it after `take_out`.
        let value = unsafe { self.guard.cell().value_place().read() };
        (self.take_out(), value)
    }

    /// Removes the entry, whose value is gone, and returns its key.
    #[inline]
    fn take_out(self) -> K {
        let (cell, digest) = (self.guard.cell(), self.index.digest(self.hash));
        self.guard.into_lock().remove();
        // SAFETY: `remove` has waited for the pins, and allows no more. A removed entry counts as
        // held until its cell is freed.
        let key = unsafe { cell.key_place().read() };
        let mut shard = self.index.lock(digest.shard);
        shard.remove(shard.name_of(cell));
        key
    }
}

/// A write-locked entry without a value. It is removed unless it gets one.
pub(crate) struct Vacancy<'a, K, V>(ManuallyDrop<Occupant<'a, K, V>>);

impl<'a, K, V> Vacancy<'a, K, V> {
    /// # Safety
    /// `Shard::add` has just returned `cell` for this index, hash and holder.
    #[inline]
    pub(super) unsafe fn new(
        index: &'a Index<K, V>,
        hash: u64,
        cell: NonNull<Header>,
        holder: Holder,
    ) -> Self {
        // SAFETY: it was started as vacant and locked, and held entries stay.
        let lock = unsafe { WriteLock::of_vacant(Lock::new(cell, &index.locks), holder) };
        let guard = WriteGuard::new(lock);
        Self(ManuallyDrop::new(Occupant { guard, index, hash }))
    }

    #[inline]
    fn into_occupant(self) -> Occupant<'a, K, V> {
        // SAFETY: the original is forgotten.
        unsafe { ptr::read(&*ManuallyDrop::new(self).0) }
    }

    #[inline]
    pub(crate) fn key(&self) -> &K {
        self.0.key()
    }

    #[inline]
    pub(crate) fn fill(self, value: V) -> Occupant<'a, K, V> {
        // First, because it panics in another copy of the crate.
        self.0.index.domain().add_len(1);
        let Occupant { guard, index, hash } = self.into_occupant();
        // SAFETY: we hold the lock, and there is no value to drop.
        unsafe { guard.cell().value_place().write(value) };
        let mut lock = guard.into_lock();
        lock.mark_filled();
        let guard = WriteGuard::new(lock);
        Occupant { guard, index, hash }
    }

    pub(crate) fn into_key(self) -> K {
        self.into_occupant().take_out()
    }
}

impl<K, V> Drop for Vacancy<'_, K, V> {
    fn drop(&mut self) {
        // SAFETY: this is the field's last use.
        drop(unsafe { ManuallyDrop::take(&mut self.0) }.take_out());
    }
}
