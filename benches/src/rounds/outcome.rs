//! Rates and ratios.

use crate::report::Value;

/// Each contender's operations a second in each timed round.
///
/// Methods that take a name panic if no contender has it.
#[derive(Clone, Debug)]
pub struct Outcome {
    contenders: Vec<(String, Vec<f64>)>,
}

impl Outcome {
    /// An outcome from each contender's name and per-round rates.
    pub fn new(contenders: Vec<(String, Vec<f64>)>) -> Self {
        Self { contenders }
    }

    /// The contenders, in the order they were added.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.contenders.iter().map(|(name, _)| name.as_str())
    }

    /// A contender's rate in each round.
    pub fn rates(&self, name: &str) -> &[f64] {
        let found = self.contenders.iter().find(|(own, _)| own == name);
        &found
            .unwrap_or_else(|| panic!("no contender is named {name}"))
            .1
    }

    /// A contender's median operations a second, over all its threads together.
    pub fn rate(&self, name: &str) -> f64 {
        Ratio::of(self.rates(name).iter().copied()).median
    }

    /// How many times faster `name` ran than `peer`, round by round.
    pub fn ratio(&self, name: &str, peer: &str) -> Ratio {
        let rounds = self.rates(name).iter().zip(self.rates(peer));
        Ratio::of(rounds.map(|(own, other)| own / other))
    }

    /// The one of `peers` with the highest median rate. Panics if there are none.
    pub fn best<'p>(&self, peers: impl IntoIterator<Item = &'p str>) -> &'p str {
        let best = peers
            .into_iter()
            .max_by(|a, b| self.rate(a).total_cmp(&self.rate(b)));
        best.expect("there is no peer to compare with")
    }
}

/// The median of per-round figures, and their quartiles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    /// The median.
    pub median: f64,
    /// The lower quartile.
    pub low: f64,
    /// The upper quartile.
    pub high: f64,
}

impl Ratio {
    /// Summarises `samples`. Panics if there are none.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut samples: Vec<f64> = samples.into_iter().collect();
        assert!(!samples.is_empty(), "there are no samples to summarise");
        samples.sort_by(f64::total_cmp);
        let quantile = |share: f64| {
            let rank = share * (samples.len() - 1) as f64;
            let (below, above) = (samples[rank as usize], samples[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        };
        Self {
            median: quantile(0.5),
            low: quantile(0.25),
            high: quantile(0.75),
        }
    }
}

impl From<Ratio> for Value {
    fn from(Ratio { median, low, high }: Ratio) -> Self {
        Self::Spread { median, low, high }
    }
}

/// The geometric mean, which is the fair average of ratios. It is NaN if there are none.
pub fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> f64 {
    let (mut logs, mut count) = (0.0, 0.0);
    for ratio in ratios {
        logs += ratio.ln();
        count += 1.0;
    }
    f64::exp(logs / count)
}
