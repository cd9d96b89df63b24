//! A reference to a value, whether or not the cache kept it.

use std::fmt;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;

use nearside_sync::Arc;

use crate::entry::Kind;
use crate::store::{Held, Shared};

/// A value from a cache. It stays valid when its entry is replaced, invalidated or evicted.
///
/// It keeps that one value alive and blocks nobody, so it may be held across I/O or an `.await`,
/// and sent to other threads. It borrows the cache.
pub struct Ref<'a, V: ?Sized>(Source<'a, V>);

enum Source<'a, V: ?Sized> {
    Cached(nearside_rcu::Ref<'a, V>),
    /// Loaded but not stored. It needs no grace period, and so no slack. It is behind a pointer
    /// so that a hit's `Ref` stays two words.
    Uncached(Arc<Uncached<V>>),
}

/// A value that was not stored, or a part of one.
struct Uncached<V: ?Sized> {
    /// Borrowed from `whole`.
    part: NonNull<V>,
    /// Only ever cloned and dropped.
    whole: AssertUnwindSafe<std::sync::Arc<dyn Send + Sync>>,
}

// SAFETY: it lends only `&V`, and what it may drop is `Send`.
unsafe impl<V: ?Sized + Sync> Send for Uncached<V> {}
// SAFETY: as above.
unsafe impl<V: ?Sized + Sync> Sync for Uncached<V> {}

impl<V: ?Sized> Uncached<V> {
    #[inline(always)]
    fn get(&self) -> &V {
        // SAFETY: we keep the whole, which nobody moves or borrows mutably.
        unsafe { self.part.as_ref() }
    }

    #[cold]
    fn narrow<U: ?Sized>(&self, part: impl FnOnce(&V) -> Option<&U>) -> Option<Arc<Uncached<U>>> {
        Some(Arc::new(Uncached {
            part: part(self.get())?.into(),
            whole: AssertUnwindSafe(self.whole.clone()),
        }))
    }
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

    #[cold]
    pub(crate) fn uncached(value: V) -> Self
    where
        V: Shared,
    {
        let whole = std::sync::Arc::new(value);
        Self(Source::Uncached(Arc::new(Uncached {
            part: NonNull::from(&*whole),
            whole: AssertUnwindSafe(whole),
        })))
    }
}

impl<'a, V: ?Sized> Ref<'a, V> {
    /// Narrows the reference to a part of the value. The whole value stays alive.
    ///
    /// ```
    /// use nearside_cache::{Cache, Ref};
    ///
    /// let tables = Cache::<u32, (String, u64)>::builder().max_entries(100).build()?;
    /// tables.insert(1259, ("pg_class".to_owned(), 410));
    /// let table = tables.get(&1259).found().unwrap();
    /// let name: Ref<'_, str> = Ref::map(table, |table| table.0.as_str());
    /// assert_eq!(&*name, "pg_class");
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    #[inline]
    pub fn map<U: ?Sized>(this: Self, part: impl FnOnce(&V) -> &U) -> Ref<'a, U> {
        Self::filter_map(this, |value| Some(part(value))).unwrap_or_else(|_| unreachable!())
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    /// Gives the reference back if `part` returns `None`.
    #[inline]
    pub fn filter_map<U: ?Sized>(
        this: Self,
        part: impl FnOnce(&V) -> Option<&U>,
    ) -> Result<Ref<'a, U>, Self> {
        let narrowed = match this.0 {
            Source::Cached(value) => nearside_rcu::Ref::filter_map(value, part)
                .map(Source::Cached)
                .map_err(Source::Cached),
            Source::Uncached(value) => {
                (value.narrow(part).map(Source::Uncached)).ok_or(Source::Uncached(value))
            }
        };
        narrowed.map(Ref).map_err(Ref)
    }
}

impl<V: ?Sized> Deref for Ref<'_, V> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        match &self.0 {
            Source::Cached(value) => value,
            Source::Uncached(value) => value.get(),
        }
    }
}

impl<V: ?Sized> AsRef<V> for Ref<'_, V> {
    fn as_ref(&self) -> &V {
        self
    }
}

impl<V: ?Sized> Clone for Ref<'_, V> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Source::Cached(value) => Source::Cached(value.clone()),
            Source::Uncached(value) => Source::Uncached(value.clone()),
        })
    }
}

impl<V: ?Sized + PartialEq> PartialEq for Ref<'_, V> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<V: ?Sized + Eq> Eq for Ref<'_, V> {}

impl<V: ?Sized + fmt::Debug> fmt::Debug for Ref<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        V::fmt(self, f)
    }
}

impl<V: ?Sized + fmt::Display> fmt::Display for Ref<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        V::fmt(self, f)
    }
}
