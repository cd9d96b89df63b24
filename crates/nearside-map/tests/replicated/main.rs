//! `ReplicatedMap`, on made-up machines of one node and of several.

mod api;
#[path = "../common/mod.rs"]
mod common;
mod races;
mod user_code;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};

use common::enter;
use nearside_map::ReplicatedMap;

/// What `read` gives on each node that has a replica.
fn on_each_node<K, V, S, R>(map: &ReplicatedMap<K, V, S>, mut read: impl FnMut() -> R) -> Vec<R> {
    let nodes = map.homes().nodes();
    let count = nodes.len() as u32;
    let visit = |node| {
        let _entered = enter(count, node);
        read()
    };
    nodes.map(visit).collect()
}

/// Checks that all replicas have the same entries, once each and where lookups find them.
#[track_caller]
fn contents<K, V, S>(map: &ReplicatedMap<K, V, S>) -> BTreeMap<K, V>
where
    K: Clone + Hash + Ord + Send + Sync + std::fmt::Debug + 'static,
    V: Clone + PartialEq + Send + Sync + std::fmt::Debug + 'static,
    S: BuildHasher,
{
    let mut replicas = on_each_node(map, || {
        let (view, entries) = (map.pin(), map.iter().map(|entry| (*entry).clone()));
        let entries: BTreeMap<K, V> = entries.collect();
        assert_eq!([view.len(), view.iter().count()], [entries.len(); 2]);
        assert!(entries.iter().all(|(key, it)| view.get(key) == Some(it)));
        entries
    });
    let last = replicas.pop().unwrap();
    replicas.iter().for_each(|other| assert_eq!(other, &last));
    last
}

/// Gives integers only this many different hashes.
#[derive(Clone, Copy)]
struct Hashes(u64);

struct Remainder(u64, Hashes);

impl BuildHasher for Hashes {
    type Hasher = Remainder;

    fn build_hasher(&self) -> Remainder {
        Remainder(0, *self)
    }
}

impl Hasher for Remainder {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = (bytes.iter().rev()).fold(self.0, |sum, &byte| sum << 8 | u64::from(byte));
    }

    fn finish(&self) -> u64 {
        self.0 % self.1.0
    }
}
