//! What the writes that depend on the entry return.

use std::fmt;

use nearside_rcu::Ref;

/// What [`HashMapRef::compute`](crate::HashMapRef::compute) did.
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

/// What [`HashMap::compute`](crate::HashMap::compute) did.
#[derive(Debug, PartialEq, Eq)]
pub enum Computed<'map, K, V, T> {
    /// The key was absent, and now has this entry.
    Inserted(Ref<'map, (K, V)>),
    /// The entry was replaced.
    Updated {
        /// The entry that was there.
        old: Ref<'map, (K, V)>,
        /// The entry that took its place.
        new: Ref<'map, (K, V)>,
    },
    /// This entry was removed.
    Removed(Ref<'map, (K, V)>),
    /// Nothing was changed.
    Aborted(T),
}

#[cold]
#[track_caller]
pub(super) fn removed_absent_key() -> ! {
    panic!("`Operation::Remove` was returned for a key that is absent")
}

/// The error of [`HashMapRef::try_insert`](crate::HashMapRef::try_insert).
#[derive(Debug, PartialEq, Eq)]
pub struct OccupiedError<'a, V> {
    /// The value that the map has.
    pub current: &'a V,
    /// The value that was offered.
    pub not_inserted: V,
}

/// The error of [`HashMap::try_insert`](crate::HashMap::try_insert).
#[derive(Debug, PartialEq, Eq)]
pub struct TryInsertError<'map, V> {
    /// The value that the map has.
    pub current: Ref<'map, V>,
    /// The value that was offered.
    pub not_inserted: V,
}

macro_rules! occupied {
    ($($name:ident),*) => {$(
        impl<V> fmt::Display for $name<'_, V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("the key is already in the map")
            }
        }

        impl<V: fmt::Debug> std::error::Error for $name<'_, V> {}
    )*};
}

occupied!(OccupiedError, TryInsertError);
