//! What the threads do. Each operation checks its answer, so that a hit is known to be one.

mod cache;
mod controls;
mod map;
mod pool;
mod rcu;
mod txn;

use foldhash::fast::FixedState;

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
    pub(crate) warm_up: usize,
    pub(crate) measured: usize,
}

const fn length(warm_up: usize, measured: usize) -> Length {
    Length { warm_up, measured }
}

const SHORT: Length = length(64, 256);
/// A thread reclaims once in 2,048 retirements, and reuses memory from its second time on.
const RECLAIMING: Length = length(4096, 2048);

pub(crate) type Operation = Box<dyn Fn(&mut Caller)>;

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
        ("ReplicatedMap", map::REPLICATED),
        ("Cache", cache::CACHE),
        ("Pool", pool::BYTES),
        ("WordPool", pool::WORDS),
        ("CommitLog", txn::LOG),
        ("Transactions", txn::TRANSACTIONS),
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

    /// A number that no thread has had. The threads' numbers interleave, from zero.
    fn fresh(&mut self) -> u64 {
        self.next += self.threads as u64;
        self.next - self.threads as u64
    }
}

/// Makes an [`Operation`] of a structure and what is done to it.
fn on<T: 'static>(structure: T, operation: impl Fn(&T, &mut Caller) + 'static) -> Operation {
    Box::new(move |caller| operation(&structure, caller))
}
