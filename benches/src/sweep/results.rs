//! What has been measured so far, and its tables and charts.

use std::collections::BTreeMap;

use super::cases::{Case, Contender};
use super::plan::Plan;
use crate::report::{Chart, Section, Unit, Value};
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
    rate: Ratio,
    /// For one of ours, the fastest peer and the ratio to it.
    best_peer: Option<(&'a str, Ratio)>,
}

fn spread(Ratio { median, low, high }: Ratio) -> Value {
    Value::Spread { median, low, high }
}

impl<'a> Results<'a> {
    pub fn new(case: &'a Case, contenders: &'a [Contender], plan: &Plan) -> Self {
        let row = |_| contenders.iter().map(|_| Cell::default()).collect();
        Self {
            case,
            contenders,
            cells: plan.points.iter().map(row).collect(),
        }
    }

    fn standings(&self, point: usize) -> Vec<Standing<'_>> {
        let all = self.contenders.iter().zip(&self.cells[point]);
        let timed = Vec::from_iter(all.filter(|(_, cell)| !cell.rates.is_empty()));
        let rates = (timed.iter()).map(|(it, cell)| (it.name.clone(), cell.rates.clone()));
        let outcome = Outcome::new(rates.collect());
        let peers = timed.iter().filter(|(it, _)| !it.is_ours);
        let peers = Vec::from_iter(peers.map(|(it, _)| it.name.as_str()));
        let best = (!peers.is_empty()).then(|| outcome.best(peers));
        let standings = timed.into_iter().map(|(contender, cell)| Standing {
            contender,
            cell,
            rate: Ratio::of(cell.rates.iter().copied()),
            best_peer: (best.filter(|_| contender.is_ours))
                .map(|best| (best, outcome.ratio(&contender.name, best))),
        });
        standings.collect()
    }

    /// Every figure of the case, with its scaling charts.
    pub fn section(&self, plan: &Plan, memory: &Memory) -> Section {
        let Case { name, about, .. } = self.case;
        let chart = |figure| {
            let lines = Chart::lines("threads", figure, "contender");
            lines.for_each("pinning").log_x().log_y()
        };
        let mut section = Section::new(*name, format!("{name}: {about}"))
            .column("pinning", "pinning", Unit::Text)
            .column("threads", "threads", Unit::Count)
            .column("contender", "contender", Unit::Text)
            .column("rate", "throughput", Unit::Rate)
            .column("ratio", "vs best peer", Unit::Ratio)
            .column("p50", "p50", Unit::Nanos)
            .column("p99", "p99", Unit::Nanos)
            .column("p999", "p99.9", Unit::Nanos)
            .column("memory", "memory", Unit::Bytes)
            .column("rounds", "rounds", Unit::Count)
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
                        standing.rate.median.into(),
                        standing.best_peer.map(|(_, ratio)| spread(ratio)).into(),
                        cell.latencies.quantile(0.5).into(),
                        cell.latencies.quantile(0.99).into(),
                        cell.latencies.quantile(0.999).into(),
                        memory.get(name).copied().into(),
                        cell.rates.len().into(),
                    ]);
                }
            }
        }
        section
    }

    /// Adds nearside's contenders at the point with the most threads to a [`summary`].
    pub fn summarise(&self, plan: &Plan, summary: &mut Section) {
        let last = plan.points.len() - 1;
        let has_one_thread = last > 0 && plan.points[0].threads == 1;
        let alone = self.standings(0);
        for standing in self.standings(last) {
            let name = &standing.contender.name;
            let alone = alone.iter().find(|it| it.contender.name == *name);
            let gain = alone.map(|alone| standing.rate.median / alone.rate.median);
            if standing.contender.is_ours {
                summary.row([
                    self.case.name.into(),
                    name.as_str().into(),
                    standing.rate.median.into(),
                    gain.filter(|_| has_one_thread).into(),
                    standing.best_peer.map(|(_, ratio)| spread(ratio)).into(),
                    standing.best_peer.map(|(peer, _)| peer).into(),
                ]);
            }
        }
    }
}

/// An empty table for [`Results::summarise`].
pub fn summary(plan: &Plan) -> Section {
    let last = plan.points.last().expect("a plan has a point");
    let threads = crate::table::counted(last.threads, "thread");
    Section::new(
        "summary",
        format!("Summary: {threads}, {}", last.pinnings[0]),
    )
    .column("case", "case", Unit::Text)
    .column("contender", "contender", Unit::Text)
    .column("rate", "throughput", Unit::Rate)
    .column("gain", "vs one thread", Unit::Ratio)
    .column("ratio", "vs best peer", Unit::Ratio)
    .column("best_peer", "best peer", Unit::Text)
}
