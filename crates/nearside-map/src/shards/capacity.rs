//! Sizing a table on request: the first shards, reserving and shrinking.

use std::borrow::Borrow;
use std::hint::black_box;

use nearside_rcu::raw::Domain;
use nearside_sync::atomic::Ordering;

use super::directory::{DEEPEST, Directory, Link, SHALLOWEST};
use super::rebuild::{LARGE_SHARD, LOAD_FORTIETHS, size_for, split_size};
use super::root::{Cursor, Shards};
use super::shard::{Bucket, Draft, Goal, SMALLEST, Shard};
use crate::error::TryReserveError;

/// From this many bytes, a reservation first asks the system whether it could have them all.
const ASK_FROM: usize = 64 << 20;

/// How often `shrink` tries to merge shards while writers get in its way.
const MERGE_ATTEMPTS: usize = if cfg!(loom) { 1 } else { 3 };

/// Shards are allocated one by one, and each would be granted until the process was killed. One
/// request for the sum is refused at once.
fn check_possible<B: Bucket>(size: u32) -> Result<(), TryReserveError> {
    let bytes = 1usize
        .checked_shl(size)
        .and_then(|buckets| buckets.checked_mul(size_of::<B>()));
    let bytes = bytes.filter(|_| size <= DEEPEST + LARGE_SHARD);
    let bytes = bytes.ok_or(TryReserveError::CapacityOverflow)?;
    if bytes >= ASK_FROM {
        black_box(&mut TryReserveError::vec_for::<u8>(bytes)?);
    }
    Ok(())
}

impl<B: Bucket, D: Borrow<Domain>> Shards<B, D> {
    #[cold]
    pub(super) fn create_smallest(&self) {
        self.create(SMALLEST).unwrap_or_else(|error| error.abort());
    }

    /// Gives an empty table its first shards, unless another thread does so first.
    fn create(&self, size: u32) -> Result<(), TryReserveError> {
        self.domain().check_copy();
        let depth = (0..size)
            .find(|&depth| size - depth <= split_size(depth))
            .unwrap_or(0);
        let drafts: Vec<Draft<B>> = (0..1u64 << depth)
            .map(|index| Draft::new(index << 1 << (63 - depth), depth, size - depth, self.homes))
            .collect::<Result<_, _>>()?;
        let link = |index: usize| Link::to(drafts[index % drafts.len()].shard());
        let directory = Directory::new(depth.max(SHALLOWEST), self.homes, link)?;
        if self.publish_directory(None, directory) {
            drafts.into_iter().for_each(Draft::publish);
        }
        Ok(())
    }

    /// Sizes a table that nobody has used yet.
    pub(crate) fn allocate(&self, entries: usize) -> Result<(), TryReserveError> {
        if entries > 0 {
            let size = size_for::<B>(entries);
            check_possible::<B>(size)?;
            self.create(size)?;
            self.reserved.store(size as u8, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Makes room for `additional` entries beyond `len`.
    pub(crate) fn reserve(
        &self,
        len: usize,
        additional: usize,
        rehash: &impl Fn(B::Item) -> u64,
    ) -> Result<(), TryReserveError> {
        let entries = len.checked_add(additional);
        let size = size_for::<B>(entries.ok_or(TryReserveError::CapacityOverflow)?);
        if additional == 0 || size <= self.reserved.load(Ordering::Relaxed).into() {
            return Ok(());
        }
        check_possible::<B>(size)?;
        if !self.is_allocated() {
            self.create(size)?;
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

    /// Makes the shards as small and as few as their items allow.
    pub(crate) fn shrink(&self, rehash: &impl Fn(B::Item) -> u64) {
        self.reserved.store(0, Ordering::Relaxed);
        // Each shard first, so that the merge is short, and a writer is unlikely to cancel it.
        self.shrink_each(rehash);
        for _ in 0..MERGE_ATTEMPTS {
            match self.depth_to_merge_to() {
                Some(depth) if self.merge(depth, rehash) != Ok(true) => self.shrink_each(rehash),
                _ => break,
            }
        }
        self.domain().collect();
    }

    /// Rebuilds the shards that are too large, and those that a merge has left frozen.
    fn shrink_each(&self, rehash: &impl Fn(B::Item) -> u64) {
        let mut last = None;
        // With no memory for a smaller shard, the larger one will do.
        _ = self.reshape(rehash, |shard| {
            // One attempt for each, or writers could keep us here.
            let is_new = last.replace(shard.first_hash()) != Some(shard.first_hash());
            let is_due =
                || shard.successor().is_bid() || size_for::<B>(shard.live()) < shard.size();
            (is_new && is_due()).then_some(Goal::Resize(SMALLEST))
        });
    }

    /// Shows `goal` each shard, to which it may write. One that it has a goal for is rebuilt, and
    /// its successors are shown in turn.
    pub(crate) fn reshape(
        &self,
        rehash: &impl Fn(B::Item) -> u64,
        mut goal: impl FnMut(Shard<'_, B>) -> Option<Goal>,
    ) -> Result<(), TryReserveError> {
        let mut cursor = Cursor::START;
        while let Some(hash) = cursor.hash().filter(|_| self.is_allocated()) {
            let mut hazard = self.domain().hazard();
            // SAFETY: the hazard is ours, and outlives the shard.
            let shard = unsafe { self.for_write(hash, &mut hazard) };
            match goal(shard) {
                Some(goal) => self.try_rebuild(shard, goal, rehash)?,
                None => cursor.pass(shard),
            }
        }
        Ok(())
    }

    /// About how many entries fit before shards grow.
    pub(crate) fn capacity(&self) -> usize {
        let mut slots = 0;
        self.for_each_shard(|shard| slots += B::SLOTS << shard.size());
        (slots as u128 * LOAD_FORTIETHS / 40) as usize
    }
}
