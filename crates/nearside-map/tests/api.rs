//! The public calls and traits, one thread at a time.

mod common;

use std::hash::{Hash, Hasher};
use std::num::NonZero;

use common::{settled, sorted};
use nearside_map::{
    BuildError, Compute, Equivalent, HashMap, HashSet, OccupiedError, Operation, Placement,
    TryReserveError, Word, WordMap,
};
use nearside_testkit::Census;

#[test]
fn the_view_returns_what_papayas_does() {
    let map = HashMap::new();
    let view = map.pin();
    assert_eq!(view.try_insert(1, 10), Ok(&10));
    assert_eq!(
        view.try_insert(1, 11),
        Err(OccupiedError {
            current: &10,
            not_inserted: 11
        })
    );
    assert_eq!(view.try_insert_with(1, || unreachable!()), Err(&10));
    assert_eq!(view.try_insert_with(2, || 20), Ok(&20));
    assert_eq!(
        (view.get_or_insert(2, 0), view.get_or_insert_with(3, || 30)),
        (&20, &30)
    );
    assert_eq!(
        (view.update(3, |it| it + 1), view.update(4, |it| it + 1)),
        (Some(&31), None)
    );
    assert_eq!(
        view.update_or_insert_with(3, |it| it + 1, || unreachable!()),
        &32
    );
    assert_eq!(
        view.compute(3, |_| Operation::<_, ()>::Insert(33)),
        Compute::Updated {
            old: (&3, &32),
            new: (&3, &33)
        }
    );
    assert_eq!(view.get_key_value(&3), Some((&3, &33)));
    assert_eq!(view.remove_if(&3, |_, _| false), Err((&3, &33)));
    assert_eq!(
        (view.remove_entry(&3), view.remove_if(&3, |_, _| true)),
        (Some((&3, &33)), Ok(None))
    );
    assert_eq!(
        (sorted(view.keys()), sorted(view.values())),
        (vec![&1, &2], vec![&10, &20])
    );
    assert!(view.contains_key(&1) && !view.is_empty() && view.map().len() == 2);
}

#[test]
#[should_panic(expected = "a key that is absent")]
fn compute_cannot_remove_what_is_absent() {
    HashMap::<u8, u8>::new()
        .pin()
        .compute(1, |_| Operation::<_, ()>::Remove);
}

#[test]
fn a_ref_outlives_every_write_to_its_key_and_holds_nothing_else() {
    let census = Census::default();
    let map = HashMap::new();
    let first = map.get_or_insert_with(1, || census.value(1));
    let second = map.update(1, |old| census.value(old.get() + 1)).unwrap();
    let also_second = map.insert(1, census.value(3)).unwrap();
    let third = map.remove(&1).unwrap();
    (0..5000).for_each(|key| _ = map.insert(key, census.value(key)));
    map.clear();
    map.shrink_to_fit();
    assert_eq!(settled(&census), 3);
    assert_eq!(
        [first, second, also_second, third].map(|it| it.get()),
        [1, 2, 2, 3]
    );
    assert_eq!(settled(&census), 0);
}

#[test]
fn refs_and_their_iterator_can_be_held_across_an_await() {
    fn run(task: impl Future<Output = u32> + Send) -> std::task::Poll<u32> {
        std::pin::pin!(task).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
    }
    let map = HashMap::from([(1, 10), (2, 20)]);
    let total = run(async {
        let held = map.get(&1).unwrap();
        let mut total = 0;
        for entry in &map {
            async { map.insert(entry.0, 0) }.await;
            total += entry.1;
        }
        total + *held
    });
    assert_eq!(total, 40.into());
}

#[test]
fn a_compound_key_is_found_from_borrowed_parts() {
    struct Parts<'a>(&'a str, u32);
    impl Hash for Parts<'_> {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.0, self.1).hash(state);
        }
    }
    impl Equivalent<(String, u32)> for Parts<'_> {
        fn equivalent(&self, key: &(String, u32)) -> bool {
            (self.0, self.1) == (&key.0, key.1)
        }
    }

    let map = HashMap::from([(("users".to_owned(), 7), 'u')]);
    assert_eq!(
        (
            map.get_cloned(&Parts("users", 7)),
            map.get_cloned(&Parts("users", 8))
        ),
        (Some('u'), None)
    );
    assert_eq!(map.get_entry(&Parts("users", 7)).unwrap().0.0, "users");
    assert_eq!(map.remove(&Parts("users", 7)).as_deref(), Some(&'u'));
    assert!(map.is_empty());
}

#[test]
fn the_standard_traits_work() {
    let mut map: HashMap<u32, u32> = (0..3000).map(|key| (key, key)).collect();
    let clone = map.clone();
    assert_eq!(map, clone);
    map.extend([(0, 1)]);
    assert_ne!(map, clone);
    (&map).extend([(&0, &0)]);
    assert_eq!(
        sorted(map),
        sorted(clone.pin().iter().map(|(key, value)| (*key, *value)))
    );

    let mut set = HashSet::from([1, 2]);
    set.extend([2, 3]);
    assert!(set.contains(&3) && set.remove(&3) && !set.remove(&3) && !set.insert(1));
    assert_eq!(
        (set.get(&1).as_deref(), set.pin().get(&2)),
        (Some(&1), Some(&2))
    );
    assert_eq!(set, set.clone());
    set.retain(|&key| key == 2);
    assert_eq!(sorted(set.iter().map(|key| *key)), [2]);

    let words = WordMap::from([(1u8, 'a')]);
    assert_eq!(words, words.clone());
    assert_ne!(words, WordMap::from([(1, 'b')]));
    assert_eq!(
        format!("{:?} {set:?} {words:?}", HashMap::from([(1, 2)])),
        "{1: 2} {2} {1: 'a'}"
    );
    assert_eq!(sorted(set), [2]);
}

#[test]
fn every_bit_pattern_is_a_key_and_a_value() {
    let patterns =
        (0..=255u64).flat_map(|top| [0, 1, 2, 3, 4096, (1 << 56) - 1].map(|rest| top << 56 | rest));
    let patterns = Vec::from_iter(patterns.chain([(-0x6F5E_4D3Di64) as u64]));
    let map = WordMap::new();
    patterns
        .iter()
        .for_each(|&word| assert_eq!(map.insert(word, word), None));
    map.reserve(10_000);
    for &word in &patterns {
        assert_eq!(map.compare_and_swap(word, !word, 0), Err(Some(word)));
        assert_eq!(map.compare_and_swap(word, word, !word), Ok(word));
    }
    assert_eq!(
        sorted(&map),
        sorted(patterns.iter().map(|&word| (word, !word)))
    );
    patterns
        .iter()
        .for_each(|&word| assert_eq!(map.remove(word), Some(!word)));
    assert_eq!((map.len(), map.compare_and_swap(0, 0, 1)), (0, Err(None)));
}

#[test]
fn words_convert_without_loss() {
    fn check<T: Word + PartialEq + std::fmt::Debug>(value: T) {
        let map = WordMap::from([(value, value)]);
        assert_eq!(Vec::from_iter(&map), [(value, value)]);
    }
    check(i8::MIN);
    check(-1i32);
    check(i64::MIN);
    check(usize::MAX);
    check(NonZero::new(-5i16).unwrap());
    check('\u{10FFFF}');
    check(true);
    check(-1.5f32);
    check(-1e277f64);
    check((u32::MAX, 1));
}

#[test]
fn an_impossible_capacity_is_an_error_and_loses_nothing() {
    let (map, words) = (HashMap::from([(1, 1)]), WordMap::from([(1, 1)]));
    for additional in [usize::MAX, usize::MAX / 2] {
        assert_eq!(
            map.try_reserve(additional),
            Err(TryReserveError::CapacityOverflow)
        );
        assert_eq!(
            words.try_reserve(additional),
            Err(TryReserveError::CapacityOverflow)
        );
    }
    assert_eq!((map.get_cloned(&1), words.get(1)), (Some(1), Some(1)));
    assert!(map.allocated_bytes() < 2048 && words.allocated_bytes() < 2048);
    let built = HashSet::<u8>::builder().capacity(usize::MAX).build();
    assert!(matches!(built, Err(BuildError::Capacity(_))));
}

#[test]
#[cfg(all(
    target_os = "linux",
    target_pointer_width = "64",
    not(nearside_sanitize)
))]
fn a_capacity_beyond_the_machine_is_refused_at_once() {
    // A kernel that is told to grant every request would grant this one too.
    if std::fs::read_to_string("/proc/sys/vm/overcommit_memory").map_or(true, |it| it.trim() == "1")
    {
        return;
    }
    let result = HashMap::<u64, u64>::new().try_reserve(1 << 41);
    assert!(
        matches!(result, Err(TryReserveError::OutOfMemory { .. })),
        "{result:?}"
    );
}

#[test]
#[should_panic(expected = "capacity overflow")]
fn with_capacity_panics_as_stds_does() {
    HashMap::<u8, u8>::with_capacity(usize::MAX);
}

#[test]
fn a_placement_is_checked_and_reported() {
    let node = nearside_numa::current_node();
    let map = WordMap::<u8, u8>::builder()
        .placement(Placement::Node(node))
        .build()
        .unwrap();
    assert_eq!(
        Vec::from_iter(map.clone().homes().nodes()),
        [map.node_of(&1)]
    );
    let error = HashMap::<u8, u8>::builder()
        .placement(Placement::Node(5000))
        .build()
        .unwrap_err();
    assert!(error.to_string().contains("no NUMA node 5000"), "{error}");
}

#[cfg(feature = "serde")]
#[test]
fn serde_reads_what_it_writes() {
    use serde_json::{from_str, to_string};

    let map = HashMap::from([("a".to_owned(), 1), ("b".to_owned(), 2)]);
    assert_eq!(
        from_str::<HashMap<String, i32>>(&to_string(&map).unwrap()).unwrap(),
        map
    );
    assert_eq!(
        to_string(&from_str::<HashSet<u8>>("[1, 1]").unwrap()).unwrap(),
        "[1]"
    );
    let words: WordMap<u8, bool> = from_str(r#"{"1": false, "1": true}"#).unwrap();
    assert_eq!(to_string(&words).unwrap(), r#"{"1":true}"#);
    assert!(from_str::<HashMap<String, u8>>(r#"{"a": 1, "b": 256}"#).is_err());
}

#[cfg(feature = "rayon")]
#[test]
fn rayon_collects_and_iterates() {
    use rayon::prelude::*;

    let pairs = || (0..10_000u64).into_par_iter().map(|key| (key, 2 * key));
    let (map, words): (HashMap<_, _>, WordMap<_, _>) = (pairs().collect(), pairs().collect());
    let set: HashSet<_> = pairs().map(|(_, value)| value).collect();
    let sums = [
        map.pin().par_iter().map(|(_, value)| value).sum::<u64>(),
        words.par_iter().map(|(_, value)| value).sum(),
        set.pin().par_iter().sum(),
    ];
    assert_eq!(sums, [9_999 * 10_000; 3]);
}
