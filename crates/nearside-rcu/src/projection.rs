//! A view of one part of an `Rcu`'s value.

use std::fmt;

use crate::{Rcu, Ref};

/// One part of the value in an [`Rcu`], for code that should not see the rest.
/// Made by [`Rcu::project`].
pub struct Projection<'a, T, U: ?Sized> {
    rcu: &'a Rcu<T>,
    part: fn(&T) -> &U,
}

impl<T> Rcu<T> {
    /// Returns a view that loads one part of whatever the value is at the time. To narrow a
    /// single load, use [`Ref::map`].
    ///
    /// ```
    /// struct Config {
    ///     port: u16,
    /// }
    ///
    /// let config = nearside_rcu::Rcu::new(Config { port: 80 });
    /// let port = config.project(|config| &config.port);
    /// config.store(Config { port: 443 });
    /// assert_eq!(*port.load(), 443);
    /// ```
    pub fn project<U: ?Sized>(&self, part: fn(&T) -> &U) -> Projection<'_, T, U> {
        Projection { rcu: self, part }
    }
}

impl<'a, T, U: ?Sized> Projection<'a, T, U> {
    /// Returns the part of the current value.
    #[inline]
    pub fn load(&self) -> Ref<'a, U> {
        Ref::map(self.rcu.load(), self.part)
    }
}

impl<T, U: ?Sized> Clone for Projection<'_, T, U> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, U: ?Sized> Copy for Projection<'_, T, U> {}

impl<T, U: ?Sized + fmt::Debug> fmt::Debug for Projection<'_, T, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Projection").field(&self.load()).finish()
    }
}
