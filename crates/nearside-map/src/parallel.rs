//! rayon support: parallel iteration by shard. `shell` has `collect` and `par_extend`.

use std::hash::BuildHasher;

use ::rayon::prelude::*;

use crate::{Guard, HashMapRef, HashSetRef, ReplicatedMapRef, Word, WordMap};

impl<K: Sync, V: Sync, S, G: Guard> HashMapRef<'_, K, V, S, G> {
    /// The entries, as [`iter`](Self::iter) finds them, on rayon's threads. This view's guard
    /// protects them all.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = (&K, &V)> {
        let shards = self.source.table().under(&self.guard).shard_by_shard();
        (shards.into_par_iter().flatten_iter()).map(|entry| (&entry.0, &entry.1))
    }
}

impl<K: Sync, S, G: Guard> HashSetRef<'_, K, S, G> {
    /// The keys, as [`iter`](Self::iter) finds them, on rayon's threads.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = &K> {
        let shards = self.source.table().under(&self.guard).shard_by_shard();
        shards.into_par_iter().flatten_iter().map(|entry| &entry.0)
    }
}

impl<K: Sync, V: Sync, S> ReplicatedMapRef<'_, K, V, S> {
    /// The entries, as [`iter`](Self::iter) finds them, on rayon's threads.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = (&K, &V)> {
        self.iter().par_bridge()
    }
}

impl<K: Word + Send, V: Word + Send, S: BuildHasher> WordMap<K, V, S> {
    /// The entries, as [`iter`](Self::iter) finds them, on rayon's threads. They are copied first.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = (K, V)> {
        Vec::from_iter(self).into_par_iter()
    }
}
