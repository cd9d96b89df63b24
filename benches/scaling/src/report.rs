//! The tables.

use nearside_report::{Report, Section, Unit, Value};

use crate::ledger::MOVE_NANOS;
use crate::names;
use crate::tally::Measurement;
use crate::workloads::Workload;

/// How many lines of each workload `--lines` shows.
const MOST_LINES: usize = 6;

pub(crate) struct Results {
    empty: Report,
    workloads: Section,
    lines: Option<Section>,
}

fn section(id: &str, title: &str) -> Section {
    Section::new(id, title)
        .column("structure", "structure", Unit::Text)
        .column("operation", "operation", Unit::Text)
        .column("threads", "threads", Unit::Count)
}

impl Results {
    pub(crate) fn new(with_lines: bool) -> Self {
        let mut empty = Report::new("A model of scaling: the cache lines that threads share");
        empty.notes.push(
            "This is a model, not a timing. The shipped code ran on a made-up machine with one \
             thread on each CPU; the real machine only ran the model."
                .into(),
        );
        let workloads = section("scaling", "Shared lines in the model")
            .column("shared_lines", "lines/op", Unit::Number)
            .column("hottest_share", "hottest", Unit::Share)
            .column("ceiling", "ceiling", Unit::Rate)
            .column("fences_per_million", "fences/M", Unit::Count)
            .column("hottest_line", "hottest line", Unit::Text)
            .note(
                "A write is shared if another thread has read or written its 64-byte line since \
                 the writer last wrote it. `lines/op` counts the lines that an operation writes \
                 in that way, and `hottest` is the share of those writes that land on one line.",
            )
            .note(format!(
                "`ceiling` is the rate of operations at which the hottest line would be moving \
                 all the time, if a move takes {MOVE_NANOS} ns. It is a bound in the model, not a \
                 speed. `fences/M` is the calls of membarrier in a million operations.",
            ));
        let lines = section(
            "scaling_lines",
            "The hottest line of each name, in the model",
        )
        .column("share", "this line", Unit::Share)
        .column("share_of_all", "all of its name", Unit::Share)
        .column("ceiling", "ceiling", Unit::Rate)
        .column("line", "line", Unit::Text);
        Self {
            empty,
            workloads,
            lines: with_lines.then_some(lines),
        }
    }

    pub(crate) fn add(&mut self, workload: &Workload, threads: usize, it: &Measurement) {
        let key: [Value; 3] = [
            workload.structure.into(),
            workload.operation.into(),
            threads.into(),
        ];
        let hottest = it.hottest.first();
        self.workloads.row(key.clone().into_iter().chain([
            it.each(it.shared_lines).into(),
            hottest.map(|line| it.share(line.writes)).into(),
            hottest.map(|line| it.ceiling(line)).into(),
            (it.each(it.fences) * 1e6).round().into(),
            hottest.map(names::describe).into(),
        ]));
        if let Some(lines) = &mut self.lines {
            for line in it.hottest.iter().take(MOST_LINES) {
                lines.row(key.clone().into_iter().chain([
                    it.share(line.writes).into(),
                    it.share(line.writes_to_all).into(),
                    it.ceiling(line).into(),
                    names::describe(line).into(),
                ]));
            }
        }
    }

    pub(crate) fn report(&self, unfinished: Option<String>) -> Report {
        let mut report = self.empty.clone();
        report.unfinished = unfinished;
        report.sections.push(self.workloads.clone());
        (report.sections).extend(self.lines.clone().filter(|lines| !lines.is_empty()));
        report
    }
}
