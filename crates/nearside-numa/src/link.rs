//! A pointer that is set once, without a lock, to something that lives for ever.
//!
//! Models: `racing_appends_are_both_listed_and_seen_whole`, `racing_makers_agree_on_one_target`.

use std::ptr;

use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{Acquire, Release};
use nearside_sync::const_unless_loom;

/// Null, which is all zero bytes, or a `&'static T`.
pub(crate) struct Link<T>(AtomicPtr<T>);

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
    fn set(&self, target: &'static T) -> Result<(), &'static T> {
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

    /// The target, which `make` supplies if there is none. Threads that race each make one, and
    /// all but one drop theirs.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &'static T {
        self.get().unwrap_or_else(|| self.init(make))
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> &'static T {
        let mine = Box::into_raw(Box::new(make()));
        // SAFETY: the box is leaked, unless the link refuses it, and then nobody else has seen it.
        unsafe {
            match self.set(&*mine) {
                Ok(()) => &*mine,
                Err(other) => {
                    drop(Box::from_raw(mine));
                    other
                }
            }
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
