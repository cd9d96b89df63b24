//! Where the time comes from.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU64;

/// A source of time for expiry. The default is [`Instant`].
///
/// The cache reads it only for entries that can expire, and then on every hit, so a coarse
/// clock that is a single load makes those hits cheaper. It may be read while a shard is locked,
/// and must not use the cache.
pub trait Clock: Send + Sync + 'static {
    /// The time since some fixed moment, less than 292 years ago. It must never decrease.
    fn now(&self) -> Duration;
}

#[derive(Debug)]
pub(crate) struct SystemClock(pub(crate) Instant);

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        nearside_sync::host::now() - self.0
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
/// cache.insert(1, 10);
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
