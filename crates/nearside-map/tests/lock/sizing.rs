//! Capacity, memory, shards and placement.

use std::cell::Cell;
use std::hash::{Hash, Hasher};

use nearside_map::{BuildError, LockMap, LockSet, Placement, TryReserveError};

use crate::common::{CONSTANT, IDENTITY, enter, sorted};
use crate::{heat, panic_of};

#[test]
fn reserved_room_is_there_and_clear_keeps_it() {
    for wanted in [1, 100, 10_000] {
        let map = LockMap::with_capacity(wanted);
        assert!(map.capacity() >= wanted);
        (0..wanted).for_each(|key| _ = map.insert(key, ()));
        map.reserve(3 * wanted);
        let capacity = map.capacity();
        assert!(capacity >= 4 * wanted);
        map.clear();
        assert_eq!(map.capacity(), capacity);
    }
}

#[test]
fn impossible_requests_are_refused_and_lose_nothing() {
    let map = LockMap::from([(1, 1)]);
    assert_eq!(
        map.try_reserve(usize::MAX),
        Err(TryReserveError::CapacityOverflow)
    );
    #[cfg(all(target_pointer_width = "64", not(nearside_sanitize)))]
    assert!(map.try_reserve(1 << 58).is_err());
    assert!(panic_of(|| LockSet::<u8>::with_capacity(usize::MAX)).contains("capacity overflow"));
    for shards in [0, 1, 3] {
        assert!(panic_of(|| LockMap::<u8, u8>::with_shard_amount(shards)).contains("power of two"));
    }
    assert_eq!(sorted(map), [(1, 1)]);
}

#[test]
fn a_shrunken_map_is_as_small_as_a_new_one() {
    let map = LockMap::<u64, u64>::from_iter((0..50_000).map(|key| (key, key)));
    let full = map.allocated_bytes();
    map.retain(|&key, _| key < 500);
    map.shrink_to_fit();
    assert!(map.allocated_bytes() < full / 10 && map.iter().count() == 500);
    map.clear();
    map.shrink_to_fit();
    assert_eq!(
        map.allocated_bytes(),
        LockMap::<u64, u64>::new().allocated_bytes()
    );
}

#[test]
fn a_table_is_kept_for_a_held_entry_until_that_is_used_again() {
    type Map = LockMap<u64, u64>;
    let uses: [fn(&Map); 3] = [
        |map| assert_eq!(*map.get(&1).unwrap(), 7),
        |map| assert_eq!(map.remove(&1), Some((1, 7))),
        |map| map.shrink_to_fit(),
    ];
    for (use_again, is_hot) in uses.into_iter().zip([true, false, false]) {
        let map = Map::with_capacity(100_000);
        map.insert(1, 7);
        if is_hot {
            heat(&map, 1);
        }
        let held = map.get(&1).unwrap();
        map.shrink_to_fit();
        assert!(map.try_get_mut(&1).is_locked() && *map.get(&1).unwrap() == 7);
        assert!(std::ptr::eq(&*held, &*map.iter().next().unwrap()));
        let with_old_table = map.allocated_bytes();
        drop(held);
        use_again(&map);
        assert!(map.allocated_bytes() + 1_000 < with_old_table);
    }
}

#[test]
fn keys_that_pass_through_do_not_grow_the_map() {
    let map = LockMap::with_capacity(4_000);
    let capacity = map.capacity();
    for key in 0..100_000u64 {
        map.insert(key, ());
        map.remove(&key.wrapping_sub(100));
    }
    assert_eq!((map.len(), map.capacity()), (100, capacity));
}

#[test]
fn any_number_of_shards_holds_every_key() {
    for shards in [2, 256, 1 << 30] {
        let map = LockMap::with_shard_amount(shards);
        (0..3_000).for_each(|key| _ = map.insert(key, ()));
        assert_eq!(
            sorted(map.iter().map(|it| *it.key())),
            Vec::from_iter(0..3_000)
        );
    }
}

#[test]
fn more_twins_than_a_bucket_can_count_come_and_go() {
    let map = LockMap::with_hasher(CONSTANT);
    (0..400u64).for_each(|key| _ = map.insert(key, key));
    (0..390).for_each(|key| assert_eq!(map.remove(&key), Some((key, key))));
    assert!((0..400).all(|key| map.contains_key(&key) == (key >= 390)));
    assert_eq!(sorted(map.iter().map(|it| *it)), Vec::from_iter(390..400));
}

#[test]
fn strided_integers_under_an_identity_hash_spread_and_are_compared_once() {
    struct Key<'a>(u64, &'a Cell<u64>);

    impl Hash for Key<'_> {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    impl PartialEq for Key<'_> {
        fn eq(&self, other: &Self) -> bool {
            self.1.set(self.1.get() + 1);
            self.0 == other.0
        }
    }

    impl Eq for Key<'_> {}

    for stride in [1, 1 << 12, 1 << 40] {
        let comparisons = Cell::new(0);
        let map = LockMap::with_capacity_and_hasher_and_shard_amount(20_000, IDENTITY, 256);
        let reserved = map.capacity();
        let keys = || (0..20_000).map(|nth| Key(nth * stride, &comparisons));
        keys().for_each(|key| _ = map.insert(key, ()));
        assert!(keys().all(|key| map.contains_key(&key)));
        assert_eq!(comparisons.get(), 20_000);
        // A shard with more than its share would have grown.
        assert!(map.capacity() < reserved + reserved / 10);
    }
}

#[test]
fn maps_with_one_hasher_fill_their_shards_in_unrelated_orders() {
    let order = || {
        let map = LockMap::with_hasher(IDENTITY);
        (0..10_000u64).for_each(|key| _ = map.insert(key, ()));
        Vec::from_iter(map.iter().map(|it| *it.key()))
    };
    let (first, second) = (order(), order());
    let shared = first[..60].iter().filter(|key| second[..60].contains(key));
    assert!(shared.count() < 45);
}

#[test]
fn a_placement_is_taken_or_refused() {
    let _machine = enter(3, 0);
    let nodes = |map: &LockMap<u64, u64>| Vec::from_iter(map.homes().nodes());
    assert_eq!(nodes(&LockMap::new()), [0, 1, 2]);
    let on = |node| LockMap::builder().placement(Placement::Node(node));
    let map = on(2).capacity(100).build().unwrap();
    (0..1_000).for_each(|key| _ = map.insert(key, key));
    assert_eq!((nodes(&map.clone()), map.len()), (vec![2], 1_000));
    assert!(matches!(on(7).build(), Err(BuildError::Placement(_))));
    let set = LockSet::builder()
        .placement(Placement::Node(1))
        .hasher(IDENTITY);
    let set = set.build().unwrap();
    assert!(set.insert(1u64) && set.homes().nodes().eq([1]));
}
