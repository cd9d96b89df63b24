//! The operations on words, without types or a hash function.
//!
//! A write takes effect at the exchange on the key's value word.
//!
//! Progress: `get` is wait-free, and writes are lock-free. Models: `map_words`.

use nearside_numa::Homes;
use nearside_rcu::Guard;

use super::bucket::{UNCLAIMED, Words};
use super::value::{Stored, ValueWord};
use crate::hint::{cold, prefetch, prefetch_to_write};
use crate::shards::{Bucket, Cursor, Goal, Shard, Shards};

/// What to do with a key, given its value.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Keep,
    Set(u64),
    Remove,
}

pub(super) struct WordTable {
    pub(super) shards: Shards<Words>,
    /// The value for the key `UNCLAIMED`. It is never frozen.
    apart: ValueWord,
}

impl WordTable {
    pub(super) fn new(homes: Homes) -> Self {
        Self {
            shards: Shards::new(homes),
            apart: ValueWord::absent(),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, key: u64, hash: u64, guard: &Guard) -> Option<u64> {
        let word = if key == UNCLAIMED {
            cold();
            &self.apart
        } else {
            let shard = self.shards.for_read(hash, guard)?;
            match shard.home(hash).find(key) {
                // SAFETY: it is loaded inside the guard.
                Some(word) => return unsafe { word.load().value() },
                None if shard.home(hash).is_full() => search(shard, key, hash)?,
                None => return None,
            }
        };
        // SAFETY: as above.
        unsafe { word.load().value() }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, hash: u64, guard: &Guard) {
        if let Some(shard) = self.shards.for_read(hash, guard) {
            prefetch(shard.home(hash));
        }
    }

    /// Applies `decide` to the key's value atomically, and returns the value that it last saw.
    /// Unless `may_insert`, an absent key is left alone without asking.
    #[inline(always)]
    pub(super) fn change(
        &self,
        (key, hash): (u64, u64),
        may_insert: bool,
        mut decide: impl FnMut(Option<u64>) -> Change,
        rehash: &impl Fn(u64) -> u64,
        guard: &Guard,
    ) -> Option<u64> {
        if !may_insert && key != UNCLAIMED && !self.shards.is_allocated() {
            return None;
        }
        loop {
            let word = self.locate(key, hash, may_insert, rehash, guard)?;
            let seen = word.load();
            if seen.is_frozen() {
                self.help(word, key, hash, rehash, guard);
                continue;
            }
            // SAFETY: it was loaded inside the guard.
            let old = unsafe { seen.value() };
            let new = match (old.is_some() || may_insert).then(|| decide(old))? {
                Change::Keep => return old,
                Change::Set(value) => Stored::new(value, || self.shards.homes.of_hash(hash)),
                Change::Remove => Stored::REMOVED,
            };
            if word.exchange(seen, new) {
                // SAFETY: our exchange took it out.
                unsafe { seen.retire(guard) };
                let added = isize::from(new != Stored::REMOVED) - isize::from(old.is_some());
                if added != 0 {
                    self.shards.count.add(added, guard);
                }
                return old;
            }
            // SAFETY: it was not published.
            unsafe { new.free() };
        }
    }

    /// The key's value word, which may be frozen. With `claim`, there always is one.
    #[inline(always)]
    fn locate<'g>(
        &'g self,
        key: u64,
        hash: u64,
        claim: bool,
        rehash: &impl Fn(u64) -> u64,
        guard: &'g Guard,
    ) -> Option<&'g ValueWord> {
        if key == UNCLAIMED {
            cold();
            return Some(&self.apart);
        }
        let shard = self.shards.for_write(hash, guard);
        let bucket = shard.home(hash);
        prefetch_to_write(bucket);
        match bucket.find(key) {
            Some(word) => Some(word),
            None if claim => Some(self.claim(shard, key, hash, rehash, guard)),
            None => search(shard, key, hash),
        }
    }

    #[inline(never)]
    fn claim<'g>(
        &'g self,
        mut shard: Shard<'g, Words>,
        key: u64,
        hash: u64,
        rehash: &impl Fn(u64) -> u64,
        guard: &'g Guard,
    ) -> &'g ValueWord {
        loop {
            for (step, bucket) in shard.probe(hash).enumerate() {
                let needs_room = || !bucket.is_full() && bucket.find(key).is_none();
                if step > 0 && shard.is_crowded() && needs_room() {
                    break;
                }
                if let Some(word) = bucket.find_or_claim(key, shard) {
                    return word;
                }
            }
            self.shards
                .rebuild(shard, Goal::Grow, &|(key, _)| rehash(key), guard);
            shard = self.shards.for_write(hash, guard);
        }
    }

    /// Makes sure that the shard of a frozen word has been replaced.
    #[cold]
    fn help(
        &self,
        frozen: &ValueWord,
        key: u64,
        hash: u64,
        rehash: &impl Fn(u64) -> u64,
        guard: &Guard,
    ) {
        let shard = self.shards.for_write(hash, guard);
        if search(shard, key, hash).is_some_and(|word| std::ptr::eq(word, frozen)) {
            self.shards
                .rebuild(shard, Goal::Help, &|(key, _)| rehash(key), guard);
        }
    }

    /// The entry that is kept apart, if it is present.
    pub(super) fn apart(&self, guard: &Guard) -> Option<(u64, u64)> {
        self.get(UNCLAIMED, 0, guard)
            .map(|value| (UNCLAIMED, value))
    }

    /// The entries of the next shard of a walk.
    pub(super) fn next_shard<'g>(
        &'g self,
        cursor: &mut Cursor,
        guard: &'g Guard,
    ) -> Option<impl Iterator<Item = (u64, u64)> + use<'g>> {
        let items = self
            .shards
            .next(cursor, guard)?
            .buckets()
            .iter()
            .flat_map(Words::items);
        // SAFETY: they are loaded inside the guard.
        Some(items.filter_map(|(key, stored)| Some((key, unsafe { stored.value() }?))))
    }
}

#[cold]
#[inline(never)]
fn search(shard: Shard<'_, Words>, key: u64, hash: u64) -> Option<&ValueWord> {
    for bucket in shard.probe(hash) {
        if let Some(word) = bucket.find(key) {
            return Some(word);
        }
        if !bucket.is_full() {
            break;
        }
    }
    None
}

impl Drop for WordTable {
    fn drop(&mut self) {
        // SAFETY: we own the map, items are thawed, and each box is in one live word.
        unsafe {
            self.shards.drain(|(_, stored)| stored.free());
            self.apart.load().free();
        }
    }
}
