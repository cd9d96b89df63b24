//! Where the time comes from.

use std::sync::Arc;
use std::time::Duration;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::time::{Instant, coarse_nanos};
use nearside_sync::unmodelled::AtomicU64;

/// Nanoseconds on the cache's clock.
pub(crate) type Time = u64;

/// A time that never comes. Two times can be added without overflow.
pub(crate) const NEVER: Time = u64::MAX >> 1;

pub(crate) fn nanos(duration: Duration) -> Time {
    duration.as_nanos().min(NEVER.into()) as Time
}

/// A source of time for expiry, in place of the system's monotonic clock.
///
/// A cache reads it only once it has had an entry that can expire, and then in most calls. No lock
/// is held meanwhile.
pub trait Clock: Send + Sync + 'static {
    /// The time since some fixed moment, less than 292 years ago. It must never decrease.
    fn now(&self) -> Duration;
}

/// The system's clock or the user's.
pub(crate) enum Source {
    System {
        origin: Instant,
        /// The coarse clock just before `origin`, if there is one.
        coarse_origin: Option<Time>,
    },
    Custom(Box<dyn Clock>),
}

/// A quick reading of the time.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    /// About the time: within a tick of the kernel's timer, as a rule.
    pub(crate) about: Time,
    /// The time is no later than this.
    pub(crate) at_most: Time,
}

impl Estimate {
    /// The longest tick, at 100 Hz.
    pub(crate) const TICK: Time = 10_000_000;
    /// How far the coarse clock is taken to lag at worst. If the CPU that keeps the time is held up,
    /// the kernel has another take over after five ticks.
    const LAG: Time = 25 * Self::TICK;
}

impl Source {
    pub(crate) fn system() -> Self {
        let coarse_origin = coarse_nanos();
        let origin = Instant::now();
        Self::System {
            origin,
            coarse_origin,
        }
    }

    /// The precise time, which is before `NEVER`.
    pub(crate) fn now(&self) -> Time {
        let now = match self {
            Self::System { origin, .. } => origin.elapsed(),
            Self::Custom(clock) => clock.now(),
        };
        nanos(now).min(NEVER - 1)
    }

    #[inline]
    pub(crate) fn estimate(&self) -> Estimate {
        if let Self::System {
            coarse_origin: Some(origin),
            ..
        } = *self
            && let Some(now) = coarse_nanos()
        {
            let about = now.saturating_sub(origin);
            return Estimate {
                about,
                at_most: about + Estimate::LAG,
            };
        }
        let now = self.now();
        Estimate {
            about: now,
            at_most: now,
        }
    }

    /// The precise time, given an estimate that was not good enough.
    #[inline]
    pub(crate) fn refine(&self, estimate: Estimate) -> Time {
        if estimate.about == estimate.at_most {
            estimate.about
        } else {
            self.now()
        }
    }
}

/// A clock that moves only when it is told to. Its clones share the time.
///
/// ```
/// use std::time::Duration;
/// use nearside_cache::{Cache, ManualClock};
///
/// let clock = ManualClock::new();
/// let cache = Cache::<u32, u32>::builder()
///     .max_entries(10)
///     .time_to_live(Duration::from_secs(60))
///     .clock(clock.clone())
///     .build()?;
/// assert!(cache.insert(1, 10).is_kept());
/// clock.advance(Duration::from_secs(60));
/// assert!(cache.get(&1).is_unknown());
/// # Ok::<(), nearside_cache::BuildError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// Makes a clock that stands at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let by = u64::try_from(by.as_nanos()).unwrap_or(u64::MAX);
        let later = |now: u64| Some(now.saturating_add(by));
        let _ = self.0.fetch_update(Relaxed, Relaxed, later);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}
