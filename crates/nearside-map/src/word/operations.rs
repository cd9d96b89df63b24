//! Reading and writing a `WordMap`.

use std::hash::BuildHasher;

use super::convert::Word;
use super::iter::{Copier, Iter};
use super::map::WordMap;
use super::table::Change;
use crate::pipeline::{Lookup, Pipeline};

impl<K: Word, V: Word, S: BuildHasher> WordMap<K, V, S> {
    /// The value for `key`.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<V> {
        let key = key.to_word();
        self.table.get(key, self.hash(key)).map(V::from_word)
    }

    /// Whether `key` is present.
    #[inline]
    pub fn contains_key(&self, key: K) -> bool {
        self.get(key).is_some()
    }

    /// The value for each key, in order.
    ///
    /// It reads ahead in `keys` and prefetches, which pays in a map that is larger than the
    /// processor's caches. Each lookup happens when its answer is taken.
    ///
    /// ```
    /// let map = nearside_map::WordMap::from([(1u32, 'a'), (3, 'c')]);
    /// assert!(map.get_many([1, 2, 3]).eq([Some('a'), None, Some('c')]));
    /// ```
    #[inline(always)]
    pub fn get_many<I: IntoIterator<Item = K>>(
        &self,
        keys: I,
    ) -> GetMany<'_, K, V, S, I::IntoIter> {
        GetMany(Pipeline::new(self, keys.into_iter()))
    }

    #[inline(always)]
    fn change(
        &self,
        key: u64,
        may_insert: bool,
        decide: impl FnMut(Option<u64>) -> Change,
    ) -> Option<u64> {
        self.table
            .change((key, self.hash(key)), may_insert, decide, move |key| {
                self.hash(key)
            })
    }

    /// Stores `value` for `key`, and returns the value that it replaced.
    #[inline(always)]
    pub fn insert(&self, key: K, value: V) -> Option<V> {
        let value = value.to_word();
        self.change(key.to_word(), true, move |_| Change::Set(value))
            .map(V::from_word)
    }

    /// Stores `value` if `key` is absent.
    ///
    /// # Errors
    /// Returns the current value if the key is present.
    #[inline]
    pub fn try_insert(&self, key: K, value: V) -> Result<(), V> {
        // Looking first leaves the line shared when the key is present.
        let current = self.get(key).or_else(|| {
            let set = Change::Set(value.to_word());
            self.change(key.to_word(), true, |old| old.map_or(set, |_| Change::Keep))
                .map(V::from_word)
        });
        current.map_or(Ok(()), Err)
    }

    /// The value for `key`, which is `value` if the key was absent.
    #[inline]
    pub fn get_or_insert(&self, key: K, value: V) -> V {
        self.try_insert(key, value).err().unwrap_or(value)
    }

    /// Replaces the value for `key`, if it is present, by `update(value)`, atomically, and
    /// returns the new value. `update` runs again if another write comes first.
    #[inline]
    pub fn update(&self, key: K, update: impl FnMut(V) -> V) -> Option<V> {
        self.update_or(key, update, None)
    }

    /// Like [`update`](Self::update), but inserts `value` if the key is absent.
    #[inline]
    pub fn update_or_insert(&self, key: K, update: impl FnMut(V) -> V, value: V) -> V {
        self.update_or(key, update, Some(value)).unwrap_or(value)
    }

    #[inline(always)]
    fn update_or(&self, key: K, mut update: impl FnMut(V) -> V, initial: Option<V>) -> Option<V> {
        let mut new = None;
        let old = self.change(key.to_word(), initial.is_some(), |old| {
            new = old.map(|old| update(V::from_word(old))).or(initial);
            new.map_or(Change::Keep, |new| Change::Set(new.to_word()))
        });
        old.and(new)
    }

    /// Replaces the value for `key` by `new` if it is `current`, and returns `current`.
    ///
    /// # Errors
    /// Returns the value that was found instead, or `None` if the key is absent.
    #[inline]
    pub fn compare_and_swap(&self, key: K, current: V, new: V) -> Result<V, Option<V>> {
        self.change_if(key, current, Change::Set(new.to_word()))
    }

    /// Removes `key` if its value is `current`, and returns `current`.
    ///
    /// # Errors
    /// Returns the value that was found instead, or `None` if the key is absent.
    #[inline]
    pub fn compare_and_remove(&self, key: K, current: V) -> Result<V, Option<V>> {
        self.change_if(key, current, Change::Remove)
    }

    #[inline(always)]
    fn change_if(&self, key: K, current: V, change: Change) -> Result<V, Option<V>> {
        match self.change_word_if(key.to_word(), current.to_word(), change) {
            Ok(()) => Ok(current),
            Err(found) => Err(found.map(V::from_word)),
        }
    }

    #[inline(always)]
    fn change_word_if(&self, key: u64, current: u64, change: Change) -> Result<(), Option<u64>> {
        let decide = |old| match old == Some(current) {
            true => change,
            false => Change::Keep,
        };
        match self.change(key, false, decide) {
            found if found == Some(current) => Ok(()),
            found => Err(found),
        }
    }

    /// Removes `key`, and returns its value.
    #[inline]
    pub fn remove(&self, key: K) -> Option<V> {
        self.change(key.to_word(), false, |_| Change::Remove)
            .map(V::from_word)
    }

    /// The entries, in no particular order. Between steps the iterator holds back nothing.
    ///
    /// Each key that is present throughout comes exactly once, with a value that it had during
    /// the iteration. Other keys may come any number of times.
    pub fn iter(&self) -> Iter<'_, K, V, S> {
        self.into_iter()
    }

    /// Removes the entries for which `keep` is false, one by one.
    ///
    /// A key is removed only while it has a value that `keep` has refused, so `keep` may be asked
    /// again about a key that is written meanwhile. Keys inserted meanwhile may be missed.
    pub fn retain(&self, mut keep: impl FnMut(K, V) -> bool) {
        // By the stored words, which a conversion that loses bits would not give back.
        let mut entries = Copier::new();
        while let Some((key, mut value)) = entries.next(self) {
            while !keep(K::from_word(key), V::from_word(value))
                && let Err(Some(newer)) = self.change_word_if(key, value, Change::Remove)
            {
                value = newer;
            }
        }
    }

    /// Removes every entry, one by one, and keeps the tables. Keys inserted meanwhile may stay.
    pub fn clear(&self) {
        self.table.clear(&|key| self.hash(key));
    }
}

/// The values for several keys. See [`WordMap::get_many`].
pub struct GetMany<'map, K: Word, V: Word, S: BuildHasher, I>(Pipeline<&'map WordMap<K, V, S>, I>);

crate::pipeline::iterator!(
    ['map, K: Word, V: Word, S: BuildHasher, I: Iterator<Item = K>]
    GetMany<'map, K, V, S, I>, Option<V>
);

impl<K: Word, V: Word, S: BuildHasher> Lookup for &WordMap<K, V, S> {
    type Key = K;
    type Prepared = u64;
    type Answer = Option<V>;

    #[inline(always)]
    fn start(&self, key: K) -> (u64, u64) {
        let key = key.to_word();
        let hash = self.hash(key);
        self.table.prefetch(hash);
        (key, hash)
    }

    #[inline(always)]
    fn finish(&self, key: u64, hash: u64) -> Option<V> {
        self.table.get(key, hash).map(V::from_word)
    }
}
