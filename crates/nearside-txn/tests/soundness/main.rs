//! What safe code can do to transactions: leaks, late drops, and wakers and hooks that panic or
//! re-enter. What must not compile is in `src/compile_fail.rs`.

mod callbacks;
#[path = "../common/mod.rs"]
mod common;
mod lifetimes;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

fn poll<F: Future + ?Sized>(future: &mut Pin<Box<F>>, waker: &Waker) -> Poll<F::Output> {
    future.as_mut().poll(&mut Context::from_waker(waker))
}
