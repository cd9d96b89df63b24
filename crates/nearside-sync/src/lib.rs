#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

#[cfg(all(loom, nearside_lines))]
compile_error!("`--cfg loom` and `--cfg nearside_lines` each replace the primitives: choose one");

mod backoff;
pub mod cell;
mod contain;
pub mod hash;
mod hint;
#[cfg(nearside_lines)]
pub mod lines;
mod lock;
mod macros;
#[cfg(loom)]
pub mod modelled;
mod once;
mod switch;
pub mod time;
mod wait;

pub use backoff::Backoff;
pub use contain::contain;
pub use crossbeam_utils::CachePadded;
pub use hint::{cold, one_step};
pub use lock::{Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use once::OnceBox;
pub use switch::Switch;
pub use wait::WaitQueue;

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
/// Loom treats `SeqCst` loads and stores as acquire and release. A protocol that needs a total
/// order uses `fence(SeqCst)`, or `AtomicU64` and `AtomicUsize`, for which `modelled` adds it.
pub mod atomic {
    pub use crate::imp::sync::atomic::{
        AtomicBool, AtomicI64, AtomicIsize, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, Ordering,
    };
    #[cfg(not(loom))]
    pub use crate::imp::sync::atomic::{AtomicU64, AtomicUsize, fence};
    #[cfg(loom)]
    pub use crate::modelled::{AtomicU64, AtomicUsize, fence};
    pub use std::sync::atomic::compiler_fence;

    /// For a fence that pairs only with other fences, never with a `SeqCst` access. Under loom it is
    /// loom's own, which orders less than `modelled`'s and multiplies the executions far less.
    pub mod among_fences {
        pub use crate::imp::sync::atomic::fence;
    }
}

/// Primitives that stay std's under loom.
///
/// They are for state that outlives a model's execution or takes no part in a protocol:
/// facts about the machine, statistics, unique ids. The scaling model does see the atomics.
pub mod unmodelled {
    /// Loom runs one thread at a time, so nobody waits for this one either.
    #[cfg(loom)]
    pub use std::sync::OnceLock as OnceBox;
    #[cfg(not(nearside_lines))]
    use std::sync::atomic;

    pub use self::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
    #[cfg(not(loom))]
    pub use crate::OnceBox;
    #[cfg(nearside_lines)]
    use crate::atomic;
}
