//! The tables.

use nearside_report::{Chart, Report, Section, Unit, Value};

use crate::model::{
    HotLine, MOVE_NANOS, Measurement, PREEMPTED_EVERY_NANOS, PREEMPTED_FOR_NANOS, REMOTE_NANOS,
};
use crate::timing::Timings;
use crate::workloads::Workload;

/// How many lines of each workload `--lines` shows.
const MOST_LINES: usize = 6;

pub(crate) struct Results {
    empty: Report,
    /// The curves, or else the shared lines.
    workloads: Section,
    is_curve: bool,
    lines: Option<Section>,
    timings: Option<Timings>,
    /// The latest workload that ran on one thread, and its rate.
    alone: Option<(String, f64)>,
    /// For each workload, the modelled rate of two threads over the timed one.
    errors: Vec<f64>,
}

fn section(id: &str, title: &str) -> Section {
    Section::new(id, title)
        .column("structure", "structure", Unit::Text)
        .column("operation", "operation", Unit::Text)
        .column("threads", "threads", Unit::Count)
}

fn shared_lines() -> Section {
    section("scaling", "Shared lines in the model")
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
        ))
}

fn curves(timings: Option<&Timings>) -> Section {
    let costs = match timings {
        Some(timings) => format!(
            "One thread's rate was fitted to its timing, and a line was timed to move in {:.0} ns.",
            timings.move_nanos
        ),
        None => format!(
            "All costs are assumed, so only the curves' shapes mean anything: see --timings. A line \
             moves in {MOVE_NANOS} ns."
        ),
    };
    section("scaling_curve", "Throughput in the model")
        .column("rate", "modelled", Unit::Rate)
        .column("gain", "gain", Unit::Ratio)
        .column("timed_rate", "timed", Unit::Rate)
        .column("modelled_over_timed", "modelled/timed", Unit::Ratio)
        .column("fences_per_million", "fences/M", Unit::Count)
        .column("hottest_line", "hottest line", Unit::Text)
        .chart(
            Chart::lines("threads", "rate", "operation")
                .for_each("structure")
                .log_x()
                .log_y(),
        )
        .note(format!(
            "{costs} Between nodes it is assumed to take {REMOTE_NANOS} ns more. `gain` is against \
             one thread, and `fences/M` is the calls of membarrier in a million operations."
        ))
}

impl Results {
    pub(crate) fn new(
        is_curve: bool,
        with_lines: bool,
        is_preempted: bool,
        timings: Option<Timings>,
    ) -> Self {
        let mut empty = Report::new("A model of scaling: the cache lines that threads share");
        empty.notes.push(
            "This is a model, not a timing. The shipped code ran on a synthetic machine with one \
             thread on each CPU; the real machine only ran the model."
                .into(),
        );
        if is_preempted {
            empty.notes.push(format!(
                "Each thread lost its CPU for {} us in every {} us.",
                PREEMPTED_FOR_NANOS / 1000,
                PREEMPTED_EVERY_NANOS / 1000,
            ));
        }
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
            workloads: if is_curve {
                curves(timings.as_ref())
            } else {
                shared_lines()
            },
            is_curve,
            lines: with_lines.then_some(lines),
            // The real threads were not preempted.
            timings: timings.filter(|_| !is_preempted),
            alone: None,
            errors: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, workload: &Workload, threads: usize, it: &Measurement) {
        let key: [Value; 3] = [
            workload.structure.into(),
            workload.operation.into(),
            threads.into(),
        ];
        let hottest = it.hottest.first();
        let figures = match self.is_curve {
            true => self.point(workload.name(), threads, it.rate),
            false => vec![
                it.each(it.shared_lines).into(),
                hottest.map(|line| it.share(line.writes)).into(),
                hottest.map(|line| it.ceiling(line)).into(),
            ],
        };
        let causes = [
            (it.each(it.fences) * 1e6).round().into(),
            hottest.map(HotLine::place).into(),
        ];
        self.workloads
            .row(key.clone().into_iter().chain(figures).chain(causes));
        if let Some(lines) = &mut self.lines {
            for line in it.hottest.iter().take(MOST_LINES) {
                lines.row(key.clone().into_iter().chain([
                    it.share(line.writes).into(),
                    it.share(line.writes_to_all).into(),
                    it.ceiling(line).into(),
                    line.place().into(),
                ]));
            }
        }
    }

    fn point(&mut self, name: String, threads: usize, rate: f64) -> Vec<Value> {
        let timed = self
            .timings
            .as_ref()
            .and_then(|it| it.rates[&name].get(threads - 1).copied());
        let error = timed.map(|timed| rate / timed);
        self.errors.extend(error.filter(|_| threads == 2));
        if threads == 1 {
            self.alone = Some((name.clone(), rate));
        }
        let gain = self
            .alone
            .as_ref()
            .filter(|it| it.0 == name)
            .map(|it| rate / it.1);
        vec![rate.into(), gain.into(), timed.into(), error.into()]
    }

    fn error(&self) -> Option<String> {
        let mut errors = self.errors.clone();
        errors.sort_by(f64::total_cmp);
        let [least, median, most] = [errors.first()?, &errors[errors.len() / 2], errors.last()?];
        Some(format!(
            "On two threads the model gives from {least:.2} to {most:.2} times the timed rate, and \
             {median:.2} at the median. Its error on more is unknown."
        ))
    }

    pub(crate) fn report(&self, unfinished: Option<String>) -> Report {
        let mut report = self.empty.clone();
        report.unfinished = unfinished;
        report.notes.extend(self.error());
        report.sections.push(self.workloads.clone());
        (report.sections).extend(self.lines.clone().filter(|lines| !lines.is_empty()));
        report
    }
}
