//! rayon support: parallel iteration by shard, `collect` and `par_extend`.

use std::hash::{BuildHasher, Hash};
use std::iter;

use rayon::prelude::*;

use crate::shards::Cursor;
use crate::{HashMap, HashMapRef, HashSet, HashSetRef, Word, WordMap};

impl<K: Sync, V: Sync, S> HashMapRef<'_, K, V, S> {
    /// The entries, as [`iter`](Self::iter) finds them, on rayon's threads. This view's guard
    /// protects them all.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = (&K, &V)> {
        let mut cursor = Cursor::START;
        let shards = Vec::from_iter(iter::from_fn(|| {
            self.map.table.next_shard(&mut cursor, &self.guard)
        }));
        shards
            .into_par_iter()
            .flatten_iter()
            .map(|entry| (&entry.0, &entry.1))
    }
}

impl<K: Sync, S> HashSetRef<'_, K, S> {
    /// The keys, as [`iter`](Self::iter) finds them, on rayon's threads.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = &K> {
        self.view.par_iter().map(|(key, ())| key)
    }
}

impl<K: Word + Send, V: Word + Send, S: BuildHasher> WordMap<K, V, S> {
    /// The entries, as [`iter`](Self::iter) finds them, on rayon's threads.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = (K, V)> {
        self.iter().par_bridge()
    }
}

/// Items with the same key are inserted in no particular order.
macro_rules! parallel_insertion {
    ([$($generics:tt)*] $map:ty, $item:ty, $insert:expr) => {
        impl<$($generics)*, S: BuildHasher + Sync> ParallelExtend<$item> for &$map {
            fn par_extend<I: IntoParallelIterator<Item = $item>>(&mut self, items: I) {
                let (map, insert): (&$map, fn(&$map, $item)) = (self, $insert);
                items.into_par_iter().for_each(|item| insert(map, item));
            }
        }

        impl<$($generics)*, S: BuildHasher + Sync> ParallelExtend<$item> for $map {
            fn par_extend<I: IntoParallelIterator<Item = $item>>(&mut self, items: I) {
                (&*self).par_extend(items);
            }
        }

        impl<$($generics)*, S: BuildHasher + Sync + Default> FromParallelIterator<$item> for $map {
            fn from_par_iter<I: IntoParallelIterator<Item = $item>>(items: I) -> Self {
                let mut map = Self::default();
                map.par_extend(items);
                map
            }
        }
    };
}

parallel_insertion!(
    [K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static] HashMap<K, V, S>,
    (K, V),
    |map, (key, value)| _ = map.pin().insert(key, value)
);
parallel_insertion!(
    [K: Hash + Eq + Send + Sync + 'static] HashSet<K, S>,
    K,
    |set, key| _ = set.insert(key)
);
parallel_insertion!(
    [K: Word + Send + Sync, V: Word + Send + Sync] WordMap<K, V, S>,
    (K, V),
    |map, (key, value)| _ = map.insert(key, value)
);
