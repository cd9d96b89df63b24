//! The view, which reads one replica and writes all.

use std::cell::Cell;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use nearside_sync::hash::RandomState;

use super::base::{Kind, ReplicatedMap, either};
use super::iter::{Iter, Keys, Values, Walker};
use super::lock::Copied;
use super::replicas::{Local, Replica, Replicas};
use crate::Equivalent;
use crate::guard::LocalGuard;
use crate::map::OccupiedError;
use crate::shield::Viewed;

/// A [`ReplicatedMap`] under an open guard, with methods like those of
/// [`HashMapRef`](crate::HashMapRef).
///
/// It keeps to the replica that was nearest when it was first used, so a key never goes back to an
/// earlier value within one view. What it lends stays valid until it is dropped.
///
/// ```
/// let map = nearside_map::ReplicatedMap::from([(23, "int4")]);
/// let view = map.pin();
/// assert_eq!(view.get_or_insert(25, "text"), &"text");
/// assert_eq!(view.remove(&23), Some(&"int4"));
/// ```
pub struct ReplicatedMapRef<'map, K, V, S = RandomState> {
    map: &'map ReplicatedMap<K, V, S>,
    /// The replica that it keeps to, once it has used one.
    choice: Cell<Option<&'map Replica<K, V>>>,
    guard: LocalGuard<'map>,
}

fn parts<K, V>(copy: &Copied<(K, V)>) -> (&K, &V) {
    (&copy.entry().0, &copy.entry().1)
}

fn value_of<K, V>(copy: &Copied<(K, V)>) -> &V {
    &copy.entry().1
}

impl<K, V, S> ReplicatedMap<K, V, S> {
    /// Opens a guard, and returns a view of the nearest replica under it.
    #[inline(always)]
    pub fn pin(&self) -> ReplicatedMapRef<'_, K, V, S> {
        let domain = either!(self, |one| one.table().domain(), |many| many.domain());
        ReplicatedMapRef {
            map: self,
            choice: Cell::new(None),
            guard: LocalGuard::new(domain),
        }
    }
}

impl<'map, K, V, S> ReplicatedMapRef<'map, K, V, S> {
    #[inline(always)]
    fn local(&self, replicas: &'map Replicas<K, V, S>) -> Local<'_, K, V, S, Viewed<'_>> {
        let table = self.choice.get().unwrap_or_else(|| replicas.tables.local());
        self.choice.set(Some(table));
        replicas.through(table.under(&self.guard))
    }

    /// The map.
    pub fn map(&self) -> &'map ReplicatedMap<K, V, S> {
        self.map
    }

    /// The number of keys. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries, in no particular order.
    ///
    /// Each key that is present throughout comes exactly once, with a value that it had during
    /// the iteration. Other keys may come any number of times.
    pub fn iter(&self) -> Iter<'_, K, V> {
        Iter(either!(
            self.map,
            |one| Walker::One(one.as_guarded().iter(&self.guard)),
            |many| Walker::Many(self.local(many).access.iter()),
        ))
    }

    /// The keys, as [`iter`](Self::iter) finds them.
    pub fn keys(&self) -> Keys<'_, K, V> {
        Keys(self.iter())
    }

    /// The values, as [`iter`](Self::iter) finds them.
    pub fn values(&self) -> Values<'_, K, V> {
        Values(self.iter())
    }
}

impl<K, V, S> ReplicatedMapRef<'_, K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// The value for `key`.
    #[inline(always)]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<&V> {
        Some(self.get_key_value(key)?.1)
    }

    /// The stored key and the value for `key`.
    #[inline(always)]
    pub fn get_key_value<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<(&K, &V)> {
        either!(
            self.map,
            |one| one.guarded().get_key_value(key, &self.guard),
            |many| self.local(many).get(key).map(parts),
        )
    }

    /// Whether `key` is present.
    #[inline(always)]
    pub fn contains_key<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.get(key).is_some()
    }

    /// Removes `key` from every replica, and returns its value.
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<&V> {
        Some(self.remove_entry(key)?.1)
    }

    /// Removes `key` from every replica, and returns the stored key and its value.
    pub fn remove_entry<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<(&K, &V)> {
        self.remove_if(key, |_, _| true).unwrap_or(None)
    }

    /// Removes `key` if `should_remove` holds for its entry, atomically, and returns the entry.
    /// The closure runs again if the entry is replaced meanwhile.
    ///
    /// # Errors
    /// Returns the entry that `should_remove` refused.
    pub fn remove_if<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
        should_remove: impl FnMut(&K, &V) -> bool,
    ) -> Result<Option<(&K, &V)>, (&K, &V)> {
        either!(
            self.map,
            |one| one.guarded().remove_if(key, should_remove, &self.guard),
            |many| {
                let removed = self.local(many).remove_if(key, should_remove);
                removed.map(|it| it.map(parts)).map_err(parts)
            }
        )
    }

    /// See [`ReplicatedMap::retain`].
    pub fn retain(&self, keep: impl FnMut(&K, &V) -> bool) {
        self.map.retain(keep);
    }

    /// See [`ReplicatedMap::clear`].
    pub fn clear(&self) {
        self.map.clear();
    }

    /// See [`ReplicatedMap::reserve`].
    #[track_caller]
    pub fn reserve(&self, additional: usize) {
        self.map.reserve(additional);
    }
}

impl<K, V, S> ReplicatedMapRef<'_, K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// Stores `value` for `key` in every replica, and returns the value that it replaced. The
    /// stored key is replaced too.
    #[inline(always)]
    pub fn insert(&self, key: K, value: V) -> Option<&V> {
        either!(
            self.map,
            |one| one.guarded().insert(key, value, &self.guard),
            |many| self.local(many).insert(key, value).map(value_of),
        )
    }

    /// Stores `value` for `key` if the key is absent, and returns it.
    ///
    /// # Errors
    /// Gives the value back, with the current one, if the key is present.
    pub fn try_insert(&self, key: K, value: V) -> Result<&V, OccupiedError<'_, V>> {
        either!(
            self.map,
            |one| one.guarded().try_insert(key, value, &self.guard),
            |many| {
                let refuse = |(current, not_inserted)| OccupiedError {
                    current: value_of(current),
                    not_inserted,
                };
                self.local(many)
                    .try_insert(key, value)
                    .map(value_of)
                    .map_err(refuse)
            }
        )
    }

    /// The value for `key`, which is `value` if the key was absent. A hit is only a read.
    pub fn get_or_insert(&self, key: K, value: V) -> &V {
        self.get_or_insert_with(key, || value)
    }

    /// The value for `key`, which is `make()` if the key was absent. A hit is only a read.
    ///
    /// Threads that race may each call their `make`; all get the one value that is kept.
    #[inline]
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> &V {
        self.get(&key).unwrap_or_else(|| {
            (self.try_insert(key, make())).unwrap_or_else(|occupied| occupied.current)
        })
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs again if another write to the key comes first.
    pub fn update(&self, key: K, update: impl Fn(&V) -> V) -> Option<&V> {
        either!(
            self.map,
            |one| one.guarded().update(key, update, &self.guard),
            |many| self.local(many).update(key, update, None).map(value_of),
        )
    }

    /// Like [`update`](Self::update), but stores `value` if the key is absent.
    pub fn update_or_insert(&self, key: K, update: impl Fn(&V) -> V, value: V) -> &V {
        either!(
            self.map,
            |one| one
                .guarded()
                .update_or_insert(key, update, value, &self.guard),
            |many| {
                let stored = self.local(many).update(key, update, Some(value));
                value_of(stored.expect("there is a value either way"))
            }
        )
    }
}

impl<'a, K, V, S> IntoIterator for &'a ReplicatedMapRef<'_, K, V, S> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Iter<'a, K, V> {
        self.iter()
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for ReplicatedMapRef<'_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}
