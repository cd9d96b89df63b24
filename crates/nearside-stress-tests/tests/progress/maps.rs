//! The maps, and under them the heap and the grace periods.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Mutex;

use nearside::map::{HashMap, ReplicatedMap, WordMap};
use nearside::rcu::flush;
use nearside_stress_tests::subjects::Map;
use nearside_stress_tests::{Machine, Rng, Value, alone};

use crate::{Renewed, blocks, finishes};

/// Half of the keys are the same four, and the rest are enough to split shards.
fn key(rng: &mut Rng) -> u64 {
    let keys = if rng.bool() { 4 } else { 1_024 };
    rng.u64(..keys)
}

fn read(map: &impl Map, rng: &mut Rng) {
    match rng.u8(..) {
        0 => _ = black_box((map.entries(rng), map.count(), map.capacity())),
        _ => _ = black_box(map.read(key(rng), rng)),
    }
}

fn any_call(map: &impl Map, rng: &mut Rng) {
    match rng.u16(..2_000) {
        0 => map.clear(),
        1..4 => map.retain(|key, _| key % 8 != 0),
        4..14 => map.reserve(rng.usize(..500)),
        14..34 => map.shrink_to_fit(),
        34..400 => read(map, rng),
        _ => _ = map.write(key(rng), rng.u64(..1 << 32), rng),
    }
}

fn trial<M: Map>(machine: Machine, witness: fn(&M, &mut Rng)) {
    let map = Renewed::new(machine, M::default);
    let victim = |rng: &mut Rng| {
        map.age(2_000, rng);
        // It waits for the other victim's guard, but no witness may wait for it.
        if rng.u16(..1_000) == 0 {
            flush().unwrap();
        }
        any_call(&*map.get(), rng);
    };
    finishes(machine, &victim, &|rng| witness(&map.get(), rng));
}

#[test]
#[cfg_attr(nearside_seize, ignore = "seize takes a lock to reclaim")]
fn hash_map_is_lock_free() {
    let _alone = alone();
    trial::<HashMap<u64, Value>>(Machine::Real, any_call);
}

#[test]
#[cfg_attr(nearside_seize, ignore = "seize takes a lock to reclaim")]
fn word_map_is_lock_free() {
    let _alone = alone();
    trial::<WordMap<u64, u64>>(Machine::Real, any_call);
}

#[test]
#[cfg_attr(nearside_seize, ignore = "seize takes a lock to reclaim")]
fn replicated_map_on_one_node_is_lock_free() {
    let _alone = alone();
    trial::<ReplicatedMap<u64, Value>>(Machine::Nodes(1), any_call);
}

#[test]
fn replicated_map_readers_wait_for_nobody() {
    let _alone = alone();
    trial::<ReplicatedMap<u64, Value>>(Machine::SEVERAL, read);
}

#[test]
fn blocks_writers_of_a_replicated_map() {
    let _alone = alone();
    let map = Renewed::new(Machine::SEVERAL, ReplicatedMap::<u64, Value>::default);
    blocks(Machine::SEVERAL, &|rng| any_call(&*map.get(), rng));
}

#[test]
fn blocks_users_of_a_mutex() {
    let _alone = alone();
    let map = Mutex::new(BTreeMap::new());
    blocks(Machine::Real, &|rng| {
        _ = map.lock().unwrap().insert(key(rng), ())
    });
}
