//! The tables that a report opens with.

use super::results::{Lead, Results};
use crate::report::{Section, Unit};
use crate::rounds::geometric_mean;

/// A series of fewer cases gets no mean.
const SHORTEST_SERIES: usize = 3;

/// Each of nearside's contenders in each case, and then the means over series of cases.
pub fn sections<'a>(results: impl Iterator<Item = &'a Results<'a>>) -> Vec<Section> {
    let leads = Vec::from_iter(results.flat_map(Results::leads));
    let mut sections = vec![summary(&leads), means(&leads)];
    sections.retain(|section| !section.is_empty());
    sections
}

fn summary(leads: &[Lead]) -> Section {
    let mut section = Section::new("summary", "Verdict")
        .column("case", "case", Unit::Text)
        .column("threads", "threads", Unit::Count)
        .column("contender", "nearside", Unit::Text)
        .column("rate", "throughput", Unit::Rate)
        .column("ratio", "lead", Unit::Ratio)
        .column("gain", "gain", Unit::Ratio)
        .column("best_peer", "lead over", Unit::Text)
        .column("peer_gain", "its gain", Unit::Ratio)
        .note(
            "The lead is nearside's throughput over the fastest peer's, or over the named \
             baseline's, at the most threads. Below 1x, nearside is slower. The gain is the \
             throughput at those threads over that on one.",
        );
    for lead in leads {
        section.row([
            lead.case.into(),
            lead.threads.into(),
            lead.contender.into(),
            lead.rate.into(),
            lead.over.map(|(_, ratio)| ratio).into(),
            lead.gain.into(),
            lead.over.map(|(rival, _)| rival).into(),
            lead.rival_gain.into(),
        ]);
    }
    section
}

/// `map/grid` for `map/grid/1k/2%`.
fn series(case: &str) -> Option<&str> {
    let (end, _) = case.match_indices('/').nth(1)?;
    Some(&case[..end])
}

fn means(leads: &[Lead]) -> Section {
    let mut section = Section::new("means", "Verdict over series of cases")
        .column("series", "series", Unit::Text)
        .column("contender", "nearside", Unit::Text)
        .column("cases", "cases", Unit::Count)
        .column("mean", "lead, geometric mean", Unit::Ratio)
        .column("lowest", "lowest", Unit::Ratio)
        .column("lowest_case", "in", Unit::Text);
    let mut groups = Vec::<(_, Vec<(f64, &str)>)>::new();
    for lead in leads {
        if let Some((series, (_, ratio))) = series(lead.case).zip(lead.over) {
            let (key, cell) = ((series, lead.contender), (ratio.median, lead.case));
            match groups.iter_mut().find(|(own, _)| *own == key) {
                Some((_, cells)) => cells.push(cell),
                None => groups.push((key, vec![cell])),
            }
        }
    }
    groups.retain(|(_, cells)| cells.len() >= SHORTEST_SERIES);
    for ((series, contender), mut cells) in groups {
        cells.sort_by(|a, b| a.0.total_cmp(&b.0));
        section.row([
            series.into(),
            contender.into(),
            cells.len().into(),
            geometric_mean(cells.iter().map(|cell| cell.0)).into(),
            cells[0].0.into(),
            cells[0].1.into(),
        ]);
    }
    section
}
