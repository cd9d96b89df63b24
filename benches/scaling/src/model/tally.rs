//! The shared writes of the measured operations, and the figures that follow from them.

use std::collections::BTreeMap;

use nearside_sync::lines::Site;
use serde::{Deserialize, Serialize};

use super::conditions::MOVE_NANOS;
use super::ledger::LineId;

/// A hot line may move, as the commit clock does with each generation. So the shared writes are
/// also cut into slices, and lines of one name that lead two slices in a row, with more than `HOT`
/// writes in each, are added up as one line. Some line leads any one slice by chance.
const SLICE: usize = 1024;
const HOT: usize = SLICE / 50;

/// What one workload did on one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The operations that were measured.
    pub operations: u64,
    /// Their recorded accesses of every kind.
    pub accesses: u64,
    /// Their writes that took a line from another CPU.
    pub shared_writes: u64,
    /// The lines that those wrote, each counted once for each operation.
    pub shared_lines: u64,
    /// Their calls of `membarrier`.
    pub fences: u64,
    /// The operations a second of all threads together, by the model's clock.
    pub rate: f64,
    /// For each name, the hottest line that has it. The hottest of all is first.
    pub hottest: Vec<HotLine>,
}

/// The hottest of the lines that have one name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HotLine {
    /// The name: the file that made most of the line's shared writes.
    pub file: String,
    /// Where in that file.
    pub line: u32,
    /// The shared writes of this line.
    pub writes: u64,
    /// Those of all lines of this name.
    pub writes_to_all: u64,
}

impl HotLine {
    /// The place in the source that writes it most, as `map/table/write.rs:70`.
    pub fn place(&self) -> String {
        let path = self.file.rsplit("crates/nearside-").next().unwrap_or("");
        format!("{}:{}", path.replacen("/src/", "/", 1), self.line)
    }
}

impl Measurement {
    /// `count` for each operation.
    pub fn each(&self, count: u64) -> f64 {
        count as f64 / self.operations as f64
    }

    /// The share of the shared writes that `writes` are.
    pub fn share(&self, writes: u64) -> f64 {
        writes as f64 / self.shared_writes as f64
    }

    /// The operations a second at which `line` would be moving all the time.
    pub fn ceiling(&self, line: &HotLine) -> f64 {
        1e9 / (self.each(line.writes) * MOVE_NANOS as f64)
    }
}

pub(crate) struct Tally {
    /// For each CPU that is in a measured operation, the shared lines that this has written.
    open: Vec<Option<Vec<LineId>>>,
    writes: Vec<(LineId, Site)>,
    operations: u64,
    accesses: u64,
    shared_lines: u64,
    fences: u64,
}

impl Tally {
    pub(crate) fn new(cpus: usize) -> Self {
        Self {
            open: vec![None; cpus],
            writes: Vec::new(),
            operations: 0,
            accesses: 0,
            shared_lines: 0,
            fences: 0,
        }
    }

    pub(crate) fn begin_operation(&mut self, cpu: usize) {
        self.open[cpu] = Some(Vec::new());
    }

    pub(crate) fn end_operation(&mut self, cpu: usize) {
        if let Some(mut lines) = self.open[cpu].take() {
            lines.sort_unstable();
            lines.dedup();
            self.shared_lines += lines.len() as u64;
            self.operations += 1;
        }
    }

    pub(crate) fn count_access(&mut self, cpu: usize) {
        self.accesses += u64::from(self.open[cpu].is_some());
    }

    pub(crate) fn count_fence(&mut self, cpu: usize) {
        self.fences += u64::from(self.open[cpu].is_some());
    }

    pub(crate) fn count_shared_write(&mut self, cpu: usize, line: LineId, site: Site) {
        if let Some(lines) = &mut self.open[cpu] {
            lines.push(line);
            self.writes.push((line, site));
        }
    }

    pub(crate) fn measurement(&self, rate: f64) -> Measurement {
        Measurement {
            operations: self.operations,
            accesses: self.accesses,
            shared_writes: self.writes.len() as u64,
            shared_lines: self.shared_lines,
            fences: self.fences,
            rate,
            hottest: hottest(&self.writes),
        }
    }
}

/// The name of each line that `writes` wrote, and how often they did.
fn by_line(writes: &[(LineId, Site)]) -> BTreeMap<LineId, (Site, u64)> {
    let mut writes = writes.to_vec();
    writes.sort_unstable_by_key(|&(line, site)| (line, site.line(), site.file()));
    let lines = writes.chunk_by(|a, b| a.0 == b.0).filter_map(|of_line| {
        let sites = of_line.chunk_by(|a, b| (a.1.line(), a.1.file()) == (b.1.line(), b.1.file()));
        let (line, site) = sites.max_by_key(|of_site| of_site.len())?[0];
        Some((line, (site, of_line.len() as u64)))
    });
    lines.collect()
}

/// The line that a slice writes most, and how often, if it is hot.
fn leader(slice: &[(LineId, Site)]) -> Option<(LineId, u64)> {
    let counts = by_line(slice).into_iter().map(|(line, it)| (line, it.1));
    let hot = counts.filter(|&(_, count)| count > HOT as u64);
    hot.max_by_key(|&(_, count)| count)
}

fn hottest(writes: &[(LineId, Site)]) -> Vec<HotLine> {
    let lines = by_line(writes);
    let mut names = BTreeMap::new();
    for &(site, count) in lines.values() {
        let name = names.entry(site.file()).or_insert_with(|| HotLine {
            file: site.file().replace('\\', "/"),
            line: 0,
            writes: 0,
            writes_to_all: 0,
        });
        name.writes_to_all += count;
        if count > name.writes {
            (name.line, name.writes) = (site.line(), count);
        }
    }

    let mut moving = BTreeMap::<_, u64>::new();
    let leaders = Vec::from_iter(writes.chunks(SLICE).map(leader));
    for reign in leaders.chunk_by(|a, b| a.zip(*b).is_some_and(|(a, b)| a.0 == b.0)) {
        for (line, count) in reign.iter().flatten().filter(|_| reign.len() > 1) {
            *moving.entry(lines[line].0.file()).or_default() += count;
        }
    }
    for (file, count) in moving {
        (names.entry(file)).and_modify(|name| name.writes = name.writes.max(count));
    }

    let mut hottest = Vec::from_iter(names.into_values());
    hottest.sort_by_key(|name| std::cmp::Reverse(name.writes));
    hottest
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;

    fn hottest_of(line: impl Fn(u32) -> u32) -> u64 {
        let write = |nth| (LineId(line(nth)), Location::caller());
        hottest(&Vec::from_iter((0..100 * SLICE as u32).map(write)))[0].writes
    }

    #[test]
    fn lines_that_share_the_writes_are_counted_apart() {
        assert_eq!(hottest_of(|nth| nth % 128), 800);
        // In bursts, so that each slice has a leader.
        assert_eq!(hottest_of(|nth| nth / 32 % 128), 800);
    }

    #[test]
    fn a_hot_line_that_moves_is_counted_as_one() {
        assert_eq!(hottest_of(|nth| nth / 2048), 102_400);
        let one_in_32 = |nth| if nth % 32 == 0 { nth / 4096 * 32 } else { nth };
        assert_eq!(hottest_of(one_in_32), 3200);
    }

    #[test]
    fn only_measured_operations_count_and_each_counts_a_line_once() {
        let mut tally = Tally::new(2);
        tally.begin_operation(0);
        for (cpu, line) in [(0, 5), (1, 5), (0, 6), (0, 5)] {
            tally.count_shared_write(cpu, LineId(line), Location::caller());
        }
        (0..2).for_each(|cpu| tally.end_operation(cpu));
        let it = tally.measurement(1.0);
        assert_eq!(
            [it.operations, it.shared_writes, it.shared_lines],
            [1, 3, 2]
        );
    }
}
