//! `HashMap`, `HashSet`, `WordMap` and `ReplicatedMap` against std's map.
//!
//! There is one thread. Writes made from inside a closure or an iteration stand in for other
//! threads: they make the outer call meet a replaced entry or a frozen shard.

#![no_main]

mod subjects;
mod writes;

use std::cell::Cell;
use std::collections::HashSet as Seen;

use arbitrary::Arbitrary;
use nearside::map::{HashMap, HashSet, ReplicatedMap, WordMap};
use nearside_fuzz::{Hashing, Machine, Script, Tracked, assert_all_dropped};

use subjects::Subject;
use writes::{Key, Mirrored, Write};

#[derive(Arbitrary, Debug)]
enum Kind {
    Map,
    Set,
    Words,
    Replicated,
}

#[derive(Arbitrary, Debug)]
struct Setup {
    kind: Kind,
    hashing: Hashing,
    capacity: u8,
    machine: u8,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Write(Write),
    Writes(Write, Write),
    Get(Key, u8),
    Update {
        key: Key,
        or_insert: bool,
        meanwhile: Option<Write>,
    },
    Hold(Key),
    Release,
    /// Iterates under a guard, and writes after that many entries.
    Visit(u8, Write),
    /// Starts an iterator that stays open across later steps.
    StartWalk,
    Walk(u8),
    Duplicate,
    Flush,
    MoveTo(u8),
}

/// Checks an iteration: a key that is present throughout comes exactly once, and one that is not
/// written meanwhile comes with its value.
struct Walk {
    began: u64,
    seen: Seen<u64>,
}

impl Walk {
    fn new(both: &Mirrored) -> Self {
        Self {
            began: both.tick(),
            seen: Seen::new(),
        }
    }

    fn meet(&mut self, both: &Mirrored, key: u64, value: u64) {
        let first_time = self.seen.insert(key);
        if let Some(entry) = both.model().get(&key) {
            assert!(
                first_time || entry.inserted > self.began,
                "{key} came twice"
            );
            assert!(value == entry.value || entry.written > self.began);
        }
    }

    fn end(self, both: &Mirrored) {
        for (key, entry) in both.model().iter() {
            assert!(
                self.seen.contains(key) || entry.inserted > self.began,
                "{key} was missed"
            );
        }
    }
}

fn assert_same(map: &dyn Subject, both: &Mirrored) {
    let mut walk = Walk::new(both);
    map.visit(&mut |key, value| walk.meet(both, key, value));
    assert_eq!([map.len(), walk.seen.len()], [both.model().len(); 2]);
    walk.end(both);
    for (&key, entry) in both.model().iter() {
        assert_eq!(map.get(key), Some(entry.value));
    }
}

fn update(both: &Mirrored, key: u64, or_insert: bool, meanwhile: Option<Write>) {
    let (meanwhile, default) = (Cell::new(meanwhile), or_insert.then(|| both.fresh()));
    let next = |old: u64| both.map.stored(old.rotate_left(8) ^ 0xF9);
    let change = |old| {
        if let Some(write) = meanwhile.take() {
            both.write(write);
        }
        next(old)
    };
    let new = both.map.update(key, &change, default);
    assert_eq!(new, both.expected(key).map(next).or(default));
    if let Some(new) = new {
        both.record(key, new);
    }
}

fn run(map: &dyn Subject, bulk: usize, machine: &mut Machine, steps: Vec<Step>) {
    let both = &Mirrored::new(map, bulk);
    let (mut held, mut walking) = (Vec::new(), None);
    for step in steps {
        match step {
            Step::Write(write) => both.write(write),
            Step::Writes(first, second) => {
                [first, second].into_iter().for_each(|it| both.write(it))
            }
            Step::Get(first, more) => {
                let keys = Vec::from_iter(first.and_next(1 + usize::from(more % 64)));
                let expected = Vec::from_iter(keys.iter().map(|&key| both.expected(key)));
                assert_eq!(map.get(keys[0]), expected[0]);
                assert_eq!(map.get_many(&keys), expected);
            }
            Step::Update {
                key,
                or_insert,
                meanwhile,
            } => update(both, key.word(), or_insert, meanwhile),
            Step::Hold(key) => held.extend(
                map.hold(key.word())
                    .map(|it| (it, both.expected(key.word()))),
            ),
            Step::Release => drop(held.pop()),
            Step::Visit(after, write) => {
                let mut walk = Walk::new(both);
                let mut write = Some(write);
                map.visit(&mut |key, value| {
                    walk.meet(both, key, value);
                    if let Some(write) = write.take_if(|_| walk.seen.len() > after.into()) {
                        both.write(write);
                    }
                });
                walk.end(both);
            }
            Step::StartWalk => walking = Some((Walk::new(both), map.entries())),
            Step::Walk(count) => {
                for _ in 0..=4 * usize::from(count) {
                    let Some((walk, entries)) = &mut walking else {
                        break;
                    };
                    match entries.next() {
                        Some((key, value)) => walk.meet(both, key, value),
                        None => walking.take().unwrap().0.end(both),
                    }
                }
            }
            Step::Duplicate if map.len() < 512 => assert_same(&*map.duplicate(), both),
            Step::Duplicate => {}
            Step::Flush => nearside::rcu::flush().unwrap(),
            Step::MoveTo(node) => machine.move_to(node),
        }
        for (read, value) in &held {
            assert_eq!(Some(read()), *value);
        }
    }
    if let Some((mut walk, entries)) = walking {
        entries.for_each(|(key, value)| walk.meet(both, key, value));
        walk.end(both);
    }
    for node in 0..machine.nodes() {
        machine.move_to(node);
        assert_same(map, both);
    }
}

libfuzzer_sys::fuzz_target!(|script: Script<Setup, Step>| {
    let Setup {
        kind,
        hashing,
        capacity,
        machine,
    } = script.setup;
    let (mut machine, room) = (Machine::enter(machine), capacity.into());
    let map: Box<dyn Subject> = match kind {
        Kind::Map => Box::new(HashMap::<_, Tracked, _>::with_capacity_and_hasher(
            room, hashing,
        )),
        Kind::Set => Box::new(HashSet::with_capacity_and_hasher(room, hashing)),
        Kind::Words => Box::new(WordMap::with_capacity_and_hasher(room, hashing)),
        Kind::Replicated => Box::new(ReplicatedMap::with_capacity_and_hasher(room, hashing)),
    };
    run(&*map, hashing.bulk(), &mut machine, script.steps);
    drop(map);
    assert_all_dropped();
});
