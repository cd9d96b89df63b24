//! Models of one pair of a Release and an Acquire.
//!
//! In a whole protocol, loom's `fence(SeqCst)` orders more than Rust's does, and so hides a missing
//! ordering nearby. These run the two calls alone.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Plain, both, model};

/// Checks that whoever `observe`s the effect of `publish` also follows what came before that. Some
/// execution must observe it.
pub fn hands_over<T>(
    make: impl Fn() -> T + Send + Sync + 'static,
    publish: impl Fn(&T) + Send + Sync + 'static,
    observe: impl Fn(&T) -> bool + Send + Sync + 'static,
) {
    let was_observed = Arc::new(AtomicBool::new(false));
    let seen = was_observed.clone();
    model(2, move || {
        let (subject, data) = (make(), Plain::default());
        let first = || {
            data.write();
            publish(&subject);
        };
        let second = || {
            if observe(&subject) {
                data.read();
                seen.store(true, Relaxed);
            }
        };
        both(first, second);
    });
    assert!(was_observed.load(Relaxed), "no execution saw the effect");
}

/// Checks that a call of `later` follows what came before a call of `earlier` that has returned. That
/// can hold only of read-modify-writes, which read the newest value.
pub fn orders<T: 'static>(make: fn() -> T, earlier: fn(&T), later: fn(&T)) {
    // Loom does not see the flag, so it orders nothing.
    hands_over(
        move || (make(), Cell::new(false)),
        move |(subject, is_done)| {
            earlier(subject);
            is_done.set(true);
        },
        move |(subject, is_done)| is_done.get().then(|| later(subject)).is_some(),
    );
}
