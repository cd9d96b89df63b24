//! The plan of each selected case, and how long they take together.

use std::time::Duration;

use super::args::Args;
use super::case::{Case, Suite, Threads};
use super::plan::Plan;
use crate::rounds::{Latencies, Layout};
use crate::table;

pub struct Schedule {
    /// The plan of the cases that have no numbers of threads of their own.
    pub swept: Plan,
    /// A plan for each case of each family.
    pub plans: Vec<Vec<Plan>>,
    /// How long a contender's throughput is timed in a round.
    pub turn: Duration,
    /// The turns of all cases, with a longer one counted as several.
    pub turns: usize,
}

impl Schedule {
    /// `usual` has the numbers of threads to sweep if `--threads` gives none.
    pub fn new(suite: &Suite, args: &Args, usual: &[usize], can_pin: bool) -> Self {
        let plan = |own: &[usize], rounds: usize| {
            let threads = if args.threads.is_empty() {
                own
            } else {
                &args.threads
            };
            Plan::new(Layout::current(), can_pin, threads, args.rounds.min(rounds))
        };
        let plan_of = |case: &Case| match case.threads {
            Threads::Swept => plan(usual, case.most_rounds),
            Threads::Own(counts) => plan(counts, case.most_rounds),
            Threads::Crowded => plan(usual, case.most_rounds).crowded(Layout::current()),
        };
        let (mut plans, mut contenders, mut turns) = (Vec::new(), 0, 0);
        for family in &suite.families {
            let own = Vec::from_iter(family.cases.iter().map(plan_of));
            for (case, plan) in family.cases.iter().zip(&own) {
                let in_a_round = family.contenders.len() * case.stretch as usize;
                contenders += in_a_round;
                turns += in_a_round * plan.rounds();
            }
            plans.push(own);
        }
        let swept = plan(usual, usize::MAX);
        let fitted = || swept.turn(contenders, args.time_limit);
        Self {
            turn: args.millis.map_or_else(fitted, Duration::from_millis),
            swept,
            plans,
            turns,
        }
    }

    pub fn estimate(&self, suite: &Suite) -> String {
        let seconds = (self.turn.as_secs_f64() * Latencies::TURN * self.turns as f64).ceil();
        format!(
            "Timing {} takes about {}. Filling the structures, and cases that are not timed in \
             turns, take more.",
            table::counted(suite.cases().count(), "case"),
            humantime::format_duration(Duration::from_secs(seconds as u64)),
        )
    }
}
