//! `ReplicatedMap` and `ReplicatedRcu` on two nodes: writes against reads, and against each other.

#![cfg(loom)]

use loom::sync::atomic::{AtomicBool, Ordering};
use nearside_loom_tests::{
    Payload, both, coarse, fine_and_coarse, model, settle_threads_first, three,
};
use nearside_map::ReplicatedMap;
use nearside_numa::Topology;
use nearside_rcu::{ReplicatedRcu, reclaim};

fn on<R>(node: u32, work: impl FnOnce() -> R) -> R {
    let machine = Topology::builder().node(0, [0]).node(1, [1]);
    let _entered = machine.build().unwrap().enter(node).unwrap();
    work()
}

/// Runs `a` on node 0 and `b` on node 1, at once.
fn across<A, B>(a: impl FnOnce() -> A, b: impl FnOnce() -> B) -> (A, B) {
    both(|| on(0, a), || on(1, b))
}

type Map = ReplicatedMap<u8, Payload>;

/// A map that has this value for the key 0, and its first shards in any case.
fn map_with(value: Option<u64>) -> Map {
    settle_threads_first();
    on(0, || {
        let map = Map::with_capacity(1);
        value.map(|value| map.insert(0, Payload::new(value)));
        map
    })
}

fn read(map: &Map, key: u8) -> Option<u64> {
    map.pin().get(&key).map(Payload::get)
}

fn copies(map: &Map, key: u8) -> [Option<u64>; 2] {
    [0, 1].map(|node| on(node, || read(map, key)))
}

#[test]
fn map_reads_on_both_nodes_follow_the_writes() {
    coarse(2, || {
        let map = map_with(Some(1));
        let read_twice = || {
            let first = read(&map, 0).unwrap_or(3);
            assert!(first <= read(&map, 0).unwrap_or(3));
        };
        let write = || {
            map.pin().insert(0, Payload::new(2));
            map.pin().remove(&0);
        };
        three(|| on(0, read_twice), || on(1, read_twice), || on(0, write));
    });
}

#[test]
fn a_held_copy_outlives_its_removal() {
    fine_and_coarse(1, 2, || {
        let map = map_with(Some(1));
        let remove = || {
            map.pin().remove(&0);
            reclaim();
        };
        let ((), seen) = across(remove, || map.get(&0).map(|value| value.get()));
        assert!(matches!(seen, None | Some(1)));
    });
}

#[test]
fn no_node_is_behind_a_map_write_that_has_returned() {
    fine_and_coarse(1, 3, || {
        let (map, has_returned) = (map_with(Some(1)), AtomicBool::new(false));
        let write = || {
            map.pin().insert(0, Payload::new(2));
            has_returned.store(true, Ordering::Release);
        };
        across(write, || {
            let is_late = has_returned.load(Ordering::Acquire);
            let seen = copies(&map, 0);
            assert!(!is_late || seen == [Some(2); 2]);
        });
    });
}

#[test]
fn racing_inserts_end_in_one_order_on_both_nodes() {
    for before in [None, Some(0)] {
        fine_and_coarse(1, 3, move || {
            let map = map_with(before);
            let insert = |value| map.pin().insert(0, Payload::new(value)).map(Payload::get);
            let replaced: [_; 2] = across(|| insert(2), || insert(1)).into();
            let last = if replaced[0] == before { 1 } else { 2 };
            assert!(replaced == [before, Some(2)] || replaced == [Some(1), before]);
            assert_eq!(copies(&map, 0), [Some(last); 2]);
        });
    }
}

#[test]
fn an_update_and_a_removal_end_alike_on_both_nodes() {
    fine_and_coarse(1, 3, || {
        let map = map_with(Some(1));
        let bump = |old: &Payload| Payload::new(old.get() + 1);
        let (updated, removed) = across(
            || map.pin().update(0, bump).map(Payload::get),
            || map.pin().remove(&0).map(Payload::get),
        );
        assert_eq!(removed, updated.or(Some(1)));
        assert_eq!(copies(&map, 0), [None; 2]);
    });
}

#[test]
fn a_removal_that_finds_nothing_waits_for_the_one_under_way() {
    let removals: [fn(&Map); 2] = [|map| _ = map.pin().remove(&0), Map::clear];
    for remove in removals {
        fine_and_coarse(1, 2, move || {
            let map = map_with(Some(1));
            let late = || {
                remove(&map);
                assert_eq!(copies(&map, 0), [None; 2]);
            };
            across(late, || _ = map.pin().remove(&0));
        });
    }
}

#[test]
fn a_write_reaches_both_nodes_while_their_shards_are_rebuilt() {
    coarse(1, || {
        let map = map_with(Some(1));
        let capacity = on(1, || map.capacity());
        let write = || _ = map.pin().insert(0, Payload::new(2));
        across(write, || map.reserve(capacity));
        assert!(on(1, || map.capacity()) > capacity);
        assert_eq!(copies(&map, 0), [Some(2); 2]);
    });
}

#[test]
fn keys_with_one_hash_stay_apart() {
    #[derive(Clone, PartialEq, Eq)]
    struct Colliding(u8);
    impl std::hash::Hash for Colliding {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }
    fine_and_coarse(1, 3, || {
        let map = on(0, || ReplicatedMap::with_capacity(1));
        let insert = |key, value| _ = map.pin().insert(Colliding(key), value);
        across(|| insert(2, 20), || insert(1, 10));
        for node in [0, 1] {
            let values = on(node, || [1, 2].map(|key| map.get_cloned(&Colliding(key))));
            assert_eq!(values, [Some(10), Some(20)]);
        }
    });
}

fn rcu_with(value: u64) -> ReplicatedRcu<Payload> {
    settle_threads_first();
    on(0, || ReplicatedRcu::new(Payload::new(value)))
}

fn both_copies(rcu: &ReplicatedRcu<Payload>) -> [u64; 2] {
    [0, 1].map(|node| on(node, || rcu.load().get()))
}

#[test]
fn loads_on_either_node_outlive_replacement() {
    for node in [0, 1] {
        fine_and_coarse(2, 3, move || {
            let rcu = rcu_with(0);
            let read = || {
                let first = rcu.get(&nearside_rcu::pin()).get();
                assert!(first <= rcu.load().get());
            };
            let write = || {
                rcu.store(Payload::new(1));
                assert_eq!(both_copies(&rcu), [1; 2]);
            };
            both(|| on(node, read), || on(1, write));
        });
    }
}

#[test]
fn a_store_and_an_update_end_in_one_order_on_both_nodes() {
    model(2, || {
        let rcu = rcu_with(0);
        let ((), replaced) = across(
            || rcu.update(|old| Payload::new(old.get() + 1)),
            || rcu.swap(Payload::new(10)).get(),
        );
        let last = if replaced == 0 { 11 } else { 10 };
        assert_eq!(both_copies(&rcu), [last; 2]);
    });
}

#[test]
fn no_node_is_behind_a_value_that_an_update_refused() {
    fine_and_coarse(1, 2, || {
        let rcu = rcu_with(0);
        let refuse = || {
            let refused = rcu.try_update(|old| Err(old.get())).unwrap_err();
            assert!(both_copies(&rcu).iter().all(|&copy| copy >= refused));
        };
        across(refuse, || rcu.store(Payload::new(1)));
    });
}
