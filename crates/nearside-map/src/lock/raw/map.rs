//! The map without its hasher: locking an entry by its key, and owning the entries.
//!
//! # Invariants
//! - One entry for a key: a key is added only after a lookup has missed it, and twins are compared
//!   (see `shard`). A vacant entry counts, so two threads never both find a key vacant.

use std::mem::{ManuallyDrop, needs_drop};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use nearside_numa::Homes;

use super::cell::Cell;
use super::guard::{Found, Guard};
use super::holder::Holder;
use super::index::Index;
use super::occupant::{Occupant, Vacancy};
use super::rwlock::{Refusal, give_up};
use super::shard::Name;
use super::table::Probe;
use super::waiter::Patience;
use crate::TryReserveError;
use crate::lock::try_result::TryResult;

/// The write lock of a key.
pub(crate) enum Claim<'a, K, V> {
    Occupied(Occupant<'a, K, V>, K),
    Vacant(Vacancy<'a, K, V>),
}

/// Why a first attempt got no guard.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Miss {
    /// No entry has the hash.
    Absent,
    Unsure,
}

/// Every `hash` that its methods take has been spread.
pub(crate) struct RawMap<K, V> {
    pub(super) index: Index<K, V>,
}

impl<K, V> RawMap<K, V> {
    pub(crate) fn new(shards: usize, homes: Homes) -> Self {
        let index = Index::new(shards, homes);
        Self { index }
    }

    /// Waits for the lock of the entry whose key passes `is_key`.
    #[inline(always)]
    pub(crate) fn lock<'a, G: Guard<'a, K, V>>(
        &'a self,
        hash: u64,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<G> {
        match self.lock_at_once(hash, |guard: &G| is_key(guard.key())) {
            (None, Miss::Unsure) => self.wait_for(hash, is_key),
            (guard, _) => guard,
        }
    }

    #[cold]
    #[inline(never)]
    fn wait_for<'a, G: Guard<'a, K, V>>(
        &'a self,
        hash: u64,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<G> {
        self.lock_slowly(hash, is_key, Patience::Park).try_unwrap()
    }

    /// Like `lock`, but it waits for no guard.
    #[inline]
    pub(crate) fn try_lock<'a, G: Guard<'a, K, V>>(
        &'a self,
        hash: u64,
        is_key: impl Fn(&K) -> bool,
    ) -> TryResult<G> {
        match self.lock_at_once(hash, |guard: &G| is_key(guard.key())) {
            (None, Miss::Unsure) => self.lock_slowly(hash, is_key, Patience::Try),
            (guard, _) => guard.map_or(TryResult::Absent, TryResult::Present),
        }
    }

    /// Locks the first entry with the hash, if it is free and passes `is_wanted`.
    #[inline(always)]
    pub(super) fn lock_at_once<'a, G: Guard<'a, K, V>>(
        &'a self,
        hash: u64,
        is_wanted: impl FnOnce(&G) -> bool,
    ) -> (Option<G>, Miss) {
        // Cleanup code would keep it on the stack. What runs meanwhile panics only in a second copy
        // of the crate, before any lock is taken.
        let mut hazard = ManuallyDrop::new(self.index.domain().hazard());
        let digest = self.index.digest(hash);
        // SAFETY: the hazard lasts until the entry is held.
        let table = unsafe { self.index.protect(digest.shard, &mut hazard) };
        let Some(cell) = table.and_then(
            #[inline(always)]
            |it| it.first_at(digest.probe, G::IS_EXCLUSIVE),
        ) else {
            drop(ManuallyDrop::into_inner(hazard));
            return (None, Miss::Absent);
        };
        // SAFETY: it had the tag, and the hazard protects its table.
        let Some(guard) = G::at_once(&unsafe { Found::new(&self.index, hash, cell) }) else {
            give_up(ManuallyDrop::into_inner(hazard));
            return (None, Miss::Unsure);
        };
        let guard = ManuallyDrop::new(guard);
        drop(ManuallyDrop::into_inner(hazard));
        let guard = ManuallyDrop::into_inner(guard);
        if is_wanted(&guard) {
            return (Some(guard), Miss::Unsure);
        }
        give_up(guard);
        (None, Miss::Unsure)
    }

    /// For an entry that is held, biased, moved or beside a twin.
    #[cold]
    #[inline(never)]
    fn lock_slowly<'a, G: Guard<'a, K, V>>(
        &'a self,
        hash: u64,
        is_key: impl Fn(&K) -> bool,
        patience: Patience,
    ) -> TryResult<G> {
        self.search(hash, |found, serial| {
            // A pin is two more writes to a contended line, so a short wait comes before it.
            match G::lock(found, serial, patience.min(Patience::Spin)) {
                Ok(guard) => Ok(is_key(guard.key()).then_some(guard)),
                Err(Refusal::Busy) if !found.has_key(serial, patience, &is_key)? => Ok(None),
                Err(Refusal::Busy) => G::lock(found, serial, patience).map(Some),
                Err(refusal) => Err(refusal),
            }
        })
    }

    /// Offers `lock` each entry with the hash, and its serial, wherever it has moved. It is
    /// `Locked` if `lock` says `Busy`. An entry that is removed meanwhile was absent at that moment.
    pub(super) fn search<'a, G>(
        &'a self,
        hash: u64,
        lock: impl Fn(&Found<'a, K, V>, u32) -> Result<Option<G>, Refusal>,
    ) -> TryResult<G> {
        let (index, digest) = (&self.index, self.index.digest(hash));
        let Probe { position, tag } = digest.probe;
        let follow = |identity| {
            let mut hazard = index.domain().hazard();
            // The mutex also waits for a resize that is under way.
            let mut shard = index.lock(digest.shard);
            let (table, cell) = shard.recall(Name { identity, tag }).ok_or(Refusal::Away)?;
            hazard.protect_table(table.as_ptr());
            drop(shard);
            // SAFETY: the table was kept, under the mutex, when the hazard was published.
            lock(&unsafe { Found::new(index, hash, cell) }, identity.serial)
        };
        let mut hazard = index.domain().hazard();
        // SAFETY: the hazard lasts until the next turn.
        while let Some(table) = unsafe { index.protect(digest.shard, &mut hazard) } {
            let visit = |_, cell: &'a Cell<K, V>| {
                let identity =
                    Some(cell.header().identity()).filter(|it| it.position == position)?;
                // SAFETY: it had the tag, and the hazard protects the table.
                let found = unsafe { Found::new(index, hash, cell) };
                let outcome = match lock(&found, identity.serial) {
                    Err(Refusal::Away) => follow(identity),
                    outcome => outcome,
                };
                (outcome.transpose()).filter(|outcome| !matches!(outcome, Err(Refusal::Removed)))
            };
            match table.find_map(digest.probe, visit) {
                Some(Ok(guard)) => return TryResult::Present(guard),
                Some(Err(Refusal::Busy)) => return TryResult::Locked,
                Some(Err(_)) => {}
                None => break,
            }
        }
        TryResult::Absent
    }

    /// Write-locks `key`, present or not. It returns `None` only if the patience is `Try`.
    #[inline(always)]
    pub(crate) fn claim(&self, hash: u64, key: K, patience: Patience) -> Option<Claim<'_, K, V>>
    where
        K: Eq,
    {
        match self.lock_at_once(hash, |entry: &Occupant<'_, K, V>| *entry.key() == key) {
            (Some(entry), _) => Some(Claim::Occupied(entry, key)),
            (None, miss) => self.claim_slowly(hash, key, patience, miss),
        }
    }

    #[inline(never)]
    fn claim_slowly(
        &self,
        hash: u64,
        mut key: K,
        patience: Patience,
        mut miss: Miss,
    ) -> Option<Claim<'_, K, V>>
    where
        K: Eq,
    {
        let (index, digest, holder) = (&self.index, self.index.digest(hash), Holder::current());
        let (mut added, home) = (None, || index.home(digest.shard));
        loop {
            if miss == Miss::Absent {
                let outcome =
                    (index.lock(digest.shard)).add((digest.probe, key), holder, &mut added, home);
                key = match outcome {
                    Ok(cell) => {
                        // SAFETY: `add` has just returned it.
                        let vacancy = unsafe { Vacancy::new(index, hash, cell, holder) };
                        return Some(Claim::Vacant(vacancy));
                    }
                    Err(key) => key,
                };
            }
            match self.lock_slowly(hash, |other| *other == key, patience) {
                TryResult::Present(guard) => return Some(Claim::Occupied(guard, key)),
                TryResult::Absent => miss = Miss::Absent,
                TryResult::Locked => return None,
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.index.domain().len()
    }

    pub(crate) fn homes(&self) -> Homes {
        self.index.homes
    }

    pub(crate) fn capacity(&self) -> usize {
        let shards = self.index.each_shard();
        shards.map(|(shard, _)| shard.capacity()).sum()
    }

    pub(crate) fn allocated_bytes(&self) -> usize {
        self.index.bytes()
    }

    /// Gives each shard room for its share of `additional` entries, and for the chance of more.
    pub(crate) fn reserve(&self, additional: usize) -> Result<(), TryReserveError> {
        if additional > 0 {
            let share = additional.div_ceil(self.index.shards());
            // Lookups are also faster in a table that is not quite full.
            let share = share.saturating_add((share / 8).max(3 * share.isqrt()));
            (self.index.each_shard())
                .try_for_each(|(mut shard, home)| shard.reserve(share, home))?;
        }
        Ok(())
    }

    pub(crate) fn shrink_to_fit(&self) {
        (self.index.each_shard()).for_each(|(mut shard, home)| shard.shrink_to_fit(home));
        self.index.domain().collect();
    }

    /// Takes out an entry. It has no value if its `Vacancy` was forgotten. `next` is a shard and a
    /// bucket, and starts at zeros.
    ///
    /// # Safety
    /// The strays have been recalled, and the map serves no more lookups.
    #[inline]
    unsafe fn take_next(&mut self, next: &mut (usize, usize)) -> Option<(K, Option<V>)> {
        while next.0 < self.index.shards() {
            // SAFETY: we have the map exclusively.
            let table = unsafe { self.index.table_at_rest(next.0 as u16) };
            let Some(table) = table.filter(|table| next.1 < table.buckets()) else {
                *next = (next.0 + 1, 0);
                continue;
            };
            let Some(cell) = table.take_any(next.1) else {
                next.1 += 1;
                continue;
            };
            // SAFETY: the cell had an entry, and has lost its tag, so that is taken once.
            return Some(unsafe {
                let value = (!cell.header().is_vacant()).then(|| cell.value_place().read());
                (cell.key_place().read(), value)
            });
        }
        None
    }
}

impl<K, V> Drop for RawMap<K, V> {
    /// Drops every entry, and then passes on the first panic, if there was one.
    fn drop(&mut self) {
        self.index.recall_strays();
        let (mut next, mut first_panic) = ((0, 0), None);
        while needs_drop::<(K, V)>()
            // SAFETY: the strays have been recalled, and the map is going.
            && let Some(contents) = unsafe { self.take_next(&mut next) }
        {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| drop(contents))) {
                first_panic.get_or_insert(panic);
            }
        }
        if let Some(panic) = first_panic
            && !std::thread::panicking()
        {
            resume_unwind(panic);
        }
    }
}

/// Moves the entries out of a map.
pub(crate) struct Drain<K, V> {
    map: RawMap<K, V>,
    next: (usize, usize),
    left: usize,
}

impl<K, V> Drain<K, V> {
    pub(crate) fn new(mut map: RawMap<K, V>) -> Self {
        map.index.recall_strays();
        let (next, left) = ((0, 0), map.len());
        Self { map, next, left }
    }
}

impl<K, V> Iterator for Drain<K, V> {
    type Item = (K, V);

    #[inline]
    fn next(&mut self) -> Option<(K, V)> {
        loop {
            // SAFETY: `new` has recalled the strays, and we lend the map to nobody.
            if let (key, Some(value)) = unsafe { self.map.take_next(&mut self.next) }? {
                self.left -= 1;
                return Some((key, value));
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}
