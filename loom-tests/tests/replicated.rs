//! `ReplicatedMap` and `ReplicatedRcu` on two nodes: writes against reads, and against each other.

#![cfg(loom)]

use std::sync::Arc;

use loom::sync::atomic::{AtomicBool, Ordering};
use loom::thread::{self, JoinHandle};
use nearside_loom_tests::{Payload, model};
use nearside_map::ReplicatedMap;
use nearside_numa::Topology;
use nearside_rcu::{ReplicatedRcu, reclaim};

struct Value(Payload);

impl Value {
    fn new(number: u64) -> Self {
        Self(Payload::new(number))
    }

    fn get(&self) -> u64 {
        self.0.get()
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

fn on<R>(node: u32, work: impl FnOnce() -> R) -> R {
    let machine = Topology::builder().node(0, [0]).node(1, [1]);
    let _entered = machine.build().unwrap().enter(node).unwrap();
    work()
}

fn spawn_on<T: 'static, R: 'static>(
    node: u32,
    shared: &Arc<T>,
    work: impl FnOnce(&T) -> R + 'static,
) -> JoinHandle<R> {
    let shared = shared.clone();
    thread::spawn(move || on(node, || work(&shared)))
}

type Map = ReplicatedMap<u8, Value>;

/// A map that has this value for the key 0, and its first shards in any case.
fn map_with(value: Option<u64>) -> Arc<Map> {
    on(0, || {
        let map = Map::with_capacity(1);
        value.map(|value| map.insert(0, Value::new(value)));
        Arc::new(map)
    })
}

fn read(map: &Map, key: u8) -> Option<u64> {
    map.pin().get(&key).map(Value::get)
}

fn both(map: &Map, key: u8) -> [Option<u64>; 2] {
    [0, 1].map(|node| on(node, || read(map, key)))
}

#[test]
fn map_reads_on_both_nodes_follow_the_writes() {
    model(2, || {
        let map = map_with(Some(1));
        let readers = [0, 1].map(|node| {
            spawn_on(node, &map, |map| {
                let first = read(map, 0).unwrap_or(3);
                assert!(first <= read(map, 0).unwrap_or(3));
            })
        });
        on(0, || {
            map.pin().insert(0, Value::new(2));
            map.pin().remove(&0);
        });
        readers.into_iter().for_each(|it| it.join().unwrap());
    });
}

#[test]
fn a_held_copy_outlives_its_removal() {
    model(2, || {
        let map = map_with(Some(1));
        let reader = spawn_on(1, &map, |map| map.get(&0).map(|value| value.get()));
        on(0, || map.pin().remove(&0).is_some());
        reclaim();
        assert!(matches!(reader.join().unwrap(), None | Some(1)));
    });
}

#[test]
fn no_node_is_behind_a_map_write_that_has_returned() {
    model(3, || {
        let (map, has_returned) = (map_with(Some(1)), Arc::new(AtomicBool::new(false)));
        let flag = has_returned.clone();
        let writer = spawn_on(0, &map, move |map| {
            map.pin().insert(0, Value::new(2));
            flag.store(true, Ordering::Release);
        });
        let is_late = has_returned.load(Ordering::Acquire);
        let seen = both(&map, 0);
        assert!(!is_late || seen == [Some(2); 2]);
        writer.join().unwrap();
    });
}

#[test]
fn racing_inserts_end_in_one_order_on_both_nodes() {
    for before in [None, Some(0)] {
        model(3, move || {
            let map = map_with(before);
            let insert =
                |value| move |map: &Map| map.pin().insert(0, Value::new(value)).map(Value::get);
            let other = spawn_on(1, &map, insert(1));
            let replaced = [on(0, || insert(2)(&map)), other.join().unwrap()];
            let last = if replaced[0] == before { 1 } else { 2 };
            assert!(replaced == [before, Some(2)] || replaced == [Some(1), before]);
            assert_eq!(both(&map, 0), [Some(last); 2]);
        });
    }
}

#[test]
fn an_update_and_a_removal_end_alike_on_both_nodes() {
    model(3, || {
        let map = map_with(Some(1));
        let remover = spawn_on(1, &map, |map| map.pin().remove(&0).map(Value::get));
        let bump = |old: &Value| Value::new(old.get() + 1);
        let updated = on(0, || map.pin().update(0, bump).map(Value::get));
        assert_eq!(remover.join().unwrap(), updated.or(Some(1)));
        assert_eq!(both(&map, 0), [None; 2]);
    });
}

#[test]
fn a_removal_that_finds_nothing_waits_for_the_one_under_way() {
    let removals: [fn(&Map); 2] = [|map| _ = map.pin().remove(&0), Map::clear];
    for remove in removals {
        model(2, move || {
            let map = map_with(Some(1));
            // The late one is the spawned thread, because loom then tries it at every store.
            let late = spawn_on(0, &map, move |map| {
                remove(map);
                assert_eq!(both(map, 0), [None; 2]);
            });
            on(1, || _ = map.pin().remove(&0));
            late.join().unwrap();
        });
    }
}

#[test]
fn a_write_reaches_both_nodes_while_their_shards_are_rebuilt() {
    model(1, || {
        let map = map_with(Some(1));
        let capacity = on(1, || map.capacity());
        let other = spawn_on(1, &map, move |map| map.reserve(capacity));
        on(0, || map.pin().insert(0, Value::new(2)).is_some());
        other.join().unwrap();
        assert!(on(1, || map.capacity()) > capacity);
        assert_eq!(both(&map, 0), [Some(2); 2]);
    });
}

#[test]
fn keys_with_one_hash_stay_apart() {
    #[derive(Clone, PartialEq, Eq)]
    struct Colliding(u8);
    impl std::hash::Hash for Colliding {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }
    model(3, || {
        let map = Arc::new(on(0, || ReplicatedMap::with_capacity(1)));
        let other = spawn_on(1, &map, |map| _ = map.pin().insert(Colliding(1), 10));
        on(0, || _ = map.pin().insert(Colliding(2), 20));
        other.join().unwrap();
        for node in [0, 1] {
            let values = on(node, || [1, 2].map(|key| map.get_cloned(&Colliding(key))));
            assert_eq!(values, [Some(10), Some(20)]);
        }
    });
}

fn rcu_with(value: u64) -> Arc<ReplicatedRcu<Value>> {
    Arc::new(on(0, || ReplicatedRcu::new(Value::new(value))))
}

fn both_copies(rcu: &ReplicatedRcu<Value>) -> [u64; 2] {
    [0, 1].map(|node| on(node, || rcu.load().get()))
}

#[test]
fn loads_on_either_node_outlive_replacement() {
    for node in [0, 1] {
        model(3, move || {
            let rcu = rcu_with(0);
            let reader = spawn_on(node, &rcu, |rcu| {
                let first = rcu.get(&nearside_rcu::pin()).get();
                assert!(first <= rcu.load().get());
            });
            on(1, || rcu.store(Value::new(1)));
            assert_eq!(both_copies(&rcu), [1; 2]);
            reader.join().unwrap();
        });
    }
}

#[test]
fn a_store_and_an_update_end_in_one_order_on_both_nodes() {
    model(2, || {
        let rcu = rcu_with(0);
        let other = spawn_on(1, &rcu, |rcu| rcu.swap(Value::new(10)).get());
        on(0, || rcu.update(|old| Value::new(old.get() + 1)));
        let last = if other.join().unwrap() == 0 { 11 } else { 10 };
        assert_eq!(both_copies(&rcu), [last; 2]);
    });
}

#[test]
fn no_node_is_behind_a_value_that_an_update_refused() {
    model(2, || {
        let rcu = rcu_with(0);
        let other = spawn_on(1, &rcu, |rcu| rcu.store(Value::new(1)));
        let refused = on(0, || rcu.try_update(|old| Err(old.get()))).unwrap_err();
        assert!(both_copies(&rcu).iter().all(|&copy| copy >= refused));
        other.join().unwrap();
    });
}
