//! The state that a `Transactions` shares with its transactions and snapshots.

use nearside_sync::atomic::Ordering;
use nearside_sync::unmodelled::AtomicU64;

use crate::holds::Handle;
use crate::ids::Ids;
use crate::log::CommitLog;
use crate::running::{Fate, HasRunning, Running, Set};
use crate::waiters::Waiters;
use crate::{Error, Status};

pub(crate) struct Engine {
    pub(crate) running: Running,
    pub(crate) log: CommitLog,
    pub(crate) waiters: Waiters,
    pub(crate) ids: Ids,
    /// No other engine of this process has had it, whereas addresses are used again.
    pub(crate) serial: u64,
}

// SAFETY: the set is a field, which is never replaced.
unsafe impl HasRunning for Engine {
    #[inline(always)]
    fn running(&self) -> &Running {
        &self.running
    }
}

impl Engine {
    /// Every id below `next_id` has ended, and has its page in `log`.
    pub(crate) fn new(log: CommitLog, next_id: u64) -> Self {
        static ENGINES: AtomicU64 = AtomicU64::new(0);
        Self {
            running: Running::new(next_id),
            log,
            waiters: Waiters::new(),
            ids: Ids::new(next_id),
            serial: ENGINES.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Whether `id` had committed, given its fate at some moment.
    #[inline(always)]
    pub(crate) fn had_committed(&self, id: u64, fate: Fate) -> Result<bool, Error> {
        match fate {
            Fate::Open => Ok(false),
            // An abort whose page could not be reached has left no status.
            Fate::Logged => Ok(self.log.status(id)? == Status::Committed),
            _ => self.log.check_kept(id).map(|()| fate == Fate::Committed),
        }
    }

    pub(crate) fn status(&self, id: u64) -> Result<Status, Error> {
        match self.running.fate(id) {
            None => Err(Error::NotBegun { id }),
            Some(Fate::Open) => Ok(Status::InProgress),
            Some(fate) if self.had_committed(id, fate)? => Ok(Status::Committed),
            Some(_) => Ok(Status::Aborted),
        }
    }

    pub(crate) fn checkpoint(&self) -> Result<(), Error> {
        self.checkpoint_and_reserve(None)
    }

    /// Makes a checkpoint, and with it moves the end of the reserved ids if one is given.
    fn checkpoint_and_reserve(&self, reserved: Option<u64>) -> Result<(), Error> {
        let (settled, paged) = (self.running.first_open(), self.ids.ready());
        self.log.checkpoint_then(|control| {
            control.settled = control.settled.max(settled);
            control.paged = control.paged.max(paged);
            control.reserved = reserved.unwrap_or(control.reserved);
        })
    }
}

impl Drop for Engine {
    /// Nothing is running, so the ids that were not used can be given back.
    fn drop(&mut self) {
        if self.log.is_on_disk() && !std::thread::panicking() {
            _ = self.checkpoint_and_reserve(Some(self.running.next_id()));
        }
    }
}

/// Hands out an id, which is running from now on.
#[inline(always)]
pub(crate) fn begin(handle: &Handle<'_, Engine>) -> Result<u64, Error> {
    let engine = handle.get();
    Set::of(handle).begin(|end| engine.ids.prepare(&engine.log, end))
}
