//! Cells that hold one published `u64`.

use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use nearside_rcu::{Rcu, ReplicatedRcu};
use smr_swap::SmrSwap;

/// A value that many threads read, and any may replace.
pub trait Published: Send + Sync {
    /// Its name in a report.
    const NAME: &str;

    /// A cell that holds `value`.
    fn new(value: u64) -> Self;
    /// One thread's way to load the value.
    fn reader(&self) -> impl FnMut() -> u64;
    /// Replaces the value.
    fn store(&self, value: u64);
}

macro_rules! ours {
    ($cell:ident) => {
        impl Published for $cell<u64> {
            const NAME: &str = stringify!($cell);

            fn new(value: u64) -> Self {
                Self::new(value)
            }

            fn reader(&self) -> impl FnMut() -> u64 {
                #[inline(always)]
                || *self.load()
            }

            #[inline]
            fn store(&self, value: u64) {
                self.store(value);
            }
        }
    };
}
ours!(Rcu);
ours!(ReplicatedRcu);

/// arc-swap, read with `load`.
pub struct Swapped(ArcSwap<u64>);

impl Published for Swapped {
    const NAME: &str = "arc-swap";

    fn new(value: u64) -> Self {
        Self(ArcSwap::from_pointee(value))
    }

    fn reader(&self) -> impl FnMut() -> u64 {
        #[inline(always)]
        || **self.0.load()
    }

    #[inline]
    fn store(&self, value: u64) {
        self.0.store(Arc::new(value));
    }
}

/// arc-swap, read through a `Cache` that each thread keeps. An idle one holds an old value alive.
pub struct Cached(Swapped);

impl Published for Cached {
    const NAME: &str = "arc-swap, Cache";

    fn new(value: u64) -> Self {
        Self(Swapped::new(value))
    }

    fn reader(&self) -> impl FnMut() -> u64 {
        let mut cache = arc_swap::Cache::new(&self.0.0);
        #[inline(always)]
        move || **cache.load()
    }

    #[inline]
    fn store(&self, value: u64) {
        self.0.store(value);
    }
}

/// smr-swap in its read-preferred mode. It allows one writer, so writers share a lock.
pub struct Smr(Mutex<SmrSwap<u64, true>>);

impl Published for Smr {
    const NAME: &str = "smr-swap";

    fn new(value: u64) -> Self {
        Self(Mutex::new(SmrSwap::new_read_preferred(value)))
    }

    fn reader(&self) -> impl FnMut() -> u64 {
        let reader = self.0.lock().unwrap().local_reader();
        #[inline(always)]
        move || *reader.load()
    }

    #[inline]
    fn store(&self, value: u64) {
        self.0.lock().unwrap().store(value);
    }
}
