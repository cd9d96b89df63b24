//! Random operations against a plain map that the listener keeps in step.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nearside_cache::{Cache, Clock, Lookup, ManualClock, RemovalCause};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::seen;

/// Keeps only the bits of a key that are in a mask, so that whole hashes collide.
#[derive(Clone, Copy)]
struct Masked(u64);

impl BuildHasher for Masked {
    type Hasher = Self;
    fn build_hasher(&self) -> Self {
        *self
    }
}

impl Hasher for Masked {
    fn write(&mut self, bytes: &[u8]) {
        self.0 &= u64::from_ne_bytes(bytes.try_into().unwrap());
    }
    fn finish(&self) -> u64 {
        self.0
    }
}

const KEYS: u64 = 24;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_cache_agrees_with_its_listener(
        mut budget in 0..16_usize,
        shards in 0..4_u32,
        mask in prop::sample::select(vec![u64::MAX, 3]),
        steps in prop::collection::vec((0..12_u8, 0..KEYS), 0..150),
    ) {
        let (clock, heard) = (ManualClock::new(), Arc::new(Mutex::new(Vec::new())));
        let log = heard.clone();
        let cache = Cache::<u64, u64>::builder()
            .max_entries(budget)
            .max_negative_entries(4)
            .shards(1 << shards)
            .clock(clock.clone())
            .hasher(Masked(mask))
            .removal_listener(move |_, &value, cause| log.lock().unwrap().push((value, cause)))
            .build()
            .unwrap();
        // Values are unique. Each has its key, its deadline and whether it is pinned.
        let mut values = HashMap::new();
        let mut may_be_absent = [false; KEYS as usize];

        for ((operation, key), value) in steps.into_iter().zip(0..) {
            let (life, before) = (Duration::from_secs(key % 3 + 1), cache.len());
            let kept = match operation {
                0..=2 => cache.insert(key, value).is_kept(),
                3 => cache.insert_with_ttl(key, value, life).is_kept(),
                4 => cache.insert_pinned(key, value).is_kept(),
                5 | 6 => {
                    cache.get_or_load(&key, || Ok::<_, ()>(Some(value))).unwrap();
                    seen(&cache, key) == Lookup::Found(value)
                }
                7 => !cache.insert_absent(key).is_kept(),
                8 => cache.invalidate_if(|other| other % 7 == key) > KEYS as usize,
                9 => {
                    clock.advance(Duration::from_secs(1));
                    false
                }
                _ => {
                    if cache.set_max_entries(key as usize).is_ok() {
                        budget = key as usize;
                    }
                    if operation == 10 {
                        cache.flush().unwrap();
                        prop_assert!(cache.len() <= budget);
                        prop_assert_eq!(cache.iter().filter(|it| it.value().is_some()).count(), cache.len());
                    }
                    false
                }
            };
            if operation <= 4 || operation == 7 {
                may_be_absent[key as usize] = operation == 7;
            }
            for (gone, cause) in heard.lock().unwrap().drain(..) {
                let (_, deadline, pinned): (u64, Duration, bool) = values.remove(&gone).unwrap();
                prop_assert!(cause != RemovalCause::Expired || deadline <= clock.now());
                prop_assert!(cause != RemovalCause::Evicted || !pinned);
            }
            if kept {
                let deadline = if operation == 3 { clock.now() + life } else { Duration::MAX };
                values.insert(value, (key, deadline, operation == 4));
            }

            prop_assert_eq!(cache.len(), values.len());
            prop_assert!(cache.len() <= budget.max(before));
            for key in 0..KEYS {
                let mut live = values.iter().filter(|(_, it)| it.0 == key && it.1 > clock.now());
                let lookup = seen(&cache, key);
                prop_assert_eq!(lookup.found(), live.next().map(|(&value, _)| value));
                prop_assert!(!lookup.is_absent() || may_be_absent[key as usize]);
            }
        }
    }
}
