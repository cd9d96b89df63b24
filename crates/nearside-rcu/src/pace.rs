//! Rates: a cheap clock, a leaky bucket, and sampling.
//!
//! All of it only steers heuristics, so loom sees none of it, and there time stands still.

use std::cell::Cell;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::time::{Instant, coarse_nanos};
use nearside_sync::unmodelled::{AtomicU64, OnceBox};

/// A millisecond, in the nanoseconds that this module counts in.
pub(crate) const MS: u64 = 1_000_000;

/// Whether [`now`] advances.
pub(crate) const HAS_CLOCK: bool = nearside_sync::time::HAS_CLOCK && !cfg!(loom);

/// The time, to within the kernel's tick.
#[inline]
pub(crate) fn now() -> u64 {
    static ORIGIN: OnceBox<Instant> = OnceBox::new();
    coarse_nanos().unwrap_or_else(|| match HAS_CLOCK {
        true => ORIGIN.get_or_init(Instant::now).elapsed().as_nanos() as u64,
        false => 0,
    })
}

/// A leaky bucket, kept as the time at which it will be empty (the generic cell rate algorithm).
/// Each event adds to a *debt* of time, which the passing of time pays off.
pub(crate) struct Pace(AtomicU64);

impl Pace {
    pub(crate) const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub(crate) fn debt(&self, now: u64) -> u64 {
        self.0.load(Relaxed).saturating_sub(now)
    }

    /// Adds `cost` to the debt, up to `most`, and returns the sum. Of charges that race, one counts.
    #[inline]
    pub(crate) fn charge(&self, now: u64, cost: u64, most: u64) -> u64 {
        let before = self.debt(now);
        let after = before.saturating_add(cost).min(most);
        if after > before {
            self.0.store(now + after, Relaxed);
        }
        after
    }

    /// Adds `cost` to the debt, unless that is over `tolerated` already.
    pub(crate) fn try_charge(&self, now: u64, cost: u64, tolerated: u64) -> bool {
        let is_tolerated = self.debt(now) <= tolerated;
        if is_tolerated {
            self.charge(now, cost, u64::MAX);
        }
        is_tolerated
    }

    /// Like [`charge`](Self::charge), with no ceiling and no charge lost. Returns the earlier debt.
    pub(crate) fn charge_exactly(&self, now: u64, cost: u64) -> u64 {
        self.0.fetch_max(now, Relaxed);
        self.0.fetch_add(cost, Relaxed) - now
    }

    /// Adds `cost` for events that took place while the last debt was being paid.
    pub(crate) fn backdate(&self, cost: u64) {
        self.0.store(self.0.load(Relaxed) + cost, Relaxed);
    }
}

/// Picks some of a thread's calls, at uneven intervals so that it cannot fall into step with a loop
/// over several containers.
pub(crate) struct Sampler {
    left: Cell<u32>,
    random: Cell<u32>,
}

impl Sampler {
    pub(crate) const fn new() -> Self {
        Self {
            left: Cell::new(1),
            random: Cell::new(1),
        }
    }

    /// Passes over this call, unless it is the one to pick. That is left to [`picks`](Self::picks).
    #[inline(always)]
    pub(crate) fn skips(&self) -> bool {
        let left = self.left.get().checked_sub(1);
        left.inspect(|&left| self.left.set(left)).is_some()
    }

    /// True for about one call in `mean`, and at least once in any `mean * 3 / 2`.
    #[inline]
    pub(crate) fn picks(&self, mean: u32) -> bool {
        if self.skips() {
            return false;
        }
        let random = self.random.get().wrapping_mul(0x2C92_77B5).wrapping_add(1);
        self.random.set(random);
        self.left.set(mean / 2 + (random >> 16) % mean);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_pays_a_debt_off() {
        let pace = Pace::new();
        assert_eq!([0; 4].map(|_| pace.charge(100, 4, 10)), [4, 8, 10, 10]);
        assert_eq!([105, 110, 200].map(|now| pace.debt(now)), [5, 0, 0]);
        pace.backdate(20);
        assert_eq!([105, 200].map(|now| pace.debt(now)), [25, 0]);
        assert_eq!([0; 3].map(|_| pace.charge_exactly(200, 50)), [0, 50, 100]);
    }

    #[test]
    fn a_sampler_reaches_each_container_of_a_loop() {
        for containers in 1..=32 {
            let sampler = Sampler::new();
            let mut picks = vec![0; containers];
            for call in 0..containers * 1000 {
                picks[call % containers] += u32::from(sampler.picks(16));
            }
            assert!(picks.iter().all(|count| (30..100).contains(count)));
        }
    }
}
