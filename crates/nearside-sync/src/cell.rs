//! Cells whose accesses loom checks for data races.

pub use crate::imp::cell::Cell;
#[cfg(loom)]
pub use loom::cell::UnsafeCell;

/// An [`UnsafeCell`](std::cell::UnsafeCell) whose accesses are scoped by closures, as loom's are.
#[cfg(not(loom))]
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct UnsafeCell<T: ?Sized>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    /// Wraps `value`.
    #[inline]
    pub const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    /// Unwraps the value.
    #[inline]
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

#[cfg(not(loom))]
impl<T: ?Sized> UnsafeCell<T> {
    /// Lends a pointer for reading.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        #[cfg(nearside_lines)]
        crate::lines::read(self);
        read(self.0.get())
    }

    /// Lends a pointer for writing.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        #[cfg(nearside_lines)]
        crate::lines::write(self);
        write(self.0.get())
    }
}
