//! Each key of a `LockMap` is linearizable, while the map grows and shrinks.

use std::hash::{BuildHasherDefault, Hasher};

use nearside::map::LockMap;
use nearside_stress_tests::history::{Access, History, holds};
use nearside_stress_tests::{Machine, Value};

use crate::maps::{QUOTA, round_on};

/// Gives each four neighbouring keys one hash, so that lookups must pass entries that others hold.
#[derive(Default)]
struct Fours(u64);

impl Hasher for Fours {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = u64::from_ne_bytes(bytes.try_into().unwrap());
    }

    fn finish(&self) -> u64 {
        self.0 / 4
    }
}

#[test]
fn lock_map_is_linearizable() {
    let round = round_on::<LockMap<u64, Value>>;
    holds(QUOTA, || round(Machine::Real, History::check::<Access>));
}

#[test]
fn lock_map_with_equal_hashes_is_linearizable() {
    let round = round_on::<LockMap<u64, Value, BuildHasherDefault<Fours>>>;
    holds(QUOTA, || round(Machine::SEVERAL, History::check::<Access>));
}
