//! Replacing a shard: choosing the successors' shape, building them, and agreeing on one set.

use std::borrow::Borrow;

use nearside_rcu::raw::Domain;
use nearside_sync::atomic::Ordering;
use nearside_sync::spin_loop;

use super::directory::DEEPEST;
use super::root::Shards;
use super::shard::{Bucket, Draft, Goal, SMALLEST, Shard, Successor};
use crate::error::TryReserveError;

/// A large map's shards have this size: 16 KiB, which is rebuilt in microseconds.
pub(super) const LARGE_SHARD: u32 = if cfg!(loom) { 1 } else { 8 };

/// Until a map has `1 << MANY_SHARDS` they are smaller, so that while one is being rebuilt, other
/// writers seldom run into it.
const SMALL_SHARD: u32 = if cfg!(loom) { 1 } else { 6 };
const MANY_SHARDS: u32 = 7;

/// The size at which a shard splits instead of doubling.
pub(super) fn split_size(depth: u32) -> u32 {
    if depth < MANY_SHARDS {
        SMALL_SHARD
    } else {
        LARGE_SHARD
    }
}

/// The load that is planned for, in fortieths. It is below that at which shards get crowded,
/// because each gets a slightly different share of the keys.
pub(super) const LOAD_FORTIETHS: u128 = 23;

/// The size that suits this many entries, as one shard or as the sum of several.
pub(super) fn size_for<B: Bucket>(entries: usize) -> u32 {
    let buckets = (entries as u128 * 40).div_ceil(B::SLOTS as u128 * LOAD_FORTIETHS);
    buckets.next_power_of_two().ilog2().max(SMALLEST)
}

/// Where removed keys keep their slots, a crowded shard doubles only if more than this share of its
/// slots is live, in tenths. Otherwise a clean copy leaves room for more inserts than it moves items.
const GROW_ABOVE_TENTHS: usize = 3;

/// The directory doubles only while the map has this many entries for each of its own. Chosen
/// hashes could otherwise blow it up.
const ENTRIES_PER_LINK: usize = if cfg!(loom) { 1 } else { 16 };

/// The size of the successor, or of each half.
enum Shape {
    Whole(u32),
    Halves(u32, u32),
}

/// A frozen shard's items, with their hashes.
pub(super) struct Contents<B: Bucket> {
    pub(super) items: Vec<(u64, B::Item)>,
    has_tombstones: bool,
}

impl<B: Bucket> Shard<'_, B> {
    /// The bit that tells the two halves of a split apart.
    fn upper_bit(self) -> u64 {
        1 << (63 - self.header().depth)
    }
}

/// Moves the items whose hashes lack `bit` to the front, and returns how many they are.
fn partition<T: Copy>(items: &mut [(u64, T)], bit: u64) -> usize {
    let mut lower = 0;
    for at in 0..items.len() {
        // The bit is random, so this has no branch.
        let is_lower = items[at].0 & bit == 0;
        items.swap(at, lower);
        lower += usize::from(is_lower);
    }
    lower
}

impl<B: Bucket, D: Borrow<Domain>> Shards<B, D> {
    /// Like [`try_rebuild`](Self::try_rebuild), for a write, which cannot fail.
    #[cold]
    #[inline(never)]
    pub(crate) fn rebuild(&self, old: Shard<'_, B>, goal: Goal, rehash: &impl Fn(B::Item) -> u64) {
        self.try_rebuild(old, goal, rehash)
            .unwrap_or_else(|error| error.abort());
    }

    /// Replaces `old`, which came from `for_write`, unless another thread gets in the way. `rehash`
    /// is called only on items whose referents are protected.
    ///
    /// After an error, or a panic in `rehash`, it stays frozen: readers go on using it, and its
    /// next writer rebuilds it.
    pub(super) fn try_rebuild(
        &self,
        old: Shard<'_, B>,
        goal: Goal,
        rehash: &impl Fn(B::Item) -> u64,
    ) -> Result<(), TryReserveError> {
        if goal == Goal::Help && !cfg!(loom) {
            // The other thread is usually running, and a copy of our own would only slow it.
            // Give it about the time that it needs, and no more.
            let turns = 0..2 << old.size().min(LARGE_SHARD);
            (turns.take_while(|_| old.successor().is_none())).for_each(|_| spin_loop());
        }
        let seen = old.successor();
        if let Some(lower) = seen.shard() {
            self.help_install(old, lower);
            return Ok(());
        }
        if seen.is_bid() && !self.outlasts_merge(old) {
            return Ok(());
        }
        if goal == Goal::Grow {
            old.header().must_grow.store(true, Ordering::Relaxed);
        }
        // Until a successor is chosen, nothing in the shard can be removed.
        let Some(mut contents) = self.freeze(old, rehash, || old.still_has(&seen))? else {
            return Ok(());
        };

        let (first_hash, depth) = (old.first_hash(), old.header().depth);
        let draft = |first_hash, depth, size, items: &[_]| {
            let mut draft = Draft::new(first_hash, depth, size, self.homes)?;
            draft.fill(items).map(|()| draft)
        };
        match self.shape(old, goal, &contents) {
            Shape::Whole(size) => {
                let whole = draft(first_hash, depth, size, &contents.items)?;
                self.publish(old, &seen, whole, None);
            }
            Shape::Halves(lower_size, upper_size) => {
                let (items, bit) = (&mut contents.items, old.upper_bit());
                let middle = partition(items, bit);
                let lower = draft(first_hash, depth + 1, lower_size, &items[..middle])?;
                let upper = draft(first_hash | bit, depth + 1, upper_size, &items[middle..])?;
                self.deepen(depth + 1, || old.still_has(&seen))?;
                self.publish(old, &seen, lower, Some(upper));
            }
        }
        Ok(())
    }

    /// Freezes a shard and hashes its items, each once, so that even a hash that lies puts it in
    /// exactly one place. Gives up once `is_valid`, which validates the items, is false.
    pub(super) fn freeze(
        &self,
        shard: Shard<'_, B>,
        rehash: &impl Fn(B::Item) -> u64,
        is_valid: impl Fn() -> bool,
    ) -> Result<Option<Contents<B>>, TryReserveError> {
        let mut frozen = TryReserveError::vec_for(shard.buckets().len() * B::SLOTS)?;
        let has_tombstones = B::freeze(shard, self.homes.of_hash(shard.last_hash()), &mut frozen)?;
        let mut items = TryReserveError::vec_for(frozen.len())?;
        let mut hazard = self.domain().hazard();
        for item in frozen {
            if let Some(referent) = B::referent(item) {
                hazard.protect(referent.as_ptr());
                if !is_valid() {
                    return Ok(None);
                }
            }
            items.push((rehash(item), item));
        }
        Ok(Some(Contents {
            items,
            has_tombstones,
        }))
    }

    /// Each successor has a slot for each of its items, since none is smaller than the shard
    /// unless `size_for` allows it.
    fn shape(&self, old: Shard<'_, B>, goal: Goal, contents: &Contents<B>) -> Shape {
        let (size, depth, items) = (old.size(), old.header().depth, &contents.items);
        match goal {
            Goal::Resize(size) => return Shape::Whole(size.max(size_for::<B>(items.len()))),
            Goal::Split => return Shape::Halves(size, size),
            Goal::Help | Goal::Grow => {}
        }
        // Without a tombstone, what crowds it may be claims. A copy of the same size would only
        // undo them, and two threads could go on doing that to each other.
        let is_sparse = items.len() * 10 <= (B::SLOTS << size) * GROW_ABOVE_TENTHS;
        if !old.header().must_grow.load(Ordering::Relaxed) || contents.has_tombstones && is_sparse {
            return Shape::Whole(size);
        }
        if size < split_size(depth) || !self.may_split(depth, items) {
            return Shape::Whole(size + 1);
        }
        // The halves may be far from even, as when all keys so far belong to one node.
        let upper = items
            .iter()
            .filter(|it| it.0 & old.upper_bit() != 0)
            .count();
        let half = |items| size_for::<B>(items).max(split_size(depth)).min(size);
        Shape::Halves(half(items.len() - upper), half(upper))
    }

    /// False if no depth would part the hashes, or the directory would be too large.
    fn may_split(&self, depth: u32, items: &[(u64, B::Item)]) -> bool {
        let differ =
            (items.windows(2)).any(|pair| (pair[0].0 ^ pair[1].0).leading_zeros() < DEEPEST);
        let mut hazard = self.domain().hazard();
        // SAFETY: the hazard is ours, and outlives the directory.
        let has_entries =
            unsafe { self.directory(&mut hazard) }.is_some_and(|it| it.depth() > depth);
        let per_link = || self.domain().len().checked_shr(depth + 1).unwrap_or(0);
        differ && (has_entries || depth < DEEPEST && per_link() >= ENTRIES_PER_LINK)
    }

    /// Makes the directory at least this deep, as long as that `is_needed`.
    fn deepen(&self, depth: u32, is_needed: impl Fn() -> bool) -> Result<(), TryReserveError> {
        let mut hazard = self.domain().hazard();
        // SAFETY: the hazard is ours, and each directory is done with before the next is protected.
        while let Some(directory) = unsafe { self.directory(&mut hazard) }
            && directory.depth() < depth
            && is_needed()
        {
            self.copy_directory(directory, depth)?;
        }
        Ok(())
    }

    fn publish(
        &self,
        old: Shard<'_, B>,
        seen: &Successor<B>,
        mut lower: Draft<B>,
        mut upper: Option<Draft<B>>,
    ) {
        lower.succeed(old, upper.as_ref());
        if let Some(upper) = &mut upper {
            upper.succeed(old, None);
        }
        let halves = [&lower, upper.as_ref().unwrap_or(&lower)].map(|draft| {
            let mut hazard = self.domain().hazard();
            hazard.protect_table(draft.shard().first_bucket());
            (draft.shard().as_ptr(), hazard)
        });
        if !old.decide(seen, halves[0].0) {
            return;
        }
        lower.publish();
        upper.into_iter().for_each(Draft::publish);
        // SAFETY: the halves were protected before anyone else knew of them. `install` unlinks
        // `old`, and only we have won it.
        unsafe {
            self.install(
                old,
                Shard::from_ptr(halves[0].0),
                Shard::from_ptr(halves[1].0),
            );
            self.retire(old);
        }
    }
}
