//! The four maps behind one interface.

use nearside::map::{Compute, HashMap, HashSet, Operation, ReplicatedMap, WordMap};
use nearside_fuzz::{Hashing, Tracked};

pub type Entries<'a> = Box<dyn Iterator<Item = (u64, u64)> + 'a>;
/// Reads a value that was looked up earlier.
pub type Held<'a> = Box<dyn Fn() -> u64 + 'a>;

pub trait Subject {
    /// What the map gives back for `value`.
    fn stored(&self, value: u64) -> u64 {
        value
    }
    fn get(&self, key: u64) -> Option<u64>;
    fn get_many(&self, keys: &[u64]) -> Vec<Option<u64>> {
        keys.iter().map(|&key| self.get(key)).collect()
    }
    fn hold(&self, key: u64) -> Option<Held<'_>>;
    fn insert(&self, key: u64, value: u64) -> Option<u64>;
    fn try_insert(&self, key: u64, value: u64) -> Result<(), u64>;
    /// Stores `change(old)`, or `default` if there is one and the key is absent.
    fn update(&self, key: u64, change: &dyn Fn(u64) -> u64, default: Option<u64>) -> Option<u64>;
    fn remove(&self, key: u64) -> Option<u64>;
    /// Removes the key if it has this value.
    fn remove_if(&self, key: u64, value: u64) -> bool;
    /// Replaces the value if it is `current`.
    fn swap_if(&self, key: u64, current: u64, new: u64) -> bool {
        self.get(key) == Some(current) && self.insert(key, new).is_some()
    }
    fn retain(&self, keep: &dyn Fn(u64) -> bool);
    fn clear(&self);
    fn len(&self) -> usize;
    fn reserve(&self, additional: usize) -> bool;
    fn shrink(&self);
    /// An iterator that holds no guard.
    fn entries(&self) -> Entries<'_>;
    /// Visits the entries under one guard, where the map can.
    fn visit(&self, each: &mut dyn FnMut(u64, u64)) {
        self.entries().for_each(|(key, value)| each(key, value));
    }
    fn duplicate(&self) -> Box<dyn Subject>;
}

/// The methods that all four maps spell alike.
macro_rules! sizing {
    () => {
        fn clear(&self) {
            self.clear();
        }
        fn len(&self) -> usize {
            self.len()
        }
        fn reserve(&self, additional: usize) -> bool {
            self.try_reserve(additional).is_ok()
        }
        fn shrink(&self) {
            self.shrink_to_fit();
        }
        fn duplicate(&self) -> Box<dyn Subject> {
            Box::new(self.clone())
        }
    };
}

/// The methods that `HashMap` and `ReplicatedMap` spell alike.
macro_rules! boxed_entries {
    () => {
        sizing!();
        fn get(&self, key: u64) -> Option<u64> {
            self.pin().get(&key).map(Tracked::get)
        }
        fn hold(&self, key: u64) -> Option<Held<'_>> {
            let held = self.get(&key)?;
            Some(Box::new(move || held.get()))
        }
        fn insert(&self, key: u64, value: u64) -> Option<u64> {
            self.insert(key, Tracked::new(value)).map(|old| old.get())
        }
        fn try_insert(&self, key: u64, value: u64) -> Result<(), u64> {
            let result = self.try_insert(key, Tracked::new(value));
            result.map(drop).map_err(|error| error.current.get())
        }
        fn update(&self, key: u64, change: &dyn Fn(u64) -> u64, or: Option<u64>) -> Option<u64> {
            let change = |old: &Tracked| Tracked::new(change(old.get()));
            match or.map(Tracked::new) {
                Some(or) => Some(self.pin().update_or_insert(key, change, or).get()),
                None => self.update(key, change).map(|new| new.get()),
            }
        }
        fn remove(&self, key: u64) -> Option<u64> {
            self.remove(&key).map(|old| old.get())
        }
        fn remove_if(&self, key: u64, value: u64) -> bool {
            matches!(self.remove_if(&key, |_, it| it.get() == value), Ok(Some(_)))
        }
        fn retain(&self, keep: &dyn Fn(u64) -> bool) {
            self.retain(|&key, _| keep(key));
        }
        fn entries(&self) -> Entries<'_> {
            Box::new(self.iter().map(|entry| (entry.0, entry.1.get())))
        }
        fn visit(&self, each: &mut dyn FnMut(u64, u64)) {
            for (&key, value) in &self.pin() {
                each(key, value.get());
            }
        }
    };
}

impl Subject for ReplicatedMap<u64, Tracked, Hashing> {
    boxed_entries!();
}

impl Subject for HashMap<u64, Tracked, Hashing> {
    boxed_entries!();
    fn get_many(&self, keys: &[u64]) -> Vec<Option<u64>> {
        let view = self.pin();
        view.get_many(keys).map(|it| it.map(Tracked::get)).collect()
    }
    fn swap_if(&self, key: u64, current: u64, new: u64) -> bool {
        let view = self.pin();
        let outcome = view.compute(key, |entry| match entry {
            Some((_, value)) if value.get() == current => Operation::Insert(Tracked::new(new)),
            _ => Operation::Abort(()),
        });
        matches!(outcome, Compute::Updated { .. })
    }
}

impl Subject for WordMap<u64, u64, Hashing> {
    sizing!();
    fn get(&self, key: u64) -> Option<u64> {
        self.get(key)
    }
    fn get_many(&self, keys: &[u64]) -> Vec<Option<u64>> {
        self.get_many(keys.iter().copied()).collect()
    }
    fn hold(&self, _key: u64) -> Option<Held<'_>> {
        None
    }
    fn insert(&self, key: u64, value: u64) -> Option<u64> {
        self.insert(key, value)
    }
    fn try_insert(&self, key: u64, value: u64) -> Result<(), u64> {
        self.try_insert(key, value)
    }
    fn update(&self, key: u64, change: &dyn Fn(u64) -> u64, default: Option<u64>) -> Option<u64> {
        match default {
            Some(default) => Some(self.update_or_insert(key, change, default)),
            None => self.update(key, change),
        }
    }
    fn remove(&self, key: u64) -> Option<u64> {
        self.remove(key)
    }
    fn remove_if(&self, key: u64, value: u64) -> bool {
        self.compare_and_remove(key, value).is_ok()
    }
    fn swap_if(&self, key: u64, current: u64, new: u64) -> bool {
        self.compare_and_swap(key, current, new).is_ok()
    }
    fn retain(&self, keep: &dyn Fn(u64) -> bool) {
        self.retain(|key, _| keep(key));
    }
    fn entries(&self) -> Entries<'_> {
        Box::new(self.iter())
    }
}

/// A set is a map whose values are all 0.
impl Subject for HashSet<u64, Hashing> {
    sizing!();
    fn stored(&self, _value: u64) -> u64 {
        0
    }
    fn get(&self, key: u64) -> Option<u64> {
        self.contains(&key).then_some(0)
    }
    fn hold(&self, key: u64) -> Option<Held<'_>> {
        let held = self.get(&key)?;
        Some(Box::new(move || *held ^ key))
    }
    fn insert(&self, key: u64, _value: u64) -> Option<u64> {
        (!self.insert(key)).then_some(0)
    }
    fn try_insert(&self, key: u64, _value: u64) -> Result<(), u64> {
        self.pin().insert(key).then_some(()).ok_or(0)
    }
    fn update(&self, key: u64, _: &dyn Fn(u64) -> u64, default: Option<u64>) -> Option<u64> {
        if default.is_some() {
            self.insert(key);
        }
        self.pin().contains(&key).then_some(0)
    }
    fn remove(&self, key: u64) -> Option<u64> {
        self.remove(&key).then_some(0)
    }
    fn remove_if(&self, key: u64, value: u64) -> bool {
        value == 0 && self.pin().remove(&key)
    }
    fn retain(&self, keep: &dyn Fn(u64) -> bool) {
        self.retain(|&key| keep(key));
    }
    fn entries(&self) -> Entries<'_> {
        Box::new(self.iter().map(|key| (*key, 0)))
    }
    fn visit(&self, each: &mut dyn FnMut(u64, u64)) {
        self.pin().iter().for_each(|&key| each(key, 0));
    }
}
