//! Finding a shard's expired entries, at two bytes or so an entry.
//!
//! A tournament tree has a leaf for each bucket of the table, and each node holds the least time
//! below it.
//!
//! # Invariants
//! - EARLY: a leaf is no later than the deadline of any entry in its bucket. So removals, and uses
//!   that put a deadline off, need not come here: the leaf is corrected when its time comes.

use crate::clock::{NEVER, Time};

const FAN_OUT: usize = 8;

/// The children of node `n` start at `n * FAN_OUT + 1`. It is empty until an entry has a deadline.
#[derive(Default)]
pub(crate) struct Deadlines {
    times: Box<[Time]>,
    first_leaf: usize,
}

impl Deadlines {
    /// The most that the tree takes for each entry of its shard.
    pub(crate) const BYTES_PER_ENTRY: usize = 7;

    #[inline]
    pub(crate) fn earliest(&self) -> Time {
        self.times.first().copied().unwrap_or(NEVER)
    }

    /// Notes a deadline in one of a table's `buckets`.
    pub(crate) fn add(&mut self, bucket: usize, buckets: usize, deadline: Time) {
        if self.times.is_empty() {
            self.first_leaf = (buckets - 1).div_ceil(FAN_OUT - 1);
            self.times = vec![NEVER; self.first_leaf + buckets].into();
        }
        let mut node = self.first_leaf + bucket;
        while deadline < self.times[node] {
            self.times[node] = deadline;
            node = node.saturating_sub(1) / FAN_OUT;
        }
    }

    fn earliest_child(&self, node: usize) -> usize {
        let first = node * FAN_OUT + 1;
        let children = first..self.times.len().min(first + FAN_OUT);
        children
            .min_by_key(|&child| self.times[child])
            .unwrap_or(first)
    }

    /// The bucket that has the earliest deadline, if that has come.
    #[inline]
    pub(crate) fn due(&self, now: Time) -> Option<usize> {
        (self.earliest() <= now).then(|| {
            let mut node = 0;
            while node < self.first_leaf {
                node = self.earliest_child(node);
            }
            node - self.first_leaf
        })
    }

    /// Sets the earliest deadline of a bucket whose entries have all been looked at.
    pub(crate) fn correct(&mut self, bucket: usize, deadline: Time) {
        let mut node = self.first_leaf + bucket;
        self.times[node] = deadline;
        while node > 0 {
            node = (node - 1) / FAN_OUT;
            self.times[node] = self.times[self.earliest_child(node)];
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn buckets_come_due_in_order_of_their_deadlines() {
        for buckets in [1, 2, 8, 16, 64, 512] {
            let mut order = Vec::from_iter(0..buckets);
            fastrand::Rng::with_seed(1).shuffle(&mut order);
            let mut deadlines = Deadlines::default();
            for (&bucket, time) in order.iter().zip(1..) {
                deadlines.add(bucket, buckets, time);
                deadlines.add(bucket, buckets, time + 9);
            }
            for (&bucket, time) in order.iter().zip(1..) {
                assert_eq!(
                    (deadlines.due(time - 1), deadlines.due(time)),
                    (None, Some(bucket))
                );
                deadlines.correct(bucket, NEVER);
            }
            assert_eq!(deadlines.earliest(), NEVER);
        }
    }
}
