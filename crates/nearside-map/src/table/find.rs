//! Lookups. They write no shared memory, and do not help with a rebuild.

use std::borrow::Borrow;
use std::ptr::{self, NonNull};

use nearside_numa::raw::prefetch;
use nearside_rcu::raw::{ATTEMPTS, Domain};
use nearside_sync::cold;

use super::access::Access;
use super::bucket::{Pointers, Slot, Tag, Word};
use crate::shards::{Changed, Claims, Shard, Shards, slots_in};
use crate::shield::{QUICKLY, SURELY, Shield, Viewed};

/// A live slot, and its entry, which is protected and validated.
pub(super) struct Found<'a, T> {
    /// The index of the bucket.
    pub(super) index: usize,
    pub(super) slot: &'a Slot,
    pub(super) word: Word,
    pub(super) entry: NonNull<T>,
}

/// Protects and validates the entry of a slot that was seen to hold `word`, if it is live and
/// not frozen.
#[inline(always)]
pub(super) fn protect_unfrozen<'a, const MAY_GIVE_UP: bool, T, P: Shield<'a>>(
    slot: &Slot,
    word: Word,
    shield: &mut P,
) -> Option<NonNull<T>> {
    let entry = word.unfrozen_entry::<T>()?;
    let is_protected = shield.protect::<MAY_GIVE_UP>(entry.as_ptr().cast());
    (!P::VALIDATES || is_protected && slot.load() == word).then_some(entry)
}

impl<T, D: Borrow<Domain>> Shards<Pointers<T>, D> {
    /// Protects and validates what is live in a slot of `shard`, which was reached by `hash`.
    #[inline(always)]
    pub(super) fn protect<'a, P: Shield<'a>>(
        &self,
        (shard, hash): (Shard<'_, Pointers<T>>, u64),
        slot: &Slot,
        shield: &mut P,
    ) -> Result<Option<(Word, NonNull<T>)>, Changed> {
        let word = slot.load();
        let Some(entry) = word.entry::<T>() else {
            return Ok(None);
        };
        shield.protect::<SURELY>(entry.as_ptr().cast());
        let is_valid = || match word.is_frozen() {
            false => slot.load() == word,
            true => self.still_serves(shard, hash),
        };
        match !P::VALIDATES || is_valid() {
            true => Ok(Some((word, entry))),
            false => Err(Changed),
        }
    }

    /// Looks through the whole probe. The result is good until the shield protects something else.
    #[inline(always)]
    pub(super) fn search<'a>(
        &self,
        shard: Shard<'a, Pointers<T>>,
        hash: u64,
        eq: &mut impl FnMut(&T) -> bool,
        shield: &mut impl Shield<'a>,
    ) -> Result<Option<Found<'a, T>>, Changed> {
        for (index, bucket) in shard.probe(hash) {
            for slot in slots_in(bucket.named(Tag::of(hash))).map(|slot| &bucket.slots[slot]) {
                if let Some((word, entry)) = self.protect((shard, hash), slot, shield)?
                    // SAFETY: it is protected and validated.
                    && eq(unsafe { entry.as_ref() })
                {
                    return Ok(Some(Found {
                        index,
                        slot,
                        word,
                        entry,
                    }));
                }
            }
        }
        Ok(None)
    }
}

impl<'a, T, P: Shield<'a>, D: Borrow<Domain>> Access<'a, T, P, D> {
    /// The entry with this hash for which `eq` holds.
    #[inline(always)]
    pub(crate) fn find(self, hash: u64, mut eq: impl FnMut(&T) -> bool) -> Option<P::Held<T>> {
        // Nearly every lookup ends at the first matching tag of the first bucket, or finds none.
        if let Some(mut shield) = self.quick_shield()
            // SAFETY: the shield is of this domain, and protects no other table meanwhile.
            && let Ok(shard) = unsafe { self.shards().try_for_read::<QUICKLY>(hash, &mut shield) }
        {
            let bucket = shard?.home(hash);
            let control = bucket.control();
            match bucket.first_match(control, Tag::of(hash)) {
                Some(slot) => {
                    if let Some(entry) = protect_unfrozen::<QUICKLY, _, _>(slot, slot.load(), &mut shield)
                        // SAFETY: it is protected and validated.
                        && eq(unsafe { entry.as_ref() })
                    {
                        // SAFETY: it still is.
                        return Some(unsafe { shield.keep(entry) });
                    }
                }
                None if control.overflow() == 0 => return None,
                None => {}
            }
        }
        cold();
        self.find_slowly(hash, eq)
    }

    #[inline(never)]
    fn find_slowly(self, hash: u64, mut eq: impl FnMut(&T) -> bool) -> Option<P::Held<T>> {
        for _ in 0..ATTEMPTS {
            if let Ok(found) = self.try_find(hash, &mut eq, self.shield()) {
                return found;
            }
        }
        // Nothing can fail under a view, which is what makes a lookup wait-free.
        let domain = self.table.domain();
        let _view = domain.view();
        // SAFETY: the view is open until the entry is held.
        unsafe {
            let entry = self.try_find(hash, &mut eq, Viewed::open(domain)).ok()??;
            Some(P::hold(domain, NonNull::from(entry)))
        }
    }

    /// `shield` is of the table's domain.
    #[inline(always)]
    fn try_find<Q: Shield<'a>>(
        self,
        hash: u64,
        eq: &mut impl FnMut(&T) -> bool,
        mut shield: Q,
    ) -> Result<Option<Q::Held<T>>, Changed> {
        // SAFETY: the shield protects no other table meanwhile, and `search` leaves it on the entry.
        unsafe {
            let Some(shard) = self.shards().try_for_read::<SURELY>(hash, &mut shield)? else {
                return Ok(None);
            };
            let found = self.shards().search(shard, hash, eq, &mut shield)?;
            Ok(found.map(|found| shield.keep(found.entry)))
        }
    }
}

impl<'g, T, D: Borrow<Domain>> Access<'g, T, Viewed<'g>, D> {
    /// Starts to fetch the bucket that a lookup of `hash` will read.
    #[inline(always)]
    pub(crate) fn prefetch_bucket(self, hash: u64) {
        // SAFETY: the shield is of this domain.
        unsafe { self.shards().prefetch(hash, &mut self.shield()) };
    }

    /// Reads that bucket, and starts to fetch the entry that the lookup will read next.
    #[inline(always)]
    pub(crate) fn prefetch_entry(self, hash: u64) {
        // SAFETY: the shield is of this domain, and a view protects every table.
        if let Ok(Some(shard)) = unsafe {
            self.shards()
                .try_for_read::<SURELY>(hash, &mut self.shield())
        } {
            let bucket = shard.home(hash);
            match bucket.first_match(bucket.control(), Tag::of(hash)) {
                Some(slot) => _ = slot.load().entry::<T>().map(|it| prefetch(it.as_ptr())),
                None => prefetch(ptr::from_ref(bucket).wrapping_add(1)),
            }
        }
    }
}
