//! `HashMap` and `ReplicatedMap`.

use std::cell::Cell;
use std::ops::Deref;

use nearside::map::{Compute, Computed, HashMap, Operation, ReplicatedMap};

use crate::history::{Access, Content};
use crate::{Rng, Value};

/// A map from numbers to numbers. The calls without a comment are the maps' own.
#[allow(missing_docs)]
pub trait Map: Default + Send + Sync + 'static {
    /// Makes any of the calls that read one key.
    fn read(&self, key: u64, rng: &mut Rng) -> Access;
    /// Makes any of the calls that write one key, offering `new`.
    fn write(&self, key: u64, new: u64, rng: &mut Rng) -> Access;
    /// Uses any of the iterators.
    fn entries(&self, rng: &mut Rng) -> Vec<(u64, u64)>;

    fn get(&self, key: u64) -> Content;
    fn insert(&self, key: u64, new: u64) -> Content;
    fn remove(&self, key: u64) -> Content;
    fn retain(&self, keep: impl Fn(u64, u64) -> bool);
    fn clear(&self);
    fn count(&self) -> usize;
    fn capacity(&self) -> usize;
    fn reserve(&self, additional: usize);
    fn shrink_to_fit(&self);
}

/// The methods of [`Map`] that are the same for every map.
macro_rules! whole_map_calls {
    () => {
        fn clear(&self) {
            self.clear();
        }

        fn count(&self) -> usize {
            self.len()
        }

        fn capacity(&self) -> usize {
            self.capacity()
        }

        fn reserve(&self, additional: usize) {
            self.reserve(additional);
        }

        fn shrink_to_fit(&self) {
            self.shrink_to_fit();
        }
    };
}
pub(super) use whole_map_calls;

fn content(value: Option<impl Deref<Target = Value>>) -> Content {
    value.map(|value| value.get())
}

/// A call that inserts `new` into an absent key, and returned what the key holds.
pub(super) fn kept(held: u64, new: u64) -> Access {
    match held == new {
        true => Access::Swap(None, Some(new)),
        false => Access::Read(Some(held)),
    }
}

/// An update to `new`, whose closure last saw `old`, and which returned `result`.
pub(super) fn updated(result: Content, old: Content, new: u64) -> Access {
    assert!(result.is_none() || (result == Some(new) && old.is_some()));
    result.map_or(Access::Left(None), |_| Access::Swap(old, result))
}

/// Marks the value that an update makes, to tell it from the one for an absent key.
const UPDATED: u64 = 1 << 48;

/// A call that updates to `new | UPDATED` or else inserts `new`, and returned `result`.
pub(super) fn upserted(new: u64, call: impl FnOnce(&dyn Fn(u64) -> u64) -> u64) -> Access {
    let old = Cell::new(None);
    let result = call(&|seen| {
        old.set(Some(seen));
        new | UPDATED
    });
    assert_eq!(result | UPDATED, new | UPDATED);
    Access::Swap(old.get().filter(|_| result != new), Some(result))
}

/// Implements [`Map`] with the calls that both types have, and with those of the two functions.
macro_rules! entry_map {
    ($map:ident, $read_more:expr, $write_more:expr) => {
        impl Map for $map<u64, Value> {
            fn read(&self, key: u64, rng: &mut Rng) -> Access {
                Access::Read(match rng.u8(..7) {
                    0 => content(self.get(&key)),
                    1 => content(self.pin().get(&key)),
                    2 => content(self.get_cloned(&key).as_ref()),
                    3 => content(self.pin().get_key_value(&key).map(|entry| entry.1)),
                    4 => return Access::Holds(self.contains_key(&key)),
                    _ => $read_more(self, key, rng),
                })
            }

            fn write(&self, key: u64, new: u64, rng: &mut Rng) -> Access {
                let (value, old) = (|| Value::new(new), Cell::new(None));
                let update = |seen: &Value| {
                    old.set(Some(seen.get()));
                    value()
                };
                match rng.u8(..22) {
                    0 => Access::Swap(content(self.insert(key, value())), Some(new)),
                    1 => Access::Swap(content(self.pin().insert(key, value())), Some(new)),
                    2 => Access::removal(content(self.remove(&key))),
                    3 => Access::removal(content(self.pin().remove(&key))),
                    4 => Access::removal(content(self.pin().remove_entry(&key).map(|it| it.1))),
                    5 => match self.pin().remove_if(&key, |_, it| it.get() % 3 == 0) {
                        Ok(entry) => {
                            assert!(entry.is_none_or(|entry| entry.1.get() % 3 == 0));
                            Access::removal(content(entry.map(|entry| entry.1)))
                        }
                        Err((_, refused)) => Access::Left(Some(refused.get())),
                    },
                    6 => match self.pin().try_insert(key, value()) {
                        Ok(inserted) => Access::Swap(None, Some(inserted.get())),
                        Err(occupied) => {
                            assert_eq!(occupied.not_inserted.get(), new);
                            Access::Left(Some(occupied.current.get()))
                        }
                    },
                    7 => kept(self.get_or_insert_with(key, value).get(), new),
                    8 => kept(self.pin().get_or_insert_with(key, value).get(), new),
                    9 => kept(self.pin().get_or_insert(key, value()).get(), new),
                    10 => updated(content(self.update(key, update)), old.get(), new),
                    11 => updated(content(self.pin().update(key, update)), old.get(), new),
                    12 => upserted(new, |update| {
                        let update = |seen: &Value| Value::new(update(seen.get()));
                        self.pin().update_or_insert(key, update, value()).get()
                    }),
                    13 => match self.remove_if(&key, |_, it| it.get() % 3 == 0) {
                        Ok(entry) => Access::removal(entry.map(|entry| entry.1.get())),
                        Err(refused) => Access::Left(Some(refused.1.get())),
                    },
                    14 => match self.try_insert(key, value()) {
                        Ok(inserted) => Access::Swap(None, Some(inserted.get())),
                        Err(occupied) => Access::Left(Some(occupied.current.get())),
                    },
                    15 => upserted(new, |update| {
                        let update = |seen: &Value| Value::new(update(seen.get()));
                        self.update_or_insert(key, update, value()).get()
                    }),
                    _ => $write_more(self, key, new, rng),
                }
            }

            fn entries(&self, rng: &mut Rng) -> Vec<(u64, u64)> {
                match rng.bool() {
                    true => self.iter().map(|it| (it.0, it.1.get())).collect(),
                    false => self.pin().iter().map(|it| (*it.0, it.1.get())).collect(),
                }
            }

            fn get(&self, key: u64) -> Content {
                content(self.get(&key))
            }

            fn insert(&self, key: u64, new: u64) -> Content {
                content(self.insert(key, Value::new(new)))
            }

            fn remove(&self, key: u64) -> Content {
                content(self.remove(&key))
            }

            fn retain(&self, keep: impl Fn(u64, u64) -> bool) {
                self.retain(|&key, value| keep(key, value.get()));
            }

            whole_map_calls!();
        }
    };
}

entry_map!(HashMap, read_hash_map, write_hash_map);
entry_map!(ReplicatedMap, |map, key, _| Map::get(map, key), Map::write);

fn read_hash_map(map: &HashMap<u64, Value>, key: u64, rng: &mut Rng) -> Content {
    match rng.bool() {
        true => map.get_entry(&key).map(|entry| entry.1.get()),
        false => content(map.pin().get_many(&[!key, key]).last().unwrap()),
    }
}

fn write_hash_map(map: &HashMap<u64, Value>, key: u64, new: u64, rng: &mut Rng) -> Access {
    let value = || Value::new(new);
    let decide = |entry: Option<(&u64, &Value)>| match entry.map(|entry| entry.1.get()) {
        Some(old) if old % 3 == 0 => Operation::Remove,
        old if old.unwrap_or(new) % 3 == 1 => Operation::Abort(old),
        _ => Operation::Insert(value()),
    };
    match rng.u8(..7) {
        0 => match map.pin().try_insert_with(key, value) {
            Ok(inserted) => Access::Swap(None, Some(inserted.get())),
            Err(current) => Access::Left(Some(current.get())),
        },
        1 => upserted(new, |update| {
            let update = |seen: &Value| Value::new(update(seen.get()));
            map.pin_owned()
                .update_or_insert_with(key, update, value)
                .get()
        }),
        2 => {
            let old = Cell::new(None);
            let result = map.update_by_ref(&key, |seen| {
                old.set(Some(seen.get()));
                value()
            });
            updated(content(result), old.get(), new)
        }
        3 | 4 => match map.compute(key, decide) {
            Computed::Inserted(new) => Access::Swap(None, Some(new.1.get())),
            Computed::Updated { old, new } => Access::Swap(Some(old.1.get()), Some(new.1.get())),
            Computed::Removed(old) => Access::Swap(Some(old.1.get()), None),
            Computed::Aborted(seen) => Access::Left(seen),
        },
        _ => match map.pin().compute(key, decide) {
            Compute::Inserted(_, new) => Access::Swap(None, Some(new.get())),
            Compute::Updated { old, new } => Access::Swap(Some(old.1.get()), Some(new.1.get())),
            Compute::Removed(_, old) => {
                assert_eq!(old.get() % 3, 0);
                Access::Swap(Some(old.get()), None)
            }
            Compute::Aborted(seen) => Access::Left(seen),
        },
    }
}
