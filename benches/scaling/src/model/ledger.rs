//! Which CPUs have a copy of each cache line, and what an access has to wait for.
//!
//! Caches never fill, so a CPU keeps its copy until another writes the line.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use foldhash::fast::FixedState;
use nearside_sync::lines::Access;

use super::conditions::{Conditions, REMOTE_NANOS, SERVE_NANOS};
use crate::workloads::MOST_THREADS;

pub(crate) const LINE: usize = 64;

/// Stands for a line from its first access until its block is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LineId(pub(crate) u32);

#[derive(Clone, Copy, Default, PartialEq)]
struct Cpus([u64; MOST_THREADS / 64]);

impl Cpus {
    fn with(mut self, cpu: usize) -> Self {
        self.0[cpu / 64] |= 1 << (cpu % 64);
        self
    }

    fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

#[derive(Default)]
struct Line {
    holders: Cpus,
    /// When it will have served all who have asked for it.
    busy_until: u64,
    /// The node of the last writer that asked.
    writers_node: u8,
    /// Whether it counts as being in every cache. See [`Ledger::spread_all`].
    is_everywhere: bool,
}

pub(crate) struct Ledger {
    conditions: Conditions,
    /// The CPUs of each.
    nodes: Vec<Cpus>,
    ids: HashMap<usize, LineId, FixedState>,
    lines: Vec<Line>,
}

/// The numbers of the lines that hold `bytes` from `address`. There is at least one byte.
pub(crate) fn lines_of(address: usize, bytes: usize) -> RangeInclusive<usize> {
    address / LINE..=(address + bytes - 1) / LINE
}

impl Ledger {
    pub(crate) fn new(conditions: Conditions) -> Self {
        let mut nodes = vec![Cpus::default(); conditions.nodes()];
        for cpu in 0..conditions.threads {
            let node = &mut nodes[conditions.node_of(cpu)];
            *node = node.with(cpu);
        }
        Self {
            conditions,
            nodes,
            ids: HashMap::default(),
            lines: Vec::new(),
        }
    }

    /// Makes every line free to read until it is next written. A workload that only reads gets there
    /// in the end, but no run is long enough for each CPU to have read everything.
    pub(crate) fn spread_all(&mut self) {
        self.lines
            .iter_mut()
            .for_each(|line| line.is_everywhere = true);
    }

    pub(crate) fn id(&mut self, number: usize) -> LineId {
        *self.ids.entry(number).or_insert_with(|| {
            let id = self.lines.len().try_into().expect("lines fit in 32 bits");
            self.lines.push(Line {
                is_everywhere: true,
                ..Line::default()
            });
            LineId(id)
        })
    }

    /// Makes the next access to this line the first of a new one.
    pub(crate) fn forget(&mut self, number: usize) {
        self.ids.remove(&number);
    }

    /// When the line will arrive, or `None` if `cpu` can use it now. Writers get it one after
    /// another, and readers in quick succession. Fetching from memory takes no time of its own: it
    /// is part of what an access costs.
    pub(crate) fn ask(&mut self, id: LineId, cpu: usize, access: Access, now: u64) -> Option<u64> {
        let line = &mut self.lines[id.0 as usize];
        let enough = match access {
            Access::Read => line.holders.with(cpu),
            Access::Write => Cpus::default().with(cpu),
        };
        let node = self.conditions.node_of(cpu);
        let is_free = match access {
            Access::Read => line.is_everywhere,
            Access::Write => {
                std::mem::take(&mut line.is_everywhere) && line.holders == Cpus::default()
            }
        };
        if line.holders == enough {
            return None;
        }
        let near = line.holders.and(self.nodes[node]);
        let is_near = match access {
            Access::Read => near != Cpus::default(),
            Access::Write => {
                std::mem::replace(&mut line.writers_node, node as u8) == node as u8
                    && near == line.holders
            }
        };
        if is_free {
            return Some(now);
        }
        let start = now.max(line.busy_until);
        let arrival = start + self.conditions.move_nanos + if is_near { 0 } else { REMOTE_NANOS };
        line.busy_until = match access {
            Access::Read => start + SERVE_NANOS,
            Access::Write => arrival,
        };
        Some(arrival)
    }

    /// Gives `cpu` the line, and says whether that was a *shared write*: one that took the line
    /// from another CPU.
    pub(crate) fn receive(&mut self, id: LineId, cpu: usize, access: Access) -> bool {
        let holders = &mut self.lines[id.0 as usize].holders;
        let all = holders.with(cpu);
        *holders = match access {
            Access::Read => all,
            Access::Write => Cpus::default().with(cpu),
        };
        *holders != all
    }
}

#[cfg(test)]
mod tests {
    use Access::{Read, Write};

    use super::*;

    fn shared(accesses: &[(usize, Access)]) -> Vec<bool> {
        let mut ledger = Ledger::new(Conditions::of(256));
        let id = ledger.id(0);
        let receive = |&(cpu, access)| ledger.receive(id, cpu, access);
        accesses.iter().map(receive).collect()
    }

    #[test]
    fn a_write_is_shared_once_for_each_visit_of_another_cpu() {
        let writes = [(0, Write), (0, Write), (255, Write), (255, Write)];
        assert_eq!(shared(&writes), [false, false, true, false]);
        let read = [(0, Write), (64, Read), (0, Write), (0, Write)];
        assert_eq!(shared(&read), [false, false, true, false]);
    }

    #[test]
    fn a_freed_line_has_no_history() {
        let mut ledger = Ledger::new(Conditions::of(256));
        let old = ledger.id(7);
        ledger.receive(old, 0, Write);
        ledger.forget(7);
        let new = ledger.id(7);
        assert_ne!(old, new);
        assert!(!ledger.receive(new, 1, Write));
    }

    /// When each access gets a line that CPU 0 has written.
    fn arrivals<const N: usize>(is_spread: bool, asks: [(usize, Access); N]) -> [Option<u64>; N] {
        let mut ledger = Ledger::new(Conditions::of(256));
        let id = ledger.id(0);
        assert_eq!(ledger.ask(id, 0, Write, 0), Some(0));
        ledger.receive(id, 0, Write);
        if is_spread {
            ledger.spread_all();
        }
        asks.map(|(cpu, access)| ledger.ask(id, cpu, access, 0))
    }

    #[test]
    fn writers_queue_for_a_line_and_readers_delay_them_a_little() {
        let asks = [
            (0, Write),
            (1, Write),
            (2, Write),
            (3, Read),
            (4, Read),
            (5, Write),
        ];
        let expected = [None, Some(100), Some(200), Some(300), Some(305), Some(310)];
        assert_eq!(arrivals(false, asks), expected);
    }

    #[test]
    fn a_move_between_nodes_takes_longer() {
        assert_eq!(arrivals(false, [(255, Read)]), [Some(200)]);
        assert_eq!(
            arrivals(false, [(255, Write), (1, Write)]),
            [Some(200), Some(400)]
        );
    }

    #[test]
    fn a_spread_line_is_free_to_read_until_it_is_written() {
        let asks = [(255, Read), (1, Write), (2, Read)];
        assert_eq!(arrivals(true, asks), [Some(0), Some(100), Some(200)]);
    }

    #[test]
    fn an_access_may_straddle_lines() {
        assert_eq!(lines_of(56, 8), 0..=0);
        assert_eq!(lines_of(56, 9), 0..=1);
    }
}
