//! The clock and the CPUs: the machine's own, or the scaling model's under `--cfg nearside_lines`.
//!
//! Whatever paces or sizes itself by them asks here, so that in the model it behaves as it would
//! on the modelled machine. Loom does not see them.

use std::time::{Duration, Instant, UNIX_EPOCH};

/// Returns the model's answer, if the calling thread is in one.
macro_rules! ask_the_model {
    (|$observer:ident| $answer:expr) => {
        #[cfg(nearside_lines)]
        if let Some($observer) = crate::lines::observer() {
            return $answer;
        }
    };
}

/// The monotonic clock.
#[inline]
pub fn now() -> Instant {
    ask_the_model!(|model| model.began() + model.elapsed());
    Instant::now()
}

/// The wall clock, or zero if it is set before 1970.
#[inline]
pub fn wall_time() -> Duration {
    ask_the_model!(|model| model.elapsed());
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Puts the thread to sleep.
#[inline]
pub fn sleep(time: Duration) {
    ask_the_model!(|model| model.pause(time));
    std::thread::sleep(time);
}

/// How many CPUs the process can keep busy. It is slow: keep the answer.
pub fn cpus() -> usize {
    ask_the_model!(|model| model.cpus());
    std::thread::available_parallelism().map_or(1, usize::from)
}
