//! A key that is locked for writing, whether or not it has a value.

use std::{fmt, mem};

use super::one::RefMut;
use crate::lock::raw::{Claim, Guard, Occupant, Vacancy};

/// What [`LockMap::entry`](crate::LockMap::entry) found. Others who want this key wait until it,
/// and any guard made from it, is dropped.
#[derive(Debug)]
pub enum Entry<'a, K, V> {
    /// The key has a value.
    Occupied(OccupiedEntry<'a, K, V>),
    /// The key has none.
    Vacant(VacantEntry<'a, K, V>),
}

impl<'a, K, V> Entry<'a, K, V> {
    #[inline]
    pub(in crate::lock) fn new(claim: Claim<'a, K, V>) -> Self {
        match claim {
            Claim::Occupied(guard, key) => Self::Occupied(OccupiedEntry { guard, key }),
            Claim::Vacant(vacancy) => Self::Vacant(VacantEntry(vacancy)),
        }
    }

    /// The key.
    pub fn key(&self) -> &K {
        match self {
            Self::Occupied(entry) => entry.key(),
            Self::Vacant(entry) => entry.key(),
        }
    }

    /// Unlocks, and gives back the key that was asked for.
    pub fn into_key(self) -> K {
        match self {
            Self::Occupied(entry) => entry.into_key(),
            Self::Vacant(entry) => entry.into_key(),
        }
    }

    /// Changes the value, if there is one.
    #[inline]
    pub fn and_modify(mut self, modify: impl FnOnce(&mut V)) -> Self {
        if let Self::Occupied(entry) = &mut self {
            modify(entry.get_mut());
        }
        self
    }

    /// The value, which becomes the default if there was none.
    #[inline]
    pub fn or_default(self) -> RefMut<'a, K, V>
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }

    /// The value, which becomes `value` if there was none.
    #[inline]
    pub fn or_insert(self, value: V) -> RefMut<'a, K, V> {
        self.or_insert_with(|| value)
    }

    /// The value, which `make` supplies if there was none. Of threads that race for a key, one
    /// runs `make`, and the others wait for its value. If it panics, the key stays absent.
    #[inline]
    pub fn or_insert_with(self, make: impl FnOnce() -> V) -> RefMut<'a, K, V> {
        self.or_insert_with_key(|_| make())
    }

    /// Like [`or_insert_with`](Self::or_insert_with), and `make` sees the key.
    #[inline]
    pub fn or_insert_with_key(self, make: impl FnOnce(&K) -> V) -> RefMut<'a, K, V> {
        match self {
            Self::Occupied(entry) => entry.into_ref(),
            Self::Vacant(entry) => {
                let value = make(entry.key());
                entry.insert(value)
            }
        }
    }

    /// Like [`or_insert_with`](Self::or_insert_with), for a `make` that can fail.
    ///
    /// # Errors
    /// Its error. The key stays absent.
    pub fn or_try_insert_with<E>(
        self,
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<RefMut<'a, K, V>, E> {
        Ok(match self {
            Self::Occupied(entry) => entry.into_ref(),
            Self::Vacant(entry) => entry.insert(make()?),
        })
    }

    /// Sets the value, and drops the old one.
    pub fn insert(self, value: V) -> RefMut<'a, K, V> {
        match self {
            Self::Occupied(mut entry) => {
                entry.insert(value);
                entry.into_ref()
            }
            Self::Vacant(entry) => entry.insert(value),
        }
    }

    /// Like [`insert`](Self::insert), but returns an entry, which can also be removed.
    pub fn insert_entry(self, value: V) -> OccupiedEntry<'a, K, V>
    where
        K: Clone,
    {
        match self {
            Self::Occupied(mut entry) => {
                entry.insert(value);
                entry
            }
            Self::Vacant(entry) => entry.insert_entry(value),
        }
    }
}

/// A locked key without a value. Dropping it leaves the key absent.
pub struct VacantEntry<'a, K, V>(Vacancy<'a, K, V>);

impl<'a, K, V> VacantEntry<'a, K, V> {
    /// The key.
    pub fn key(&self) -> &K {
        self.0.key()
    }

    /// Unlocks, and gives the key back.
    pub fn into_key(self) -> K {
        self.0.into_key()
    }

    /// Gives the key a value.
    #[inline]
    pub fn insert(self, value: V) -> RefMut<'a, K, V> {
        RefMut(self.0.fill(value).into_guard())
    }

    /// Like [`insert`](Self::insert), but returns an entry, which can also be removed.
    pub fn insert_entry(self, value: V) -> OccupiedEntry<'a, K, V>
    where
        K: Clone,
    {
        let key = self.key().clone();
        let guard = self.0.fill(value);
        OccupiedEntry { guard, key }
    }
}

/// A locked key with its value. It also keeps the key that was asked for.
pub struct OccupiedEntry<'a, K, V> {
    /// First, so that the other key's destructor runs with the entry unlocked.
    guard: Occupant<'a, K, V>,
    key: K,
}

impl<'a, K, V> OccupiedEntry<'a, K, V> {
    /// The key that the map has.
    pub fn key(&self) -> &K {
        self.guard.key()
    }

    /// Unlocks, and gives back the key that was asked for.
    pub fn into_key(self) -> K {
        self.key
    }

    /// The value.
    #[inline]
    pub fn get(&self) -> &V {
        self.guard.pair().1
    }

    /// The value, for writing.
    #[inline]
    pub fn get_mut(&mut self) -> &mut V {
        self.guard.pair_mut().1
    }

    /// Sets the value, and returns the old one.
    #[inline]
    pub fn insert(&mut self, value: V) -> V {
        mem::replace(self.get_mut(), value)
    }

    /// Keeps the lock as a plain guard.
    #[inline]
    pub fn into_ref(self) -> RefMut<'a, K, V> {
        RefMut(self.guard.into_guard())
    }

    /// Removes the entry, and returns its value.
    pub fn remove(self) -> V {
        self.remove_entry().1
    }

    /// Removes the entry, and returns its key and value.
    pub fn remove_entry(self) -> (K, V) {
        self.guard.remove()
    }

    /// Stores the key that was asked for with `value`, and returns the old key and value.
    pub fn replace_entry(mut self, value: V) -> (K, V) {
        let value = self.insert(value);
        (self.guard.replace_key(self.key), value)
    }
}

impl<K: fmt::Debug, V> fmt::Debug for VacantEntry<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VacantEntry").field(self.key()).finish()
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for OccupiedEntry<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OccupiedEntry")
            .field("key", self.key())
            .field("value", self.get())
            .finish()
    }
}
