//! The monotonic clock: the machine's own, or the scaling model's under `--cfg nearside_lines`.
//!
//! std's clock traps on `wasm32-unknown-unknown`, which has none. Here time stands still on that
//! target, and every limit on a wait has run out. Loom does not see the clock.

use std::ops::Sub;
use std::time::Duration;

/// Whether time passes on this target. What would be wrong without that must check.
pub const HAS_CLOCK: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
type Reading = std::time::Instant;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
type Reading = Duration;

/// A reading of the monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(Reading);

impl Instant {
    /// Reads the clock.
    #[inline]
    pub fn now() -> Self {
        #[cfg(nearside_lines)]
        if let Some(model) = crate::lines::observer() {
            return Self(model.began() + model.elapsed());
        }
        #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
        return Self(Reading::now());
        #[cfg(all(target_family = "wasm", target_os = "unknown"))]
        return Self(Reading::ZERO);
    }

    /// The time since this reading.
    #[inline]
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// The moment `time` later, if the clock can show it.
    #[inline]
    pub fn checked_add(self, time: Duration) -> Option<Self> {
        self.0.checked_add(time).map(Self)
    }
}

/// The time since an earlier reading, or zero if it is not earlier.
impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.0.max(earlier.0) - earlier.0
    }
}

/// The monotonic time in nanoseconds as of the kernel's last tick, 1 to 10 ms ago at most, where there
/// is such a clock. Reading it is cheap, and does not wait for earlier loads to finish.
#[inline]
#[allow(unsafe_code)]
pub fn coarse_nanos() -> Option<u64> {
    #[cfg(all(target_os = "linux", not(any(loom, nearside_lines))))]
    {
        // SAFETY: zero is valid for a struct of integers.
        let mut time: libc::timespec = unsafe { std::mem::zeroed() };
        // SAFETY: the call writes only `time`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &raw mut time) };
        Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
    #[cfg(not(all(target_os = "linux", not(any(loom, nearside_lines)))))]
    None
}

/// When a wait ends at the latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    /// No limit.
    pub const NEVER: Self = Self(None);

    /// `limit` from now. One that is too far off for the clock is [`NEVER`](Self::NEVER).
    pub fn after(limit: Duration) -> Self {
        let limit = if HAS_CLOCK { limit } else { Duration::ZERO };
        Self(Instant::now().checked_add(limit))
    }

    /// The time that is left, or `None` if there is no limit.
    pub fn remaining(self) -> Option<Duration> {
        self.0.map(|end| end - Instant::now())
    }

    /// Whether no time is left.
    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }
}

/// Puts the thread to sleep. Without a clock it returns at once.
#[inline]
pub fn sleep(time: Duration) {
    #[cfg(nearside_lines)]
    if let Some(model) = crate::lines::observer() {
        return model.pause(time);
    }
    if HAS_CLOCK {
        std::thread::sleep(time);
    }
}
