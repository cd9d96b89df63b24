//! Replacing a shard: choosing the successors' shape, building them, and agreeing on one set.

use std::mem;
use std::ptr;

use nearside_rcu::{Guard, raw};
use nearside_sync::atomic::Ordering;
use nearside_sync::spin_loop;

use super::capacity::{LARGE_SHARD, size_for, split_size};
use super::directory::DEEPEST;
use super::shard::Draft;
use super::{Bucket, Shard, Shards};
use crate::error::TryReserveError;

/// Why a shard is being rebuilt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Another thread has begun to, for reasons of its own.
    Help,
    /// It has no room for an insert.
    Grow,
    /// It should have this size, or the least that suits its items.
    Resize(u32),
    /// It should become two of its present size.
    Split,
}

/// A crowded shard doubles if more than this share of its slots is live, in tenths. Otherwise it
/// is mostly removed entries, and a clean copy leaves room for more inserts than it moves items.
const GROW_ABOVE_TENTHS: usize = 3;

/// The directory doubles only while the map has this many entries for each of its own. Chosen
/// hashes could otherwise blow it up.
const ENTRIES_PER_LINK: usize = if cfg!(loom) { 1 } else { 16 };

fn room_for<T>(count: usize) -> Result<Vec<T>, TryReserveError> {
    let (mut room, bytes) = (Vec::new(), count.saturating_mul(size_of::<T>()));
    room.try_reserve_exact(count)
        .map_err(|_| TryReserveError::OutOfMemory { bytes })?;
    Ok(room)
}

/// The size of the successor, or of each half.
struct Shape {
    lower: u32,
    upper: Option<u32>,
}

impl Shape {
    fn whole(size: u32) -> Self {
        Self {
            lower: size,
            upper: None,
        }
    }
}

impl<'g, B: Bucket> Shard<'g, B> {
    /// The caller's guard must have seen this shard in the directory.
    pub(super) fn successor(self) -> Option<Self> {
        // ORDERING: Acquire pairs with the exchange in `Shards::publish`.
        let successor = self.header().successor.load(Ordering::Acquire);
        // SAFETY: a guard that saw a shard in the directory was open before its successor could
        // take a write (D2), let alone be retired.
        (!successor.is_null()).then(|| unsafe { Self::from_ptr(successor) })
    }

    /// The other half, if the predecessor split. `self` is what `successor` returned.
    pub(super) fn upper_half(self) -> Option<Self> {
        let upper = self.header().upper;
        // SAFETY: as in `successor`, which holds for both halves.
        (!upper.is_null()).then(|| unsafe { Self::from_ptr(upper) })
    }

    /// The bit that tells the two halves of a split apart.
    fn upper_bit(self) -> u64 {
        1 << (63 - self.header().depth)
    }
}

impl<B: Bucket> Shards<B> {
    /// Like [`try_rebuild`](Self::try_rebuild), for a write, which cannot fail.
    #[cold]
    #[inline(never)]
    pub(crate) fn rebuild<'g>(
        &'g self,
        old: Shard<'g, B>,
        goal: Goal,
        rehash: &impl Fn(B::Item) -> u64,
        guard: &'g Guard,
    ) {
        self.try_rebuild(old, goal, rehash, guard)
            .unwrap_or_else(|error| error.abort());
    }

    /// Replaces `old`, which came from `for_write`, unless another thread does so first.
    ///
    /// After an error, or a panic in `rehash`, it stays frozen: readers go on using it, and its
    /// next writer rebuilds it.
    pub(super) fn try_rebuild<'g>(
        &'g self,
        old: Shard<'g, B>,
        goal: Goal,
        rehash: &impl Fn(B::Item) -> u64,
        guard: &'g Guard,
    ) -> Result<(), TryReserveError> {
        if goal == Goal::Help && !cfg!(loom) {
            // The other thread is usually running, and a copy of our own would only slow it.
            // Give it about the time that it needs, and no more.
            for _ in (0..2 << old.size().min(LARGE_SHARD)).take_while(|_| old.successor().is_none())
            {
                spin_loop();
            }
        }
        if let Some(lower) = old.successor() {
            self.install(old, lower, guard);
            return Ok(());
        }

        let slots = old.buckets().len() * B::SLOTS;
        let (mut items, mut hashes) = (room_for(slots)?, room_for(slots)?);
        let has_removals = B::freeze(old, self.homes.of_hash(old.last_hash()), &mut items)?;
        // Hashed once, so that even a hash that lies puts each item in exactly one place.
        hashes.extend(items.iter().map(|&item| rehash(item)));

        let shape = self.shape(old, goal, &hashes, has_removals, guard);
        let first_hash = old.header().first_hash;
        let depth = old.header().depth + u32::from(shape.upper.is_some());
        let draft = |first_hash, size| Draft::new(first_hash, depth, size, self.homes);
        let mut lower = draft(first_hash, shape.lower)?;
        let mut upper = shape
            .upper
            .map(|size| draft(first_hash | old.upper_bit(), size))
            .transpose()?;
        match &mut upper {
            Some(upper) => {
                let (halves, bit) = ([&mut lower, upper], old.upper_bit());
                for (&hash, &item) in hashes.iter().zip(&items) {
                    halves[usize::from(hash & bit != 0)].place(hash, item);
                }
            }
            None => hashes
                .iter()
                .zip(&items)
                .for_each(|(&hash, &item)| lower.place(hash, item)),
        }

        while let Some(directory) = self.directory(guard).filter(|it| it.depth() < depth) {
            self.deepen(directory, depth, guard)?;
        }
        self.publish(old, lower, upper, guard);
        Ok(())
    }

    /// Each successor has a slot for each of its items, since none is smaller than the shard
    /// unless `size_for` allows it.
    fn shape(
        &self,
        old: Shard<'_, B>,
        goal: Goal,
        hashes: &[u64],
        has_removals: bool,
        guard: &Guard,
    ) -> Shape {
        let (size, depth, live) = (old.size(), old.header().depth, hashes.len());
        let is_crowded = match goal {
            Goal::Resize(size) => return Shape::whole(size.max(size_for::<B>(live))),
            Goal::Split => {
                return Shape {
                    lower: size,
                    upper: Some(size),
                };
            }
            Goal::Help => old.is_crowded(),
            Goal::Grow => true,
        };
        // Without a removal, what crowds it is inserts that are under way. A copy of the same size
        // would only undo them, and two threads could go on doing that to each other.
        let is_mostly_dead = has_removals && live * 10 <= (B::SLOTS << size) * GROW_ABOVE_TENTHS;
        if !is_crowded || is_mostly_dead {
            return Shape::whole(size);
        }
        if size < split_size(depth) || !self.may_split(depth, hashes, guard) {
            return Shape::whole(size + 1);
        }
        // The halves may be far from even, as when all keys so far belong to one node.
        let upper = hashes
            .iter()
            .filter(|&&hash| hash & old.upper_bit() != 0)
            .count();
        let half = |items| size_for::<B>(items).max(split_size(depth)).min(size);
        Shape {
            lower: half(live - upper),
            upper: Some(half(upper)),
        }
    }

    /// False if no depth would part the hashes, or the directory would be too large.
    fn may_split(&self, depth: u32, hashes: &[u64], guard: &Guard) -> bool {
        let differ = hashes
            .windows(2)
            .any(|pair| (pair[0] ^ pair[1]).leading_zeros() < DEEPEST);
        let has_entries = || self.directory(guard).is_some_and(|it| it.depth() > depth);
        let may_deepen = || depth < DEEPEST && self.count.get() >> (depth + 1) >= ENTRIES_PER_LINK;
        differ && (has_entries() || may_deepen())
    }

    fn publish<'g>(
        &'g self,
        old: Shard<'g, B>,
        mut lower: Draft<B>,
        mut upper: Option<Draft<B>>,
        guard: &'g Guard,
    ) {
        unsafe fn free<B: Bucket>(shard: *mut ()) {
            // SAFETY: it was retired below, and its grace period has ended.
            unsafe { Shard::<B>::from_ptr(shard.cast()).free() };
        }

        lower.succeed(old, upper.as_ref());
        if let Some(upper) = &mut upper {
            upper.succeed(old, None);
        }
        let (none, ours) = (ptr::null_mut(), lower.shard().as_ptr());
        // ORDERING: Release pairs with the Acquire in `Shard::successor`: whoever installs the
        // drafts sees their contents, and a directory that is deep enough for them.
        let won = old.header().successor.compare_exchange(
            none,
            ours,
            Ordering::Release,
            Ordering::Relaxed,
        );
        if won.is_ok() {
            mem::forget((lower, upper));
        }
        self.install(old, old.successor().expect("one exchange has won"), guard);
        if won.is_ok() {
            // SAFETY: `install` has unlinked it, only the winner retires it, and freeing it
            // leaves its items alone.
            unsafe { raw::retire(guard, old.as_ptr().cast(), free::<B>, old.bytes()) };
        }
    }
}
