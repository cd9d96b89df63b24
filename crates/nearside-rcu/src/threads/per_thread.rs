//! A value for each thread.

use std::fmt;

use nearside_sync::{CachePadded, OnceBox};

use super::current::{Current, current, owned_index};
use crate::collections::Segments;

/// A value for each thread that has asked for one, on a cache line of its own.
///
/// A value outlives its thread, and a later thread takes it over and sees all that was written to it.
/// So a counter in one can be raised with a relaxed load and store. The first `INLINE` threads find
/// theirs soonest.
pub struct PerThread<T, const INLINE: usize = 8>(Segments<OnceBox<CachePadded<T>>, INLINE>);

impl<T, const INLINE: usize> PerThread<T, INLINE> {
    /// Makes an empty table, without allocating.
    pub fn new() -> Self {
        Self(Segments::default())
    }

    /// Lends the calling thread's value, which no other thread is lent meanwhile.
    #[inline(always)]
    pub fn with<R>(&self, use_it: impl FnOnce(&T) -> R) -> R
    where
        T: Default,
    {
        let thread = current();
        use_it(self.of(&thread))
    }

    /// Like [`with`](Self::with), if the thread has its value already. It calls nothing else.
    #[inline(always)]
    pub fn try_with<R>(&self, use_it: impl FnOnce(&T) -> R) -> Option<R> {
        self.get(owned_index()).map(use_it)
    }

    /// Every thread's value.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let cells = self.0.slices().flatten();
        cells.filter_map(|cell| cell.get().map(|value| &**value))
    }

    #[inline]
    pub(crate) fn of(&self, thread: &Current) -> &T
    where
        T: Default,
    {
        self.get(thread.index)
            .unwrap_or_else(|| self.add(thread.index))
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        Some(self.0.get(index)?.get()?)
    }

    #[cold]
    fn add(&self, index: usize) -> &T
    where
        T: Default,
    {
        self.0.get_or_grow(index).get_or_init(Default::default)
    }
}

impl<T, const INLINE: usize> Default for PerThread<T, INLINE> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug, const INLINE: usize> fmt::Debug for PerThread<T, INLINE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
