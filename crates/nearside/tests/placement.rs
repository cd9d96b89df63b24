//! Asks the kernel where each structure's memory really is.
//!
//! These hold on any machine, and prove something on one with several nodes. There
//! `scripts/guest-tests` also checks that each of them fails when binding is switched off.

#![cfg(all(target_os = "linux", not(any(nearside_sanitize, nearside_portable))))]

mod pages;

use std::collections::BTreeSet;
use std::ops::Deref;
use std::ptr;

use nearside_cache::{Cache, Lookup};
use nearside_map::{HashMap, LockMap, ReplicatedMap, WordMap};
use nearside_numa::{Homes, NodeAllocator, Placement, Topology, pin_to_node};
use nearside_rcu::ReplicatedRcu;
use nearside_slru::{MemoryStore, Pool, WordPool};
use pages::{Growth, Tally, begin, node_of, nodes_with_cpus};

#[global_allocator]
static ALLOCATOR: NodeAllocator = NodeAllocator::new(std::alloc::System);

const KEYS: u64 = 200_000;
const FRAMES: usize = 512;
const PAGE: usize = 8192;

/// About 2,000 of the keys.
fn sample() -> impl Iterator<Item = u64> {
    (0..KEYS).step_by(97)
}

/// Each placement, with the nodes that it should come to.
fn each_placement() -> impl Iterator<Item = (Placement, Vec<u32>)> {
    let nodes = Topology::current().nodes().iter();
    let single = nodes.map(|node| (Placement::Node(node.id()), vec![node.nearest_memory()]));
    single.chain([(Placement::Interleaved, serving_nodes())])
}

fn serving_nodes() -> Vec<u32> {
    let nearest: BTreeSet<u32> = nodes_with_cpus().map(|it| it.nearest_memory()).collect();
    nearest.into_iter().collect()
}

/// Runs `read` on each node that has CPUs, and tells it the nearest memory.
fn on_each_node(mut read: impl FnMut(u32)) {
    for node in nodes_with_cpus() {
        pin_to_node(node.id()).unwrap();
        read(node.nearest_memory());
    }
}

/// Checks where a sample of the entries is, and that `claimed` knows it for each.
#[track_caller]
fn assert_entries_on(
    what: &str,
    nodes: &[u32],
    address: impl Fn(u64) -> *const u64,
    claimed: impl Fn(u64) -> u32,
) {
    Tally::of(sample().map(&address)).assert_on(what, nodes.iter().copied());
    assert!(sample().all(|key| node_of(address(key)) == claimed(key)));
}

#[track_caller]
fn address_of(hit: Lookup<impl Deref<Target = u64>>) -> *const u64 {
    match hit {
        Lookup::Found(value) => ptr::from_ref(&*value),
        _ => panic!("the key is not cached"),
    }
}

#[test]
fn a_hash_map_is_where_it_was_asked_for() {
    let _turn = begin();
    for (placement, nodes) in each_placement() {
        let growth = Growth::start();
        let map = HashMap::builder().placement(placement).build().unwrap();
        (0..KEYS).for_each(|key| _ = map.insert(key, key));
        let address = |key| ptr::from_ref(&*map.get(&key).unwrap());
        assert_entries_on("HashMap entries", &nodes, address, |key| map.node_of(&key));
        growth.assert_on("HashMap memory", map.allocated_bytes(), nodes);
    }
}

#[test]
fn a_word_map_is_where_it_was_asked_for() {
    let _turn = begin();
    for (placement, nodes) in each_placement() {
        let growth = Growth::start();
        let map = WordMap::builder().placement(placement).build().unwrap();
        (0..KEYS).for_each(|key| _ = map.insert(key, key));
        growth.assert_on("WordMap memory", map.allocated_bytes(), nodes);
    }
}

#[test]
fn a_lock_map_is_where_it_was_asked_for() {
    let _turn = begin();
    for (placement, nodes) in each_placement() {
        let growth = Growth::start();
        let builder = LockMap::builder().capacity(KEYS as usize);
        let map = builder.placement(placement).build().unwrap();
        (0..KEYS).for_each(|key| _ = map.insert(key, key));
        growth.assert_on("LockMap memory", map.allocated_bytes(), nodes);
    }
}

/// Its entries have no address to ask about, so this looks where the map grows.
#[test]
fn a_word_map_keeps_keys_on_the_node_that_it_names() {
    let _turn = begin();
    for node in serving_nodes() {
        let map = WordMap::<u64, u64>::with_capacity(KEYS as usize);
        let (mut growth, before) = (Growth::start(), map.allocated_bytes());
        // The directory grows too, and with three nodes a shard or two has keys of both sides.
        growth.stray = 3.0;
        let keys = (0..).filter(|key| map.node_of(key) == node);
        let share = 3 * KEYS as usize / serving_nodes().len().max(3);
        keys.take(share).for_each(|key| _ = map.insert(key, key));
        let grown = map.allocated_bytes() - before;
        growth.assert_on("WordMap keys of one node", grown, [node]);
    }
}

#[test]
fn a_cache_is_where_it_was_asked_for() {
    let _turn = begin();
    for (placement, nodes) in each_placement() {
        let growth = Growth::start();
        let builder = Cache::builder().max_entries(2 * KEYS as usize);
        let cache = builder.placement(placement).build().unwrap();
        (0..KEYS).for_each(|key| _ = cache.insert(key, key));
        let address = |key| address_of(cache.peek(&key));
        assert_entries_on("Cache entries", &nodes, address, |key| cache.node_of(&key));
        // The entries' pages, and a table that is at most three quarters full.
        let pages: BTreeSet<usize> = (0..KEYS).map(|key| address(key).addr() >> 12).collect();
        let bytes = (pages.len() << 12) + 12 * KEYS as usize;
        growth.assert_on("Cache memory", bytes, nodes);
    }
}

#[test]
fn a_pool_is_where_it_was_asked_for() {
    let _turn = begin();
    for (placement, nodes) in each_placement() {
        let growth = Growth::start();
        let builder = Pool::builder().frames(FRAMES).placement(placement);
        let pool = builder.build(MemoryStore::new()).unwrap();
        let pages: Vec<_> = (0..FRAMES as u64)
            .map(|it| pool.create(it).unwrap())
            .collect();
        let halves = pages.iter().flat_map(|page| page.chunks(PAGE / 2));
        Tally::of(halves.map(<[u8]>::as_ptr)).assert_on("Pool frames", nodes.clone());
        growth.assert_on("Pool memory", FRAMES * PAGE, nodes);
    }
}

#[test]
fn a_word_pool_is_where_it_was_asked_for() {
    let _turn = begin();
    for (placement, nodes) in each_placement() {
        let growth = Growth::start();
        let builder = WordPool::builder().frames(FRAMES).placement(placement);
        let pool = builder.build(MemoryStore::new()).unwrap();
        (0..FRAMES as u64).for_each(|page| pool.create(page).unwrap());
        growth.assert_on("WordPool memory", FRAMES * PAGE, nodes);
    }
}

#[test]
fn a_pinned_reader_finds_a_replicated_map_on_its_node() {
    let _turn = begin();
    let growth = Growth::start();
    let map = ReplicatedMap::new();
    (0..KEYS).for_each(|key| _ = map.insert(key, key));
    assert!(map.homes().nodes().eq(serving_nodes()));
    on_each_node(|nearest| {
        let view = map.pin();
        let entries = sample().map(|key| ptr::from_ref(view.get(&key).unwrap()));
        Tally::of(entries).assert_on("ReplicatedMap entries", [nearest]);
    });
    let bytes = map.allocated_bytes();
    growth.assert_on("ReplicatedMap memory", bytes, serving_nodes());
}

#[test]
fn a_pinned_reader_finds_what_replicated_entries_own_on_its_node() {
    let _turn = begin();
    let map = ReplicatedMap::new();
    for key in 0..1000 {
        let len = if key % 20 == 0 { 100_000 } else { key };
        map.insert(key.to_string(), vec![1u8; len]);
    }
    on_each_node(|nearest| {
        let view = map.pin();
        let keys = view.keys().map(|key| key.as_ptr());
        let values = view.values().map(|it| ptr::from_ref(it.last().unwrap()));
        Tally::of(keys.chain(values)).assert_on("ReplicatedMap heap data", [nearest]);
    });
}

#[test]
fn a_pinned_reader_finds_a_replicated_value_on_its_node() {
    let _turn = begin();
    let stored = [(); 2].map(|()| ReplicatedRcu::new(vec![1u8; 100]));
    stored[1].update(|old| old.repeat(1000));
    assert_eq!(stored[0].homes(), Homes::default());
    on_each_node(|nearest| {
        for value in stored.iter().map(ReplicatedRcu::load) {
            assert_eq!([node_of(&*value), node_of(value.as_ptr())], [nearest; 2]);
        }
    });
}

#[test]
fn a_pinned_reader_finds_a_replicated_cache_on_its_node_from_its_second_hit() {
    let _turn = begin();
    let builder = Cache::builder().max_entries(2 * KEYS as usize * serving_nodes().len());
    let cache = builder.replicated().build().unwrap();
    (0..KEYS).for_each(|key| _ = cache.insert(key, key));
    on_each_node(|nearest| {
        sample().for_each(|key| _ = address_of(cache.get(&key)));
        let entries = sample().map(|key| address_of(cache.get(&key)));
        Tally::of(entries).assert_on("replicated Cache entries", [nearest]);
    });
}
