//! A pointer that is set once, without a lock, to something that lives for ever.
//!
//! Model: `racing_appends_are_both_listed_and_seen_whole`.

use std::ptr;

use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{Acquire, Release};
use nearside_sync::const_unless_loom;

/// Null, which is all zero bytes, or a `&'static T`.
pub(super) struct Link<T>(AtomicPtr<T>);

impl<T: Sync + 'static> Link<T> {
    const_unless_loom! {
        pub fn new() -> Self {
            Self(AtomicPtr::new(ptr::null_mut()))
        }
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // ORDERING: Acquire pairs with the Release in `set`.
        // SAFETY: only `set` stores, and only a `&'static T`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Sets the link, or returns what it is set to already.
    pub fn set(&self, target: &'static T) -> Result<(), &'static T> {
        let target = ptr::from_ref(target).cast_mut();
        // ORDERING: Release publishes the target to, and Acquire pairs with, `get` and this.
        match self
            .0
            .compare_exchange(ptr::null_mut(), target, Release, Acquire)
        {
            Ok(_) => Ok(()),
            // SAFETY: as in `get`, and it is not null.
            Err(other) => Err(unsafe { &*other }),
        }
    }

    /// The list that starts here and goes on through `next`.
    pub fn iter(&self, next: fn(&T) -> &Link<T>) -> impl Iterator<Item = &'static T> + use<T> {
        std::iter::successors(self.get(), move |item| next(item).get())
    }

    /// Adds `item` to the end of that list.
    pub fn append(&self, item: &'static T, next: fn(&T) -> &Link<T>) {
        let mut link = self.iter(next).last().map_or(self, next);
        while let Err(other) = link.set(item) {
            link = next(other);
        }
    }
}
