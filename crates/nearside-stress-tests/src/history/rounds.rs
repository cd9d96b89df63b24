//! Repeating a round until it has shown enough.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Violation;
use crate::length;

/// Whether to go on looking. The count is for slow machines, and the time for fast ones.
fn has_patience(rounds: usize, began: Instant) -> bool {
    rounds < 1_000 || began.elapsed() < Duration::from_secs(120)
}

/// Counts of what has happened, which show that a test was not too easy.
#[derive(Debug, Default)]
pub struct Evidence(BTreeMap<&'static str, u64>);

impl Evidence {
    pub(super) fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }

    pub(super) fn merge(&mut self, other: &Self) {
        (other.0.iter()).for_each(|(what, &count)| self.add(what, count));
    }

    fn has(&self, quota: &[(&str, u64)]) -> bool {
        (quota.iter()).all(|(what, least)| self.0.get(what) >= Some(least))
    }
}

/// Runs rounds until their evidence meets `quota`, and for [`length`].
///
/// # Panics
/// At a violation, or if the evidence does not come.
#[track_caller]
pub fn holds(quota: &[(&str, u64)], round: impl Fn() -> Result<Evidence, Violation>) {
    let (began, mut evidence, mut rounds) = (Instant::now(), Evidence::default(), 0);
    while !evidence.has(quota) || began.elapsed() < length() {
        let may_go_on = has_patience(rounds, began) || evidence.has(quota);
        assert!(may_go_on, "wanted {quota:?}, and got only {evidence:?}");
        evidence.merge(&round().unwrap());
        rounds += 1;
    }
    println!("{rounds} rounds: {:?}", evidence.0);
}

/// Runs rounds until one finds a violation, whose report must contain `expected`.
///
/// # Panics
/// If none does.
#[track_caller]
pub fn rejects(expected: &str, round: impl Fn() -> Result<Evidence, Violation>) {
    let began = Instant::now();
    let mut rounds = (1..).take_while(|&nth| has_patience(nth, began));
    let found = rounds.find_map(|nth| Some((nth, round().err()?)));
    let (nth, violation) = found.expect("the planted bug was not found");
    assert!(violation.0.contains(expected), "{violation:?}");
    println!("found in round {nth}");
}
