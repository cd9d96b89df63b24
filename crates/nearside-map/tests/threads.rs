//! Many threads at once, across resizes.

mod common;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use common::{FIVE_HASHES, IDENTITY, on_threads, settled, sorted};
use nearside_map::{HashMap, WordMap};
use nearside_testkit::Census;

const THREADS: u64 = 4;

#[test]
fn one_of_the_threads_that_insert_or_remove_a_key_wins() {
    for (hasher, keys, rounds) in [
        (IDENTITY, 20_000, 1),
        (IDENTITY, 60, 100),
        (FIVE_HASHES, 150, 10),
    ] {
        for _ in 0..rounds {
            let census = Census::default();
            let (map, words) = (HashMap::with_hasher(hasher), WordMap::with_hasher(hasher));
            let wins = |attempt: &(dyn Fn(u64) -> bool + Sync)| {
                sorted(
                    on_threads(THREADS, |_| {
                        Vec::from_iter((0..keys).filter(|&key| attempt(key)))
                    })
                    .concat(),
                )
            };
            let each_once = Vec::from_iter(0..keys);
            assert_eq!(
                wins(&|key| map.pin().try_insert(key, census.value(key)).is_ok()),
                each_once
            );
            assert_eq!(wins(&|key| words.insert(key, key).is_none()), each_once);
            assert_eq!([map.len(), words.len()], [keys as usize; 2]);
            assert_eq!(wins(&|key| map.remove(&key).is_some()), each_once);
            assert_eq!(wins(&|key| words.remove(key).is_some()), each_once);
            assert_eq!((map.len(), words.len(), settled(&census)), (0, 0, 0));
        }
    }
}

/// Runs `work` on several threads while another keeps every shard of both maps being rebuilt.
fn among_resizes<V: Send + Sync + 'static>(
    map: &HashMap<u64, V>,
    words: &WordMap<u64, u64>,
    value: impl Fn() -> V + Sync,
    work: impl Fn(u64) + Sync,
) {
    struct StopOnExit<'a>(&'a AtomicBool);
    impl Drop for StopOnExit<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let passing = 1 << 32..(1 << 32) + 3000;
            while !stop.load(Relaxed) {
                passing
                    .clone()
                    .for_each(|key| _ = (map.insert(key, value()), words.insert(key, 0)));
                passing
                    .clone()
                    .for_each(|key| _ = (map.remove(&key), words.remove(key)));
                for additional in [8000, 16_000] {
                    map.reserve(additional);
                    words.reserve(additional);
                }
                map.shrink_to_fit();
                words.shrink_to_fit();
            }
        });
        let _stop = StopOnExit(&stop);
        on_threads(THREADS - 1, &work);
    });
}

#[test]
fn no_update_is_lost_and_no_reader_goes_back() {
    const KEYS: u64 = 16;
    const ROUNDS: u64 = 2000;
    // Counting in the top byte takes `WordMap` in and out of the range that it stores out of line.
    const ONE: u64 = 1 << 56 | 1;

    let census = Census::default();
    let (map, words) = (HashMap::new(), WordMap::new());
    among_resizes(
        &map,
        &words,
        || census.value(0),
        |_| {
            for round in 1..=ROUNDS {
                for key in 0..KEYS {
                    let view = map.pin();
                    let ours = view.update_or_insert_with(
                        key,
                        |old| census.value(old.get() + 1),
                        || census.value(1),
                    );
                    assert!(ours.get() >= round && view.get(&key).unwrap().get() >= ours.get());
                    let ours = words.update_or_insert(key, |old| old.wrapping_add(ONE), ONE) as u32;
                    assert!(words.get(key).unwrap() as u32 >= ours);
                }
            }
        },
    );
    let total = (THREADS - 1) * ROUNDS;
    assert!((0..KEYS).all(|key| map.get(&key).unwrap().get() == total));
    assert!((0..KEYS).all(|key| words.get(key) == Some(ONE.wrapping_mul(total))));
    assert_eq!(settled(&census), KEYS as usize);
}

#[test]
fn iteration_yields_each_key_that_stays_exactly_once() {
    const KEYS: u64 = 1500;
    let (map, words): (HashMap<_, _>, WordMap<_, _>) = (
        (0..KEYS).map(|key| (key, 0)).collect(),
        (0..KEYS).map(|key| (key, 0)).collect(),
    );
    let check = |keys: &mut dyn Iterator<Item = u64>| {
        // Overwriting as it goes makes the iterating thread take part in the resizes.
        let stayed = keys
            .filter(|&key| key < KEYS)
            .inspect(|&key| _ = (map.insert(key, 1), words.insert(key, 1)));
        assert!(sorted(stayed).into_iter().eq(0..KEYS));
    };
    among_resizes(
        &map,
        &words,
        || 0,
        |thread| {
            for _ in 0..30 {
                match thread {
                    0 => check(&mut map.pin().keys().copied()),
                    1 => check(&mut map.iter().map(|entry| entry.0)),
                    _ => check(&mut words.iter().map(|(key, _)| key)),
                }
            }
        },
    );
}

#[test]
fn an_iterator_survives_the_splitting_of_every_shard() {
    let map: HashMap<u64, ()> = (0..5000).map(|key| (key, ())).collect();
    let view = map.pin();
    let (mut pinned, mut unpinned) = (view.keys().copied(), map.iter().map(|entry| entry.0));
    let begun = [
        Vec::from_iter(pinned.by_ref().take(2000)),
        Vec::from_iter(unpinned.by_ref().take(2000)),
    ];
    (5000..40_000).for_each(|key| _ = map.insert(key, ()));
    for (begun, rest) in begun
        .into_iter()
        .zip([Vec::from_iter(pinned), Vec::from_iter(unpinned)])
    {
        assert!(
            sorted([begun, rest].concat())
                .into_iter()
                .filter(|&key| key < 5000)
                .eq(0..5000)
        );
    }
}

#[test]
fn an_iterator_survives_splits_and_merges_at_any_step() {
    for (hasher, keys, passing) in [(IDENTITY, 1200u64, 8000), (FIVE_HASHES, 60, 200)] {
        let (map, words) = (HashMap::with_hasher(hasher), WordMap::with_hasher(hasher));
        let grow = |to| (0..to).for_each(|key| _ = (map.insert(key, ()), words.insert(key, ())));
        let shrink = || {
            (keys..passing).for_each(|key| _ = (map.remove(&key), words.remove(key)));
            map.shrink_to_fit();
            words.shrink_to_fit();
        };
        grow(passing);
        let view = map.pin();
        let mut walks: [(Box<dyn Iterator<Item = u64>>, Vec<u64>); 3] = [
            (Box::new(view.keys().copied()), Vec::new()),
            (Box::new(map.iter().map(|entry| entry.0)), Vec::new()),
            (Box::new(words.iter().map(|entry| entry.0)), Vec::new()),
        ];
        for round in 0..10 {
            for (walk, seen) in &mut walks {
                seen.extend(walk.filter(|&key| key < keys).take(keys as usize / 9 + 1));
            }
            if round % 2 == 0 {
                shrink()
            } else {
                grow(passing)
            }
        }
        for (_, seen) in walks {
            assert!(sorted(seen).into_iter().eq(0..keys));
        }
    }
}

#[test]
fn words_that_share_slots_never_get_each_others_values() {
    let words = WordMap::with_hasher(FIVE_HASHES);
    let balances = on_threads(THREADS, |thread| {
        let (mut rng, mut balance) = (fastrand::Rng::with_seed(thread), [0i64; 20]);
        for _ in 0..30_000 {
            // Every key starts at 0, so only the key tells two slots' contents apart.
            let key = rng.u64(..20);
            let is_own = |value: &u64| assert!([0, key + 1].contains(value));
            balance[key as usize] += match rng.u8(..3) {
                0 => i64::from(words.insert(key, 0).inspect(is_own).is_none()),
                1 => -i64::from(words.remove(key).inspect(is_own).is_some()),
                _ => words
                    .update(key, |_| key + 1)
                    .and(words.get(key))
                    .inspect(is_own)
                    .map_or(0, |_| 0),
            };
        }
        balance
    });
    let copies = |key: u64| balances.iter().map(|it| it[key as usize]).sum::<i64>();
    assert!((0..20).all(|key| copies(key) == i64::from(words.contains_key(key))));
    assert_eq!(words.iter().count(), words.len());
}

#[test]
fn colliding_keys_that_come_and_go_are_never_doubled() {
    let map = HashMap::with_hasher(FIVE_HASHES);
    let balances = on_threads(THREADS, |thread| {
        let (mut rng, mut balance) = (fastrand::Rng::with_seed(thread), [0i64; 20]);
        for _ in 0..20_000 {
            let key = rng.u64(..20);
            balance[key as usize] += match rng.bool() {
                true => i64::from(map.insert(key, ()).is_none()),
                false => -i64::from(map.remove(&key).is_some()),
            };
        }
        balance
    });
    let copies = |key: u64| {
        balances
            .iter()
            .map(|balance| balance[key as usize])
            .sum::<i64>()
    };
    assert!((0..20).all(|key| copies(key) == i64::from(map.contains_key(&key))));
    assert_eq!(
        sorted(map.pin().keys().copied()),
        Vec::from_iter((0..20).filter(|&key| copies(key) == 1))
    );
}
