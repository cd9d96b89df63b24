//! What lookups return.

use std::fmt;
use std::ops::Deref;

use nearside_sync::Arc;

use crate::entry::Kind;
use crate::store::Held;

/// A value from a cache. It stays valid when its entry is replaced, invalidated or evicted.
///
/// It keeps that one value alive and blocks nobody, so it may be held across I/O or an `.await`,
/// and sent to other threads. It borrows the cache:
///
/// ```compile_fail,E0505
/// let cache = nearside_cache::Cache::<u32, u32>::builder().max_entries(1).build().unwrap();
/// let value = cache.get(&1).found();
/// drop(cache);
/// assert!(value.is_none());
/// ```
///
/// Any thread may read or drop a value, so one that is not `Sync` cannot be cached:
///
/// ```compile_fail,E0277
/// let builder = nearside_cache::Cache::<u32, std::cell::Cell<u32>>::builder();
/// ```
pub struct Ref<'a, V>(Source<'a, V>);

enum Source<'a, V> {
    Cached(nearside_rcu::Ref<'a, V>),
    /// Loaded but not stored. It needs no grace period, and so no slack.
    Uncached(Arc<V>),
}

impl<'a, V> Ref<'a, V> {
    /// The value of `entry`, if it is not a negative one.
    #[inline(always)]
    pub(crate) fn to_value<K>(entry: Held<'a, K, V>) -> Option<Self> {
        // SAFETY: just checked.
        (entry.kind() == Kind::Found).then(|| unsafe { Self::to_value_unchecked(entry) })
    }

    /// # Safety
    /// The entry's kind is `Found`.
    #[inline(always)]
    pub(crate) unsafe fn to_value_unchecked<K>(entry: Held<'a, K, V>) -> Self {
        // SAFETY: the caller's promise.
        let value = nearside_rcu::Ref::map(entry, |entry| unsafe { entry.value_unchecked() });
        Self(Source::Cached(value))
    }

    pub(crate) fn uncached(value: V) -> Self {
        Self(Source::Uncached(Arc::new(value)))
    }
}

impl<V> Deref for Ref<'_, V> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        match &self.0 {
            Source::Cached(value) => value,
            Source::Uncached(value) => value,
        }
    }
}

impl<V> AsRef<V> for Ref<'_, V> {
    fn as_ref(&self) -> &V {
        self
    }
}

impl<V> Clone for Ref<'_, V> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Source::Cached(value) => Source::Cached(value.clone()),
            Source::Uncached(value) => Source::Uncached(value.clone()),
        })
    }
}

impl<V: PartialEq> PartialEq for Ref<'_, V> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<V: Eq> Eq for Ref<'_, V> {}

impl<V: fmt::Debug> fmt::Debug for Ref<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        V::fmt(self, f)
    }
}

impl<V: fmt::Display> fmt::Display for Ref<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        V::fmt(self, f)
    }
}

/// What a cache knows about a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lookup<T> {
    /// The key has this value.
    Found(T),
    /// The key is known to have no value.
    Absent,
    /// The cache cannot say.
    Unknown,
}

impl<T> Lookup<T> {
    /// The value, if there is one.
    #[inline]
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(value) => Some(value),
            Self::Absent | Self::Unknown => None,
        }
    }

    /// Whether the key has a value.
    #[inline]
    pub fn is_found(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    /// Whether the key is known to have no value.
    #[inline]
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// Whether the cache cannot say.
    #[inline]
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }

    /// Converts the value, if there is one.
    #[inline]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Found(value) => Lookup::Found(convert(value)),
            Self::Absent => Lookup::Absent,
            Self::Unknown => Lookup::Unknown,
        }
    }
}
