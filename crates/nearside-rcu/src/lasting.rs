//! Statics that outlast the end of a loom execution.
//!
//! Loom drops its statics in any order, and before the last thread-local destructors run. So what
//! points into a static also holds a [`Keep`] of it. Outside loom, neither type costs anything.

use std::ops::Deref;
#[cfg(loom)]
use std::{mem::ManuallyDrop, sync::Arc};

#[cfg(not(loom))]
pub(crate) struct Lasting<T>(T);
#[cfg(loom)]
pub(crate) struct Lasting<T>(ManuallyDrop<Arc<T>>);

#[cfg(not(loom))]
pub(crate) type Keep<T> = std::marker::PhantomData<fn() -> T>;
#[cfg(loom)]
pub(crate) type Keep<T> = Lasting<T>;

#[cfg(not(loom))]
impl<T> Lasting<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(value)
    }

    pub(crate) fn keep(&self) -> Keep<T> {
        Keep::default()
    }
}

#[cfg(loom)]
impl<T> Lasting<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(Arc::new(value)))
    }

    pub(crate) fn keep(&self) -> Keep<T> {
        Self(self.0.clone())
    }
}

impl<T> Deref for Lasting<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

#[cfg(loom)]
impl<T> Drop for Lasting<T> {
    fn drop(&mut self) {
        if !is_failed_model() {
            // SAFETY: this is the field's last use.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}

/// A failed model unwinds when loom's atomics can no longer be used. A destructor that touched one
/// would abort the process, and lose the model's message.
#[inline]
pub(crate) fn is_failed_model() -> bool {
    cfg!(loom) && std::thread::panicking()
}
