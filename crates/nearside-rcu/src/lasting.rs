//! Statics that outlast the end of a loom execution. Outside loom, these types cost nothing.
//!
//! Loom drops its statics in a random order, and before the last thread-local destructors run. An
//! execution must repeat, so a [`Lasting`] value is dropped only with the last of them, newest first.
//! What points into one after that holds a [`Keep`] of it.

use std::ops::Deref;

#[cfg(loom)]
pub(crate) use modelled::{Keep, Lasting};

#[cfg(not(loom))]
pub(crate) struct Lasting<T>(T);

#[cfg(not(loom))]
pub(crate) type Keep<T> = std::marker::PhantomData<fn() -> T>;

#[cfg(not(loom))]
impl<T> Lasting<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(value)
    }

    pub(crate) fn keep(&self) -> Keep<T> {
        Keep::default()
    }
}

impl<T> Deref for Lasting<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// A failed model unwinds when loom's atomics can no longer be used. A destructor that touched one
/// would abort the process, and lose the model's message.
#[inline(always)]
pub(crate) fn is_failed_model() -> bool {
    cfg!(loom) && std::thread::panicking()
}

#[cfg(loom)]
mod modelled {
    use std::any::Any;
    use std::cell::{Cell, RefCell};
    use std::mem::ManuallyDrop;
    use std::sync::Arc;

    // All of a model's threads run on one real thread, and share these.
    std::thread_local! {
        static VALUES: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
        static STATICS_LEFT: Cell<usize> = const { Cell::new(0) };
    }

    pub(crate) struct Lasting<T>(pub(super) ManuallyDrop<Keep<T>>);

    impl<T: 'static> Lasting<T> {
        pub(crate) fn new(value: T) -> Self {
            let this = Self(ManuallyDrop::new(Keep(Arc::new(value))));
            VALUES.with_borrow_mut(|values| values.push(Box::new(this.keep())));
            STATICS_LEFT.set(STATICS_LEFT.get() + 1);
            this
        }

        pub(crate) fn keep(&self) -> Keep<T> {
            Keep(Arc::clone(&self.0.0))
        }
    }

    impl<T> Drop for Lasting<T> {
        fn drop(&mut self) {
            STATICS_LEFT.set(STATICS_LEFT.get() - 1);
            // SAFETY: this is the field's last use. It comes first, so that `VALUES` drops the value.
            unsafe { ManuallyDrop::drop(&mut self.0) };
            if STATICS_LEFT.get() == 0 {
                VALUES.take().into_iter().rev().for_each(drop);
            }
        }
    }

    pub(crate) struct Keep<T>(Arc<T>);

    impl<T> std::ops::Deref for Keep<T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }

    impl<T> Drop for Keep<T> {
        fn drop(&mut self) {
            if super::is_failed_model() {
                std::mem::forget(self.0.clone());
            }
        }
    }
}
