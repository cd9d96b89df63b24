//! The operations on words, without types or a hash function.
//!
//! A write takes effect at the exchange on the key's slot.
//!
//! Progress: `get` is wait-free, and writes are lock-free. Models: `map_words`.

use std::ptr;

use nearside_numa::Homes;
use nearside_numa::raw::prefetch_to_write;
use nearside_rcu::raw::{ATTEMPTS, Domain, Hazard};
use nearside_sync::atomic::Ordering;
use nearside_sync::cold;

use super::bucket::Words;
use super::pair::{self, Pair};
use super::value::{Stored, free_box};
use crate::error::TryReserveError;
use crate::shards::{Changed, Claims, Cursor, Goal, Shard, Shards, slots_in};
use crate::shield::{QUICKLY, SURELY, Shield, Viewed};

/// What to do with a key, given its value.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Keep,
    Set(u64),
    Remove,
}

pub(super) struct WordTable {
    pub(super) shards: Shards<Words>,
}

/// A live slot. Any box of its value is protected.
struct Found<'a> {
    /// The index of the bucket.
    index: usize,
    pair: &'a Pair,
    word: Stored,
    value: u64,
}

/// What the first bucket of a probe tells at a glance.
enum Glance<'a> {
    /// The key is in this slot with this value, which is inline.
    Present(&'a Pair, u64),
    Absent,
    Unclear,
}

#[inline(always)]
fn glance(shard: Shard<'_, Words>, key: u64, hash: u64) -> Glance<'_> {
    let bucket = shard.home(hash);
    let pair = bucket.candidate(key);
    let [found, word] = pair.load();
    if found == key {
        return match Stored(word).is_inline() {
            true => Glance::Present(pair, word),
            false => Glance::Unclear,
        };
    }
    // ORDERING: Acquire pairs with the Release in `Words::change_overflow`, as in `Words::overflow`.
    match ptr::eq(pair, bucket.last()) && shard.home_count_apart(hash).load(Ordering::Acquire) == 0
    {
        true => Glance::Absent,
        false => Glance::Unclear,
    }
}

impl WordTable {
    pub(super) fn new(capacity: usize, homes: Homes) -> Result<Self, TryReserveError> {
        pair::detect();
        let shards = Shards::new(Domain::for_memory(size_of::<u64>()), homes);
        shards.allocate(capacity)?;
        Ok(Self { shards })
    }

    #[inline(always)]
    pub(super) fn domain(&self) -> &Domain {
        self.shards.domain()
    }

    #[inline(always)]
    fn quick_hazard(&self) -> Option<Hazard<'_>> {
        // SAFETY: a hazard needs no view.
        unsafe { Hazard::open_quickly(self.domain()) }
    }

    #[inline(always)]
    pub(super) fn get(&self, key: u64, hash: u64) -> Option<u64> {
        if let Some(mut hazard) = self.quick_hazard()
            // SAFETY: the hazard is of this domain, and outlives the shard.
            && let Ok(shard) = unsafe { self.shards.try_for_read::<QUICKLY>(hash, &mut hazard) }
        {
            match glance(shard?, key, hash) {
                Glance::Present(_, value) => return Some(value),
                Glance::Absent => return None,
                Glance::Unclear => {}
            }
        }
        cold();
        self.get_slowly(key, hash)
    }

    #[inline(never)]
    fn get_slowly(&self, key: u64, hash: u64) -> Option<u64> {
        for _ in 0..ATTEMPTS {
            if let Ok(value) = self.try_get(key, hash, self.domain().hazard()) {
                return value;
            }
        }
        // Nothing can fail under a view, which is what makes a lookup wait-free.
        let _view = self.domain().view();
        // SAFETY: the view is open throughout.
        let shield = unsafe { Viewed::open(self.domain()) };
        self.try_get(key, hash, shield).ok()?
    }

    /// `shield` is of this domain.
    #[inline(always)]
    fn try_get<'a>(
        &'a self,
        key: u64,
        hash: u64,
        mut shield: impl Shield<'a>,
    ) -> Result<Option<u64>, Changed> {
        // SAFETY: the shield outlives the shard.
        let Some(shard) = (unsafe { self.shards.try_for_read::<SURELY>(hash, &mut shield) })?
        else {
            return Ok(None);
        };
        Ok(self
            .search(shard, key, hash, &mut shield)?
            .map(|it| it.value))
    }

    /// Starts to fetch the bucket that a lookup of `hash` will read.
    #[inline(always)]
    pub(super) fn prefetch(&self, hash: u64) {
        // SAFETY: the hazard is of this domain.
        unsafe { self.shards.prefetch(hash, &mut self.domain().hazard()) };
    }

    /// Looks through the whole probe.
    #[inline(always)]
    fn search<'a>(
        &self,
        shard: Shard<'a, Words>,
        key: u64,
        hash: u64,
        shield: &mut impl Shield<'a>,
    ) -> Result<Option<Found<'a>>, Changed> {
        for (index, bucket) in shard.probe(hash) {
            for pair in slots_in(bucket.named(key)).map(|slot| &bucket.pairs[slot]) {
                let [found, word] = pair.load();
                let word = Stored(word);
                if found == key && word.is_live() {
                    let value = self.read((shard, hash), pair, [key, word.0], shield)?;
                    return Ok(Some(Found {
                        index,
                        pair,
                        word,
                        value,
                    }));
                }
            }
        }
        Ok(None)
    }

    /// The value of a slot that was `seen` live in `shard`, which was reached by `hash`.
    #[inline(always)]
    fn read<'a, P: Shield<'a>>(
        &self,
        (shard, hash): (Shard<'_, Words>, u64),
        pair: &Pair,
        seen: [u64; 2],
        shield: &mut P,
    ) -> Result<u64, Changed> {
        let word = Stored(seen[1]);
        if let Some(cell) = word.as_box().filter(|_| P::VALIDATES) {
            shield.protect::<SURELY>(cell.as_ptr());
            let is_valid = match word.is_frozen() {
                false => pair.load() == seen,
                true => self.shards.still_serves(shard, hash),
            };
            if !is_valid {
                return Err(Changed);
            }
        }
        // SAFETY: the shield protects the shard, and any box has been validated.
        Ok(unsafe { word.value() })
    }

    /// Applies `decide` to the key's value atomically, and returns the value that it last saw.
    /// Unless `may_insert`, an absent key is left alone without asking.
    #[inline(always)]
    pub(super) fn change(
        &self,
        (key, hash): (u64, u64),
        may_insert: bool,
        mut decide: impl FnMut(Option<u64>) -> Change,
        rehash: impl Fn(u64) -> u64 + Copy,
    ) -> Option<u64> {
        // A decision that could not be carried out here, with the value that it was for.
        let decided = if let Some(mut hazard) = self.quick_hazard()
            // SAFETY: the hazard is of this domain, and outlives the shard.
            && let Some(shard) = unsafe { self.shards.try_for_write::<QUICKLY>(hash, &mut hazard) }
        {
            prefetch_to_write(shard.home(hash));
            match glance(shard, key, hash) {
                Glance::Present(pair, old) => match decide(Some(old)) {
                    Change::Keep => return Some(old),
                    Change::Set(new) if Stored(new).is_inline() && pair.exchange(key, old, new) => {
                        return Some(old);
                    }
                    Change::Remove if self.remove(pair, key, Stored(old), || {}) => {
                        return Some(old);
                    }
                    change => Some((Some(old), change)),
                },
                Glance::Absent if !may_insert => return None,
                Glance::Absent => match decide(None) {
                    Change::Set(new) if self.insert(shard, key, hash, new, rehash) => return None,
                    change => Some((None, change)),
                },
                Glance::Unclear => None,
            }
        } else {
            None
        };
        cold();
        self.change_slowly((key, hash), may_insert, decided, decide, rehash)
    }

    #[inline(never)]
    fn change_slowly(
        &self,
        (key, hash): (u64, u64),
        may_insert: bool,
        mut decided: Option<(Option<u64>, Change)>,
        mut decide: impl FnMut(Option<u64>) -> Change,
        rehash: impl Fn(u64) -> u64 + Copy,
    ) -> Option<u64> {
        while may_insert || self.shards.is_allocated() {
            let mut hazard = self.domain().hazard();
            // SAFETY: the hazard is of this domain, and outlives the shard.
            let shard = unsafe { self.shards.for_write(hash, &mut hazard) };
            let found = match self.search(shard, key, hash, &mut hazard) {
                Ok(Some(found)) if found.word.is_frozen() => {
                    self.shards
                        .rebuild(shard, Goal::Help, &|(key, _)| rehash(key));
                    continue;
                }
                Ok(None) if !may_insert => break,
                Ok(found) => found,
                Err(Changed) => continue,
            };
            let old = found.as_ref().map(|found| found.value);
            let earlier = decided.filter(|&(value, _)| value == old);
            let (_, change) = *decided.insert(earlier.unwrap_or_else(|| (old, decide(old))));
            let is_done = match (&found, change) {
                (_, Change::Keep) | (None, Change::Remove) => true,
                (None, Change::Set(new)) => self.insert(shard, key, hash, new, rehash),
                (Some(found), Change::Set(new)) => self.publish(new, hash, |new| {
                    found.pair.exchange(key, found.word.0, new.0)
                }),
                (Some(found), Change::Remove) => {
                    let steps = shard.steps_to(hash, found.index);
                    self.remove(found.pair, key, found.word, || shard.count_out(hash, steps))
                }
            };
            drop(hazard);
            if is_done {
                if let Some(found) = found.filter(|_| !matches!(change, Change::Keep)) {
                    // SAFETY: our exchange took it out.
                    unsafe { self.retire(found.word) };
                }
                return old;
            }
        }
        None
    }

    /// Encodes `value` for `store`, and frees any box again unless that succeeds.
    #[inline(always)]
    fn publish(&self, value: u64, hash: u64, store: impl FnOnce(Stored) -> bool) -> bool {
        let new = Stored::new(value, || self.shards.homes.of_hash(hash));
        let is_stored = store(new);
        if !is_stored && let Some(cell) = new.as_box() {
            // SAFETY: it was not published.
            unsafe { free_box(cell.as_ptr()) };
        }
        is_stored
    }

    /// One attempt to free a slot. `count_out` runs if it succeeds.
    #[inline(always)]
    fn remove(&self, pair: &Pair, key: u64, word: Stored, count_out: impl FnOnce()) -> bool {
        let is_removed = pair.exchange(key, word.0, Stored::FREED.0);
        if is_removed {
            count_out();
            self.domain().add_len(-1);
        }
        is_removed
    }

    /// Retires the box of a word, if it has one.
    ///
    /// # Safety
    /// The caller's exchange has taken the word out of its slot.
    #[inline]
    unsafe fn retire(&self, word: Stored) {
        if let Some(cell) = word.as_box() {
            // SAFETY: it was in that one slot, and freeing it touches nothing else.
            unsafe { self.domain().retire(cell, free_box, 1) };
        }
    }

    /// One attempt to insert a key that was found absent.
    #[inline(never)]
    fn insert(
        &self,
        shard: Shard<'_, Words>,
        key: u64,
        hash: u64,
        value: u64,
        rehash: impl Fn(u64) -> u64,
    ) -> bool {
        let commit = |bucket: &Words, slot: usize, claim: Stored| {
            self.publish(value, hash, |new| {
                bucket.pairs[slot].exchange_value(claim.0, new.0)
            })
        };
        match shard.insert(hash, key, |_, _, _| true, commit) {
            Ok(true) => {
                self.domain().add_len(1);
                return true;
            }
            Ok(false) => {}
            Err(goal) => self.shards.rebuild(shard, goal, &|(key, _)| rehash(key)),
        }
        false
    }

    /// Replaces `entries` by those of the next shard of a walk, or returns `None` at its end.
    pub(super) fn copy_next(
        &self,
        cursor: &mut Cursor,
        entries: &mut Vec<(u64, u64)>,
        rehash: &impl Fn(u64) -> u64,
    ) -> Option<()> {
        let from = cursor.hash()?;
        'shard: loop {
            entries.clear();
            let mut hazard = self.domain().hazard();
            // SAFETY: the hazard is of this domain, and outlives the shard.
            let Some(shard) = (unsafe { self.shards.for_read(from, &mut hazard) }) else {
                *cursor = Cursor::END;
                return None;
            };
            for bucket in shard.buckets() {
                for pair in slots_in(bucket.live()).map(|slot| &bucket.pairs[slot]) {
                    while let seen = pair.load()
                        && Stored(seen[1]).is_live()
                    {
                        match self.read((shard, from), pair, seen, &mut hazard) {
                            Ok(value) => entries.push((seen[0], value)),
                            Err(Changed) if Stored(seen[1]).is_frozen() => continue 'shard,
                            Err(Changed) => continue,
                        }
                        break;
                    }
                }
            }
            if shard.first_hash() < from {
                // The walk has been through a part of it, as another shard.
                entries.retain(|&(key, _)| rehash(key) >= from);
            }
            cursor.pass(shard);
            return Some(());
        }
    }

    /// Removes every entry, slot by slot.
    pub(super) fn clear(&self, rehash: &impl Fn(u64) -> u64) {
        let clear_shard = |shard: Shard<'_, Words>| {
            for (index, bucket) in shard.buckets_to_write() {
                for pair in slots_in(bucket.live()).map(|slot| &bucket.pairs[slot]) {
                    while let [key, word] = pair.load()
                        && Stored(word).is_live()
                    {
                        if Stored(word).is_frozen() {
                            return Some(Goal::Help);
                        }
                        let hash = rehash(key);
                        let count_out = || shard.count_out(hash, shard.steps_to(hash, index));
                        if self.remove(pair, key, Stored(word), count_out) {
                            // SAFETY: our exchange took it out.
                            unsafe { self.retire(Stored(word)) };
                            break;
                        }
                    }
                }
            }
            None
        };
        (self.shards.reshape(&|(key, _)| rehash(key), clear_shard))
            .unwrap_or_else(|error| error.abort());
    }
}

impl Drop for WordTable {
    fn drop(&mut self) {
        self.shards.drain(|(_, word)| {
            if let Some(cell) = word.as_box() {
                // SAFETY: we own the table, and each box is in one live word.
                unsafe { free_box(cell.as_ptr()) };
            }
        });
    }
}
