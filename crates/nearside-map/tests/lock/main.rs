//! `LockMap` and `LockSet`.

mod api;
mod blocking;
#[path = "../common/mod.rs"]
mod common;
mod differential;
mod drops;
#[cfg(feature = "rayon")]
mod parallel;
#[cfg(feature = "serde")]
mod serial;
mod sizing;
mod threads;

use std::panic::{AssertUnwindSafe, catch_unwind};

/// The message of the panic that `work` must end in.
#[track_caller]
fn panic_of<R>(work: impl FnOnce() -> R) -> String {
    let panic = catch_unwind(AssertUnwindSafe(|| drop(work()))).expect_err("it should panic");
    match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(other) => other.downcast::<&str>().unwrap().to_string(),
    }
}

/// More reads in a row than an entry of a young map needs to become biased.
const HOT: usize = 300;

fn heat<V, S: std::hash::BuildHasher>(map: &nearside_map::LockMap<u64, V, S>, key: u64) {
    (0..HOT).for_each(|_| assert!(map.contains_key(&key)));
}
