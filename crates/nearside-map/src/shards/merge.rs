//! Replacing all shards by fewer, under a shallower directory.
//!
//! A merge freezes the directory, *bids* for each shard in its successor field, freezes and copies
//! them all, and takes effect by publishing the new directory. That is too much work to help with.
//! So a writer that meets a bid waits a little, and then cancels the merge by publishing a copy of
//! the frozen directory.
//!
//! # Invariants
//! - Bids first: a merge takes effect only if it has bid for every shard. A successor replaces a
//!   bid only after the bidder's directory has gone. So no shard is both merged and rebuilt.
//!
//! Progress: a merge holds up nobody, and may fail. Model: `map_resize`.

use std::borrow::Borrow;

use nearside_rcu::raw::Domain;
use nearside_sync::spin_loop;

use super::directory::{Directory, Link, SHALLOWEST};
use super::rebuild::{size_for, split_size};
use super::root::{Cursor, Shards, shards_of};
use super::shard::{Bucket, Draft, Shard};
use crate::error::TryReserveError;

/// A writer gives a merge this many turns for each entry of the directory, and no more than the
/// second number in all, which is about a millisecond.
const PATIENCE: (usize, usize) = if cfg!(loom) { (0, 0) } else { (64, 1 << 15) };

/// The top `depth` bits of `hash`.
fn prefix(hash: u64, depth: u32) -> u64 {
    hash & !(u64::MAX >> depth)
}

impl<B: Bucket, D: Borrow<Domain>> Shards<B, D> {
    /// The depth at which the shards would be of the usual size, if merging to it is worthwhile.
    pub(super) fn depth_to_merge_to(&self) -> Option<u32> {
        let (mut shards, mut deepest) = (Vec::new(), 0);
        self.for_each_shard(|shard| {
            shards.push((shard.first_hash(), shard.live()));
            deepest = deepest.max(shard.header().depth);
        });
        let fits = |&depth: &u32| {
            let mut groups = shards.chunk_by(|a, b| prefix(a.0, depth) == prefix(b.0, depth));
            let size = |group: &[(u64, usize)]| size_for::<B>(group.iter().map(|it| it.1).sum());
            groups.all(|group| group.len() == 1 || size(group) <= split_size(depth))
        };
        (0..deepest)
            .find(fits)
            .filter(|&depth| depth == 0 || depth + 2 <= deepest)
    }

    /// Tries to merge the shards that share their top `depth` bits, and tells whether it did. If
    /// not, it may leave shards frozen, with bids.
    pub(super) fn merge(
        &self,
        depth: u32,
        rehash: &impl Fn(B::Item) -> u64,
    ) -> Result<bool, TryReserveError> {
        let mut hazard = self.domain().hazard();
        // SAFETY: the hazard is ours, and its value stays the same.
        let old = unsafe { self.directory(&mut hazard) }.expect("there are shards to merge");
        if (0..1 << old.depth()).any(|index| old.freeze(index).is_pending()) {
            self.replace_frozen(old);
            return Ok(false);
        }

        let (mut drafts, mut items, mut cursor) = (Vec::new(), Vec::new(), Cursor::START);
        while let Some(hash) = cursor.hash() {
            let link = old.link(hash);
            hazard.protect_table(link.address());
            if !self.is_current(old) {
                return Ok(false);
            }
            // SAFETY: it is protected, and the directory that leads to it was current after that.
            let shard = unsafe { link.shard() };
            let seen = shard.successor();
            if seen.shard().is_some() || !shard.decide(&seen, seen.next_bid()) {
                return Ok(false);
            }
            let Some(contents) = self.freeze(shard, rehash, || self.is_current(old))? else {
                return Ok(false);
            };
            items.extend(contents.items);
            cursor.pass(shard);

            let depth = depth.min(shard.header().depth);
            let first_hash = prefix(hash, depth);
            if cursor
                .hash()
                .is_none_or(|next| prefix(next, depth) != first_hash)
            {
                let size = size_for::<B>(items.len());
                let mut draft = Draft::new(first_hash, depth, size, self.homes)?;
                draft.fill(&items)?;
                drafts.push(draft);
                items.clear();
            }
        }

        let depth = depth.max(SHALLOWEST);
        let link = |index| {
            let hash = (index as u64) << (64 - depth);
            let after = drafts.partition_point(|draft| draft.shard().first_hash() <= hash);
            Link::to(drafts[after - 1].shard())
        };
        if !self.publish_directory(Some(old), Directory::new(depth, self.homes, link)?) {
            return Ok(false);
        }
        drafts.into_iter().for_each(Draft::publish);
        // SAFETY: we have unlinked them all, and as none has a successor, nobody else retires any.
        unsafe { shards_of(old).for_each(|shard| self.retire(shard)) };
        Ok(true)
    }

    /// Ends any merge that has bid for `shard` so far, and tells whether the shard is still in use.
    #[cold]
    pub(super) fn outlasts_merge(&self, shard: Shard<'_, B>) -> bool {
        let mut hazard = self.domain().hazard();
        // SAFETY: the hazard is ours, and outlives the directory.
        let directory = unsafe { self.directory(&mut hazard) }.expect("a shard has a directory");
        let link = directory.link(shard.first_hash());
        if link.is_frozen() {
            let turns = 0..PATIENCE
                .0
                .saturating_mul(1 << directory.depth())
                .min(PATIENCE.1);
            (turns.take_while(|_| self.is_current(directory))).for_each(|_| spin_loop());
            if self.is_current(directory) {
                self.replace_frozen(directory);
            }
        }
        link.leads_to(shard) && !link.is_frozen()
    }
}
