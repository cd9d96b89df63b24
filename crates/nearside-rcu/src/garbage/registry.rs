//! Every store in the process, so that `flush`, `reclaim` and a closing guard can *visit* one without
//! borrowing its container.
//!
//! An entry counts its users: the container, and each visitor. The last to leave frees the store.
//!
//! Progress: lock-free, except that a container's drop waits for the visitors of its own store.
//! Model: `a_container_is_dropped_during_a_flush`.

use std::ptr::NonNull;

use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicPtr, AtomicUsize};
use nearside_sync::{Backoff, const_unless_loom, global, unmodelled};

use super::store::{Contents, Store};
use crate::collections::{Indices, Segments};
use crate::lasting::{Keep, Lasting};
use crate::threads::{current, forks};

/// In an entry's `users`: visitors are admitted.
const OPEN: usize = 1;
const USER: usize = 2;

#[derive(Default)]
struct Entry {
    users: AtomicUsize,
    registered: AtomicPtr<Registered>,
}

struct Registry {
    indices: Indices,
    entries: Segments<Entry, 1>,
    serial: unmodelled::AtomicU32,
}

impl Registry {
    const_unless_loom! {
        fn new() -> Self {
            let first = Entry { users: AtomicUsize::new(0), registered: AtomicPtr::new(std::ptr::null_mut()) };
            Self { indices: Indices::new(), entries: Segments::new([first]), serial: unmodelled::AtomicU32::new(0) }
        }
    }
}

global! { static REGISTRY: Lasting<Registry> = Lasting::new(Registry::new()); }

/// A store with its place in the registry.
pub(crate) struct Registered {
    pub(crate) store: Store,
    /// That of the copy of this crate which made the store, since another may drop the container.
    registry: NonNull<Registry>,
    forks: u32,
    _registry: Keep<Registry>,
}

/// A store's id has a serial number in its high half, and its index over a set bit in the low.
fn index_of(id: u64) -> usize {
    (id as u32 >> 1) as usize
}

impl Registered {
    /// Makes a store, which the caller must [`close`](Self::close).
    pub(crate) fn open(contents: Contents) -> NonNull<Self> {
        let registry: &Registry = &REGISTRY;
        let index = registry.indices.take();
        let id = u64::from(REGISTRY.serial.fetch_add(1, Relaxed)) << 32 | (index as u64) << 1 | 1;
        let registered = NonNull::from(Box::leak(Box::new(Self {
            store: Store::new(id, contents),
            registry: NonNull::from(registry),
            forks: forks(),
            _registry: REGISTRY.keep(),
        })));
        let entry = REGISTRY.entries.get_or_grow(index);
        entry.registered.store(registered.as_ptr(), Relaxed);
        // ORDERING: Release pairs with the Acquire in `visit_index`.
        entry.users.store(USER | OPEN, Release);
        registered
    }

    fn registry(&self) -> &Registry {
        // SAFETY: it is a static, or under loom kept by `self`.
        unsafe { self.registry.as_ref() }
    }

    fn entry(&self) -> &Entry {
        self.registry().entries.get_or_grow(index_of(self.store.id))
    }

    /// Drops all of the store's garbage, and gives the store up.
    ///
    /// # Safety
    /// `this` came from `open`, is closed once, and its container has no readers left.
    pub(crate) unsafe fn close(this: NonNull<Self>) {
        // SAFETY: we are one of its users.
        let registered = unsafe { this.as_ref() };
        let users = &registered.entry().users;
        // A visitor may have garbage in hand. But a destructor may be that very visitor, and after a
        // `fork` the visitor may be gone; then the store waits for it instead.
        if users.fetch_and(!OPEN, Relaxed) != USER | OPEN
            && current().depth.get() == 0
            && registered.forks == forks()
        {
            let mut backoff = Backoff::new();
            while users.load(Relaxed) != USER {
                backoff.wait();
            }
        }
        // SAFETY: the caller's promise.
        unsafe {
            registered.store.destroy_all();
            Self::leave(this);
        }
    }

    /// # Safety
    /// The caller is one of the users of `this`, and does not use it afterwards.
    unsafe fn leave(this: NonNull<Self>) {
        // SAFETY: the caller's promise.
        let users = &unsafe { this.as_ref() }.entry().users;
        // ORDERING: Release pairs with the Acquire of the last user, who frees the store.
        if users.fetch_sub(USER, AcqRel) == USER {
            // SAFETY: `open` boxed it. It is closed, and we were its last user.
            let registered = unsafe { Box::from_raw(this.as_ptr()) };
            (registered.registry().indices).give_back(index_of(registered.store.id));
        }
    }
}

fn visit_index(index: usize, job: impl FnOnce(&Store)) {
    let Some(entry) = REGISTRY.entries.get(index) else {
        return;
    };
    let join = |users| (users & OPEN != 0).then_some(users + USER);
    // ORDERING: Acquire pairs with the Release in `Registered::open`.
    if entry.users.fetch_update(Acquire, Relaxed, join).is_ok() {
        // SAFETY: an open entry has a store, and we are one of its users until we leave.
        unsafe {
            let registered = NonNull::new_unchecked(entry.registered.load(Relaxed));
            job(&registered.as_ref().store);
            Registered::leave(registered);
        }
    }
}

/// Runs `job`, which must not unwind or wait, on the store with this id if it still has a container.
pub(crate) fn visit(id: u64, job: impl FnOnce(&Store)) {
    visit_index(index_of(id), |store| {
        if store.id == id {
            job(store);
        }
    });
}

/// Visits every store.
pub(crate) fn each_store(mut job: impl FnMut(&Store)) {
    (REGISTRY.indices.taken()).for_each(|index| visit_index(index, &mut job));
}

#[cfg(loom)]
pub(crate) fn make_statics() {
    _ = &*REGISTRY;
}
