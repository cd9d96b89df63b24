//! The type, its sizing, and the calls that need no guard.

use std::hash::{BuildHasher, Hash};

use nearside_numa::Homes;
use nearside_rcu::Ref;
use nearside_sync::hash::RandomState;

use super::lock::Copied;
use super::replicas::{Replica, Replicas};
use crate::error::TryReserveError;
use crate::map::{HashMap, TryInsertError};
use crate::{Equivalent, shell};

/// A map for read-mostly data, with a whole copy in the memory of each NUMA node.
///
/// A read uses the replica nearest to its thread, never waits and writes no shared memory. A write
/// clones the key and the value for each other node, and changes every replica. On a machine with
/// one node, or where memory cannot be placed, it is a [`HashMap`], and neither clones nor locks.
///
/// ```
/// use nearside_map::ReplicatedMap;
///
/// let types = ReplicatedMap::<u32, String>::new();
/// types.insert(23, "int4".to_owned());
/// std::thread::scope(|scope| {
///     scope.spawn(|| assert_eq!(types.pin().get(&23).unwrap(), "int4"));
/// });
///
/// let held = types.get(&23).unwrap();
/// types.remove(&23);
/// assert_eq!(*held, "int4");
/// ```
///
/// # Guarantees
///
/// - Once a write has returned, no node gives an older answer. That includes a write that found
///   nothing to do, such as the removal of an absent key.
/// - All nodes see one key's writes in the same order. Writes of different keys by different
///   threads may arrive in different orders.
/// - **While a write is under way, nodes may disagree.** A thread that moves to another node just
///   then can see the new value and after it the old, though not within one [view](Self::pin).
/// - A writer takes one of many locks, chosen by the hash, and holds it to swap a pointer in each
///   replica and to grow a shard that is full. So it may wait for other writers, but never for a
///   reader or for anyone's `Clone`, `Hash`, `Eq`, `Drop` or closure, which may all use the map
///   again.
/// - If any of those panics, the write has changed every replica or none.
///
/// Copies are made with `Clone`. So a change through interior mutability reaches one node only,
/// and what an `Arc` points to is shared, not replicated. What a clone allocates, such as the bytes
/// of a `String`, is on its replica's node if the program's global allocator is a
/// [`NodeAllocator`](nearside_numa::NodeAllocator), and otherwise usually on the writer's.
///
/// A key's clone must equal it and hash alike. If not, the replicas may stay different, though
/// nothing unsafe happens.
pub struct ReplicatedMap<K, V, S = RandomState> {
    pub(super) kind: Kind<K, V, S>,
}

pub(super) enum Kind<K, V, S> {
    One(HashMap<K, V, S>),
    Many(Replicas<K, V, S>),
}

/// Evaluates the first arm for a map of one node, and the second for one of several.
macro_rules! either {
    ($map:expr, |$one:ident| $if_one:expr, |$many:ident| $if_many:expr $(,)?) => {
        match &$map.kind {
            Kind::One($one) => $if_one,
            Kind::Many($many) => {
                // Only a matter of layout: a jump is nothing beside what a replica saves.
                nearside_sync::cold();
                $if_many
            }
        }
    };
}
pub(super) use either;

shell::constructors!(ReplicatedMap<K, V>);
shell::pairs!(ReplicatedMap where [K: Clone, V: Clone], |map| map);

pub(super) fn entry_of<K, V>(copy: Ref<'_, Copied<(K, V)>>) -> Ref<'_, (K, V)> {
    Ref::map(copy, Copied::entry)
}

fn value_of<K, V>(copy: Ref<'_, Copied<(K, V)>>) -> Ref<'_, V> {
    Ref::map(copy, |copy| &copy.entry().1)
}

impl<K, V, S> ReplicatedMap<K, V, S> {
    pub(crate) fn try_new(
        capacity: usize,
        hasher: S,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        let homes = if homes == Homes::default() {
            Homes::for_replicas()
        } else {
            homes
        };
        let kind = match homes.iter().len() {
            1 => Kind::One(HashMap::try_new(capacity, hasher, homes)?),
            _ => Kind::Many(Replicas::new(capacity, hasher, homes)?),
        };
        Ok(Self { kind })
    }

    shell::sizes! {
        |map|
        len: either!(map, |one| one.len(), |many| many.len()),
        capacity: either!(map, |one| one.capacity(), |many| many.tables.local().capacity()),
        allocated_bytes: either!(map, |one| one.allocated_bytes(), |many| many.allocated_bytes()),
        hasher: either!(map, |one| one.hasher(), |many| &many.hasher),
        homes: either!(map, |one| one.homes(), |many| many.tables.homes()),
    }
}

impl<K: Hash, V, S: BuildHasher> ReplicatedMap<K, V, S> {
    // Resizing changes no entry, so it needs no lock.
    shell::resizing! {
        |map, additional|
        try_reserve: either!(map, |one| one.try_reserve(additional), |many| {
            let reserve = |table: &Replica<K, V>| table.try_reserve(many.len(), additional, &Copied::hash);
            many.tables.values().try_for_each(reserve)
        }),
        shrink_to_fit: either!(map, |one| one.shrink_to_fit(), |many| {
            (many.tables.values()).for_each(|table| table.shrink_to_fit(&Copied::hash));
        }),
    }
}

impl<K, V, S> ReplicatedMap<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// The value for `key`, from the nearest replica.
    #[inline(always)]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        Some(Ref::map(self.get_entry(key)?, |entry| &entry.1))
    }

    /// The stored key and the value for `key`, from the nearest replica.
    #[inline(always)]
    pub fn get_entry<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, (K, V)>> {
        either!(self, |one| one.get_entry(key), |many| many
            .nearest()
            .get(key)
            .map(entry_of))
    }

    /// A clone of the value for `key`.
    #[inline]
    pub fn get_cloned<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<V>
    where
        V: Clone,
    {
        self.get_entry(key).map(|entry| entry.1.clone())
    }

    /// Whether `key` is present.
    #[inline]
    pub fn contains_key<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.get_entry(key).is_some()
    }

    /// Removes `key` from every replica, and returns its value.
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        Some(Ref::map(self.remove_entry(key)?, |entry| &entry.1))
    }

    /// Removes `key` from every replica, and returns the stored key and its value.
    pub fn remove_entry<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
    ) -> Option<Ref<'_, (K, V)>> {
        self.remove_if(key, |_, _| true).unwrap_or(None)
    }

    /// See [`HashMap::remove_if`].
    ///
    /// # Errors
    /// Returns the entry that `should_remove` refused.
    #[expect(clippy::type_complexity, reason = "it has the shape of papaya's")]
    pub fn remove_if<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
        should_remove: impl FnMut(&K, &V) -> bool,
    ) -> Result<Option<Ref<'_, (K, V)>>, Ref<'_, (K, V)>> {
        either!(self, |one| one.remove_if(key, should_remove), |many| {
            let removed = many.nearest().remove_if(key, should_remove);
            removed.map(|it| it.map(entry_of)).map_err(entry_of)
        })
    }

    /// Removes from every replica the entries for which `keep` is false, one by one.
    ///
    /// `keep` sees the nearest replica only. It may be asked again about a key that is written
    /// meanwhile, and keys inserted meanwhile may be missed.
    pub fn retain(&self, keep: impl FnMut(&K, &V) -> bool) {
        either!(self, |one| one.retain(keep), |many| many.retain(keep));
    }

    /// Removes every entry, one by one, and keeps the tables. Keys inserted meanwhile may stay.
    pub fn clear(&self) {
        either!(self, |one| one.clear(), |many| many.retain(|_, _| false));
    }
}

impl<K, V, S> ReplicatedMap<K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// Stores `value` for `key` in every replica, and returns the value that it replaced. The
    /// stored key is replaced too.
    #[inline]
    pub fn insert(&self, key: K, value: V) -> Option<Ref<'_, V>> {
        either!(self, |one| one.insert(key, value), |many| many
            .nearest()
            .insert(key, value)
            .map(value_of))
    }

    /// Stores `value` for `key` if the key is absent, and returns it.
    ///
    /// # Errors
    /// Gives the value back, with the current one, if the key is present.
    pub fn try_insert(&self, key: K, value: V) -> Result<Ref<'_, V>, TryInsertError<'_, V>> {
        either!(self, |one| one.try_insert(key, value), |many| {
            let refuse = |(current, not_inserted)| TryInsertError {
                current: value_of(current),
                not_inserted,
            };
            many.nearest()
                .try_insert(key, value)
                .map(value_of)
                .map_err(refuse)
        })
    }

    /// The value for `key`, which is `value` if the key was absent. A hit is only a read.
    pub fn get_or_insert(&self, key: K, value: V) -> Ref<'_, V> {
        self.get_or_insert_with(key, || value)
    }

    /// The value for `key`, which is `make()` if the key was absent. A hit is only a read.
    ///
    /// Threads that race may each call their `make`; all get the one value that is kept.
    #[inline]
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> Ref<'_, V> {
        self.get(&key).unwrap_or_else(|| {
            (self.try_insert(key, make())).unwrap_or_else(|occupied| occupied.current)
        })
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs again if another write to the key comes first.
    pub fn update(&self, key: K, update: impl Fn(&V) -> V) -> Option<Ref<'_, V>> {
        either!(self, |one| one.update(key, update), |many| many
            .nearest()
            .update(key, update, None)
            .map(value_of))
    }

    /// Like [`update`](Self::update), but stores `value` if the key is absent.
    pub fn update_or_insert(&self, key: K, update: impl Fn(&V) -> V, value: V) -> Ref<'_, V> {
        either!(
            self,
            |one| one.update_or_insert(key, update, value),
            |many| {
                let stored = many.nearest().update(key, update, Some(value));
                value_of(stored.expect("there is a value either way"))
            }
        )
    }
}
