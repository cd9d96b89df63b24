//! `LockMap`, with any hasher.

use std::hash::BuildHasher;
use std::mem;

use nearside::map::try_result::TryResult;
use nearside::map::{Entry, LockMap};

use super::map::{Map, kept, whole_map_calls};
use crate::history::{Access, Content};
use crate::{Rng, Value};

impl<S: BuildHasher + Default + Send + Sync + 'static> Map for LockMap<u64, Value, S> {
    fn read(&self, key: u64, rng: &mut Rng) -> Access {
        Access::Read(match rng.u8(..64) {
            0 => {
                // Enough reads in a row to bias the entry, if no writer comes between.
                (0..300).for_each(|_| _ = self.contains_key(&key));
                Map::get(self, key)
            }
            1..12 => return Access::Holds(self.contains_key(&key)),
            12..24 => self.view(&key, |_, value| value.get()),
            24..36 => match self.try_get(&key) {
                TryResult::Locked => Map::get(self, key),
                found => found.try_unwrap().map(|value| value.get()),
            },
            36..44 => self.get_mut(&key).map(|value| value.downgrade().get()),
            _ => Map::get(self, key),
        })
    }

    fn write(&self, key: u64, new: u64, rng: &mut Rng) -> Access {
        let (value, mut seen) = (|| Value::new(new), None);
        let updated =
            |old: Content| old.map_or(Access::Left(None), |_| Access::Swap(old, Some(new)));
        let entry = || self.try_entry(key).unwrap_or_else(|| self.entry(key));
        match rng.u8(..10) {
            0 | 1 => Access::Swap(Map::insert(self, key, new), Some(new)),
            2 => Access::removal(Map::remove(self, key)),
            3 => kept(self.entry(key).or_insert_with(value).get(), new),
            4 => {
                updated((self.get_mut(&key)).map(|mut old| mem::replace(&mut *old, value()).get()))
            }
            5 => {
                self.alter(&key, |_, old| {
                    seen = Some(old.get());
                    value()
                });
                updated(seen)
            }
            6 => match self.remove_if(&key, |_, old| *seen.insert(old.get()) % 3 == 0) {
                Some((_, old)) => Access::removal(Some(old.get())),
                None => Access::Left(seen),
            },
            7 => match entry() {
                Entry::Occupied(entry) => updated(Some(entry.replace_entry(value()).1.get())),
                Entry::Vacant(_) => Access::Left(None),
            },
            _ => match entry() {
                Entry::Occupied(entry) => Access::removal(Some(entry.remove().get())),
                Entry::Vacant(entry) => Access::Swap(None, Some(entry.insert(value()).get())),
            },
        }
    }

    fn entries(&self, rng: &mut Rng) -> Vec<(u64, u64)> {
        match rng.bool() {
            true => self.iter().map(|it| (*it.key(), it.get())).collect(),
            false => self.iter_mut().map(|it| (*it.key(), it.get())).collect(),
        }
    }

    fn get(&self, key: u64) -> Content {
        self.get(&key).map(|value| value.get())
    }

    fn insert(&self, key: u64, new: u64) -> Content {
        self.insert(key, Value::new(new)).map(|old| old.get())
    }

    fn remove(&self, key: u64) -> Content {
        self.remove(&key).map(|(_, old)| old.get())
    }

    fn retain(&self, keep: impl Fn(u64, u64) -> bool) {
        self.retain(|&key, value| keep(key, value.get()));
    }

    whole_map_calls!();
}
