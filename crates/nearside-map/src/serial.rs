//! serde support: maps as maps and sets as sequences, as for std's collections.
//!
//! The entries are listed before any is written, because some formats need the exact length
//! first and other threads may be changing it. So serializing holds a `Ref` to each.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use crate::{HashMap, HashSet, ReplicatedMap, Word, WordMap, guarded};

/// Reads a map into an `M`. The length that the input claims is not trusted.
pub(crate) struct Entries<M, K, V>(pub(crate) PhantomData<(M, K, V)>);

impl<'de, M, K, V> Visitor<'de> for Entries<M, K, V>
where
    M: FromIterator<(K, V)>,
    K: Deserialize<'de>,
    V: Deserialize<'de>,
{
    type Value = M;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<M, A::Error> {
        std::iter::from_fn(|| input.next_entry().transpose()).collect()
    }
}

macro_rules! maps {
    ($($map:ty where [$($stored:tt)*], |$this:ident| $entries:expr;)*) => {$(
        impl<K: Serialize, V: Serialize, S> Serialize for $map {
            fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
                let $this = self;
                let entries = Vec::from_iter($entries);
                serializer.collect_map(entries.iter().map(|entry| (&entry.0, &entry.1)))
            }
        }

        impl<'de, K, V, S: BuildHasher + Default> Deserialize<'de> for $map
        where
            K: Deserialize<'de> + Hash + Eq + Send + Sync + 'static,
            V: Deserialize<'de> + Send + Sync + 'static,
            $($stored)*
        {
            fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
                deserializer.deserialize_map(Entries::<Self, K, V>(PhantomData))
            }
        }
    )*};
}

maps! {
    HashMap<K, V, S> where [], |map| map;
    guarded::HashMap<K, V, S> where [], |map| map.unguarded();
    ReplicatedMap<K, V, S> where [K: Clone, V: Clone], |map| map;
}

macro_rules! sets {
    ($($set:ty, |$this:ident| $keys:expr;)*) => {$(
        impl<K: Serialize, S> Serialize for $set {
            fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
                let $this = self;
                serializer.collect_seq(Vec::from_iter($keys).iter().map(|key| &**key))
            }
        }

        impl<'de, K, S: BuildHasher + Default> Deserialize<'de> for $set
        where
            K: Deserialize<'de> + Hash + Eq + Send + Sync + 'static,
        {
            fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
                Vec::<K>::deserialize(deserializer).map(Self::from_iter)
            }
        }
    )*};
}

sets! {
    HashSet<K, S>, |set| set;
    guarded::HashSet<K, S>, |set| set.unguarded();
}

impl<K: Word + Serialize, V: Word + Serialize, S: BuildHasher> Serialize for WordMap<K, V, S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        serializer.collect_map(Vec::from_iter(self))
    }
}

impl<'de, K, V, S> Deserialize<'de> for WordMap<K, V, S>
where
    K: Deserialize<'de> + Word,
    V: Deserialize<'de> + Word,
    S: BuildHasher + Default,
{
    fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
        deserializer.deserialize_map(Entries::<Self, K, V>(PhantomData))
    }
}
