//! The plan as tables, for `--list` and for the record.

use super::case::{Family, Suite};
use super::plan::Plan;
use crate::report::{Section, Unit};

pub fn cases(suite: &Suite) -> Section {
    let mut section = Section::new("cases", "Cases")
        .column("case", "case", Unit::Text)
        .column("about", "operations", Unit::Text);
    for case in suite.cases() {
        section.row([case.name.as_str().into(), case.about.as_str().into()]);
    }
    let lineup = |family: &Family| {
        let cases = Vec::from_iter(family.cases.iter().map(|case| case.name.as_str()));
        let names = Vec::from_iter(family.contenders.iter().map(|it| it.name.as_str()));
        format!("{}: {}.", cases.join(", "), names.join("; "))
    };
    suite
        .families
        .iter()
        .map(lineup)
        .fold(section, Section::note)
}

pub fn points(plan: &Plan) -> Section {
    let mut section = Section::new("points", "Where the threads run")
        .column("threads", "threads", Unit::Count)
        .column("pinning", "pinning", Unit::Text)
        .column("cpus", "CPUs", Unit::Text);
    for point in &plan.points {
        let pinnings = Vec::from_iter(point.pinnings.iter().map(ToString::to_string));
        let (pinnings, cpus) = (pinnings.join(" and "), ranges(&point.cpus));
        section.row([point.threads.into(), pinnings.into(), cpus.into()]);
    }
    section
}

/// Writes ascending ids as `taskset -c` takes them: `0-3,8`.
fn ranges(ids: &[u32]) -> String {
    let runs = ids.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(",")
}
