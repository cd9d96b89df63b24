//! The calling thread's way into its cache. The common paths are inlined, and use no atomics.
//!
//! # Invariants
//! - Exposed racks: `racks` points to `homes * CLASSES` racks of the thread's cache, and no reference to them
//!   exists. `homes` is zero whenever the cache is missing or lent out.
//!
//! A thread without a cache goes straight to the segments. That serves the destructors of
//! thread-locals, and any call that comes back here through the global allocator.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use super::arena::Arena;
use super::cache::{Cache, Rack, rack};
use super::chunk::Chunk;
use super::magazine::Magazine;
use super::segment;
use crate::heap::class::{CLASSES, Class};

enum State {
    Unused,
    Ready(ManuallyDrop<Box<Cache>>),
    /// The cache is lent out, or the thread is ending.
    Away,
}

/// It has no destructor, so reaching it needs no check.
struct Local {
    homes: Cell<usize>,
    racks: Cell<*mut Rack>,
    state: Cell<State>,
}

/// Drops the cache when the thread ends.
struct Exit;

nearside_sync::thread_local! {
    static LOCAL: Local = const {
        Local {
            homes: Cell::new(0),
            racks: Cell::new(ptr::null_mut()),
            state: Cell::new(State::Unused),
        }
    };
    static EXIT: Exit = const { Exit };
}

impl Drop for Exit {
    fn drop(&mut self) {
        if let State::Ready(cache) = LOCAL.with(Local::take) {
            drop(ManuallyDrop::into_inner(cache));
        }
    }
}

impl Local {
    fn take(&self) -> State {
        self.homes.set(0);
        self.state.replace(State::Away)
    }

    /// Runs `work` on the cache, unless the thread cannot have one now.
    fn lend<R>(&self, work: impl FnOnce(&mut Cache) -> R) -> Option<R> {
        let mut cache = match self.take() {
            State::Ready(cache) => cache,
            State::Unused if EXIT.try_with(|_| ()).is_ok() => {
                ManuallyDrop::new(Box::new(Cache::new()))
            }
            _ => return None,
        };
        let result = work(&mut cache);
        self.racks.set(cache.racks.as_mut_ptr());
        self.homes.set(cache.racks.len() / CLASSES);
        self.state.set(State::Ready(cache));
        Some(result)
    }

    /// The open magazine, if there is one. It is valid until the cache is next lent or dropped.
    #[inline]
    fn open(&self, home: usize, class: Class) -> Option<NonNull<Magazine>> {
        if home >= self.homes.get() {
            return None;
        }
        // SAFETY: the check keeps the index among the racks, and nothing else refers to them.
        let rack = unsafe { &mut *self.racks.get().add(rack(home, class)) };
        rack.as_deref_mut().map(NonNull::from)
    }
}

/// Allocates an object of `class` on the home with this index.
#[inline]
pub fn alloc(class: Class, home: usize) -> Option<NonNull<u8>> {
    let open = LOCAL.with(|local| local.open(home, class));
    // SAFETY: the magazine is this thread's, and `pop` calls nothing that could reach it.
    let popped = open.and_then(|mut open| unsafe { open.as_mut() }.pop());
    popped.or_else(|| alloc_slowly(class, home))
}

#[cold]
fn alloc_slowly(class: Class, home: usize) -> Option<NonNull<u8>> {
    if Magazine::limit(class) > 0
        && let Some(result) = LOCAL.with(|local| local.lend(|cache| cache.alloc(class, home)))
    {
        return result;
    }
    let mut single = [NonNull::dangling()];
    (Arena::of(home).fill(class, &mut single) > 0).then_some(single[0])
}

/// # Safety
/// `object` came from [`alloc`] with this class, and is not used again.
#[inline]
pub unsafe fn free(object: NonNull<u8>, class: Class) {
    let home = match LOCAL.with(|local| local.homes.get()) {
        1 => 0,
        // SAFETY: objects are inside segments.
        _ => unsafe { Chunk::locate(object) }.0.home(),
    };
    let open = LOCAL.with(|local| local.open(home, class));
    // SAFETY: the magazine is this thread's and of this class, and `push` calls nothing that could
    // reach it. The caller gives the object up, and only one of the two takes it.
    unsafe {
        if !open.is_some_and(|mut open| open.as_mut().push(object)) {
            free_slowly(object, class, home);
        }
    }
}

/// # Safety
/// As for [`free`].
#[cold]
unsafe fn free_slowly(object: NonNull<u8>, class: Class, home: usize) {
    // SAFETY: the caller's promise.
    let cache = |cache: &mut Cache| unsafe { cache.free(object, class, home) };
    if Magazine::limit(class) == 0 || LOCAL.with(|local| local.lend(cache)).is_none() {
        // SAFETY: the caller's promise, and the cache has not taken the object.
        unsafe { segment::give(&[object], class) };
    }
}

/// Frees the objects in the calling thread's cache.
pub(super) fn give_back() {
    LOCAL.with(|local| {
        if local.homes.get() > 0 {
            local.lend(Cache::give_back);
        }
    });
}
