//! Notices when the host of a virtual machine takes its CPUs away during a run.
//!
//! That does not slow all contenders alike: a thread that waits for a grace period or a lock waits
//! for the CPU that is gone. So interleaved rounds do not cancel it.

use std::fs;

use crate::table;

/// A smaller share than this is lost in the usual noise.
const LEAST_SHARE: f64 = 0.02;
/// The kernel counts in ticks of 10 ms, and a few of them say nothing.
const LEAST_TICKS: u64 = 100;

/// A meter of the CPU time that the host withholds from the whole machine.
#[derive(Clone, Copy, Debug)]
pub struct Steal(Option<Ticks>);

impl Steal {
    /// Begins to count. Outside Linux it counts nothing.
    pub fn start() -> Self {
        Self(Ticks::now())
    }

    /// A note for the report, if enough has been withheld since the start to distort its figures.
    pub fn warning(self) -> Option<String> {
        let share = Ticks::now()?.stolen_since(self.0?)?;
        Some(format!(
            "The host of this virtual machine withheld {} of the CPU time that it asked for. \
             That slows some designs more than others, so even the ratios are unreliable.",
            table::percent(share)
        ))
    }
}

#[derive(Clone, Copy, Debug)]
struct Ticks {
    worked: u64,
    stolen: u64,
}

impl Ticks {
    fn now() -> Option<Self> {
        Self::parse(&fs::read_to_string("/proc/stat").ok()?)
    }

    fn parse(stat: &str) -> Option<Self> {
        let fields = stat.lines().next()?.strip_prefix("cpu ")?;
        let fields = fields.split_whitespace().map(|it| it.parse().ok());
        let fields: Vec<u64> = fields.collect::<Option<_>>()?;
        let &[user, nice, system, _idle, _io, irq, soft_irq, stolen] = fields.first_chunk()?;
        let worked = user + nice + system + irq + soft_irq;
        Some(Self { worked, stolen })
    }

    /// The stolen share of the time that was not idle, if it is worth reporting.
    fn stolen_since(self, earlier: Self) -> Option<f64> {
        let stolen = self.stolen.checked_sub(earlier.stolen)?;
        let wanted = stolen + self.worked.checked_sub(earlier.worked)?;
        let share = stolen as f64 / wanted as f64;
        (wanted >= LEAST_TICKS && share >= LEAST_SHARE).then_some(share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stolen(later: &str) -> Option<f64> {
        let earlier = Ticks::parse("cpu  10 10 10 10 10 10 10 10 0 0\ncpu0 1 2 3").unwrap();
        Ticks::parse(later)?.stolen_since(earlier)
    }

    #[test]
    fn idle_time_does_not_dilute_the_share() {
        assert_eq!(stolen("cpu  110 20 30 9000 900 20 20 60 0 0"), Some(0.25));
    }

    #[test]
    fn a_small_share_or_a_short_run_is_not_reported() {
        assert_eq!(stolen("cpu  1010 10 10 10 10 10 10 20 0 0"), None);
        assert_eq!(stolen("cpu  20 10 10 10 10 10 10 20 0 0"), None);
        assert_eq!(stolen("cpu  10 10 10 10 10 10 10 10 0 0"), None);
    }

    #[test]
    fn counts_that_are_missing_or_went_back_are_not_reported() {
        for stat in ["", "cpu  900 9 9 9", "cpu  x", "cpu  900 9 9 9 9 9 9 0"] {
            assert_eq!(stolen(stat), None, "{stat}");
        }
    }
}
