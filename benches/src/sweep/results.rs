//! What has been measured so far, and its tables and charts.

use std::collections::BTreeMap;

use super::case::{Case, Contender, Side};
use super::plan::Plan;
use crate::report::{Chart, Section, Unit};
use crate::rounds::{Latencies, Outcome, Ratio};

/// One contender at one point.
#[derive(Default)]
pub struct Cell {
    /// Operations a second, in each round.
    pub rates: Vec<f64>,
    pub latencies: Latencies,
}

/// The results of one case.
pub struct Results<'a> {
    pub case: &'a Case,
    pub plan: &'a Plan,
    contenders: &'a [Contender],
    /// For each of the plan's points, a cell for each contender.
    pub cells: Vec<Vec<Cell>>,
}

/// The memory of a family's contenders once they were filled, by their names.
pub type Memory<'a> = BTreeMap<&'a str, usize>;

/// A contender that has been timed at a point.
struct Standing<'a> {
    contender: &'a Contender,
    cell: &'a Cell,
    rate: f64,
    /// For one of ours, its rival and the ratio to it.
    over: Option<(&'a str, Ratio)>,
}

/// How one of nearside's contenders did at a case's most threads.
pub struct Lead<'a> {
    pub case: &'a str,
    pub threads: usize,
    pub contender: &'a str,
    pub rate: f64,
    /// Its rival and the ratio to it.
    pub over: Option<(&'a str, Ratio)>,
    /// Its rate, and its rival's, as multiples of those on one thread.
    pub gain: Option<f64>,
    pub rival_gain: Option<f64>,
}

impl<'a> Results<'a> {
    pub fn new(case: &'a Case, contenders: &'a [Contender], plan: &'a Plan) -> Self {
        let row = |_| contenders.iter().map(|_| Cell::default()).collect();
        Self {
            case,
            plan,
            contenders,
            cells: plan.points.iter().map(row).collect(),
        }
    }

    fn standings(&self, point: usize) -> Vec<Standing<'_>> {
        let all = self.contenders.iter().zip(&self.cells[point]);
        let timed = Vec::from_iter(all.filter(|(_, cell)| !cell.rates.is_empty()));
        let rates = (timed.iter()).map(|(it, cell)| (it.name.clone(), cell.rates.clone()));
        let outcome = Outcome::new(rates.collect());
        let peers = timed.iter().filter(|(it, _)| it.side == Side::Peer);
        let peers = Vec::from_iter(peers.map(|(it, _)| it.name.as_str()));
        let best = (!peers.is_empty()).then(|| outcome.best(peers));
        let standings = timed.into_iter().map(|(contender, cell)| {
            let rival = match &contender.side {
                Side::Ours(rival) => rival.as_deref().or(best),
                Side::Peer | Side::Yardstick => None,
            };
            let rival = rival.filter(|rival| outcome.names().any(|name| name == *rival));
            Standing {
                contender,
                cell,
                rate: outcome.rate(&contender.name),
                over: rival.map(|rival| (rival, outcome.ratio(&contender.name, rival))),
            }
        });
        standings.collect()
    }

    /// Every figure of the case, with its scaling charts.
    pub fn section(&self, memory: &Memory) -> Section {
        let Self { case, plan, .. } = self;
        let chart = |figure| {
            let lines = Chart::lines("threads", figure, "contender");
            lines.for_each("pinning").log_x().log_y()
        };
        let mut section = Section::new(&case.name, case.title())
            .column("pinning", "pinning", Unit::Text)
            .column("threads", "threads", Unit::Count)
            .column("contender", "contender", Unit::Text)
            .column("rate", "throughput", Unit::Rate)
            .column("ratio", "lead", Unit::Ratio)
            .column("p50", "p50", Unit::Nanos)
            .column("p99", "p99", Unit::Nanos)
            .column("p999", "p99.9", Unit::Nanos)
            .column("memory", "memory", Unit::Bytes)
            .column("rounds", "rounds", Unit::Count)
            .column("best_peer", "lead over", Unit::Text)
            .chart(chart("rate"))
            .chart(chart("p99"));
        for pinning in plan.pinnings() {
            let points = plan.points.iter().enumerate();
            for (at, point) in points.filter(|(_, it)| it.pinnings.contains(&pinning)) {
                for standing in self.standings(at) {
                    let (name, cell) = (standing.contender.name.as_str(), standing.cell);
                    section.row([
                        pinning.to_string().into(),
                        point.threads.into(),
                        name.into(),
                        standing.rate.into(),
                        standing.over.map(|(_, ratio)| ratio).into(),
                        cell.latencies.quantile(0.5).into(),
                        cell.latencies.quantile(0.99).into(),
                        cell.latencies.quantile(0.999).into(),
                        memory.get(name).copied().into(),
                        cell.rates.len().into(),
                        standing.over.map(|(rival, _)| rival).into(),
                    ]);
                }
            }
        }
        section
    }

    /// Nearside's contenders at the last point, which has the most threads.
    pub fn leads(&self) -> Vec<Lead<'_>> {
        let (points, last) = (&self.plan.points, self.plan.points.len() - 1);
        let (alone, together) = (self.standings(0), self.standings(last));
        let gain = |name: &str| {
            let rate =
                |all: &[Standing]| Some(all.iter().find(|it| it.contender.name == name)?.rate);
            let gain = rate(&together)? / rate(&alone)?;
            (last > 0 && points[0].threads == 1).then_some(gain)
        };
        let ours = (together.iter()).filter(|it| matches!(it.contender.side, Side::Ours(_)));
        let leads = ours.map(|standing| Lead {
            case: &self.case.name,
            threads: points[last].threads,
            contender: &standing.contender.name,
            rate: standing.rate,
            over: standing.over,
            gain: gain(&standing.contender.name),
            rival_gain: standing.over.and_then(|(rival, _)| gain(rival)),
        });
        leads.collect()
    }
}
