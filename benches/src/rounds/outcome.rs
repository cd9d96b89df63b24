//! Rates, ratios and targets.

use std::fmt;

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

    /// The fastest of the other contenders, and the ratio of `name` to it.
    ///
    /// To leave some contenders out, use [`best`](Self::best) and [`ratio`](Self::ratio).
    pub fn ratio_to_best(&self, name: &str) -> (&str, Ratio) {
        let best = self.best(self.names().filter(|&peer| peer != name));
        (best, self.ratio(name, best))
    }
}

/// The median of per-round figures, and their quartiles. It prints as `2.10x (2.03-2.21)`.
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

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, low, high } = self;
        let digits = if *median >= 10.0 { 1 } else { 2 };
        f.pad(&format!(
            "{median:.digits$}x ({low:.digits$}-{high:.digits$})"
        ))
    }
}

/// A bound that a figure should keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The figure should be this or more.
    AtLeast(f64),
    /// The figure should be this or less.
    AtMost(f64),
}

impl Target {
    /// Whether `figure` keeps the bound.
    pub fn is_met(self, figure: f64) -> bool {
        match self {
            Self::AtLeast(bound) => figure >= bound,
            Self::AtMost(bound) => figure <= bound,
        }
    }

    /// A table cell such as `>= 4: met` or `<= 1.5: MISSED`.
    pub fn verdict(self, figure: f64) -> String {
        let word = if self.is_met(figure) { "met" } else { "MISSED" };
        match self {
            Self::AtLeast(bound) => format!(">= {bound}: {word}"),
            Self::AtMost(bound) => format!("<= {bound}: {word}"),
        }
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
