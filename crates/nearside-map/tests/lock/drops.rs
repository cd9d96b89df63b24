//! Keys and values are dropped when std's map would drop them, and once, whatever panics.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use nearside_map::{Entry, LockMap};
use nearside_testkit::{Census, Counted, on_drop};

use crate::common::{HashWith, sorted};
use crate::{heat, panic_of};

fn filled(census: &Census, len: u64) -> LockMap<Counted, Counted> {
    LockMap::from_iter((0..len).map(|it| (census.value(it), census.value(it))))
}

#[test]
fn each_call_drops_what_it_removes_before_it_returns() {
    let (census, probe) = (Census::default(), |it| Census::default().value(it));
    let map = filled(&census, 1_000);
    map.insert(census.value(0), census.value(1));
    map.entry(census.value(1)).or_insert(census.value(0));
    map.entry(census.value(1_000));
    map.shrink_to_fit();
    assert_eq!(census.alive(), 2_000);
    map.remove(&probe(0));
    assert_eq!(census.alive(), 1_998);
    map.retain(|key, _| key.get() <= 100);
    assert_eq!(census.alive(), 200);
    map.clear();
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_map_or_its_iterator_drops_the_rest() {
    let census = Census::default();
    drop(filled(&census, 10_000));
    assert_eq!(census.alive(), 0);
    let mut entries = filled(&census, 1_000).into_iter();
    let taken = Vec::from_iter(entries.by_ref().take(300));
    assert_eq!(entries.len(), 700);
    drop(entries);
    assert_eq!(census.alive(), 2 * taken.len());
}

#[test]
fn entries_that_were_held_through_resizes_are_dropped_once() {
    let census = Census::default();
    let map = filled(&census, 500);
    let mut held = Vec::from_iter(map.iter_mut());
    (500..5_000).for_each(|it| _ = map.insert(census.value(it), census.value(it)));
    (held.iter_mut()).for_each(|entry| **entry = census.value(entry.get() + 1));
    drop(held);
    map.retain(|key, _| key.get() >= 100);
    assert_eq!(map.get(&census.value(100)).unwrap().get(), 101);
    let held = Vec::from_iter(map.iter().take(300));
    map.reserve(20_000);
    drop(held);
    assert_eq!(census.alive(), 2 * 4_900);
    drop(map);
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_destructor_may_use_the_map_and_its_own_key() {
    let map = Arc::new(LockMap::new());
    let comes_back = || {
        let map = map.clone();
        Some(on_drop(move || drop(map.insert(1, None))))
    };
    let removals: [fn(&LockMap<_, _>); 3] = [
        |map| drop(map.remove(&1)),
        |map| drop(map.insert(1, None)),
        |map| map.clear(),
    ];
    for remove in removals {
        map.insert(1, comes_back());
        remove(&map);
        assert!(map.get(&1).unwrap().is_none());
    }
}

#[test]
fn a_panic_under_a_guard_unlocks_the_entry() {
    let map = LockMap::from([(1, 1)]);
    panic_of(|| map.entry(1).and_modify(|_| panic!("modify")));
    panic_of(|| map.entry(2).or_insert_with(|| panic!("make")));
    panic_of(|| map.remove_if(&1, |_, _| panic!("decide")));
    panic_of(|| map.retain(|_, _| panic!("keep")));
    panic_of(|| map.view(&1, |_, _| panic!("read")));
    assert!(map.try_get_mut(&1).is_present() && map.try_get(&2).is_absent());
    assert_eq!((map.len(), sorted(map)), (1, vec![(1, 1)]));
}

#[test]
fn a_panic_in_alter_removes_that_entry_alone() {
    let census = Census::default();
    let map = filled(&census, 10);
    panic_of(|| map.alter(&census.value(3), |_, _| panic!("change")));
    assert_eq!((map.len(), map.iter().count(), census.alive()), (9, 9, 18));
    assert!(map.insert(census.value(3), census.value(3)).is_none());
}

#[test]
fn a_panic_in_eq_leaves_no_lock_and_no_pin() {
    struct Touchy(bool);

    impl Hash for Touchy {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    impl PartialEq for Touchy {
        fn eq(&self, other: &Self) -> bool {
            assert!(!self.0 && !other.0, "touchy");
            true
        }
    }

    impl Eq for Touchy {}

    let map = LockMap::from([(Touchy(false), 1)]);
    panic_of(|| map.get(&Touchy(true)));
    panic_of(|| map.insert(Touchy(true), 2));
    let held = map.get_mut(&Touchy(false));
    assert_eq!(panic_of(|| map.get(&Touchy(true))), "touchy");
    drop(held);
    assert_eq!(
        map.try_get_mut(&Touchy(false)).try_unwrap().as_deref(),
        Some(&1)
    );
}

#[test]
fn a_panicking_destructor_spares_no_other() {
    let census = Census::default();
    let map = LockMap::<_, _>::from_iter((0..100).map(|key| {
        let bomb = (key % 10 == 0).then(|| on_drop(|| panic!("drop")));
        (key, (bomb, census.value(key)))
    }));
    assert_eq!(panic_of(|| map.clear()), "drop");
    assert_eq!(census.alive(), map.len());
    assert_eq!(panic_of(|| drop(map)), "drop");
    assert_eq!(census.alive(), 0);
}

#[test]
fn forgotten_guards_leave_a_map_that_can_be_taken_apart() {
    let census = Census::default();
    let with_forgotten_guards = || {
        let map = LockMap::<_, _>::from_iter((0..3).map(|key| (key, census.value(key))));
        heat(&map, 2);
        mem::forget((map.get(&0), map.get_mut(&1), map.get(&2)));
        let vacant = map.entry(3);
        assert!(matches!(vacant, Entry::Vacant(_)));
        mem::forget(vacant);
        map.reserve(1_000);
        map
    };
    let view = with_forgotten_guards().into_read_only();
    assert_eq!(sorted(view.values().map(Counted::get)), [0, 1, 2]);
    assert!(view.get(&3).is_none());
    assert_eq!(with_forgotten_guards().into_iter().count(), 3);
    drop(view);
    assert_eq!(census.alive(), 0);
}

#[test]
fn an_entry_that_is_found_under_another_hash_is_dropped_once() {
    /// Once spread, these have one position, one of two shards, and different tags.
    const HASHES: [u64; 2] = [0xC86A_A68F_4F0B_2266, 0x1189_ADD4_FDEE_4D86];

    /// A hash, a name that alone decides equality, and a hook that hears each name it is compared to.
    struct Key(u64, u8, Option<Box<dyn Fn(u8)>>);

    impl Hash for Key {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            hasher.write_u64(self.0);
        }
    }

    impl PartialEq for Key {
        fn eq(&self, other: &Self) -> bool {
            self.2.iter().for_each(|hook| hook(other.1));
            other.2.iter().for_each(|hook| hook(self.1));
            self.1 == other.1
        }
    }

    impl Eq for Key {}

    for room in [0, 1_000] {
        let census = Census::default();
        let map = Rc::new(LockMap::with_hasher_and_shard_amount(HashWith(|it| it), 2));
        map.insert(Key(HASHES[0], 0, None), census.value(0));
        map.insert(Key(HASHES[0], 1, None), census.value(1));
        let (inner, calls, late) = (map.clone(), Cell::new(0), Cell::new(Some(census.value(2))));
        // By the second comparison the search has read both tags. The other cell then changes hands.
        let hook = move |name: u8| {
            if calls.replace(calls.get() + 1) == 1 {
                inner.remove(&Key(HASHES[0], 1 - name, None)).unwrap();
                inner.insert(Key(HASHES[1], 2, None), late.take().unwrap());
            }
        };
        let removed = map.remove_if(&Key(HASHES[0], 2, Some(Box::new(hook))), |_, _| {
            // A resize makes the entry a stray.
            map.reserve(room);
            true
        });
        assert_eq!(removed.map(|(_, value)| value.get()), Some(2));
        assert_eq!((map.len(), map.iter().count(), census.alive()), (1, 1, 1));
        drop(map);
        assert_eq!(census.alive(), 0);
    }
}
