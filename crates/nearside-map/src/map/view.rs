//! The calls under a guard, which lend plain references. Each exists in two forms, as in papaya: on
//! a view that holds its guard, and on a map that is passed one.

use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::{fmt, ptr};

use nearside_sync::hash::RandomState;

use super::base::HashMap as Map;
use super::iter::{GetMany, Iter, Keys, Lookups, Values};
use super::outcomes::{Compute, OccupiedError, removed_absent_key};
use crate::guard::{Guard, LocalGuard};
use crate::pipeline::Pipeline;
use crate::table::{Change, Operation};
use crate::{Equivalent, shell};

/// A [`HashMap`](crate::HashMap) under an open guard. Its methods have the names and signatures of
/// papaya's.
///
/// It sees other threads' writes as they happen. What it lends stays valid until it is dropped,
/// even if the entry is replaced or removed:
///
/// ```
/// let map = nearside_map::HashMap::from([("users", 1)]);
/// let view = map.pin();
/// let before = view.get("users");
/// view.update("users", |version| version + 1);
/// assert_eq!((before, view.get("users")), (Some(&1), Some(&2)));
/// ```
///
/// One from `pin` stays on its thread. One from `pin_owned` can be held across an `.await`.
pub struct HashMapRef<'map, K, V, S = RandomState, G = LocalGuard<'map>> {
    pub(crate) source: &'map Map<K, V, S>,
    pub(crate) guard: G,
}

/// A [`HashMap`](crate::HashMap) whose methods take a guard, as papaya's do.
///
/// Each of them panics if it is given another map's guard.
#[repr(transparent)]
pub struct HashMap<K, V, S = RandomState>(pub(crate) Map<K, V, S>);

impl<K, V, S> Map<K, V, S> {
    /// The same map, with methods that take a guard.
    ///
    /// ```
    /// let map = nearside_map::HashMap::from([(1, 'a')]);
    /// let guard = map.guard();
    /// assert_eq!(map.guarded().insert(1, 'b', &guard), Some(&'a'));
    /// ```
    #[inline(always)]
    pub fn guarded(&self) -> &HashMap<K, V, S>
    where
        K: 'static,
        V: 'static,
    {
        self.as_guarded()
    }

    /// The caller writes through it only if the entries are `'static`.
    #[inline(always)]
    pub(crate) fn as_guarded(&self) -> &HashMap<K, V, S> {
        // SAFETY: the one is a transparent wrapper of the other.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

shell::pinning!(Map<K, V> gives HashMapRef, |map| map);
shell::pinning!(HashMap<K, V> gives HashMapRef, |map| &map.0);

#[inline(always)]
fn parts<K, V>(entry: &(K, V)) -> (&K, &V) {
    (&entry.0, &entry.1)
}

#[inline(always)]
fn value_of<K, V>(entry: &(K, V)) -> &V {
    &entry.1
}

impl<'map, K, V, S, G> HashMapRef<'map, K, V, S, G> {
    /// The map.
    pub fn map(&self) -> &'map Map<K, V, S> {
        self.source
    }

    /// The number of entries. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.source.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }
}

shell::under_guard! {
    HashMap and HashMapRef<K, V> where [];

    /// The entries, in no particular order.
    ///
    /// Each key that is present throughout comes exactly once, with a value that it had during
    /// the iteration. Other keys may come any number of times.
    fn iter['g](map, guard) -> Iter<'g, K, V> {
        Iter(map.table.under(guard).iter())
    }

    /// The keys, as [`iter`](Self::iter) finds them.
    fn keys['g](map, guard) -> Keys<'g, K, V> {
        Keys(map.as_guarded().iter(guard))
    }

    /// The values, as [`iter`](Self::iter) finds them.
    fn values['g](map, guard) -> Values<'g, K, V> {
        Values(map.as_guarded().iter(guard))
    }
}

shell::under_guard! {
    HashMap and HashMapRef<K, V>
    where [K: Hash + Eq + Send + Sync, V: Send + Sync, S: BuildHasher,]
    and in the view [K: 'static, V: 'static];

    /// The value for `key`.
    #[inline(always)]
    fn get['g, Q: Equivalent<K> + Hash + ?Sized](map, guard, key: &Q) -> Option<&'g V> {
        Some(map.as_guarded().get_key_value(key, guard)?.1)
    }

    /// The stored key and the value for `key`.
    #[inline(always)]
    fn get_key_value['g, Q: Equivalent<K> + Hash + ?Sized](map, guard, key: &Q) -> Option<(&'g K, &'g V)> {
        let is_it = move |entry: &(K, V)| key.equivalent(&entry.0);
        map.table.under(guard).find(map.hash(key), is_it).map(parts)
    }

    /// Whether `key` is present.
    #[inline(always)]
    fn contains_key['g, Q: Equivalent<K> + Hash + ?Sized](map, guard, key: &Q) -> bool {
        map.as_guarded().get(key, guard).is_some()
    }

    /// Stores `value` for `key`, and returns the value that it replaced. Unlike in std's map, the
    /// stored key is replaced too.
    #[inline(always)]
    fn insert['g](map, guard, key: K, value: V) -> Option<&'g V> {
        let write = map.for_insert(map.table.under(guard), &key);
        write.insert(key, value).map(value_of)
    }

    /// Inserts `value` if `key` is absent, and returns a reference to it.
    ///
    /// # Errors
    /// Gives the value back, with the current one, if the key is present.
    #[inline]
    fn try_insert['g](map, guard, key: K, value: V) -> Result<&'g V, OccupiedError<'g, V>> {
        let write = map.for_insert(map.table.under(guard), &key);
        match write.try_insert(key, value) {
            Ok(new) => Ok(&new.1),
            Err(((_, current), not_inserted)) => Err(OccupiedError { current, not_inserted }),
        }
    }

    /// Inserts `make()` if `key` is absent, and returns a reference to it. Threads that race may
    /// each call their `make`; one value is kept.
    ///
    /// # Errors
    /// Returns the current value if the key is present.
    #[inline]
    fn try_insert_with['g, F: FnOnce() -> V](map, guard, key: K, make: F) -> Result<&'g V, &'g V> {
        let write = map.for_insert(map.table.under(guard), &key);
        write.try_insert_with(key, make).map(value_of).map_err(value_of)
    }

    /// The value for `key`, which is `value` if the key was absent.
    #[inline]
    fn get_or_insert['g](map, guard, key: K, value: V) -> &'g V {
        map.as_guarded().get_or_insert_with(key, || value, guard)
    }

    /// The value for `key`, which is `make()` if the key was absent. Threads that race may each
    /// call their `make`; all get the one value that is kept.
    #[inline]
    fn get_or_insert_with['g, F: FnOnce() -> V](map, guard, key: K, make: F) -> &'g V {
        let (Ok(value) | Err(value)) = map.as_guarded().try_insert_with(key, make, guard);
        value
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs again if another write to the key comes first.
    #[inline]
    fn update['g, F: Fn(&V) -> V](map, guard, key: K, update: F) -> Option<&'g V> {
        let write = map.for_change(map.table.under(guard), map.hash(&key));
        write.update(key, update, None::<fn() -> V>).map(value_of)
    }

    /// Like [`update`](Self::update), but inserts `value` if the key is absent.
    #[inline]
    fn update_or_insert['g, F: Fn(&V) -> V](map, guard, key: K, update: F, value: V) -> &'g V {
        map.as_guarded().update_or_insert_with(key, update, || value, guard)
    }

    /// Like [`update`](Self::update), but inserts `make()` if the key is absent.
    #[inline]
    fn update_or_insert_with['g, U: Fn(&V) -> V, F: FnOnce() -> V](map, guard, key: K, update: U, make: F) -> &'g V {
        let write = map.for_insert(map.table.under(guard), &key);
        &write.update(key, update, Some(make)).expect("it always stores").1
    }

    /// Inserts, replaces or removes the entry for `key` as `compute` decides, atomically.
    /// `compute` runs again if another write to the key comes first.
    ///
    /// # Panics
    /// If `compute` returns [`Operation::Remove`] for a key that is absent.
    #[inline]
    fn compute['g, F: FnMut(Option<(&'g K, &'g V)>) -> Operation<V, T>, T](map, guard, key: K, compute: F)
        -> Compute<'g, K, V, T>
    {
        let (write, mut compute) = (map.for_insert(map.table.under(guard), &key), compute);
        match write.compute(key, |spot, _| compute(spot.lend().map(parts))) {
            Ok(Change { old, new }) => match (old.map(parts), new.map(parts)) {
                (None, Some((key, value))) => Compute::Inserted(key, value),
                (Some(old), Some(new)) => Compute::Updated { old, new },
                (Some((key, value)), None) => Compute::Removed(key, value),
                (None, None) => removed_absent_key(),
            },
            Err(reason) => Compute::Aborted(reason),
        }
    }

    /// Removes `key`, and returns its value.
    #[inline]
    fn remove['g, Q: Equivalent<K> + Hash + ?Sized](map, guard, key: &Q) -> Option<&'g V> {
        Some(map.as_guarded().remove_entry(key, guard)?.1)
    }

    /// Removes `key`, and returns the stored key and its value.
    #[inline]
    fn remove_entry['g, Q: Equivalent<K> + Hash + ?Sized](map, guard, key: &Q) -> Option<(&'g K, &'g V)> {
        map.as_guarded().remove_if(key, |_, _| true, guard).unwrap_or(None)
    }

    /// Removes `key` if `should_remove` holds for its entry, atomically, and returns the entry.
    /// The closure runs again if the entry is replaced meanwhile.
    ///
    /// # Errors
    /// Returns the entry that `should_remove` refused.
    #[inline]
    fn remove_if['g, Q: Equivalent<K> + Hash + ?Sized, F: FnMut(&K, &V) -> bool](map, guard, key: &Q, should_remove: F)
        -> Result<Option<(&'g K, &'g V)>, (&'g K, &'g V)>
    {
        let (access, mut should_remove) = (map.table.under(guard), should_remove);
        let write = map.for_change(access, map.hash(key));
        let removed = write.remove_if(key, |entry| should_remove(&entry.0, &entry.1));
        removed.map(|entry| entry.map(parts)).map_err(parts)
    }
}

shell::under_guard! {
    HashMap and HashMapRef<K, V>
    where [K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher];

    /// See [`HashMap::retain`](crate::HashMap::retain).
    fn retain['g, F: FnMut(&K, &V) -> bool](map, guard, keep: F) -> () {
        map.with_guard(guard).source.retain(keep);
    }

    /// See [`HashMap::clear`](crate::HashMap::clear).
    fn clear['g](map, guard) -> () {
        map.with_guard(guard).source.clear();
    }

    /// See [`HashMap::reserve`](crate::HashMap::reserve).
    #[track_caller]
    fn reserve['g](map, guard, additional: usize) -> () {
        map.with_guard(guard).source.reserve(additional);
    }
}

shell::under_guard! {
    HashMap and HashMapRef<K, V>
    where [K: Clone + Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, S: BuildHasher];

    /// Like [`update`](Self::update), but borrows the key, and clones the stored one if it is there.
    #[inline]
    fn update_by_ref['g, Q: Equivalent<K> + Hash + ?Sized, F: Fn(&V) -> V](map, guard, key: &Q, update: F)
        -> Option<&'g V>
    {
        let write = map.for_change(map.table.under(guard), map.hash(key));
        write.update_borrowed(key, update).map(value_of)
    }
}

impl<K, V, S: BuildHasher, G: Guard> HashMapRef<'_, K, V, S, G> {
    /// The value for each key, in order.
    ///
    /// It reads ahead in `keys` and prefetches, which pays in a map that is larger than the
    /// processor's caches. Each lookup happens when its answer is taken.
    ///
    /// ```
    /// let map = nearside_map::HashMap::from([(1, 'a'), (3, 'c')]);
    /// let view = map.pin();
    /// assert!(view.get_many(&[1, 2, 3]).eq([Some(&'a'), None, Some(&'c')]));
    /// ```
    #[inline(always)]
    pub fn get_many<'k, Q, I>(&self, keys: I) -> GetMany<'_, 'k, K, V, S, Q, I::IntoIter>
    where
        Q: Equivalent<K> + Hash + ?Sized,
        I: IntoIterator<Item = &'k Q>,
    {
        let lookups = Lookups {
            map: self.source,
            access: self.source.table.under(&self.guard),
            keys: PhantomData,
        };
        GetMany(Pipeline::new(lookups, keys.into_iter()))
    }
}

impl<'a, K, V, S, G: Guard> IntoIterator for &'a HashMapRef<'_, K, V, S, G> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Iter<'a, K, V> {
        self.iter()
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S, G: Guard> fmt::Debug for HashMapRef<'_, K, V, S, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}
