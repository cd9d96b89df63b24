//! Random operations on both maps, against std's.

mod common;

use std::collections::HashMap as StdMap;

use common::{CONSTANT, FIVE_HASHES, HashWith, IDENTITY, settled, sorted};
use nearside_map::{Compute, HashMap, Operation, WordMap};
use nearside_testkit::Census;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
enum Step {
    Insert(u64, u64),
    TryInsert(u64, u64),
    Update(u64, u64),
    UpdateOrInsert(u64, u64),
    /// Removes a present key, and inserts an absent one.
    Toggle(u64, u64),
    Remove(u64),
    RemoveIfEven(u64),
    /// Inserts this many keys from this one on, to make shards grow and split.
    Fill(u64, u64),
    Retain(u64),
    Clear,
    Reserve(usize),
    Shrink,
}

/// The key that `WordMap` keeps apart.
const RESERVED_KEY: u64 = (-0x6F5E_4D3Di64) as u64;

fn steps(fill: u64) -> impl Strategy<Value = Vec<Step>> {
    let key = || prop_oneof![8 => 0..40u64, 1 => Just(RESERVED_KEY), 1 => Just(u64::MAX)];
    // Half of the values are in or next to the range that `WordMap` stores out of line.
    let value = || {
        prop_oneof![
            any::<u64>(),
            (0xF8..=0xFAu64, 0..4u64).prop_map(|(top, low)| top << 56 | low)
        ]
    };
    let step = prop_oneof![
        8 => (key(), value()).prop_map(|(key, value)| Step::Insert(key, value)),
        3 => (key(), value()).prop_map(|(key, value)| Step::TryInsert(key, value)),
        3 => (key(), value()).prop_map(|(key, value)| Step::Update(key, value)),
        3 => (key(), value()).prop_map(|(key, value)| Step::UpdateOrInsert(key, value)),
        6 => (key(), value()).prop_map(|(key, value)| Step::Toggle(key, value)),
        6 => key().prop_map(Step::Remove),
        3 => key().prop_map(Step::RemoveIfEven),
        1 => (0..fill, 0..fill).prop_map(|(from, count)| Step::Fill(from, count)),
        1 => prop_oneof![
            (2..5u64).prop_map(Step::Retain),
            Just(Step::Clear),
            (0..6000usize).prop_map(Step::Reserve),
            Just(Step::Shrink),
        ],
    ];
    prop::collection::vec(step, 0..120)
}

fn cases() -> impl Strategy<Value = (HashWith, Vec<Step>)> {
    prop_oneof![
        (Just(IDENTITY), steps(2500)),
        (Just(FIVE_HASHES), steps(200)),
        (Just(CONSTANT), steps(60)),
    ]
}

/// Each `apply` returns the key's value before the step, or after it for an update.
fn apply_to_std(map: &mut StdMap<u64, u64>, step: &Step) -> Option<u64> {
    match *step {
        Step::Insert(key, value) => return map.insert(key, value),
        Step::TryInsert(key, _) | Step::RemoveIfEven(key)
            if map.get(&key).is_some_and(|it| it % 2 == 1) =>
        {
            return Some(map[&key]);
        }
        Step::TryInsert(key, value) => {
            return map.get(&key).copied().or_else(|| map.insert(key, value));
        }
        Step::Update(key, mask) => {
            return map
                .contains_key(&key)
                .then(|| *map.entry(key).and_modify(|it| *it ^= mask).or_default());
        }
        Step::UpdateOrInsert(key, value) => {
            return Some(
                *map.entry(key)
                    .and_modify(|it| *it ^= value)
                    .or_insert(value),
            );
        }
        Step::Toggle(key, value) => return map.remove(&key).or_else(|| map.insert(key, value)),
        Step::Remove(key) | Step::RemoveIfEven(key) => return map.remove(&key),
        Step::Fill(from, count) => map.extend((from..from + count).map(|key| (key, key << 56))),
        Step::Retain(divisor) => map.retain(|key, _| key % divisor != 0),
        Step::Clear => map.clear(),
        Step::Reserve(_) | Step::Shrink => {}
    }
    None
}

fn apply_to_map(
    map: &HashMap<u64, nearside_testkit::Counted, HashWith>,
    census: &Census,
    step: &Step,
) -> Option<u64> {
    let (view, new) = (map.pin(), |value| census.value(value));
    let value = match *step {
        Step::Insert(key, value) => view.insert(key, new(value)),
        Step::TryInsert(key, value) => view.try_insert(key, new(value)).err().map(|it| it.current),
        Step::Update(key, mask) => view.update(key, |old| new(old.get() ^ mask)),
        Step::UpdateOrInsert(key, value) => {
            Some(view.update_or_insert(key, |old| new(old.get() ^ value), new(value)))
        }
        Step::Toggle(key, value) => {
            let toggle = |entry: Option<_>| match entry {
                Some(_) => Operation::<_, ()>::Remove,
                None => Operation::Insert(new(value)),
            };
            match view.compute(key, toggle) {
                Compute::Removed(_, old) => Some(old),
                Compute::Inserted(..) => None,
                other => panic!("{other:?}"),
            }
        }
        Step::Remove(key) => view.remove(&key),
        Step::RemoveIfEven(key) => view
            .remove_if(&key, |_, value| value.get() % 2 == 0)
            .unwrap_or_else(Some)
            .map(|it| it.1),
        _ => None,
    };
    match *step {
        Step::Fill(from, count) => {
            (from..from + count).for_each(|key| _ = view.insert(key, new(key << 56)))
        }
        Step::Retain(divisor) => view.retain(|key, _| key % divisor != 0),
        Step::Clear => view.clear(),
        Step::Reserve(additional) => view.reserve(additional),
        Step::Shrink => map.shrink_to_fit(),
        _ => {}
    }
    value.map(nearside_testkit::Counted::get)
}

fn apply_to_words(map: &WordMap<u64, u64, HashWith>, step: &Step) -> Option<u64> {
    match *step {
        Step::Insert(key, value) => return map.insert(key, value),
        Step::TryInsert(key, value) => return map.try_insert(key, value).err(),
        Step::Update(key, mask) => return map.update(key, |old| old ^ mask),
        Step::UpdateOrInsert(key, value) => {
            return Some(map.update_or_insert(key, |old| old ^ value, value));
        }
        Step::Toggle(key, value) => return map.remove(key).or_else(|| map.insert(key, value)),
        Step::Remove(key) => return map.remove(key),
        Step::RemoveIfEven(key) => {
            let even = map.get(key).unwrap_or(0) & !1;
            return map
                .compare_and_remove(key, even)
                .map_or_else(|found| found, Some);
        }
        Step::Fill(from, count) => {
            (from..from + count).for_each(|key| _ = map.insert(key, key << 56))
        }
        Step::Retain(divisor) => map.retain(|key, _| key % divisor != 0),
        Step::Clear => map.clear(),
        Step::Reserve(additional) => map.reserve(additional),
        Step::Shrink => map.shrink_to_fit(),
    }
    None
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn both_maps_behave_as_stds((hasher, steps) in cases()) {
        let (mut expected, census) = (StdMap::new(), Census::default());
        let (map, words) = (HashMap::with_hasher(hasher), WordMap::with_hasher(hasher));
        for step in &steps {
            let answer = apply_to_std(&mut expected, step);
            prop_assert_eq!(apply_to_map(&map, &census, step), answer, "{:?}", step);
            prop_assert_eq!(apply_to_words(&words, step), answer, "{:?}", step);
            prop_assert_eq!([map.len(), words.len()], [expected.len(); 2]);
        }

        let entries = sorted(expected.clone());
        prop_assert_eq!(&sorted(map.pin().iter().map(|(key, value)| (*key, value.get()))), &entries);
        prop_assert_eq!(&sorted(map.iter().map(|entry| (entry.0, entry.1.get()))), &entries);
        prop_assert_eq!(&sorted(&words), &entries);

        let keys = Vec::from_iter((0..50).chain([RESERVED_KEY]).chain(expected.keys().copied()));
        let values = || keys.iter().map(|key| expected.get(key).copied());
        prop_assert!(map.pin().get_many(&keys).map(|it| it.map(nearside_testkit::Counted::get)).eq(values()));
        prop_assert!(words.get_many(keys.iter().copied()).eq(values()));

        prop_assert_eq!(settled(&census), expected.len());
        drop(map);
        prop_assert_eq!(settled(&census), 0);
    }
}
