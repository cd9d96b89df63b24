//! Checks of nearside's promises on real threads, through its public API alone.
//!
//! This library is the apparatus, and `tests/` has the checks. `docs/verification.md` says what
//! they show. They need Linux, for timers that signal one thread.

#![cfg(target_os = "linux")]

pub mod history;
mod interrupt;
mod machine;
pub mod manual;
pub mod progress;
pub mod subjects;
mod value;

use std::env;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use fastrand::Rng;
pub use interrupt::{Uninterrupted, doze};
pub use machine::Machine;
pub use value::{Census, Value};

/// How long each test runs at least, which `NEARSIDE_STRESS_SECONDS` sets. Without it, a test ends
/// as soon as it has done its quota of work.
pub fn length() -> Duration {
    const NAME: &str = "NEARSIDE_STRESS_SECONDS";
    env::var_os(NAME).map_or(Duration::ZERO, |text| {
        match text.to_string_lossy().trim().parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => panic!("{NAME} must be a whole number of seconds, not {text:?}"),
        }
    })
}

/// A generator with the next seed.
pub fn rng() -> Rng {
    static SEED: AtomicU64 = AtomicU64::new(1);
    Rng::with_seed(SEED.fetch_add(1, Ordering::Relaxed)).fork()
}

/// Keeps out the program's other tests that call this. Grace periods and resident memory belong to
/// the whole process.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}
