//! Which numbers of threads are timed, on which CPUs, and in what order.

use std::fmt;
use std::time::Duration;

use crate::rounds::{Latencies, Layout};

/// Every point gets this many rounds before any gets more.
const FIRST_ROUNDS: usize = 3;
/// The threads on each CPU of a crowded point.
const CROWD: usize = 4;
const TURN: Duration = Duration::from_millis(20);
const SHORTEST_TURN: Duration = Duration::from_millis(2);

/// How threads are given CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pinning {
    /// See [`Layout::packed`].
    Packed,
    /// See [`Layout::spread`].
    Spread,
    /// The scheduler decides, because there are more threads than CPUs or pins are refused.
    Unpinned,
}

impl fmt::Display for Pinning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Packed => "packed",
            Self::Spread => "spread",
            Self::Unpinned => "unpinned",
        })
    }
}

/// A number of threads on certain CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    /// The number of threads.
    pub threads: usize,
    /// Their CPUs in ascending order, or none if they are not pinned.
    pub cpus: Vec<u32>,
    /// The pinnings that choose these CPUs. Where both do, the point is timed once for both.
    pub pinnings: Vec<Pinning>,
}

/// One visit to every case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pass {
    /// Indices of the plan's points, in the order in which they are timed.
    pub points: Vec<usize>,
    /// The rounds that it adds at each.
    pub rounds: usize,
}

/// The points of a sweep, and the passes that go through them.
///
/// Each pass visits every case, and refines the one before: first the most and the fewest threads,
/// then a few numbers between them, then the rest, and last the remaining rounds at every point.
/// So whenever a sweep stops, it has covered the cases about evenly.
#[derive(Clone, Debug)]
pub struct Plan {
    /// In ascending order of threads.
    pub points: Vec<Point>,
    /// None is empty.
    pub passes: Vec<Pass>,
}

impl Plan {
    /// A plan for these numbers of `threads`. If there are none, it takes the powers of two, and
    /// the numbers that fill the cores and the CPUs of one node and of the machine.
    pub fn new(layout: &Layout, can_pin: bool, threads: &[usize], rounds: usize) -> Self {
        let mut counts = threads.to_vec();
        if counts.is_empty() {
            let (node_cores, node_cpus) = layout.first_node_size();
            counts.extend((0..=layout.cpus().ilog2()).map(|power| 1 << power));
            counts.extend([node_cores, node_cpus, layout.cores(), layout.cpus()]);
        }
        counts.sort_unstable();
        counts.dedup();
        let points = counts.iter().flat_map(|&n| points(layout, can_pin, n));
        let points: Vec<Point> = points.collect();

        let stage_of = |point: &Point| {
            let fewer = counts.partition_point(|&count| count < point.threads);
            match counts.len() - 1 - fewer {
                more if more == 0 || fewer == 0 => 0,
                more if more % 3 == 0 => 1,
                _ => 2,
            }
        };
        let most_first = || (0..points.len()).rev();
        let first_rounds = rounds.min(FIRST_ROUNDS);
        let stage = |stage| Pass {
            points: (most_first().filter(|&at| stage_of(&points[at]) == stage)).collect(),
            rounds: first_rounds,
        };
        let mut passes = Vec::from([0, 1, 2].map(stage));
        passes.push(Pass {
            points: most_first().collect(),
            rounds: rounds - first_rounds,
        });
        passes.retain(|pass| pass.rounds > 0 && !pass.points.is_empty());
        Self { points, passes }
    }

    /// A plan with the same rounds and two points at most: one thread, if this plan has that, and
    /// four threads on each CPU of its last point.
    pub fn crowded(&self, layout: &Layout) -> Self {
        let last = self.points.last().expect("a plan has a point");
        let crowd = Point {
            threads: CROWD * last.threads.min(layout.cpus()),
            cpus: (last.cpus.iter().flat_map(|&cpu| [cpu; CROWD])).collect(),
            pinnings: last.pinnings.clone(),
        };
        let alone = self.points.iter().filter(|point| point.threads == 1);
        let points = Vec::from_iter(alone.take(1).cloned().chain([crowd]));
        let visits = self.passes.iter().filter(|pass| pass.points.contains(&0));
        let passes = visits.map(|pass| Pass {
            points: (0..points.len()).rev().collect(),
            rounds: pass.rounds,
        });
        let passes = passes.collect();
        Self { points, passes }
    }

    /// The most threads at any point.
    pub fn most_threads(&self) -> usize {
        self.points.last().map_or(1, |point| point.threads)
    }

    /// The pinnings that differ from each other at some point.
    pub fn pinnings(&self) -> Vec<Pinning> {
        let leads = |pinning: &Pinning| self.points.iter().any(|it| it.pinnings[0] == *pinning);
        let all = [Pinning::Packed, Pinning::Spread, Pinning::Unpinned];
        all.into_iter().filter(leads).collect()
    }

    /// The rounds that one case gets, over all points.
    pub fn rounds(&self) -> usize {
        let passes = self.passes.iter();
        passes.map(|pass| pass.points.len() * pass.rounds).sum()
    }

    /// The length of a turn, when the cases have this many `contenders` in all. Under a `limit` it
    /// is shortened until every point's first rounds take about half of that.
    pub fn turn(&self, contenders: usize, limit: Option<Duration>) -> Duration {
        let turns = self.points.len() * self.passes[0].rounds * contenders;
        let fitted = |limit: Duration| limit.div_f64(2.0 * Latencies::TURN * turns.max(1) as f64);
        let turn = limit.map_or(TURN, fitted).clamp(SHORTEST_TURN, TURN);
        Duration::from_millis(turn.as_millis() as u64)
    }
}

fn points(layout: &Layout, can_pin: bool, threads: usize) -> Vec<Point> {
    let point = |cpus, pinnings: &[Pinning]| Point {
        threads,
        cpus,
        pinnings: pinnings.to_vec(),
    };
    if !can_pin || threads > layout.cpus() {
        return vec![point(Vec::new(), &[Pinning::Unpinned])];
    }
    let [packed, spread] = [layout.packed(), layout.spread()].map(|mut cpus| {
        cpus.truncate(threads);
        cpus.sort_unstable();
        cpus
    });
    if packed == spread {
        vec![point(packed, &[Pinning::Packed, Pinning::Spread])]
    } else {
        vec![
            point(packed, &[Pinning::Packed]),
            point(spread, &[Pinning::Spread]),
        ]
    }
}
