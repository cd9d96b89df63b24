//! The default run.

use clap::ValueEnum;
use nearside_bench::problems::{Findings, Plan, Problem};
use nearside_bench::report::{Output, Report};
use nearside_bench::steal::Steal;

use crate::Failure;
use crate::args::{Timing, spare_memory};
use crate::status::Status;

#[derive(Default, PartialEq, clap::Args)]
#[group(id = "problems")]
pub struct Options {
    /// Run only these problems, such as 1,4
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    only: Vec<Problem>,

    /// Check the answers in a few seconds; the figures then mean nothing
    #[arg(long)]
    quick: bool,

    #[command(flatten)]
    timing: Timing,
}

impl Options {
    fn plan(&self) -> Plan {
        let mut timing = self.timing;
        if self.quick {
            timing.rounds.get_or_insert(1);
            timing.millis.get_or_insert(2);
        }
        Plan {
            threads: timing.threads(),
            rounds: timing.rounds(),
            turn: timing.turn(),
            memory: spare_memory(),
            quick: self.quick,
        }
    }
}

pub fn run(options: &Options, output: &Output, status: &Status) -> Result<(), Failure> {
    output.check(&[])?;
    status.warn_of_debug_build();
    let (plan, mut findings) = (options.plan(), Findings::default());
    let mut report = Report::new("Four problems of a database server");
    report.unfinished = Some("the run had not reached its end.".to_owned());
    let steal = Steal::start();
    for problem in Problem::value_variants() {
        if options.only.is_empty() || options.only.contains(problem) {
            let name = problem.to_possible_value().expect("none is hidden");
            status.begin(&format!("problem {} of 4", name.get_name()));
            problem.run(&plan, &mut findings, &|stage, share| {
                status.show(stage, share)
            })?;
            report.sections = vec![findings.section(&plan)];
            // If this fails, so will the last write, which says why.
            _ = output.save(&report);
        }
    }
    report.unfinished = None;
    if plan.quick {
        (report.notes).push("This was a quick run, whose figures mean nothing.".to_owned());
    }
    report
        .notes
        .push("Every answer was checked, and was right.".to_owned());
    report.notes.extend(steal.warning());
    status.clear();
    Ok(output.finish(&report)?)
}
