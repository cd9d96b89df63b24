//! What is measured: nearside's structures, their peers and the baselines, each defined once.
//!
//! Each module puts one kind of structure behind one interface. Everything hashes with foldhash.

// Nothing prints a subject, and several peers have no `Debug`.
#![allow(missing_debug_implementations)]

pub mod caches;
pub mod maps;
pub mod pool;
pub mod txn;
pub mod values;

use std::hash::Hash;
use std::sync::Arc;

/// A key or a value.
pub trait Datum: Clone + Hash + Eq + Send + Sync + 'static {
    /// Reads a part of it, as a caller would.
    fn word(&self) -> u64;
}

impl Datum for u64 {
    #[inline]
    fn word(&self) -> u64 {
        *self
    }
}

macro_rules! bytes {
    ($($owner:ty),*) => {$(
        impl Datum for $owner {
            #[inline]
            fn word(&self) -> u64 {
                let bytes: &[u8] = (**self).as_ref();
                bytes[0].into()
            }
        }
    )*};
}
bytes!(String, Arc<str>, Vec<u8>, Box<[u8]>, Arc<[u8]>);

/// A string for each key below `keys`.
pub fn names(keys: u64) -> Vec<String> {
    Vec::from_iter((0..keys).map(|key| format!("public.table_{key:08}")))
}

/// Far more shards than the peers' default of four for each CPU: 32 for each, and 256 at least.
pub fn many_shards() -> usize {
    (32 * crate::rounds::available_threads())
        .next_power_of_two()
        .max(256)
}

/// Frees the memory that nearside, scc and moka have put off freeing. It would otherwise count
/// against whatever is metered next. Call it when no other thread is using them.
pub fn collect_garbage() {
    nearside_rcu::flush().expect("no guard is open");
    // Each pass may advance an epoch, and frees a bounded amount. Collecting makes a little garbage
    // of its own, so the heap never comes to rest: only a new low counts as progress.
    let (meter, mut lowest, mut idle) = (crate::memory::Meter::start(), 0, 0);
    while idle < 16 {
        crossbeam_epoch::pin().flush();
        let guard = scc::Guard::new();
        guard.set_has_garbage();
        guard.accelerate();
        drop(guard);
        let level = meter.change();
        idle = if level < lowest { 0 } else { idle + 1 };
        lowest = lowest.min(level);
    }
}
