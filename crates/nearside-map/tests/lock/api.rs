//! Each call does what dashmap's does.

use std::hash::{Hash, Hasher};

use nearside_map::mapref::entry::Entry;
use nearside_map::mapref::multiple::RefMulti;
use nearside_map::mapref::one::{MappedRef, Ref, RefMut};
use nearside_map::{LockMap, LockSet, RandomState, iter};

use crate::common::sorted;
use crate::panic_of;

/// Keys that are equal if their numbers are, and can still be told apart.
#[derive(Clone, Debug)]
struct Labelled(u8, &'static str);

impl PartialEq for Labelled {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Labelled {}

impl Hash for Labelled {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

#[test]
fn keys_and_values_may_borrow_and_need_no_clone() {
    struct Unique<'a>(&'a mut u32);

    let (name, mut count) = (String::from("hits"), 0);
    let map = LockMap::new();
    assert!(map.insert(name.as_str(), Unique(&mut count)).is_none());
    *map.get_mut("hits").unwrap().0 += 1;
    let (key, Unique(taken)) = map.remove("hits").unwrap();
    *taken += 1;
    drop(map);
    assert_eq!((key, count), ("hits", 2));
}

#[test]
fn a_key_is_found_through_what_it_borrows_as() {
    let map = LockMap::from([(String::from("a"), 1)]);
    assert_eq!(
        map.view("a", |key, value| (key.len(), *value)),
        Some((1, 1))
    );
    assert!(map.contains_key("a") && !map.contains_key("b"));
    // With one way to borrow, the key's type is inferred and the argument is coerced to it.
    assert!(LockMap::from([(1u8, ())]).contains_key(&Box::new(1)));
}

#[test]
fn the_first_key_stays_until_it_is_replaced() {
    let map = LockMap::from([(Labelled(1, "first"), 'a')]);
    assert_eq!(map.insert(Labelled(1, "second"), 'b'), Some('a'));
    assert_eq!(map.entry(Labelled(1, "third")).key().1, "first");
    assert_eq!(map.entry(Labelled(1, "fourth")).into_key().1, "fourth");
    let Entry::Occupied(entry) = map.entry(Labelled(1, "fifth")) else {
        panic!("the key is there");
    };
    let (key, value) = entry.replace_entry('c');
    assert_eq!((key.1, value), ("first", 'b'));
    let (key, value) = map.remove(&Labelled(1, "")).unwrap();
    assert_eq!((key.1, value), ("fifth", 'c'));
}

#[test]
fn every_form_of_entry_inserts_or_keeps() {
    let map = LockMap::new();
    assert_eq!(*map.entry(1).and_modify(|_| panic!()).or_insert(10), 10);
    assert_eq!(*map.entry(1).and_modify(|it| *it += 1).or_insert(0), 11);
    assert_eq!(*map.entry(1).or_insert_with(|| panic!()), 11);
    assert_eq!(*map.entry(2).or_default(), 0);
    assert_eq!(*map.entry(3).or_insert_with_key(|key| key * 10), 30);
    assert_eq!(
        map.entry(4).or_try_insert_with(|| Err('e')).err(),
        Some('e')
    );
    assert_eq!(*map.entry(1).or_try_insert_with(|| Err(())).unwrap(), 11);
    assert_eq!(
        *map.entry(5).or_try_insert_with(|| Ok::<_, ()>(50)).unwrap(),
        50
    );
    assert_eq!(
        (*map.entry(2).insert(20), *map.entry(6).insert(60)),
        (20, 60)
    );
    assert_eq!(map.entry(6).insert_entry(61).remove_entry(), (6, 61));
    assert_eq!(map.entry(7).insert_entry(70).remove(), 70);
    assert_eq!(map.entry(8).into_key(), 8);
    assert_eq!(sorted(map), [(1, 11), (2, 20), (3, 30), (5, 50)]);
}

#[test]
fn a_vacant_entry_is_locked_and_not_counted() {
    let map = LockMap::<u8, u8>::new();
    let entry = map.entry(1);
    assert!(matches!(entry, Entry::Vacant(_)) && map.is_empty());
    assert!(map.try_get(&1).is_locked() && map.try_entry(1).is_none());
    drop(entry);
    assert!(map.try_get(&1).is_absent() && map.iter().next().is_none());
}

#[test]
fn conditional_removals_keep_what_they_refuse() {
    let map = LockMap::from([(1, 2)]);
    let count_down = |_: &u8, count: &mut u8| {
        *count -= 1;
        *count == 0
    };
    assert_eq!(map.remove_if(&1, |_, &count| count == 0), None);
    assert_eq!(map.remove_if(&2, |_, _| panic!()), None);
    assert_eq!(map.remove_if_mut(&1, count_down), None);
    assert_eq!(map.remove_if_mut(&1, count_down), Some((1, 0)));
    assert!(map.is_empty());
}

#[test]
fn whole_map_calls_reach_every_entry() {
    let map = LockMap::<u32, u32>::from_iter((0..5_000).map(|key| (key, key)));
    map.alter_all(|key, value| key + value);
    map.iter_mut().for_each(|mut entry| *entry += 1);
    map.alter(&5_000, |_, _| panic!());
    map.alter(&0, |_, value| value * map.len() as u32);
    map.retain(|key, _| key % 2 == 0);
    let expected = (2..5_000).step_by(2).map(|key| (key, 2 * key + 1));
    let expected = Vec::from_iter([(0, 5_000)].into_iter().chain(expected));
    assert_eq!(sorted(map.iter().map(|it| (*it.key(), *it))), expected);
    let owned = map.clone().into_iter();
    assert_eq!((owned.len(), sorted(owned)), (2_500, expected));
    map.clear();
    assert_eq!((map.len(), map.iter().count()), (0, 0));
}

#[test]
fn guards_narrow_and_keep_their_lock() {
    let map = LockMap::from([(1, (String::from("abc"), vec![1, 2]))]);
    let text: MappedRef<_, _, str> = map.get(&1).unwrap().map(|it| it.0.as_str());
    let text = text
        .try_map(|it| it.get(9..))
        .unwrap_err()
        .map(|it| &it[1..]);
    assert_eq!((text.pair(), text.to_string()), ((&1, "bc"), "bc".into()));
    assert_eq!(AsRef::<[u8]>::as_ref(&text), b"bc");
    assert!(map.try_get_mut(&1).is_locked() && map.try_get(&1).is_present());
    drop(text);

    let whole = map.get_mut(&1).unwrap();
    let whole = whole.try_map(|it| it.1.get_mut(9)).unwrap_err();
    let mut last = whole.map(|it| &mut it.1).map(|it| &mut it[1]);
    *last = 7;
    assert!(map.try_get(&1).is_locked());
    drop(last);

    let read = map.get_mut(&1).unwrap().downgrade();
    assert_eq!(
        (&read.1, &map.get(&1).unwrap().1),
        (&vec![1, 7], &vec![1, 7])
    );
    assert!(map.try_get_mut(&1).is_locked());
    drop(read);
    assert!(map.try_get_mut(&1).is_present());
}

#[test]
fn operators_are_the_methods() {
    let map = LockMap::new();
    assert_eq!((&map << (1, 10), &map << (1, 11)), (None, Some(10)));
    *(&map | &1) += 1;
    assert_eq!((*(&map >> &1), &map & &1), (12, true));
    assert_eq!((&map - &1, &map & &1), (Some((1, 12)), false));
    assert!(panic_of(|| &map >> &1).contains("does not have the key"));
    assert!(panic_of(|| map.try_get(&1).unwrap()).contains("absent"));
}

#[test]
fn maps_clone_compare_and_print() {
    let map = LockMap::<u32, u32>::from_iter((0..1_000).map(|key| (key, !key)));
    let copy = map.clone();
    assert_eq!((&map, map.capacity()), (&copy, copy.capacity()));
    copy.insert(3, 0);
    assert!(map != copy && *map.get(&3).unwrap() == !3);

    let one = LockMap::from([(1, 'a')]);
    assert_eq!(format!("{one:?}"), "{1: 'a'}");
    assert_eq!(
        format!("{:?}", one.get(&1).unwrap()),
        "Ref { key: 1, value: 'a' }"
    );
    assert_eq!(format!("{:?}", one.into_read_only()), "{1: 'a'}");
    assert_eq!(format!("{:?}", LockSet::from([1])), "{1}");
}

#[test]
fn a_cloned_iterator_goes_on_from_the_same_place() {
    let map = LockMap::<u32, ()>::from_iter((0..1_000).map(|key| (key, ())));
    let mut entries: iter::Iter<'_, u32, (), RandomState, LockMap<u32, ()>> = map.iter();
    entries.nth(399);
    let key = |entry: RefMulti<'_, u32, ()>| *entry.key();
    let rest = Vec::from_iter(entries.clone().map(key));
    assert_eq!((rest.len(), rest), (600, Vec::from_iter(entries.map(key))));
}

#[test]
fn a_read_only_view_lends_plain_references() {
    let view = LockMap::<u32, u32>::from_iter((0..500).map(|key| (key, key + 1))).into_read_only();
    assert_eq!((view.get(&1), view.get(&500)), (Some(&2), None));
    assert_eq!(view.get_key_value(&7), Some((&7, &8)));
    assert!(view.contains_key(&0) && !view.is_empty() && view.capacity() >= view.len());
    assert_eq!(sorted(view.keys().copied()), Vec::from_iter(0..500));
    assert_eq!(
        sorted(view.clone().values().copied()),
        Vec::from_iter(1..501)
    );
    assert_eq!(view.into_inner().insert(1, 0), Some(2));
}

#[test]
fn a_set_has_each_key_once() {
    let set = LockSet::from([Labelled(1, "first"), Labelled(2, ""), Labelled(3, "")]);
    let held = set.get(&Labelled(1, "")).unwrap();
    assert!(!set.insert(Labelled(1, "second")) && set.insert(Labelled(4, "")));
    assert_eq!(held.1, "first");
    drop(held);
    assert_eq!(
        set.remove_if(&Labelled(1, ""), |key| key.1.is_empty()),
        None
    );
    assert_eq!(set.remove(&Labelled(1, "")).unwrap().1, "first");
    set.retain(|key| key.0 != 3);
    assert!(set.contains(&Labelled(2, "")) && set == set.clone());
    assert_eq!(sorted(set.iter().map(|key| key.0)), [2, 4]);
    assert_eq!(sorted(set.into_iter().map(|key| key.0)), [2, 4]);
}

#[test]
fn odd_types_are_stored_like_any_other() {
    #[derive(Debug, PartialEq)]
    #[repr(align(512))]
    struct Aligned(u8);

    let units = LockMap::from([((), ())]);
    assert_eq!(
        (units.insert((), ()), units.remove(&())),
        (Some(()), Some(((), ())))
    );
    let aligned = LockMap::from([(1u8, Aligned(2))]);
    assert!(std::ptr::from_ref(&*aligned.get(&1).unwrap()).is_aligned());
    assert_eq!(aligned.remove(&1), Some((1, Aligned(2))));
}

#[test]
fn guards_and_iterators_can_be_sent() {
    fn check<T: Send + Sync>() {}
    check::<(Ref<'_, u8, u8>, RefMut<'_, u8, u8>, Entry<'_, u8, u8>)>();
    check::<(iter::Iter<'_, u8, u8>, iter::IterMut<'_, u8, u8>)>();
    check::<(iter::OwningIter<u8, u8>, LockSet<u8>)>();
}
