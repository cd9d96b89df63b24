//! The table of the cache's hit counters. A model has too few threads to make a cache extend it,
//! so this one compiles its source on its own.

#![cfg(loom)]

#[path = "../../crates/nearside-cache/src/per_thread.rs"]
mod per_thread;

use std::ptr;

use nearside_loom_tests::{Payload, both, model};
use per_thread::{FIRST, PerThread};

struct Counter(Payload);

impl Default for Counter {
    fn default() -> Self {
        Self(Payload::new(1))
    }
}

#[test]
fn threads_that_race_to_add_a_block_share_one() {
    model(3, || {
        let counters = PerThread::<Counter>::default();
        let count = |thread| {
            let own = counters.get(thread);
            let sum: u64 = counters.iter().map(|it| it.0.get()).sum();
            assert_eq!(sum, 2 * FIRST as u64);
            own
        };
        let (a, b) = both(|| count(FIRST), || count(FIRST + 1));
        assert!(ptr::eq(a, counters.get(FIRST)) && ptr::eq(b, counters.get(FIRST + 1)));
        let witnesses = [a, b].map(|it| it.0.witness());
        drop(counters);
        assert!(witnesses.iter().all(|it| it.is_dropped()));
    });
}
