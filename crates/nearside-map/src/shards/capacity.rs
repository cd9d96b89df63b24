//! Sizing the map on request: the first shards, reserving and shrinking.

use std::hint::black_box;
use std::mem;

use nearside_rcu::{Guard, pin};
use nearside_sync::atomic::Ordering;

use super::directory::{DEEPEST, Directory, Link, SHALLOWEST};
use super::shard::{Draft, SMALLEST};
use super::{Bucket, Cursor, Goal, Shard, Shards};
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

/// The load that is planned for, in fortieths. It is below the 0.7 at which shards get crowded,
/// because each gets a slightly different share of the keys.
const LOAD_FORTIETHS: u128 = 23;

/// From this many bytes, a reservation first asks the system whether it could have them all.
const ASK_FROM: usize = 64 << 20;

/// The size that suits this many entries, as one shard or as the sum of several.
pub(super) fn size_for<B: Bucket>(entries: usize) -> u32 {
    let buckets = (entries as u128 * 40).div_ceil(B::SLOTS as u128 * LOAD_FORTIETHS);
    buckets.next_power_of_two().ilog2().max(SMALLEST)
}

/// Shards are allocated one by one, and each would be granted until the process was killed. One
/// request for the sum is refused at once.
fn check_possible<B: Bucket>(size: u32) -> Result<(), TryReserveError> {
    let bytes = 1usize
        .checked_shl(size)
        .and_then(|buckets| buckets.checked_mul(size_of::<B>()));
    let bytes = bytes.filter(|_| size <= DEEPEST + LARGE_SHARD);
    let bytes = bytes.ok_or(TryReserveError::CapacityOverflow)?;
    if bytes >= ASK_FROM {
        let mut trial = Vec::<u8>::new();
        trial
            .try_reserve_exact(bytes)
            .map_err(|_| TryReserveError::OutOfMemory { bytes })?;
        black_box(&mut trial);
    }
    Ok(())
}

impl<B: Bucket> Shards<B> {
    #[cold]
    pub(super) fn create_smallest(&self, guard: &Guard) {
        self.create(SMALLEST, guard)
            .unwrap_or_else(|error| error.abort());
    }

    /// Gives an empty map its first shards, unless another thread does so first.
    fn create(&self, size: u32, guard: &Guard) -> Result<(), TryReserveError> {
        let depth = (0..size)
            .find(|&depth| size - depth <= split_size(depth))
            .unwrap_or(0);
        let drafts: Vec<Draft<B>> = (0..1u64 << depth)
            .map(|index| Draft::new(index << 1 << (63 - depth), depth, size - depth, self.homes))
            .collect::<Result<_, _>>()?;
        let link = |index: usize| Link::to(drafts[index % drafts.len()].shard());
        let directory = Directory::new(depth.max(SHALLOWEST), self.homes, link)?;
        if self.publish_directory(None, directory, guard) {
            drafts.into_iter().for_each(mem::forget);
        }
        Ok(())
    }

    /// Sizes a map that nobody has used yet.
    pub(crate) fn allocate(&self, entries: usize) -> Result<(), TryReserveError> {
        self.reserve(entries, &|_| unreachable!("the map is empty"))
    }

    pub(crate) fn reserve(
        &self,
        additional: usize,
        rehash: &impl Fn(B::Item) -> u64,
    ) -> Result<(), TryReserveError> {
        let entries = self.count.get().checked_add(additional);
        let size = size_for::<B>(entries.ok_or(TryReserveError::CapacityOverflow)?);
        if additional == 0 || size <= self.reserved.load(Ordering::Relaxed).into() {
            return Ok(());
        }
        check_possible::<B>(size)?;
        if !self.is_allocated() {
            self.create(size, &pin())?;
        }
        self.reshape(rehash, |shard| {
            let depth = shard.header().depth;
            let wanted = size.saturating_sub(depth);
            if shard.size() >= wanted {
                None
            } else if shard.size() < split_size(depth) {
                Some(Goal::Resize(wanted.min(split_size(depth))))
            } else {
                Some(Goal::Split)
            }
        })?;
        self.reserved.store(size as u8, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn shrink(&self, rehash: &impl Fn(B::Item) -> u64) {
        self.reserved.store(0, Ordering::Relaxed);
        let mut last = None;
        // With no memory for a smaller shard, the larger one will do.
        _ = self.reshape(rehash, |shard| {
            // One attempt for each, or writers could keep us here.
            let is_new = last.replace(shard.header().first_hash) != Some(shard.header().first_hash);
            let live = || shard.buckets().iter().flat_map(B::items).count();
            (is_new && size_for::<B>(live()) < shard.size()).then_some(Goal::Resize(SMALLEST))
        });
    }

    /// Rebuilds each shard until `goal` has none for it, in a guard for each step, so that the
    /// old shards are freed along the way.
    fn reshape(
        &self,
        rehash: &impl Fn(B::Item) -> u64,
        mut goal: impl FnMut(Shard<'_, B>) -> Option<Goal>,
    ) -> Result<(), TryReserveError> {
        let mut cursor = Cursor::START;
        while let Some(hash) = cursor.0 {
            let guard = pin();
            if self.directory(&guard).is_none() {
                break;
            }
            let shard = self.for_write(hash, &guard);
            match goal(shard) {
                Some(goal) => self.try_rebuild(shard, goal, rehash, &guard)?,
                None => cursor.pass(shard),
            }
        }
        Ok(())
    }

    /// About how many entries fit before shards grow.
    pub(crate) fn capacity(&self, guard: &Guard) -> usize {
        let slots: usize = self.all(guard).map(|shard| B::SLOTS << shard.size()).sum();
        ((slots as u128 * LOAD_FORTIETHS / 40) as usize).max(self.count.get())
    }
}
