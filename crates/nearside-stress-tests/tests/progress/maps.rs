//! The maps, and under them the heap and the reclaiming.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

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

/// Its values count themselves in the `Arc` that they share.
type Counting = HashMap<u64, Arc<()>>;

const COUNTED_KEYS: u64 = 1_024;

/// The live values, the quarter more that may wait, and as many again in the hands of the threads.
const MOST_VALUES: usize = COUNTED_KEYS as usize * 3 / 2;

/// The most values that there are at once, while witnesses replace thousands for each stop.
fn most_values(victim: fn(&Counting, &Arc<()>, &mut Rng)) -> usize {
    let (map, value, most) = (Counting::new(), Arc::new(()), AtomicUsize::new(0));
    finishes(Machine::Real, &|rng| victim(&map, &value, rng), &|rng| {
        (0..100).for_each(|_| _ = map.insert(rng.u64(..COUNTED_KEYS), value.clone()));
        most.fetch_max(Arc::strong_count(&value), Relaxed);
    });
    most.into_inner()
}

#[test]
#[cfg_attr(nearside_seize, ignore = "seize takes a lock to reclaim")]
fn threads_that_stop_in_a_maps_own_calls_hold_back_few_values() {
    let _alone = alone();
    let most = most_values(|map, value, rng| match (rng.u16(..400), key(rng)) {
        (0, _) => map.clear(),
        (1, _) => map.retain(|key, _| key % 8 != 0),
        (2, _) => map.reserve(rng.usize(..4_000)),
        (3, _) => map.shrink_to_fit(),
        (4, _) => _ = black_box(format!("{map:?}")),
        (5, _) => _ = black_box(PartialEq::eq(map, map)),
        (6..100, key) => _ = black_box(map.contains_key(&key)),
        (100..200, key) => _ = map.remove(&key),
        (200..300, key) => _ = map.update(key, Arc::clone),
        (_, key) => _ = map.insert(key, value.clone()),
    });
    assert!(most <= MOST_VALUES, "{most}");
}

#[test]
#[cfg_attr(nearside_seize, ignore = "seize takes a lock to reclaim")]
fn threads_that_stop_in_a_view_hold_back_many() {
    let _alone = alone();
    let most = most_values(|map, _, _| _ = black_box(map.pin().iter().count()));
    assert!(most > MOST_VALUES, "{most}");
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
