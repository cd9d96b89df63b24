//! The ids of nodes and CPUs, and lists of them as Linux writes them: `0-3,8`.

use std::fmt;

/// Linux's own limit.
pub(crate) const MAX_NODES: u32 = 1024;
/// Eight times Linux's limit. It bounds the table that is indexed by CPU.
pub(crate) const MAX_CPUS: u32 = 65_536;

/// Shows sorted ids.
pub(crate) struct IdList<'a>(pub &'a [u32]);

impl fmt::Display for IdList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("none");
        }
        let runs = self.0.chunk_by(|a, b| a.checked_add(1) == Some(*b));
        for (nth, run) in runs.enumerate() {
            write!(f, "{}{}", if nth == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

/// Parses an ascending list such as `0-3,8`.
pub(crate) fn parse_list(text: &str) -> Option<Vec<u32>> {
    let mut ids = Vec::new();
    for run in text.trim().split_terminator(',') {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last >= MAX_CPUS || ids.last() >= Some(&first) {
            return None;
        }
        ids.extend(first..=last);
    }
    Some(ids)
}
