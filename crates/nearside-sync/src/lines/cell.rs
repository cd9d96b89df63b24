//! A cell that reports each access.

use std::fmt;

use super::{read, write};

#[derive(Default)]
#[repr(transparent)]
pub struct Cell<T>(std::cell::Cell<T>);

impl<T> Cell<T> {
    #[inline]
    pub const fn new(value: T) -> Self {
        Self(std::cell::Cell::new(value))
    }

    #[inline]
    #[track_caller]
    pub fn get(&self) -> T
    where
        T: Copy,
    {
        read(self);
        self.0.get()
    }

    #[inline]
    #[track_caller]
    pub fn set(&self, value: T) {
        self.replace(value);
    }

    #[inline]
    #[track_caller]
    pub fn replace(&self, value: T) -> T {
        write(self);
        self.0.replace(value)
    }

    #[inline]
    #[track_caller]
    pub fn take(&self) -> T
    where
        T: Default,
    {
        self.replace(T::default())
    }

    #[inline]
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T: Copy + fmt::Debug> fmt::Debug for Cell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
