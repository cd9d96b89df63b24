//! The state that a `Transactions` shares with its transactions and snapshots.
//!
//! A transaction ends in four steps: its outcome goes to the journal, if commits are synced; its
//! status goes to the log; it leaves the running set; and its waiters are woken. The third is the
//! moment at which it becomes visible.
//!
//! # Invariants
//! - Seen or seeing: a waiter enlists, then synchronises with the running set, then looks again.
//!   Either it sees the ending, or whoever ended the transaction sees it enlisted.
//! - Covered or replayed: a commit whose record lies below a stored redo point is durable before
//!   it is visible. The registry sees to that for prepared transactions. Any other looks at the
//!   redo point after setting its status, and makes a checkpoint if it has been passed.
//! - Flushed before stored: the user's log is durable up to a stored redo point. Otherwise a crash
//!   could shorten it, and later records would lie below that point and never be replayed.
//!
//! Models: `a_waiter_is_always_woken`, `txn_durable`.

use std::collections::BTreeMap;
use std::sync::Arc;

use nearside_sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use nearside_sync::{Mutex, WaitQueue, unmodelled};

use crate::disk::{Record, Tree};
use crate::error::Error;
use crate::group::Group;
use crate::holds::{Handle, Hold};
use crate::ids::Ids;
use crate::log::CommitLog;
use crate::registry::Registry;
use crate::running::{HasRunning, Outcome, Running};
use crate::status::Status;

const QUEUES: usize = if cfg!(loom) { 2 } else { 64 };

/// Runs a job on a thread that may block.
pub(crate) type Spawner = Box<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;

pub(crate) struct Engine {
    pub(crate) running: Running,
    pub(crate) log: CommitLog,
    pub(crate) registry: Registry,
    pub(crate) group: Arc<Group<Request, Result<(), Error>>>,
    pub(crate) spawner: Option<Spawner>,
    /// No other engine of this process has had it, whereas addresses are used again.
    pub(crate) serial: u64,
    ids: Ids,
    /// By id. Ending a transaction that nobody waits for is one read of a line that is seldom
    /// written.
    waiters: Box<[WaitQueue; QUEUES]>,
    /// The highest redo point that a checkpoint has set out to store.
    redo: AtomicU64,
    /// The ids whose outcome is left to the next start, with the cause.
    undecided: Mutex<BTreeMap<u64, String>>,
    has_undecided: AtomicBool,
}

/// A record on its way to the journal.
pub(crate) struct Request {
    pub(crate) record: Record,
    /// Whether it decides a transaction that is in the registry.
    pub(crate) is_prepared: bool,
}

// SAFETY: the set is a field, which is never replaced.
unsafe impl HasRunning for Engine {
    #[inline]
    fn running(&self) -> &Running {
        &self.running
    }
}

impl Engine {
    /// Every id below the log's reserved ones has its page, and has ended or is `in_doubt`.
    pub(crate) fn new(log: CommitLog, in_doubt: &[Tree], spawner: Option<Spawner>) -> Self {
        static ENGINES: unmodelled::AtomicU64 = unmodelled::AtomicU64::new(0);
        let control = log.control();
        let registry = Registry::new(control.redo);
        for tree in in_doubt {
            registry.insert(tree[0], (tree.len() > 1).then(|| tree[1..].to_vec().into()));
            registry.release(tree[0]);
        }
        Self {
            running: Running::new(control.reserved, in_doubt),
            log,
            registry,
            group: Arc::default(),
            spawner,
            serial: ENGINES.fetch_add(1, Ordering::Relaxed),
            ids: Ids::new(control.reserved),
            waiters: Box::new(std::array::from_fn(|_| WaitQueue::new())),
            redo: AtomicU64::new(control.redo),
            undecided: Mutex::default(),
            has_undecided: AtomicBool::new(false),
        }
    }

    /// Whether `id` had committed, given its outcome at some moment.
    #[inline]
    pub(crate) fn had_committed(&self, id: u64, outcome: Outcome) -> Result<bool, Error> {
        match outcome {
            Outcome::Open => Ok(false),
            // An abort whose page could not be reached has left no status.
            Outcome::Logged => Ok(self.log.status(id)? == Status::Committed),
            _ => (self.log.check_kept(id)).map(|()| outcome == Outcome::Committed),
        }
    }

    #[inline]
    pub(crate) fn waiters(&self, id: u64) -> &WaitQueue {
        &self.waiters[id as usize % QUEUES]
    }

    /// Wakes those who wait for `id`, which the caller has ended.
    #[inline]
    pub(crate) fn wake(&self, id: u64) {
        if self.waiters(id).has_waiters() {
            self.waiters(id).wake(id);
        }
    }

    /// Leaves `ids` running until the next start. The caller then wakes their waiters.
    #[cold]
    pub(crate) fn leave_undecided(&self, ids: &[u64], cause: &str) {
        (self.undecided.lock()).extend(ids.iter().map(|&id| (id, cause.to_owned())));
        self.has_undecided.store(true, Ordering::Relaxed);
    }

    /// Makes the commit at `lsn`, whose status has been set, durable if a redo point has passed it.
    #[inline]
    pub(crate) fn catch_up(&self, lsn: u64) -> Result<(), Error> {
        if lsn == 0 || !(cfg!(loom) || self.log.is_on_disk()) {
            return Ok(());
        }
        // ORDERING: pairs with the fence in `checkpoint_with_lsn`. Either that checkpoint finds
        // our status, or we find its redo point.
        // UNCAUGHT(fence): loom's stand-in for the status's `SeqCst` write orders other words too.
        fence(Ordering::SeqCst);
        match lsn <= self.redo.load(Ordering::Relaxed) {
            true => self.checkpoint(),
            false => Ok(()),
        }
    }

    pub(crate) fn checkpoint(&self) -> Result<(), Error> {
        self.checkpoint_and_store(0, false)
    }

    pub(crate) fn checkpoint_with_lsn(&self, end: u64) -> Result<u64, Error> {
        self.log.check_process()?;
        let stored = self.log.control().redo;
        // An earlier redo point stays safe.
        let redo = self.registry.redo_point(end).max(stored.min(end));
        if redo > stored {
            self.log.flush_write_ahead(redo)?;
        }
        self.redo.fetch_max(redo, Ordering::Relaxed);
        // ORDERING: pairs with the fence in `catch_up`.
        fence(Ordering::SeqCst);
        self.checkpoint_and_store(redo, false).map(|()| redo)
    }

    /// Makes a checkpoint, and with it raises the redo point.
    fn checkpoint_and_store(&self, redo: u64, is_closing: bool) -> Result<(), Error> {
        self.log.check_process()?;
        let (settled, next_id) = self.running.bounds();
        self.log.checkpoint_with(
            |records| self.registry.carry(records),
            |control| {
                control.settled = control.settled.max(settled);
                control.redo = control.redo.max(redo);
                if is_closing {
                    control.reserved = next_id;
                }
            },
        )
    }
}

impl Drop for Engine {
    /// No transaction can begin any more, so the ids that were not used can be given back.
    fn drop(&mut self) {
        if self.log.is_on_disk() && !(cfg!(loom) && std::thread::panicking()) {
            _ = self.checkpoint_and_store(0, true);
        }
    }
}

impl Handle<'_, Engine> {
    /// Hands out an id, which is running from now on.
    #[inline(always)]
    pub(crate) fn begin(&self) -> Result<(u64, Hold<Engine>), Error> {
        let Engine { ids, log, .. } = self.get();
        self.begin_with(|end| {
            ids.prepare(end, |ids, block| {
                let grew = log.reserve(ids.end, block)?;
                log.extend_over(ids).map(|()| grew)
            })
        })
    }

    pub(crate) fn status(&self, id: u64) -> Result<Status, Error> {
        match self.outcome(id) {
            None => Err(Error::NotBegun { id }),
            Some(Outcome::Open) => Ok(Status::InProgress),
            Some(outcome) if self.get().had_committed(id, outcome)? => Ok(Status::Committed),
            Some(_) => Ok(Status::Aborted),
        }
    }

    /// How `id` has ended, unless it is running. In that case, whoever ends it sees what the caller
    /// has written (Seen or seeing).
    pub(crate) fn ending(&self, id: u64) -> Option<Result<Status, Error>> {
        let engine = self.get();
        self.synchronise();
        match self.status(id) {
            Ok(Status::InProgress) if engine.has_undecided.load(Ordering::Relaxed) => {
                let cause = engine.undecided.lock().get(&id)?.clone();
                Some(Err(Error::Undecided { id, cause }))
            }
            Ok(Status::InProgress) => None,
            ended => Some(ended),
        }
    }
}
