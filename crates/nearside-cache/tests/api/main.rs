//! The cache's behaviour.

mod basics;
mod changes;
mod expiry;
mod listener;
mod loading;
mod loading_async;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod refresh;
mod replicas;
mod settings;
mod staleness;
#[path = "../support/mod.rs"]
mod support;
mod tags;
mod withholding;

use std::time::{Duration, Instant};

/// Waits for another thread to bring something about.
fn until(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(300), "it never came");
        std::thread::sleep(Duration::from_micros(200));
    }
}
