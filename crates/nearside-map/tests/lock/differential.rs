//! Random calls give the same answers as std's map.

use std::collections::HashMap;

use nearside_map::{Entry, LockMap};
use nearside_testkit::Census;

use crate::common::{CONSTANT, FIVE_HASHES, IDENTITY, sorted};

#[test]
fn random_calls_agree_with_std() {
    let setups = [
        (IDENTITY, 2_000),
        (IDENTITY, 20),
        (FIVE_HASHES, 150),
        (CONSTANT, 40),
    ];
    for (seed, (hasher, keys)) in (0..).zip(setups) {
        let (mut rng, census) = (fastrand::Rng::with_seed(seed), Census::default());
        let (map, mut model) = (LockMap::with_hasher(hasher), HashMap::new());
        for step in 0..20_000 {
            let (key, value) = (rng.u64(..keys), census.value(step));
            let (ours, theirs) = match rng.u16(..1_000) {
                0..300 => (map.insert(key, value), model.insert(key, step)),
                300..450 => (map.remove(&key).map(|it| it.1), model.remove(&key)),
                450..550 => {
                    let held = map.entry(key).or_insert(value).clone();
                    (Some(held), Some(*model.entry(key).or_insert(step)))
                }
                550..600 => match map.entry(key) {
                    Entry::Occupied(it) => {
                        (Some(it.replace_entry(value).1), model.insert(key, step))
                    }
                    Entry::Vacant(_) => (None, model.get(&key).copied()),
                },
                600..650 => {
                    map.alter(&key, |_, _| value);
                    model.entry(key).and_modify(|old| *old = step);
                    continue;
                }
                650 => {
                    map.retain(|other, _| other % 3 != key % 3);
                    model.retain(|other, _| other % 3 != key % 3);
                    map.shrink_to_fit();
                    continue;
                }
                651..655 => {
                    let entries = map.iter().map(|it| (*it.key(), it.get()));
                    assert_eq!(sorted(entries), sorted(model.clone()));
                    continue;
                }
                _ => (map.get(&key).as_deref().cloned(), model.get(&key).copied()),
            };
            assert_eq!(
                ours.map(|value| value.get()),
                theirs,
                "seed {seed}, step {step}"
            );
            assert_eq!(map.len(), model.len());
        }
        assert_eq!(census.alive(), model.len());
    }
}
