//! The one table that the problems fill.

use super::Plan;
use crate::replay::Comparison;
use crate::report::{Chart, Section, Unit, Value};
use crate::rounds::Outcome;
use crate::table::counted;

/// The results so far.
#[derive(Debug, Default)]
pub struct Findings {
    rows: Vec<[Value; 7]>,
    notes: Vec<String>,
}

/// Which rows are meant: a problem's label, and a number of connections.
pub(super) type Cell = (&'static str, usize);

impl Findings {
    pub(super) fn caches(&mut self, (problem, connections): Cell, comparison: &Comparison) {
        self.rows.extend(comparison.caches.iter().map(|cache| {
            [
                problem.into(),
                connections.into(),
                cache.name.into(),
                cache.rate.into(),
                cache.lead.into(),
                cache.hit_ratio.into(),
                cache.bytes.into(),
            ]
        }));
    }

    /// Adds the row of `design`, whose rates are those of `contender` in `outcome`, and whose
    /// rival is `ours`.
    pub(super) fn design(
        &mut self,
        (problem, connections): Cell,
        design: &str,
        outcome: &Outcome,
        [ours, contender]: [&str; 2],
        bytes: Option<usize>,
    ) {
        let lead = (contender != ours).then(|| outcome.ratio(ours, contender));
        self.rows.push([
            problem.into(),
            connections.into(),
            design.into(),
            outcome.rate(contender).into(),
            lead.into(),
            Value::Missing,
            bytes.into(),
        ]);
    }

    pub(super) fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    /// The table, with its charts and notes.
    pub fn section(&self, plan: &Plan) -> Section {
        let against_connections = |figure| {
            let chart = Chart::lines("connections", figure, "design");
            chart.for_each("problem").log_x()
        };
        let mut section = Section::new("problems", "nearside beside its baselines")
            .column("problem", "problem", Unit::Text)
            .column("connections", "connections", Unit::Count)
            .column("design", "design", Unit::Text)
            .column("rate", "throughput", Unit::Rate)
            .column("lead", "nearside's lead", Unit::Ratio)
            .column("hit_ratio", "hits", Unit::Share)
            .column("memory", "memory", Unit::Bytes)
            .chart(against_connections("rate"))
            .chart(against_connections("memory").log_y())
            .note(format!(
                "The lead is nearside's throughput over that design's: the median of {} on up to \
                 {}, with its quartiles. Below 1x, nearside is slower.",
                counted(plan.rounds, "round"),
                counted(plan.threads, "thread"),
            ));
        self.rows.iter().for_each(|row| section.row(row.clone()));
        self.notes.iter().fold(section, Section::note)
    }
}
