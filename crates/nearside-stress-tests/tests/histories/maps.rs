//! Each key of a map is linearizable, while the map grows, splits and shrinks.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nearside::map::{HashMap, ReplicatedMap, WordMap};
use nearside::rcu::Rcu;
use nearside_stress_tests::history::{
    Access, Content, Evidence, History, Recorder, THREADS, Violation, holds, rejects,
};
use nearside_stress_tests::subjects::Map;
use nearside_stress_tests::{Machine, Rng, Value};

use crate::NO_ORDER;

/// The keys that all threads fight over. The last is one that `WordMap` keeps outside its table.
const HOT: [u64; 6] = [0, 1, 2, 3, u64::MAX, (-0x6F5E_4D3D_i64).cast_unsigned()];

/// Keys that stay until the map is cleared, so iterators must give each exactly once.
const RESIDENT: Range<u64> = 100..140;

/// How many keys of its own each thread adds and then removes. Together they are more than a shard
/// can hold, so the map has to split.
const TIDE: u64 = 512;
const _: () = assert!(THREADS as u64 * TIDE > 1_300);

type Log<'a, 'h> = &'a mut Recorder<'h, Access>;

fn hot_call(map: &impl Map, log: Log) {
    let key = HOT[log.rng.usize(..HOT.len())];
    log.call(key, |new, rng| match rng.u8(..5) {
        0 | 1 => map.read(key, rng),
        _ => map.write(key, new, rng),
    });
}

/// For each key an iteration is a read, or several if it gave the key more than once.
fn iterate(map: &impl Map, log: Log) -> Result<(), Violation> {
    let start = log.now();
    let entries = map.entries(&mut log.rng);
    let time = start..log.now();
    let of = |key| entries.iter().filter(move |entry| entry.0 == key);
    for key in HOT {
        of(key).for_each(|entry| log.push(key, time.clone(), Access::Read(Some(entry.1))));
        if of(key).count() == 0 {
            log.push(key, time.clone(), Access::Read(None));
        }
    }
    let mut residents: Vec<_> = entries.iter().map(|entry| entry.0).collect();
    residents.retain(|key| RESIDENT.contains(key));
    residents.sort_unstable();
    log.note("iterations");
    let is_exact = residents.iter().copied().eq(RESIDENT);
    Violation::unless(is_exact, format_args!("an iterator gave {residents:?}"))
}

fn discard(map: &impl Map, log: Log) {
    let key = HOT[log.rng.usize(..HOT.len())];
    log.call(key, |_, _| {
        let unwanted = map.get(key)?;
        map.retain(|other, value| (other, value) != (key, unwanted));
        Some(Access::Discard(unwanted))
    });
}

/// Notes a change of capacity during which other threads made calls.
fn resizing(map: &impl Map, log: Log, change: impl FnOnce(Log)) {
    let (before, start) = (map.capacity(), log.now());
    change(log);
    // `change` takes two stamps at most.
    let (had_company, after) = (log.now() - start > 3, map.capacity());
    if had_company && after != before {
        log.note(if after > before { "grew" } else { "shrank" });
    }
}

fn tide<M: Map>(map: &M, log: Log, call: fn(&M, u64, u64) -> Access) -> Result<(), Violation> {
    let first = (log.thread as u64 + 1) << 32;
    for key in first..first + TIDE {
        hot_call(map, log);
        resizing(map, log, |log| log.call(key, |new, _| call(map, key, new)));
        match log.rng.u16(..512) {
            0 => iterate(map, log)?,
            1 => discard(map, log),
            2 | 3 => resizing(map, log, |log| map.reserve(log.rng.usize(..1_000))),
            4..12 => resizing(map, log, |_| map.shrink_to_fit()),
            _ => {}
        }
    }
    Ok(())
}

/// For each key, `clear` is a removal that does not tell what it found.
fn clear_now_and_then(map: &impl Map, log: Log) {
    for _ in 0..4 {
        (0..16).for_each(|_| hot_call(map, log));
        let start = log.now();
        map.clear();
        let time = start..log.now();
        for key in HOT {
            log.push(key, time.clone(), Access::Store(None));
        }
    }
}

pub type Check = fn(History<Access>) -> Result<Evidence, Violation>;

pub fn round_on<M: Map>(machine: Machine, check: Check) -> Result<Evidence, Violation> {
    let _seat = machine.enter(0);
    let (map, mut history) = (M::default(), History::new(machine));
    RESIDENT.for_each(|key| _ = map.insert(key, key));
    let count_is = |tide: usize| {
        let hot = HOT.iter().filter(|&&key| map.get(key).is_some()).count();
        let (count, expected) = (map.count(), RESIDENT.count() + hot + tide);
        Violation::unless(
            count == expected,
            format_args!("len is {count}, not {expected}"),
        )
    };

    let rise = |map: &M, key, new| Access::Swap(map.insert(key, new), Some(new));
    history.record(|log| tide(&map, log, rise))?;
    let at_the_peak = count_is(THREADS * TIDE as usize);

    history.record(|log| tide(&map, log, |map, key, _| Access::removal(map.remove(key))))?;
    let at_the_end = count_is(0);

    history.record(|log| {
        clear_now_and_then(&map, log);
        Ok(())
    })?;
    let evidence = check(history)?;
    at_the_peak.and(at_the_end).map(|()| evidence)
}

pub const QUOTA: &[(&str, u64)] = &[
    ("calls", 25_000),
    ("overlaps", 1_000),
    ("grew", 10),
    ("shrank", 10),
    ("iterations", 10),
];

fn round<M: Map>() -> Result<Evidence, Violation> {
    round_on::<M>(Machine::Real, History::check::<Access>)
}

#[test]
fn hash_map_is_linearizable() {
    holds(QUOTA, round::<HashMap<u64, Value>>);
}

#[test]
fn word_map_is_linearizable() {
    holds(QUOTA, round::<WordMap<u64, u64>>);
}

#[test]
fn replicated_map_on_one_node_is_linearizable() {
    let round = round_on::<ReplicatedMap<u64, Value>>;
    holds(QUOTA, || round(Machine::Nodes(1), History::check::<Access>));
}

/// An update reads and then inserts.
const SPLIT_UPDATE: u8 = 0;
/// Shrinking copies the table, and loses what is written meanwhile.
const LOSSY_RESIZE: u8 = 1;
/// An iterator starts again after a resize.
const RESTARTING_ITERATOR: u8 = 2;

#[derive(Default)]
struct Faulty<const FAULT: u8> {
    table: Rcu<WordMap<u64, u64>>,
    resizes: AtomicU64,
}

impl<const FAULT: u8> Map for Faulty<FAULT> {
    fn read(&self, key: u64, rng: &mut Rng) -> Access {
        self.table.load().read(key, rng)
    }

    fn write(&self, key: u64, new: u64, rng: &mut Rng) -> Access {
        if FAULT != SPLIT_UPDATE {
            return self.table.load().write(key, new, rng);
        }
        let old = self.get(key);
        self.insert(key, new);
        Access::Swap(old, Some(new))
    }

    fn entries(&self, rng: &mut Rng) -> Vec<(u64, u64)> {
        let resizes = self.resizes.load(Relaxed);
        let mut entries = self.table.load().entries(rng);
        if FAULT == RESTARTING_ITERATOR && self.resizes.load(Relaxed) != resizes {
            entries.extend(self.table.load().entries(rng));
        }
        entries
    }

    fn get(&self, key: u64) -> Content {
        self.table.load().get(key)
    }

    fn insert(&self, key: u64, new: u64) -> Content {
        self.table.load().insert(key, new)
    }

    fn remove(&self, key: u64) -> Content {
        self.table.load().remove(key)
    }

    fn retain(&self, keep: impl Fn(u64, u64) -> bool) {
        self.table.load().retain(keep);
    }

    fn clear(&self) {
        self.table.load().clear();
    }

    fn count(&self) -> usize {
        self.table.load().len()
    }

    fn capacity(&self) -> usize {
        self.table.load().capacity()
    }

    fn reserve(&self, additional: usize) {
        self.table.load().reserve(additional);
    }

    fn shrink_to_fit(&self) {
        self.resizes.fetch_add(1, Relaxed);
        match FAULT {
            LOSSY_RESIZE => self.table.store(self.table.load().iter().collect()),
            _ => self.table.load().shrink_to_fit(),
        }
    }
}

#[test]
fn rejects_an_update_in_two_steps() {
    rejects(NO_ORDER, round::<Faulty<SPLIT_UPDATE>>);
}

#[test]
fn rejects_a_resize_that_loses_writes() {
    rejects(NO_ORDER, round::<Faulty<LOSSY_RESIZE>>);
}

#[test]
fn rejects_an_iterator_that_repeats_keys() {
    rejects("an iterator gave", round::<Faulty<RESTARTING_ITERATOR>>);
}
