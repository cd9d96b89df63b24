//! What the threads do. Each operation checks its answer, so that a hit is known to be one.

mod cache;
mod controls;
mod map;
mod peers;
mod pool;
mod rcu;
mod txn;

use std::time::Duration;

use foldhash::fast::FixedState;

use crate::Error;

pub(crate) const MOST_THREADS: usize = 256;
/// The pause after a structure is built, in which it can notice that the writing has stopped.
pub(crate) const SETTLING: Duration = Duration::from_millis(20);

/// The default hasher, without its random seed, so that runs repeat.
const HASHER: FixedState = FixedState::with_seed(0);

/// What the tests ask of a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// A warm read: it writes no shared line.
    WritesNothing,
    /// A uniform map or cache workload: no line takes more than 2% of its shared writes.
    Spreads,
    /// A control, which breaks both promises.
    Contends,
    /// It is only reported.
    Reported,
}

/// Operations for each thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Length {
    warm_up: usize,
    measured: usize,
    /// How long a thread sleeps before each.
    pub(crate) pause: Duration,
}

const fn length(warm_up: usize, measured: usize) -> Length {
    Length {
        warm_up,
        measured,
        pause: Duration::ZERO,
    }
}

impl Length {
    /// The operations of all threads in the warm-up, and after it. Few threads make as many as 64
    /// would, so that they too reach a steady state.
    pub(crate) fn in_all(self, threads: usize) -> (usize, usize) {
        (
            self.warm_up * threads.max(64),
            self.measured * threads.max(64),
        )
    }
}

const SHORT: Length = length(64, 256);
/// Long enough for a thread to reclaim, and to reuse the memory.
const RECLAIMING: Length = length(4096, 2048);

pub(crate) type Operation = Box<dyn Fn(&mut Caller) + Sync>;

/// One operation on one structure, which every thread repeats.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The type.
    pub structure: &'static str,
    /// What is done to it.
    pub operation: &'static str,
    /// What the tests ask of it.
    pub promise: Promise,
    pub(crate) length: Length,
    /// Builds the structure, on the first modelled thread.
    pub(crate) set_up: fn() -> Operation,
}

impl Workload {
    /// The name that filters match.
    pub fn name(&self) -> String {
        format!("{} {}", self.structure, self.operation)
    }

    /// Whether its throughput means anything. It does not if its threads sleep.
    pub(crate) fn has_rate(&self) -> bool {
        self.length.pause.is_zero()
    }
}

/// A workload without its structure's name.
type Row = (&'static str, Promise, Length, fn() -> Operation);

/// Every workload.
pub fn workloads() -> impl Iterator<Item = Workload> {
    let structures: [(_, &[Row]); _] = [
        ("Rcu", rcu::PLAIN),
        ("ReplicatedRcu", rcu::REPLICATED),
        ("HashMap", map::HASH_MAP),
        ("HashSet", map::HASH_SET),
        ("WordMap", map::WORD_MAP),
        ("LockMap", map::LOCK_MAP),
        ("ReplicatedMap", map::REPLICATED),
        ("Cache", cache::CACHE),
        ("Pool", pool::BYTES),
        ("WordPool", pool::WORDS),
        ("CommitLog", txn::LOG),
        ("Transactions", txn::TRANSACTIONS),
        ("sharded locks", peers::SHARDED),
        ("control", controls::CONTROLS),
    ];
    structures.into_iter().flat_map(|(structure, rows)| {
        (rows.iter()).map(move |&(operation, promise, length, set_up)| Workload {
            structure,
            operation,
            promise,
            length,
            set_up,
        })
    })
}

/// The workloads whose names contain one of `filters`, or all if there is none.
pub(crate) fn select(filters: &[String]) -> Result<Vec<Workload>, Error> {
    let fits =
        |it: &Workload, filter: &String| it.name().to_lowercase().contains(&filter.to_lowercase());
    if let Some(filter) = (filters.iter()).find(|filter| !workloads().any(|it| fits(&it, filter))) {
        return Err(format!(
            "no workload's name contains `{filter}`; `cargo scaling --list` shows them"
        )
        .into());
    }
    let is_wanted = |it: &Workload| filters.iter().any(|filter| fits(it, filter));
    let wanted = workloads().filter(|it| filters.is_empty() || is_wanted(it));
    Ok(wanted.collect())
}

/// One thread's source of keys.
pub(crate) struct Caller {
    thread: usize,
    threads: usize,
    next: u64,
    random: fastrand::Rng,
}

impl Caller {
    pub(crate) fn new(thread: usize, threads: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(thread as u64);
        Self {
            thread,
            threads,
            next: thread as u64,
            random: random.fork(),
        }
    }

    /// A uniform number.
    pub(crate) fn below(&mut self, limit: u64) -> u64 {
        self.random.u64(..limit)
    }

    /// A number below a power of two, by about Zipf's law: each doubling is as likely as the last.
    fn skewed(&mut self, limit: u64) -> u64 {
        let first = 1 << self.random.u32(..limit.ilog2());
        first - 1 + self.below(first)
    }

    /// A number that no thread has had. The threads' numbers interleave, from zero.
    fn fresh(&mut self) -> u64 {
        self.next += self.threads as u64;
        self.next - self.threads as u64
    }
}

/// Makes an [`Operation`] of a structure and what is done to it.
fn on<T: Sync + 'static>(
    structure: T,
    operation: impl Fn(&T, &mut Caller) + Sync + 'static,
) -> Operation {
    Box::new(move |caller| operation(&structure, caller))
}
