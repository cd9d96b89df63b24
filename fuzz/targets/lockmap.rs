//! `LockMap` against std's map.
//!
//! There is one thread. Guards and an iterator that it keeps across steps stand in for others: a
//! call for a key that they hold must report it locked, and any other must not notice them.

#![no_main]

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use arbitrary::Arbitrary;
use nearside::map::iter::Iter;
use nearside::map::mapref::one::Ref;
use nearside::map::{Entry, LockMap};
use nearside_fuzz::{Hashing, Machine, Script, Tracked, assert_all_dropped, skewed, take};

type Map = LockMap<u64, Tracked, Hashing>;

#[derive(Arbitrary, Debug)]
struct Setup {
    hashing: Hashing,
    capacity: u8,
    shards: u8,
    machine: u8,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Change {
    Insert,
    Remove,
    Alter,
    Replace,
    OrInsert,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Change(u8, Change),
    /// The same change to a run of keys.
    Changes(u8, u16, Change),
    /// Reads a key often enough to bias it, or once, and keeps the guard.
    Read(u8, bool),
    Lock(u8),
    ReleaseReader(u8),
    ReleaseWriter(u8),
    Downgrade(u8),
    Reserve(u16),
    Shrink,
    /// These reach every entry, so they release all guards first.
    Retain(u8),
    Duplicate,
    Walk(u8),
}

/// An open iterator. It must meet each key in `due`, and no key twice that has stayed.
struct Walk<'m> {
    entries: Iter<'m, u64, Tracked, Hashing>,
    due: BTreeSet<u64>,
    met: BTreeSet<u64>,
}

struct World<'m> {
    map: &'m Map,
    model: BTreeMap<u64, u64>,
    readers: Vec<Ref<'m, u64, Tracked>>,
    writers: Vec<Entry<'m, u64, Tracked>>,
    walk: Option<Walk<'m>>,
    values: u64,
}

impl World<'_> {
    fn is_written(&self, key: u64) -> bool {
        self.writers.iter().any(|entry| *entry.key() == key)
    }

    fn is_held(&self, key: u64) -> bool {
        self.is_written(key) || self.readers.iter().any(|entry| *entry.key() == key)
    }

    fn forget(&mut self, key: u64) -> Option<u64> {
        if let Some(walk) = &mut self.walk {
            walk.due.remove(&key);
            walk.met.remove(&key);
        }
        self.model.remove(&key)
    }

    fn change(&mut self, key: u64, change: Change) {
        let (map, old) = (self.map, self.model.get(&key).copied());
        if self.is_held(key) {
            return assert!(map.try_get_mut(&key).is_locked() && map.try_entry(key).is_none());
        }
        self.values += 1;
        let (number, mut seen) = (self.values, None);
        let value = Tracked::new(number);
        let new = match change {
            Change::Insert => {
                seen = map.insert(key, value).map(|old| old.get());
                Some(number)
            }
            Change::Remove => {
                seen = map.remove(&key).map(|(_, old)| old.get());
                None
            }
            Change::Alter => {
                map.alter(&key, |_, old| {
                    seen = Some(old.get());
                    value
                });
                old.and(Some(number))
            }
            Change::Replace => {
                if let Entry::Occupied(entry) = map.entry(key) {
                    seen = Some(entry.replace_entry(value).1.get());
                }
                old.and(Some(number))
            }
            Change::OrInsert => {
                seen = Some(map.entry(key).or_insert(value).get()).filter(|&it| it != number);
                old.or(Some(number))
            }
        };
        assert_eq!(seen, old);
        match new {
            Some(new) => self.model.insert(key, new),
            None => self.forget(key),
        };
    }

    fn read(&mut self, key: u64, heats: bool) {
        if self.is_written(key) {
            return assert!(self.map.try_get(&key).is_locked());
        }
        let expected = self.model.get(&key).copied();
        for _ in 0..if heats { 257 } else { 0 } {
            assert_eq!(self.map.contains_key(&key), expected.is_some());
        }
        let guard = self.map.get(&key);
        assert_eq!(guard.as_ref().map(|value| value.get()), expected);
        self.readers.extend(guard);
    }

    fn release_reader(&self, guard: &Ref<'_, u64, Tracked>) {
        assert_eq!(guard.get(), self.model[guard.key()]);
    }

    fn release_all(&mut self) {
        (mem::take(&mut self.readers).iter()).for_each(|guard| self.release_reader(guard));
        self.writers.clear();
    }

    fn walk(&mut self, steps: usize) {
        self.writers.clear();
        let walk = self.walk.get_or_insert_with(|| Walk {
            entries: self.map.iter(),
            due: self.model.keys().copied().collect(),
            met: BTreeSet::new(),
        });
        for _ in 0..steps {
            let Some(entry) = walk.entries.next() else {
                assert_eq!(walk.due, BTreeSet::new(), "never met");
                return self.walk = None;
            };
            assert_eq!(entry.get(), self.model[entry.key()]);
            assert!(walk.met.insert(*entry.key()), "met twice");
            walk.due.remove(entry.key());
        }
    }

    fn step(&mut self, step: Step) {
        let map = self.map;
        match step {
            Step::Change(key, change) => self.change(key.into(), change),
            Step::Changes(first, count, change) => {
                let keys = (first.into()..).take(skewed(count).min(map.hasher().bulk()));
                keys.for_each(|key| self.change(key, change));
            }
            Step::Read(key, heats) => self.read(key.into(), heats),
            Step::Lock(key) => {
                let entry = map.try_entry(key.into());
                assert_eq!(entry.is_none(), self.is_held(key.into()));
                self.writers.extend(entry);
            }
            Step::ReleaseReader(choice) => {
                take(&mut self.readers, choice).inspect(|guard| self.release_reader(guard));
            }
            Step::ReleaseWriter(choice) => drop(take(&mut self.writers, choice)),
            Step::Downgrade(choice) => {
                if let Some(Entry::Occupied(entry)) = take(&mut self.writers, choice) {
                    self.readers.push(entry.into_ref().downgrade());
                }
            }
            Step::Reserve(additional) => map.reserve(skewed(additional)),
            Step::Shrink => map.shrink_to_fit(),
            Step::Retain(modulus) => {
                self.release_all();
                let keeps = |key: u64| !key.is_multiple_of(u64::from(modulus % 8) + 1);
                map.retain(|&key, _| keeps(key));
                for key in Vec::from_iter(self.model.keys().copied().filter(|&key| !keeps(key))) {
                    self.forget(key);
                }
            }
            Step::Duplicate => {
                self.release_all();
                let copy = map.clone().into_read_only();
                let found = |(key, value)| copy.get(key).map(Tracked::get).as_ref() == Some(value);
                assert!(self.model.iter().all(found) && copy.iter().count() == self.model.len());
            }
            Step::Walk(steps) => self.walk(steps.into()),
        }
        let len = self.model.len();
        assert_eq!((map.len(), Tracked::alive().len()), (len, len));
    }
}

libfuzzer_sys::fuzz_target!(|script: Script<Setup, Step>| {
    let Script { setup, steps } = script;
    let _machine = Machine::enter(setup.machine);
    let (capacity, shards) = (setup.capacity.into(), 2 << (setup.shards % 6));
    let map = Map::with_capacity_and_hasher_and_shard_amount(capacity, setup.hashing, shards);
    let mut world = World {
        map: &map,
        model: BTreeMap::new(),
        readers: Vec::new(),
        writers: Vec::new(),
        walk: None,
        values: 0,
    };
    steps.into_iter().for_each(|step| world.step(step));
    world.walk(usize::MAX);
    world.release_all();
    let model = mem::take(&mut world.model);
    drop(world);
    let entries = map.into_iter().map(|(key, value)| (key, value.get()));
    assert_eq!(BTreeMap::from_iter(entries), model);
    assert_all_dropped();
});
