//! What a shard's lock guards, besides its buckets.

use std::ops::RangeInclusive;

use crate::frames::{FrameId, Frames};
use crate::policy::Policy;

pub(super) struct Shard {
    /// The replacement queues of the shard's frames in each partition.
    pub(super) policies: Box<[Policy]>,
    /// Pages that must not come in, because their removal is unfinished.
    pub(super) barred: Box<[RangeInclusive<u64>]>,
}

impl Shard {
    /// `share` is the shard's fair part of each partition.
    pub(super) fn new(partitions: usize, share: usize) -> Self {
        Self {
            policies: (0..partitions).map(|_| Policy::new(share)).collect(),
            barred: Box::default(),
        }
    }

    /// Frames that are likely to be evicted soon, at most `each` from each queue.
    pub(super) fn next_victims(&self, frames: &Frames, each: usize) -> Vec<FrameId> {
        let policies = self.policies.iter();
        (policies.flat_map(|policy| policy.next_victims(frames, each))).collect()
    }
}
