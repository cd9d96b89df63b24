//! The loads that the current thread is inside, so that a loader does not wait for itself.
//!
//! An async load is inside only while it is being polled, so tasks that share a thread are not
//! mistaken for one another, and a task may move between threads.

use std::ptr;

use nearside_sync::cell::Cell;

use super::flights::FlightId;

/// A flight, told apart from those of all other shards and caches by its shard's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Name(pub(super) usize, pub(super) FlightId);

struct Frame {
    name: Name,
    outer: *const Frame,
}

nearside_sync::thread_local! {
    static INNERMOST: Cell<*const Frame> = const { Cell::new(ptr::null()) };
}

#[inline(always)]
fn innermost() -> *const Frame {
    INNERMOST.try_with(Cell::get).unwrap_or(ptr::null())
}

#[inline(always)]
fn set_innermost(frame: *const Frame) {
    _ = INNERMOST.try_with(|innermost| innermost.set(frame));
}

impl Drop for Frame {
    #[inline(always)]
    fn drop(&mut self) {
        set_innermost(self.outer);
    }
}

/// Runs `work` as part of the load `name`.
#[inline(always)]
pub(super) fn within<R>(name: Name, work: impl FnOnce() -> R) -> R {
    let outer = innermost();
    let frame = Frame { name, outer };
    set_innermost(&frame);
    work()
}

pub(super) fn is_within(name: Name) -> bool {
    let mut next = innermost();
    // SAFETY: a frame is in the list only while its call of `within` is on this thread's stack.
    while let Some(frame) = unsafe { next.as_ref() } {
        if frame.name == name {
            return true;
        }
        next = frame.outer;
    }
    false
}
