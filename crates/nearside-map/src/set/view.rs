//! The calls under a guard, in the same two forms as the map's.

use std::hash::{BuildHasher, Hash};
use std::{fmt, ptr};

use nearside_sync::hash::RandomState;

use super::base::HashSet as Set;
use super::iter::Iter;
use crate::guard::{Guard, LocalGuard};
use crate::{Equivalent, shell};

/// A [`HashSet`](crate::HashSet) under an open guard. See [`HashMapRef`](crate::HashMapRef).
pub struct HashSetRef<'set, K, S = RandomState, G = LocalGuard<'set>> {
    pub(crate) source: &'set Set<K, S>,
    pub(crate) guard: G,
}

/// A [`HashSet`](crate::HashSet) whose methods take a guard, as papaya's do.
///
/// Each of them panics if it is given another set's guard.
#[repr(transparent)]
pub struct HashSet<K, S = RandomState>(pub(crate) Set<K, S>);

impl<K, S> Set<K, S> {
    /// The same set, with methods that take a guard.
    #[inline(always)]
    pub fn guarded(&self) -> &HashSet<K, S>
    where
        K: 'static,
    {
        self.as_guarded()
    }

    /// The caller writes through it only if the entries are `'static`.
    #[inline(always)]
    pub(crate) fn as_guarded(&self) -> &HashSet<K, S> {
        // SAFETY: the one is a transparent wrapper of the other.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

shell::pinning!(Set<K> gives HashSetRef, |set| set);
shell::pinning!(HashSet<K> gives HashSetRef, |set| &set.0);

impl<'set, K, S, G> HashSetRef<'set, K, S, G> {
    /// The set.
    pub fn set(&self) -> &'set Set<K, S> {
        self.source
    }

    /// The number of keys. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.source.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }
}

shell::under_guard! {
    HashSet and HashSetRef<K> where [];

    /// The keys. Each that is present throughout comes exactly once.
    fn iter['g](set, guard) -> Iter<'g, K> {
        Iter(set.map.as_guarded().keys(guard))
    }
}

shell::under_guard! {
    HashSet and HashSetRef<K> where [K: Hash + Eq + Send + Sync, S: BuildHasher,]
    and in the view [K: 'static];

    /// Whether `key` is present.
    #[inline]
    fn contains['g, Q: Equivalent<K> + Hash + ?Sized](set, guard, key: &Q) -> bool {
        set.map.as_guarded().contains_key(key, guard)
    }

    /// The stored key that equals `key`.
    #[inline]
    fn get['g, Q: Equivalent<K> + Hash + ?Sized](set, guard, key: &Q) -> Option<&'g K> {
        Some(set.map.as_guarded().get_key_value(key, guard)?.0)
    }

    /// Adds `key`, and returns whether it was absent. If not, the stored key stays.
    #[inline]
    fn insert['g](set, guard, key: K) -> bool {
        set.map.as_guarded().try_insert(key, (), guard).is_ok()
    }

    /// Removes `key`, and returns whether it was present.
    #[inline]
    fn remove['g, Q: Equivalent<K> + Hash + ?Sized](set, guard, key: &Q) -> bool {
        set.map.as_guarded().remove(key, guard).is_some()
    }
}

shell::under_guard! {
    HashSet and HashSetRef<K> where [K: Hash + Eq + Send + Sync + 'static, S: BuildHasher];

    /// See [`HashMap::retain`](crate::HashMap::retain).
    fn retain['g, F: FnMut(&K) -> bool](set, guard, keep: F) -> () {
        set.with_guard(guard).source.retain(keep);
    }

    /// See [`HashMap::clear`](crate::HashMap::clear).
    fn clear['g](set, guard) -> () {
        set.map.as_guarded().clear(guard);
    }

    /// See [`HashMap::reserve`](crate::HashMap::reserve).
    #[track_caller]
    fn reserve['g](set, guard, additional: usize) -> () {
        set.map.as_guarded().reserve(additional, guard);
    }
}

impl<'a, K, S, G: Guard> IntoIterator for &'a HashSetRef<'_, K, S, G> {
    type Item = &'a K;
    type IntoIter = Iter<'a, K>;

    fn into_iter(self) -> Iter<'a, K> {
        self.iter()
    }
}

impl<K: fmt::Debug, S, G: Guard> fmt::Debug for HashSetRef<'_, K, S, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self).finish()
    }
}
