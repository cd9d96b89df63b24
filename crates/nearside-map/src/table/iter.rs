//! Iteration under a guard. It goes through the hashes in order, and reads each range from the one
//! shard that served it on arrival. A key keeps its slot there, so one that stays is seen once.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::slice;

use nearside_rcu::raw::Domain;

use super::access::Access;
use super::bucket::Pointers;
use crate::shards::{ViewedShards, slots_in};
use crate::shield::Viewed;

/// The entries of a table.
pub(crate) struct Iter<'g, T> {
    shards: ViewedShards<'g, Pointers<T>>,
    /// The buckets after the current one.
    buckets: slice::Iter<'g, Pointers<T>>,
    /// The current bucket's slots that were live on arrival, and have not been visited.
    unvisited: Option<(&'g Pointers<T>, u32)>,
    lends: PhantomData<&'g T>,
}

impl<'g, T, D: Borrow<Domain>> Access<'g, T, Viewed<'g>, D> {
    /// Yields each key that stays present exactly once.
    pub(crate) fn iter(self) -> Iter<'g, T> {
        Iter {
            shards: self.shards().viewed(self.shield()),
            buckets: [].iter(),
            unvisited: None,
            lends: PhantomData,
        }
    }

    /// The same entries, shard by shard.
    #[cfg(feature = "rayon")]
    pub(crate) fn shard_by_shard(self) -> Vec<impl Iterator<Item = &'g T> + Send + use<'g, T, D>>
    where
        T: Sync,
    {
        let shards = self.shards().viewed(self.shield());
        let of_shard = |shard: crate::shards::Shard<'g, _>| Iter {
            shards: ViewedShards::NONE,
            buckets: shard.buckets().iter(),
            ..self.iter()
        };
        shards.map(of_shard).collect()
    }
}

impl<'g, T> Iterator for Iter<'g, T> {
    type Item = &'g T;

    #[inline]
    fn next(&mut self) -> Option<&'g T> {
        loop {
            if let Some((bucket, slots)) = &mut self.unvisited
                && let Some(slot) = slots_in(*slots).next()
            {
                *slots &= *slots - 1;
                if let Some(entry) = bucket.slots[slot].load().entry() {
                    // SAFETY: the view that keeps the shard keeps what is found there.
                    return Some(unsafe { entry.as_ref() });
                }
            } else if let Some(bucket) = self.buckets.next() {
                self.unvisited = Some((bucket, bucket.live()));
            } else {
                self.buckets = self.shards.next()?.buckets().iter();
            }
        }
    }
}

impl<T> Clone for Iter<'_, T> {
    fn clone(&self) -> Self {
        Self {
            shards: self.shards.clone(),
            buckets: self.buckets.clone(),
            ..*self
        }
    }
}
