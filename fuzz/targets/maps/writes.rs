//! Writes that go to the map and to its model, and that other calls' closures can make too.

use std::cell::{Cell, Ref, RefCell};
use std::collections::HashMap;

use arbitrary::Arbitrary;

use crate::subjects::Subject;

/// Small keys are likely to meet again, and negative ones reach the highest words.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Key {
    Near(i8),
    Far(i16),
}

impl Key {
    pub fn word(self) -> u64 {
        match self {
            Self::Near(key) => (key / 8) as u64,
            Self::Far(key) => key as u64,
        }
    }

    pub fn and_next(self, count: usize) -> impl Iterator<Item = u64> {
        (0..count as u64).map(move |step| self.word().wrapping_add(step))
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Write {
    Insert(Key),
    TryInsert(Key),
    Remove(Key),
    RemoveIf {
        key: Key,
        matching: bool,
    },
    SwapIf {
        key: Key,
        matching: bool,
    },
    /// Inserts a run of keys, which splits shards.
    Fill(Key, u16),
    Drain(Key, u16),
    /// Inserts and removes each of a run of keys, which pass through the same slots.
    Churn(Key, u16),
    Retain {
        unless_multiple_of: u8,
    },
    Clear,
    Reserve(u16),
    ReserveTooMuch,
    Shrink,
}

/// A key's value, and the times of its last write and of its insertion.
#[derive(Clone, Copy)]
pub struct Entry {
    pub value: u64,
    pub written: u64,
    pub inserted: u64,
}

pub struct Mirrored<'a> {
    pub map: &'a dyn Subject,
    model: RefCell<HashMap<u64, Entry>>,
    clock: Cell<u64>,
    /// How many more keys the runs may have, so that no input takes long.
    bulk_left: Cell<usize>,
}

impl<'a> Mirrored<'a> {
    pub fn new(map: &'a dyn Subject, bulk: usize) -> Self {
        Self {
            map,
            model: RefCell::default(),
            clock: Cell::new(0),
            bulk_left: Cell::new(bulk),
        }
    }

    pub fn model(&self) -> Ref<'_, HashMap<u64, Entry>> {
        self.model.borrow()
    }

    pub fn expected(&self, key: u64) -> Option<u64> {
        self.model().get(&key).map(|entry| entry.value)
    }

    pub fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }

    /// A new value. `WordMap` treats the highest bytes specially, so each of them occurs.
    pub fn fresh(&self) -> u64 {
        let time = self.tick();
        let top = [0, 0xF9, 0, 0xF8, 0xFA, 0xFF, 0xF9][time as usize % 7];
        self.map.stored(top << 56 | time)
    }

    /// Tells the model of a write, and returns the old value.
    pub fn record(&self, key: u64, value: u64) -> Option<u64> {
        let (written, old) = (self.tick(), self.model().get(&key).copied());
        let inserted = old.map_or(written, |old| old.inserted);
        let new = Entry {
            value,
            written,
            inserted,
        };
        self.model.borrow_mut().insert(key, new);
        old.map(|old| old.value)
    }

    fn forget(&self, key: u64) -> Option<u64> {
        self.model.borrow_mut().remove(&key).map(|old| old.value)
    }

    fn insert(&self, key: u64) {
        let value = self.fresh();
        assert_eq!(self.map.insert(key, value), self.record(key, value));
    }

    fn remove(&self, key: u64) {
        assert_eq!(self.map.remove(key), self.forget(key));
    }

    fn run(&self, first: Key, count: u16) -> impl Iterator<Item = u64> {
        let count = (usize::from(count) >> (count % 16)).min(self.bulk_left.get());
        self.bulk_left.update(|left| left - count);
        first.and_next(count)
    }

    /// A value to compare the key's with, and whether they are equal.
    fn guess(&self, key: u64, matching: bool) -> (u64, bool) {
        let present = self.expected(key);
        let guess = present.unwrap_or(0) ^ u64::from(!matching);
        (guess, present == Some(guess))
    }

    pub fn write(&self, write: Write) {
        match write {
            Write::Insert(key) => self.insert(key.word()),
            Write::TryInsert(key) => {
                let (key, value) = (key.word(), self.fresh());
                let present = self.expected(key);
                assert_eq!(self.map.try_insert(key, value).err(), present);
                if present.is_none() {
                    self.record(key, value);
                }
            }
            Write::Remove(key) => self.remove(key.word()),
            Write::RemoveIf { key, matching } => {
                let (guess, right) = self.guess(key.word(), matching);
                assert_eq!(self.map.remove_if(key.word(), guess), right);
                if right {
                    self.forget(key.word());
                }
            }
            Write::SwapIf { key, matching } => {
                let ((guess, right), new) = (self.guess(key.word(), matching), self.fresh());
                assert_eq!(self.map.swap_if(key.word(), guess, new), right);
                if right {
                    self.record(key.word(), new);
                }
            }
            Write::Fill(first, count) => self.run(first, count).for_each(|key| self.insert(key)),
            Write::Drain(first, count) => self.run(first, count).for_each(|key| self.remove(key)),
            Write::Churn(first, count) => self.run(first, count).for_each(|key| {
                self.insert(key);
                self.remove(key);
            }),
            Write::Retain { unless_multiple_of } => {
                let keep = |key: u64| !key.is_multiple_of(u64::from(unless_multiple_of) + 2);
                self.map.retain(&keep);
                self.model.borrow_mut().retain(|&key, _| keep(key));
            }
            Write::Clear => {
                self.map.clear();
                self.model.borrow_mut().clear();
            }
            Write::Reserve(more) => assert!(self.map.reserve(usize::from(more / 4) >> (more % 16))),
            Write::ReserveTooMuch => assert!(!self.map.reserve(usize::MAX / 2)),
            Write::Shrink => self.map.shrink(),
        }
        assert_eq!(self.map.len(), self.model().len());
    }
}
