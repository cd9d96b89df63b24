//! Writes: finding a key's slot, and one attempt to change it.
//!
//! A write takes effect at the exchange on its slot.

use std::borrow::Borrow;
use std::ptr::NonNull;

use nearside_numa::raw::{NodeBox, prefetch_to_write};
use nearside_rcu::raw::{Domain, Hazard};

use super::access::{Access, by_pointer};
use super::bucket::{Pointers, Slot, Tag, Word};
use super::find::protect_unfrozen;
use crate::shards::{Goal, Shard, slots_in};
use crate::shield::{SURELY, Shield, Viewed};

/// Where a key is or would go, as of one moment.
pub(crate) struct Spot<'a, T, P, D: Borrow<Domain> = Domain> {
    access: Access<'a, T, P, D>,
    /// Protects the shard, and the entry if there is one.
    shield: P,
    shard: Shard<'a, Pointers<T>>,
    hash: u64,
    occupant: Option<Occupant<'a, T>>,
}

/// An entry that was not stored, and the one that had been located in its place.
pub(crate) type Refused<T, H> = (NodeBox<T>, Option<H>);

/// The slot of a key that is present. It was not frozen.
struct Occupant<'a, T> {
    slot: &'a Slot,
    entry: NonNull<T>,
    /// How far it is from the first bucket of its probe.
    steps: usize,
}

/// # Safety
/// `entry` came from a `NodeBox<T>`, and nobody can reach it any more.
unsafe fn drop_entry<T>(entry: *mut ()) {
    // SAFETY: the caller owns it.
    drop(unsafe { NodeBox::from_raw(NonNull::new_unchecked(entry.cast::<T>())) });
}

/// The address that the table will hold for `fresh`, and the box again.
fn address_of<T>(fresh: NodeBox<T>) -> (NonNull<T>, NodeBox<T>) {
    let entry = fresh.into_raw();
    // SAFETY: it has just come from a box.
    (entry, unsafe { NodeBox::from_raw(entry) })
}

impl<'a, T: Send + Sync, P: Shield<'a>, D: Borrow<Domain>> Access<'a, T, P, D> {
    /// Finds the spot for the key that has this hash and for which `eq` holds. `rehash` is for
    /// rebuilding the shard, if that must come first.
    #[inline(always)]
    pub(crate) fn locate(
        self,
        hash: u64,
        mut eq: impl FnMut(&T) -> bool,
        rehash: &impl Fn(&T) -> u64,
    ) -> Spot<'a, T, P, D> {
        match self.locate_quickly(hash, &mut eq) {
            Some(spot) => spot,
            None => self.locate_slowly(hash, eq, rehash),
        }
    }

    /// The spot, if the first matching tag of the first bucket settles it, as it nearly always does.
    #[inline(always)]
    pub(super) fn locate_quickly(
        self,
        hash: u64,
        eq: impl FnOnce(&T) -> bool,
    ) -> Option<Spot<'a, T, P, D>> {
        let mut shield = self.shield();
        // SAFETY: the shield is of this domain, and stays with the shard.
        let shard = unsafe { self.shards().try_for_write::<SURELY>(hash, &mut shield) }?;
        let bucket = shard.home(hash);
        prefetch_to_write(bucket);
        let control = bucket.control();
        let Some(slot) = bucket.first_match(control, Tag::of(hash)) else {
            return match control.overflow() {
                0 => Some(self.spot(shield, shard, hash, None)),
                _ => None,
            };
        };
        let (entry, steps) = (
            protect_unfrozen::<SURELY, _, _>(slot, slot.load(), &mut shield)?,
            0,
        );
        // SAFETY: it is protected and validated.
        if !eq(unsafe { entry.as_ref() }) {
            return None;
        }
        Some(self.spot(shield, shard, hash, Some(Occupant { slot, entry, steps })))
    }

    #[inline(always)]
    fn spot(
        self,
        shield: P,
        shard: Shard<'a, Pointers<T>>,
        hash: u64,
        occupant: Option<Occupant<'a, T>>,
    ) -> Spot<'a, T, P, D> {
        Spot {
            access: self,
            shield,
            shard,
            hash,
            occupant,
        }
    }

    #[inline(never)]
    pub(super) fn locate_slowly(
        self,
        hash: u64,
        mut eq: impl FnMut(&T) -> bool,
        rehash: &impl Fn(&T) -> u64,
    ) -> Spot<'a, T, P, D> {
        loop {
            let (shards, mut shield) = (self.shards(), self.shield());
            // SAFETY: the shield is of this domain, and stays with the shard.
            let shard = unsafe { shards.for_write(hash, &mut shield) };
            match shards.search(shard, hash, &mut eq, &mut shield) {
                Ok(Some(found)) if found.word.is_frozen() => {
                    shards.rebuild(shard, Goal::Help, &by_pointer(rehash));
                }
                Ok(found) => {
                    let occupant = found.map(|found| Occupant {
                        slot: found.slot,
                        entry: found.entry,
                        steps: shard.steps_to(hash, found.index),
                    });
                    return self.spot(shield, shard, hash, occupant);
                }
                Err(_) => {}
            }
        }
    }

    /// One attempt to insert `new` in a shard that the caller protects. Nothing that can panic comes
    /// after it is published.
    #[inline(never)]
    fn insert(
        self,
        shard: Shard<'_, Pointers<T>>,
        hash: u64,
        new: NonNull<T>,
        same_key: impl Fn(&T, &T) -> bool,
        rehash: impl Fn(&T) -> u64,
    ) -> bool {
        let may_be_ours = |bucket: &Pointers<T>, slot: usize, word| {
            let mut shield = self.shield();
            let entry = protect_unfrozen::<SURELY, _, _>(&bucket.slots[slot], word, &mut shield);
            // SAFETY: the one is still the caller's, and the other is protected and validated.
            entry.is_none_or(|entry| unsafe { same_key(new.as_ref(), entry.as_ref()) })
        };
        let commit = |bucket: &Pointers<T>, slot: usize, claim| {
            bucket.slots[slot].exchange(claim, Word::live(new))
        };
        match shard.insert(hash, Tag::of(hash), may_be_ours, commit) {
            Ok(true) => {
                self.table.domain().add_len(1);
                return true;
            }
            Ok(false) => {}
            Err(goal) => self.shards().rebuild(shard, goal, &by_pointer(&rehash)),
        }
        false
    }

    /// Whether there are shards. A removal need not make the first.
    #[inline(always)]
    pub(crate) fn is_allocated(self) -> bool {
        self.shards().is_allocated()
    }
}

impl<'g, T, D: Borrow<Domain>> Spot<'g, T, Viewed<'g>, D> {
    /// The entry, for as long as the guard lives.
    #[inline(always)]
    pub(crate) fn lend(&self) -> Option<&'g T> {
        // SAFETY: the view keeps whatever was found under it.
        (self.occupant.as_ref()).map(|it| unsafe { it.entry.as_ref() })
    }
}

impl<'a, T: Send + Sync, P: Shield<'a>, D: Borrow<Domain>> Spot<'a, T, P, D> {
    /// The entry, if the key is present.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: the shield protects it.
        (self.occupant.as_ref()).map(|it| unsafe { it.entry.as_ref() })
    }

    /// Changes nothing, and keeps the entry.
    #[inline(always)]
    pub(crate) fn keep(self) -> Option<P::Held<T>> {
        let entry = self.occupant?.entry;
        // SAFETY: the shield protects it.
        Some(unsafe { self.shield.keep(entry) })
    }

    /// Stores an entry with the key that was located, and returns the one that it replaced.
    /// `same_key` and `rehash` are for an insert, which may have to look again or to make room.
    ///
    /// # Errors
    /// If another write came first. Gives `fresh` back, with the entry that had been located.
    #[expect(clippy::type_complexity, reason = "either way there may be an entry")]
    #[inline(always)]
    pub(crate) fn store(
        self,
        fresh: NodeBox<T>,
        same_key: impl Fn(&T, &T) -> bool,
        rehash: impl Fn(&T) -> u64,
    ) -> Result<Option<P::Held<T>>, Refused<T, P::Held<T>>> {
        let (new, fresh) = address_of(fresh);
        let is_stored = match &self.occupant {
            Some(old) => old.slot.exchange(Word::live(old.entry), Word::live(new)),
            None => (self.access).insert(self.shard, self.hash, new, same_key, rehash),
        };
        if !is_stored {
            return Err((fresh, self.keep()));
        }
        fresh.into_raw();
        let Some(old) = self.occupant else {
            return Ok(None);
        };
        // SAFETY: our exchange took it out of its one slot, and entries are `Send` and static.
        Ok(Some(unsafe {
            self.shield.keep_and_retire(old.entry, drop_entry::<T>)
        }))
    }

    /// Like [`store`](Self::store), and keeps the new entry too.
    #[inline(always)]
    #[expect(
        clippy::type_complexity,
        reason = "it is that of `store`, with one more entry"
    )]
    pub(crate) fn store_and_keep(
        self,
        fresh: NodeBox<T>,
        same_key: impl Fn(&T, &T) -> bool,
        rehash: impl Fn(&T) -> u64,
    ) -> Result<(Option<P::Held<T>>, P::Held<T>), Refused<T, P::Held<T>>> {
        let ((new, fresh), mut shield) = (address_of(fresh), self.access.shield());
        shield.protect::<SURELY>(new.as_ptr().cast());
        let old = self.store(fresh, same_key, rehash)?;
        // SAFETY: it was protected before anyone else could reach it.
        Ok((old, unsafe { shield.keep(new) }))
    }

    /// Removes the entry, if there is one, and returns it.
    ///
    /// # Errors
    /// If another write came first. Returns the entry that had been located.
    #[inline(always)]
    pub(crate) fn remove(self) -> Result<Option<P::Held<T>>, P::Held<T>> {
        let Some(Occupant { slot, entry, steps }) = self.occupant else {
            return Ok(None);
        };
        // SAFETY: the shield protects it. If our exchange takes it out of its one slot, it is ours
        // to retire, and entries are `Send` and static.
        unsafe {
            if !slot.exchange(Word::live(entry), Word::free(Tag::of(self.hash))) {
                return Err(self.shield.keep(entry));
            }
            self.shard.count_out(self.hash, steps);
            self.access.table.domain().add_len(-1);
            Ok(Some(self.shield.keep_and_retire(entry, drop_entry::<T>)))
        }
    }
}

impl<'a, T: Send + Sync, D: Borrow<Domain>> Access<'a, T, Hazard<'a>, D> {
    /// Removes every entry, slot by slot. It reads only those that may be outside their first
    /// bucket, to hash them.
    pub(crate) fn clear(self, rehash: &impl Fn(&T) -> u64) {
        let (shards, domain) = (self.shards(), self.table.domain());
        let clear_shard = |shard: Shard<'_, Pointers<T>>| {
            for (index, bucket) in shard.buckets_to_write() {
                for slot in slots_in(bucket.live()) {
                    let mut hazard = self.shield();
                    let entry = loop {
                        let (slot, tag) = (&bucket.slots[slot], || bucket.control().tag(slot));
                        let word = slot.load();
                        if word.is_frozen() {
                            return Some(Goal::Help);
                        } else if word.entry::<T>().is_none() {
                            break None;
                        }
                        let Some(entry) = protect_unfrozen::<SURELY, _, _>(slot, word, &mut hazard)
                        else {
                            continue;
                        };
                        // SAFETY: it is protected and validated.
                        let hash = (shard.may_hold_overflow(index))
                            .then(|| rehash(unsafe { entry.as_ref() }));
                        if slot.exchange(word, Word::free(tag())) {
                            hash.inspect(|&hash| {
                                shard.count_out(hash, shard.steps_to(hash, index))
                            });
                            break Some(entry);
                        }
                    };
                    drop(hazard);
                    if let Some(entry) = entry {
                        domain.add_len(-1);
                        // SAFETY: our exchange took it out of its one slot, and entries are `Send` and static.
                        unsafe { domain.retire(entry.cast(), drop_entry::<T>, 1) };
                    }
                }
            }
            None
        };
        (shards.reshape(&by_pointer(rehash), clear_shard)).unwrap_or_else(|error| error.abort());
        domain.collect();
    }
}
