//! Which CPUs have a copy of each cache line, and what an access has to wait for.
//!
//! Caches never fill, so a CPU keeps its copy until another writes the line.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use foldhash::fast::FixedState;
use nearside_sync::lines::Access;

pub(crate) const LINE: usize = 64;
pub(crate) const MOST_CPUS: usize = 256;
/// The assumed time to bring a line from another cache or from memory.
pub(crate) const MOVE_NANOS: u64 = 100;

/// Stands for a line from its first access until its block is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LineId(pub(crate) u32);

#[derive(Clone, Copy, Default, PartialEq)]
struct Cpus([u64; MOST_CPUS / 64]);

impl Cpus {
    fn with(mut self, cpu: usize) -> Self {
        self.0[cpu / 64] |= 1 << (cpu % 64);
        self
    }
}

#[derive(Default)]
struct Line {
    holders: Cpus,
    /// When the last of the writers that have asked for it will have it.
    promised_until: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    ids: HashMap<usize, LineId, FixedState>,
    lines: Vec<Line>,
}

/// The numbers of the lines that hold `bytes` from `address`. There is at least one byte.
pub(crate) fn lines_of(address: usize, bytes: usize) -> RangeInclusive<usize> {
    address / LINE..=(address + bytes - 1) / LINE
}

impl Ledger {
    pub(crate) fn id(&mut self, number: usize) -> LineId {
        *self.ids.entry(number).or_insert_with(|| {
            let id = self.lines.len().try_into().expect("lines fit in 32 bits");
            self.lines.push(Line::default());
            LineId(id)
        })
    }

    /// Makes the next access to this line the first of a new one.
    pub(crate) fn forget(&mut self, number: usize) {
        self.ids.remove(&number);
    }

    /// When the line will arrive, or `None` if `cpu` can use it now. Writers get it one after
    /// another, and readers all at once after them.
    pub(crate) fn ask(&mut self, id: LineId, cpu: usize, access: Access, now: u64) -> Option<u64> {
        let line = &mut self.lines[id.0 as usize];
        let enough = match access {
            Access::Read => line.holders.with(cpu),
            Access::Write => Cpus::default().with(cpu),
        };
        if line.holders == enough {
            return None;
        }
        let arrival = now.max(line.promised_until) + MOVE_NANOS;
        if access == Access::Write {
            line.promised_until = arrival;
        }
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
        let mut ledger = Ledger::default();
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
        let mut ledger = Ledger::default();
        let old = ledger.id(7);
        ledger.receive(old, 0, Write);
        ledger.forget(7);
        let new = ledger.id(7);
        assert_ne!(old, new);
        assert!(!ledger.receive(new, 1, Write));
    }

    #[test]
    fn writers_queue_for_a_line_and_readers_do_not() {
        let mut ledger = Ledger::default();
        let id = ledger.id(0);
        ledger.receive(id, 0, Write);
        let asks = [(0, Write), (1, Write), (2, Write), (3, Read), (4, Read)];
        let arrivals = asks.map(|(cpu, access)| ledger.ask(id, cpu, access, 0));
        let moves = [None, Some(1), Some(2), Some(3), Some(3)];
        assert_eq!(arrivals, moves.map(|it| it.map(|it| it * MOVE_NANOS)));
    }

    #[test]
    fn an_access_may_straddle_lines() {
        assert_eq!(lines_of(56, 8), 0..=0);
        assert_eq!(lines_of(56, 9), 0..=1);
    }
}
