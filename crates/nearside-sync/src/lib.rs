//! The synchronisation primitives that every nearside crate is built on.
//!
//! They are std's in an ordinary build and [loom](https://docs.rs/loom)'s under `--cfg loom`,
//! so the models check the code that ships. No other crate imports either directly.
//! Under `--cfg nearside_lines` they report every access, for the scaling model.
//!
//! This crate serves the other nearside crates. It is not part of their stable API.

#![cfg_attr(not(nearside_lines), forbid(unsafe_code))]
#![cfg_attr(nearside_lines, deny(unsafe_code))]

#[cfg(all(loom, nearside_lines))]
compile_error!("`--cfg loom` and `--cfg nearside_lines` each replace the primitives: choose one");

mod backoff;
pub mod cell;
pub mod host;
#[cfg(nearside_lines)]
pub mod lines;
mod lock;
mod macros;

pub use backoff::Backoff;
pub use crossbeam_utils::CachePadded;
pub use lock::{Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

#[cfg(nearside_lines)]
#[doc(hidden)]
pub use lines::imp;
#[cfg(loom)]
#[doc(hidden)]
pub use loom as imp;
#[cfg(not(any(loom, nearside_lines)))]
#[doc(hidden)]
pub use std as imp;

pub use imp::hint::spin_loop;
pub use imp::sync::Arc;
pub use imp::thread;

/// Atomic types and fences.
///
/// Loom treats `SeqCst` loads and stores as acquire and release, but it models
/// `fence(SeqCst)`. A protocol that needs a total order therefore uses the fence.
pub mod atomic {
    pub use crate::imp::sync::atomic::{
        AtomicBool, AtomicI64, AtomicIsize, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64,
        AtomicUsize, Ordering, fence,
    };
    pub use std::sync::atomic::compiler_fence;
}

/// Primitives that stay std's under loom.
///
/// They are for state that outlives a model's execution or takes no part in a protocol:
/// facts about the machine, statistics, unique ids. The scaling model does see the atomics.
pub mod unmodelled {
    pub use std::sync::OnceLock;
    #[cfg(not(nearside_lines))]
    use std::sync::atomic;

    pub use self::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
    #[cfg(nearside_lines)]
    use crate::atomic;
}
