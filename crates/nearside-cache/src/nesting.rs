//! The user's code that the current thread is inside, so that a call from there never waits for
//! itself.
//!
//! An async load is inside only while it is being polled, so tasks that share a thread are not
//! mistaken for one another, and a task may move between threads.

use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll};

use nearside_sync::cell::Cell;

/// Caches and their parts are told apart by address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The loader of this pending entry.
    Load(usize),
    /// The last step of a sweep, which holds this turnstile.
    Sweep(usize),
    /// This listener, called for a key with this hash.
    Listener(usize, u64),
}

struct Frame {
    scope: Scope,
    outer: *const Frame,
}

nearside_sync::thread_local! {
    static INNERMOST: Cell<*const Frame> = const { Cell::new(ptr::null()) };
}

#[inline]
fn innermost() -> *const Frame {
    INNERMOST.try_with(Cell::get).unwrap_or(ptr::null())
}

#[inline]
fn set_innermost(frame: *const Frame) {
    _ = INNERMOST.try_with(|innermost| innermost.set(frame));
}

impl Drop for Frame {
    #[inline]
    fn drop(&mut self) {
        set_innermost(self.outer);
    }
}

/// Runs `work` inside `scope`.
#[inline]
pub(crate) fn within<R>(scope: Scope, work: impl FnOnce() -> R) -> R {
    let outer = innermost();
    let frame = Frame { scope, outer };
    set_innermost(&frame);
    work()
}

/// The innermost scope for which `is_it` is true.
pub(crate) fn find(mut is_it: impl FnMut(Scope) -> bool) -> Option<Scope> {
    let mut next = innermost();
    // SAFETY: a frame is in the list only while its call of `within` is on this thread's stack.
    while let Some(frame) = unsafe { next.as_ref() } {
        if is_it(frame.scope) {
            return Some(frame.scope);
        }
        next = frame.outer;
    }
    None
}

pub(crate) fn is_within(scope: Scope) -> bool {
    find(|other| other == scope).is_some()
}

/// A future that is polled, and also dropped, inside `scope`.
pub(crate) struct Nested<'f, F> {
    pub(crate) scope: Scope,
    pub(crate) future: Pin<&'f mut Option<F>>,
}

impl<F: Future> Future for Nested<'_, F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let scope = self.scope;
        let future = self.future.as_mut().as_pin_mut();
        within(scope, || {
            future.expect("it is there until the drop").poll(cx)
        })
    }
}

impl<F> Drop for Nested<'_, F> {
    fn drop(&mut self) {
        within(self.scope, || self.future.set(None));
    }
}
