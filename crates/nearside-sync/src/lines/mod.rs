//! Primitives that tell an [`Observer`] which thread touches which address, and from where in the
//! source. They take the place of std's under `--cfg nearside_lines`.
//!
//! Each is a transparent wrapper, so every structure has the layout of the ordinary build. With
//! no observer they behave as std's do. With one, all the model's threads run on the thread that
//! called [`observe`], and the observer may switch among them in any of its methods that says so.

#![expect(
    missing_docs,
    reason = "the wrappers have the methods that std documents"
)]

mod arc;
mod atomic;
mod cell;
mod local;
mod lock;
mod pause;

use std::cell::Cell;
use std::panic::Location;
use std::time::{Duration, Instant};

pub use local::{AccessError, LocalKey, Locals};
pub(crate) use pause::Spins;

/// The place in the source that made an access.
pub type Site = &'static Location<'static>;

/// What an access needs of its cache line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A copy.
    Read,
    /// The only copy: a store, any read-modify-write even if it fails, or a prefetch for writing.
    Write,
}

/// A modelled machine. "The thread" is the one that it is running now.
pub trait Observer {
    /// The thread is about to access `bytes` from `address`. It may switch threads.
    fn access(&self, access: Access, address: usize, bytes: usize, site: Site);

    /// The thread touches no memory for this long. It may switch threads.
    fn pause(&self, time: Duration);

    /// The thread has the kernel run a fence on every CPU. It may switch threads.
    fn fence_all_cpus(&self);

    /// Switches threads until [`wake`](Self::wake) picks this one, and then returns true, or
    /// until `limit` has passed.
    fn wait(&self, address: usize, limit: Option<Duration>) -> bool;

    /// Picks up to `most` of the threads that wait on `address`.
    fn wake(&self, address: usize, most: usize);

    /// When the model began.
    fn began(&self) -> Instant;

    /// The model's time since then, as the thread sees it.
    fn elapsed(&self) -> Duration;

    /// How many CPUs the machine has.
    fn cpus(&self) -> usize;

    /// The thread's CPU.
    fn cpu(&self) -> usize;

    /// The thread's thread-locals.
    fn locals(&self) -> &Locals;
}

std::thread_local! {
    static OBSERVER: Cell<Option<&'static dyn Observer>> = const { Cell::new(None) };
}

/// Gives the calling thread an observer, or takes it away.
pub fn observe(observer: Option<&'static dyn Observer>) {
    OBSERVER.set(observer);
}

/// The calling thread's observer.
#[inline]
pub fn observer() -> Option<&'static dyn Observer> {
    OBSERVER.get()
}

/// Reports an access that goes through none of this crate's types.
#[inline]
#[track_caller]
pub fn touch<T: ?Sized>(access: Access, address: *const T, bytes: usize) {
    if let Some(observer) = observer().filter(|_| bytes > 0) {
        observer.access(access, address.addr(), bytes, Location::caller());
    }
}

#[inline]
#[track_caller]
pub(crate) fn read<T: ?Sized>(value: &T) {
    touch(Access::Read, value, size_of_val(value));
}

#[inline]
#[track_caller]
pub(crate) fn write<T: ?Sized>(value: &T) {
    touch(Access::Write, value, size_of_val(value));
}

/// The wrappers, under std's paths.
#[doc(hidden)]
pub mod imp {
    pub mod cell {
        pub use crate::lines::cell::Cell;
    }

    pub mod hint {
        pub use crate::lines::pause::spin_loop;
    }

    pub mod sync {
        pub use crate::lines::arc::Arc;
        pub use crate::lines::lock::*;

        pub mod atomic {
            pub use std::sync::atomic::Ordering;

            pub use crate::lines::atomic::*;
            pub use crate::lines::pause::fence;
        }
    }

    pub mod thread {
        pub use std::thread::*;

        pub use crate::lines::pause::yield_now;
    }
}
