//! The loads and predicates that the current thread is inside, so that it does not wait for itself.
//!
//! An async load is inside only while it is being polled, so tasks that share a thread are not
//! mistaken for one another, and a task may move between threads.

use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll};

use nearside_sync::cell::Cell;

use crate::load::FlightId;

/// A flight, told apart from those of all other shards and caches by its shard's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name(pub(crate) usize, pub(crate) FlightId);

/// Not a flight: a predicate that runs while shards are locked, of whichever cache.
pub(crate) const LOCKED_PREDICATE: Name = Name(0, 0);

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
pub(crate) fn within<R>(name: Name, work: impl FnOnce() -> R) -> R {
    let outer = innermost();
    let frame = Frame { name, outer };
    set_innermost(&frame);
    work()
}

pub(crate) fn is_within(name: Name) -> bool {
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

/// A future that is polled, and also dropped, as part of the load `name`.
pub(crate) struct Nested<'f, F> {
    pub(crate) name: Name,
    pub(crate) future: Pin<&'f mut Option<F>>,
}

impl<F: Future> Future for Nested<'_, F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let name = self.name;
        let future = self.future.as_mut().as_pin_mut();
        within(name, || {
            future.expect("it is there until the drop").poll(cx)
        })
    }
}

impl<F> Drop for Nested<'_, F> {
    fn drop(&mut self) {
        within(self.name, || self.future.set(None));
    }
}
