//! Each call, from one thread that moves among the nodes.

use std::collections::BTreeMap;
use std::ptr;

use nearside_map::{BuildError, HashMap, Placement, ReplicatedMap};
use nearside_numa::{Topology, pin_to_node};

use crate::{Hashes, contents, enter, on_each_node};

#[test]
fn random_calls_agree_with_a_plain_map_on_every_node() {
    for (nodes, hashes) in [(1, u64::MAX), (1, 3), (3, u64::MAX), (3, 3)] {
        let _entered = enter(nodes, 0);
        let map = ReplicatedMap::<u32, u32, _>::with_hasher(Hashes(hashes));
        let (mut model, mut rng) = (BTreeMap::new(), fastrand::Rng::with_seed(7));
        for step in 0..4000 {
            pin_to_node(rng.u32(..nodes)).unwrap();
            let (view, key, value) = (map.pin(), rng.u32(..150), rng.u32(..1000));
            let old = model.get(&key).copied();
            let (bumped, or_value) = (old.map(|old| old + 1), old.unwrap_or(value));
            let new = match rng.u32(..11) {
                0 | 1 => {
                    assert_eq!(view.insert(key, value).copied(), old);
                    Some(value)
                }
                2 => {
                    assert_eq!(map.insert(key, value).as_deref().copied(), old);
                    Some(value)
                }
                3 => {
                    assert_eq!(map.remove(&key).as_deref().copied(), old);
                    None
                }
                4 => {
                    assert_eq!(view.remove_entry(&key), old.as_ref().map(|old| (&key, old)));
                    None
                }
                5 => {
                    let kept = old.filter(|old| old % 2 == 1);
                    let refused = view.remove_if(&key, |_, it| it % 2 == 0).err();
                    assert_eq!(refused.map(|(_, it)| *it), kept);
                    kept
                }
                6 => {
                    let error = view.try_insert(key, value).err();
                    let error = error.map(|it| (*it.current, it.not_inserted));
                    assert_eq!(error, old.map(|old| (old, value)));
                    Some(or_value)
                }
                7 => {
                    assert_eq!(*map.get_or_insert_with(key, || value), or_value);
                    Some(or_value)
                }
                8 => {
                    assert_eq!(*view.get_or_insert(key, value), or_value);
                    Some(or_value)
                }
                9 => {
                    assert_eq!(map.update(key, |it| it + 1).as_deref().copied(), bumped);
                    bumped
                }
                _ => {
                    let new = bumped.unwrap_or(value);
                    assert_eq!(*view.update_or_insert(key, |it| it + 1, value), new);
                    Some(new)
                }
            };
            model.remove(&key);
            model.extend(new.map(|new| (key, new)));
            assert_eq!(map.get_cloned(&key), new);
            if step % 500 == 0 {
                map.retain(|key, _| key % 5 != 0);
                model.retain(|key, _| key % 5 != 0);
                map.shrink_to_fit();
                assert_eq!(contents(&map), model);
            }
        }
        assert_eq!(contents(&map), model);
    }
}

#[test]
fn large_replicas_grow_shrink_and_clear_alike() {
    let _entered = enter(2, 1);
    let map: ReplicatedMap<u32, u32> = (0..3000).map(|key| (key, !key)).collect();
    (3000..6000).for_each(|key| assert!(map.insert(key, !key).is_none()));
    let entries = contents(&map);
    assert!(entries.keys().copied().eq(0..6000));
    assert_eq!(contents(&map.clone()), entries);

    let full = map.allocated_bytes();
    map.clear();
    map.shrink_to_fit();
    assert!(contents(&map).is_empty() && map.allocated_bytes() < full / 20);
    map.reserve(10_000);
    assert!(on_each_node(&map, || map.capacity() >= 10_000) == [true; 2]);
}

#[test]
fn each_node_reads_a_copy_of_its_own_and_the_writers_gets_the_original() {
    let _entered = enter(3, 1);
    let map = ReplicatedMap::<String, String>::new();
    let value = "int4".to_owned();
    let original = value.as_ptr();
    map.insert("type".to_owned(), value);
    let bytes = on_each_node(&map, || map.get("type").unwrap().as_ptr());
    assert!(bytes[1] == original && bytes[0] != original && bytes[2] != original);
    assert_ne!(bytes[0], bytes[2]);
}

#[test]
fn one_replica_clones_nothing() {
    struct Unique(u32);
    impl Clone for Unique {
        fn clone(&self) -> Self {
            panic!("{} was cloned", self.0)
        }
    }
    let _entered = enter(1, 0);
    let (map, bump) = (ReplicatedMap::new(), |it: &Unique| Unique(it.0 + 1));
    let view = map.pin();
    assert_eq!(view.update_or_insert(1, bump, Unique(10)).0, 10);
    assert_eq!(view.update_or_insert(1, bump, Unique(20)).0, 11);
    assert_eq!(view.update(1, bump).unwrap().0, 12);
    assert_eq!(view.insert(1, Unique(30)).unwrap().0, 12);
    assert_eq!(view.get_or_insert(2, Unique(40)).0, 40);
}

#[test]
fn a_view_keeps_to_its_replica_when_the_thread_moves() {
    let _entered = enter(2, 0);
    let map = ReplicatedMap::from([(1, 1)]);
    let view = map.pin();
    let here = view.get(&1).unwrap();
    pin_to_node(1).unwrap();
    assert!(!ptr::eq(here, &*map.get(&1).unwrap()));
    assert!(ptr::eq(here, view.insert(1, 2).unwrap()));
    assert!(ptr::eq(
        view.update(1, |_| 3).unwrap(),
        view.get(&1).unwrap()
    ));
}

#[test]
fn a_ref_outlives_its_entry_and_everything_is_dropped_in_the_end() {
    for nodes in [1, 3] {
        let _entered = enter(nodes, nodes - 1);
        let alive = std::sync::Arc::new(());
        let clones = || std::sync::Arc::strong_count(&alive) - 1;
        let map = ReplicatedMap::from([(1, alive.clone()), (2, alive.clone())]);
        let held = map.remove(&1).unwrap();
        nearside_rcu::flush().unwrap();
        assert_eq!(clones(), nodes as usize + 1);
        drop(held);
        drop(map);
        nearside_rcu::flush().unwrap();
        assert_eq!(clones(), 0);
    }
}

#[test]
fn entries_of_no_size_work() {
    let _entered = enter(2, 0);
    let map = ReplicatedMap::from([((), ())]);
    assert!(map.insert((), ()).is_some() && map.update((), |()| ()).is_some());
    assert!(map.remove(&()).is_some() && contents(&map).is_empty());
}

#[test]
fn replicas_go_where_the_placement_and_the_machine_allow() {
    let machine = Topology::builder()
        .node(0, [0])
        .node_without_memory(1, [1])
        .node(4, [2])
        .node(7, [])
        .distance(1, 4, 12);
    let _entered = machine.build().unwrap().enter(1).unwrap();
    let build = |placement| {
        ReplicatedMap::<u8, u8>::builder()
            .placement(placement)
            .build()
    };
    for (placement, nodes) in [
        (Placement::Interleaved, &[0, 4][..]),
        (Placement::Node(1), &[4]),
        (Placement::Node(7), &[7]),
    ] {
        let map = build(placement).unwrap();
        assert_eq!(map.homes().nodes().collect::<Vec<_>>(), nodes);
        map.insert(1, 2);
        assert_eq!(format!("{map:?}"), "{1: 2}");
    }
    assert!(matches!(
        build(Placement::Node(2)),
        Err(BuildError::Placement(_))
    ));
    let huge = ReplicatedMap::<u8, u8>::builder().capacity(usize::MAX);
    assert!(matches!(huge.build(), Err(BuildError::Capacity(_))));
}

#[test]
fn one_replica_takes_the_memory_of_a_plain_map() {
    let _entered = enter(1, 0);
    let hasher = nearside_map::RandomState::new();
    let mut plain = HashMap::with_hasher(hasher.clone());
    let mut replicated = ReplicatedMap::with_hasher(hasher);
    plain.extend((0..2000u64).map(|key| (key, key)));
    replicated.extend((0..2000u64).map(|key| (key, key)));
    assert_eq!(replicated.allocated_bytes(), plain.allocated_bytes());
}
