//! Writes that depend on what is there. Each reads the entry, decides, and tries one exchange;
//! if the entry has changed, it decides again. No lock is held while a closure runs.

use std::hash::{BuildHasher, Hash};
use std::{fmt, ptr};

use super::HashMapRef;
use super::view::parts;
use crate::table::{Fresh, Spot};

/// What [`HashMapRef::compute`] should do with an entry.
#[derive(Debug, PartialEq, Eq)]
pub enum Operation<V, T> {
    /// Store this value, whether or not the key is present.
    Insert(V),
    /// Remove the entry, which must be present.
    Remove,
    /// Change nothing, and return this.
    Abort(T),
}

/// What [`HashMapRef::compute`] did.
#[derive(Debug, PartialEq, Eq)]
pub enum Compute<'g, K, V, T> {
    /// The key was absent, and now has this entry.
    Inserted(&'g K, &'g V),
    /// The entry was replaced.
    Updated {
        /// The entry that was there.
        old: (&'g K, &'g V),
        /// The entry that took its place.
        new: (&'g K, &'g V),
    },
    /// This entry was removed.
    Removed(&'g K, &'g V),
    /// Nothing was changed.
    Aborted(T),
}

/// The error of [`HashMapRef::try_insert`].
#[derive(Debug, PartialEq, Eq)]
pub struct OccupiedError<'a, V> {
    /// The value that the map has.
    pub current: &'a V,
    /// The value that was offered.
    pub not_inserted: V,
}

impl<V> fmt::Display for OccupiedError<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the key is already in the map")
    }
}

impl<V: fmt::Debug> std::error::Error for OccupiedError<'_, V> {}

/// The entries before and after a change, or why there was none.
type Change<'g, K, V, T> = Result<(Option<&'g (K, V)>, Option<&'g (K, V)>), T>;

/// The new entry, or the one that was there and the value that did not go in.
type Insertion<'g, K, V> = Result<&'g (K, V), (&'g (K, V), V)>;

/// A value that is being returned is leaked if a local's destructor then panics. So a key that is
/// not needed goes first.
fn after_dropping<K, T>(key: K, value: T) -> T {
    drop(key);
    value
}

/// The key of a change, alone or in the entry that has been made for it.
enum Prepared<K, V> {
    Key(K),
    Entry(Fresh<(K, V)>),
}

impl<K, V> Prepared<K, V> {
    fn key(&self) -> &K {
        match self {
            Self::Key(key) => key,
            Self::Entry(entry) => &entry.0,
        }
    }

    fn into_parts(self) -> (K, Option<V>) {
        match self {
            Self::Key(key) => (key, None),
            Self::Entry(entry) => {
                let (key, value) = entry.into_inner();
                (key, Some(value))
            }
        }
    }
}

impl<K, V, S> HashMapRef<'_, K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// Inserts `value` if `key` is absent, and returns a reference to it.
    ///
    /// # Errors
    /// Gives the value back, with the current one, if the key is present.
    #[inline]
    pub fn try_insert(&self, key: K, value: V) -> Result<&V, OccupiedError<'_, V>> {
        let hash = self.map.hash(&key);
        match self.find(hash, &key) {
            Some(current) => Err((current, after_dropping(key, value))),
            None => self.insert_if_absent(hash, key, value),
        }
        .map(|entry| &entry.1)
        .map_err(|(current, not_inserted)| OccupiedError {
            current: &current.1,
            not_inserted,
        })
    }

    /// Inserts `make()` if `key` is absent, and returns a reference to it. Threads that race may
    /// each call their `make`; one value is kept.
    ///
    /// # Errors
    /// Returns the current value if the key is present.
    #[inline]
    pub fn try_insert_with<F: FnOnce() -> V>(&self, key: K, make: F) -> Result<&V, &V> {
        self.find_or_insert(key, make)
            .map(|new| &new.1)
            .map_err(|current| &current.1)
    }

    /// The value for `key`, which is `value` if the key was absent.
    #[inline]
    pub fn get_or_insert(&self, key: K, value: V) -> &V {
        self.get_or_insert_with(key, || value)
    }

    /// The value for `key`, which is `make()` if the key was absent. Threads that race may each
    /// call their `make`; all get the one value that is kept.
    #[inline]
    pub fn get_or_insert_with<F: FnOnce() -> V>(&self, key: K, make: F) -> &V {
        let (Ok(value) | Err(value)) = self.try_insert_with(key, make);
        value
    }

    #[inline(always)]
    fn find_or_insert(&self, key: K, make: impl FnOnce() -> V) -> Result<&(K, V), &(K, V)> {
        let hash = self.map.hash(&key);
        match self.find(hash, &key) {
            Some(current) => Err(current),
            None => self
                .insert_if_absent(hash, key, make())
                .map_err(|(current, _)| current),
        }
    }

    #[inline]
    pub(super) fn insert_if_absent(&self, hash: u64, key: K, value: V) -> Insertion<'_, K, V> {
        let mut fresh = self.map.table.allocate(hash, (key, value));
        loop {
            match self.locate(hash, &fresh.0) {
                Spot::Occupied(spot) => {
                    let (key, value) = fresh.into_inner();
                    return Err((spot.get(), after_dropping(key, value)));
                }
                Spot::Vacant(spot) => match spot.insert(fresh) {
                    Ok(entry) => return Ok(entry),
                    Err(back) => fresh = back,
                },
            }
        }
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs again if another write comes first.
    #[inline]
    pub fn update<F: Fn(&V) -> V>(&self, key: K, update: F) -> Option<&V> {
        self.update_entry(key, update).map(|entry| &entry.1)
    }

    #[inline]
    pub(super) fn update_entry(&self, key: K, update: impl Fn(&V) -> V) -> Option<&(K, V)> {
        let change = self.change(key, |current, _| match current {
            Some(entry) => Operation::Insert(update(&entry.1)),
            None => Operation::Abort(()),
        });
        change.ok()?.1
    }

    /// Like [`update`](Self::update), but inserts `value` if the key is absent.
    #[inline]
    pub fn update_or_insert<F: Fn(&V) -> V>(&self, key: K, update: F, value: V) -> &V {
        self.update_or_insert_with(key, update, || value)
    }

    /// Like [`update`](Self::update), but inserts `make()` if the key is absent.
    #[inline]
    pub fn update_or_insert_with<U, F>(&self, key: K, update: U, make: F) -> &V
    where
        F: FnOnce() -> V,
        U: Fn(&V) -> V,
    {
        let (mut make, mut made) = (Some(make), None);
        let change = self.change(key, |current, not_inserted| {
            made = made.take().or(not_inserted);
            Operation::<V, ()>::Insert(match current {
                Some(entry) => update(&entry.1),
                None => made
                    .take()
                    .unwrap_or_else(|| make.take().expect("`made` is kept")()),
            })
        });
        &change
            .ok()
            .and_then(|(_, new)| new)
            .expect("it always inserts")
            .1
    }

    /// Inserts, replaces or removes the entry for `key` as `compute` decides, atomically.
    /// `compute` runs again if another write to the key comes first.
    ///
    /// ```
    /// use nearside_map::{Compute, HashMap, Operation};
    ///
    /// let leases = HashMap::from([("db1", 1)]);
    /// let release = |entry: Option<(&&str, &u32)>| match entry {
    ///     Some((_, 1)) => Operation::Remove,
    ///     Some((_, count)) => Operation::Insert(count - 1),
    ///     None => Operation::Abort("not leased"),
    /// };
    /// let view = leases.pin();
    /// assert_eq!(view.compute("db1", release), Compute::Removed(&"db1", &1));
    /// assert_eq!(view.compute("db1", release), Compute::Aborted("not leased"));
    /// ```
    ///
    /// # Panics
    /// If `compute` returns [`Operation::Remove`] for a key that is absent.
    #[inline]
    pub fn compute<'g, F, T>(&'g self, key: K, mut compute: F) -> Compute<'g, K, V, T>
    where
        F: FnMut(Option<(&'g K, &'g V)>) -> Operation<V, T>,
    {
        match self.change(key, |current, _| compute(current.map(parts))) {
            Ok((None, Some(new))) => Compute::Inserted(&new.0, &new.1),
            Ok((Some(old), Some(new))) => Compute::Updated {
                old: parts(old),
                new: parts(new),
            },
            Ok((Some(old), None)) => Compute::Removed(&old.0, &old.1),
            Ok((None, None)) => panic!("`Operation::Remove` was returned for a key that is absent"),
            Err(reason) => Compute::Aborted(reason),
        }
    }

    /// `decide` gets the current entry, and the value that it offered for an absent key if that
    /// came too late. An attempt that fails although the key's entry is the same, as when the
    /// shard is rebuilt, is repeated without asking again.
    #[inline]
    fn change<'g, T>(
        &'g self,
        key: K,
        mut decide: impl FnMut(Option<&'g (K, V)>, Option<V>) -> Operation<V, T>,
    ) -> Change<'g, K, V, T> {
        let hash = self.map.hash(&key);
        let mut prepared = Prepared::Key(key);
        let mut decided_for = None;
        loop {
            let spot = self.locate(hash, prepared.key());
            let current = match &spot {
                Spot::Occupied(spot) => Some(spot.get()),
                Spot::Vacant(_) => None,
            };
            let earlier = decided_for.replace(current.map(ptr::from_ref));
            if earlier != decided_for {
                let (key, value) = prepared.into_parts();
                prepared = match decide(current, value.filter(|_| earlier == Some(None))) {
                    Operation::Insert(value) => {
                        Prepared::Entry(self.map.table.allocate(hash, (key, value)))
                    }
                    Operation::Remove => Prepared::Key(key),
                    Operation::Abort(reason) => return Err(after_dropping(key, reason)),
                };
            }
            let attempt = match (spot, prepared) {
                (Spot::Vacant(spot), Prepared::Entry(fresh)) => {
                    spot.insert(fresh).map(Some).map_err(Prepared::Entry)
                }
                (Spot::Occupied(spot), Prepared::Entry(fresh)) => spot
                    .replace(fresh, Self::GARBAGE_BYTES)
                    .map(Some)
                    .map_err(Prepared::Entry),
                (Spot::Occupied(spot), key) => {
                    spot.remove(Self::GARBAGE_BYTES).then_some(None).ok_or(key)
                }
                (Spot::Vacant(_), Prepared::Key(_)) => Ok(None),
            };
            match attempt {
                Ok(new) => return Ok((current, new)),
                Err(back) => prepared = back,
            }
        }
    }
}
