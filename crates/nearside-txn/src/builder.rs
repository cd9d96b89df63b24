//! The ways to get `Transactions` or a `CommitLog`, and their settings.

use std::marker::PhantomData;
use std::path::Path;
use std::{fmt, io};

use nearside_numa::Placement;
use nearside_slru::PageStore;

use crate::disk::Kind;
use crate::engine::{Engine, Spawner};
use crate::error::Error;
use crate::log::{CommitLog, Settings};
use crate::recovery::Recovery;
use crate::transactions::Transactions;

/// Settings for a [`Transactions`] or a [`CommitLog`], whichever `T` is.
///
/// Its last step fails as the call of the same name on `T` does, or with [`Error::Settings`].
#[must_use]
pub struct Builder<T> {
    pub(crate) settings: Settings,
    pub(crate) spawner: Option<Spawner>,
    builds: PhantomData<fn() -> T>,
}

impl Transactions {
    /// Transactions whose log is kept in memory, at two bits each until it is truncated.
    pub fn in_memory() -> Self {
        let built = Self::builder().in_memory();
        built.expect("the default settings are valid")
    }

    /// Opens the log in `directory`, or starts one there.
    ///
    /// After a kill or a power cut, every commit that had returned is kept, no id is used again,
    /// prepared transactions are [in doubt](Self::in_doubt), and whatever else was running is
    /// aborted. If you have a write-ahead log, use [`recover`](Self::recover) instead.
    ///
    /// # Errors
    ///
    /// Fails if the directory cannot be read or written, is open for writing already, holds
    /// another kind of log, has a file that is damaged or of a newer format, or has lost its
    /// last page.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(directory)
    }

    /// Opens the log in `directory`, or starts one there, so that statuses can be replayed from
    /// your write-ahead log before the rest is aborted.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open).
    pub fn recover(directory: impl AsRef<Path>) -> Result<Recovery, Error> {
        Self::builder().recover(directory)
    }

    /// Settings other than the defaults.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl CommitLog {
    /// Opens the log in `directory`, or starts one there. Its segments have long names, and its
    /// ids go up to 2⁶³ − 1 without wrapping.
    ///
    /// # Errors
    ///
    /// Fails if the directory cannot be read or written, is open for writing already, holds
    /// another kind of log, or has a file that is damaged or of a newer format.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(directory)
    }

    /// Opens a log, or a PostgreSQL `pg_xact` directory, without writing or locking anything.
    ///
    /// For `pg_xact`, ids are the server's raw 32-bit ones. The answers are what is on disk: a
    /// transaction that a crash cut short stays in progress, and a page is not read again while
    /// it is in the pool.
    ///
    /// # Errors
    ///
    /// Fails if the directory cannot be read, or has a file that is damaged or of a newer format, or
    /// is the `pg_xact` of a server whose block size is not 8 KiB.
    pub fn open_read_only(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open_read_only(directory)
    }

    /// A log that is kept in memory.
    pub fn in_memory() -> Self {
        let built = Self::builder().in_memory();
        built.expect("the default settings are valid")
    }

    /// Settings other than the defaults.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl<T> Builder<T> {
    fn new() -> Self {
        Self {
            settings: Settings::default(),
            spawner: None,
            builds: PhantomData,
        }
    }

    /// Sets how many pages of the log stay in the pool, at least 4. A page takes 8 KiB and covers
    /// 32,768 ids. The default is 128.
    pub fn frames(mut self, frames: usize) -> Self {
        self.settings.frames = frames;
        self
    }

    /// Sets the NUMA nodes of the pool of the log's pages. The default is
    /// [`Placement::Interleaved`].
    pub fn placement(mut self, placement: Placement) -> Self {
        self.settings.placement = placement;
        self
    }

    /// Keeps the log's pages, of 8 KiB, in `store`, which must be empty when the log is new.
    ///
    /// A log on disk still keeps its other files in its directory, and must be given the same store
    /// each time. Detecting damage to a page is then up to the store: a read of a torn page must
    /// fail with `InvalidData`, `UnexpectedEof` or `NotFound` for it to be repaired.
    pub fn store(mut self, store: impl PageStore + 'static) -> Self {
        self.settings.store = Some(Box::new(store));
        self
    }

    /// Sets whether a commit returns without waiting for the disk. The default is `false`.
    ///
    /// **A crash then loses any subset of the commits since the last checkpoint**, so a later one
    /// can survive an earlier one that it read from. Each is kept with all of its savepoints or
    /// none. It has no effect in memory, or with a write-ahead hook.
    pub fn may_lose_commits(mut self, may_lose: bool) -> Self {
        self.settings.may_lose_commits = may_lose;
        self
    }

    /// Sets a function that makes your write-ahead log durable up to the position it is given.
    /// Commits then do not wait for the disk: your log makes them durable.
    ///
    /// It is called with each new [redo point](Transactions::checkpoint_with_lsn) before that is
    /// stored.
    ///
    /// It is also called before a page is written, with the highest position that a commit has set
    /// on that page, unless that is 0. If it fails or panics, the page is not written. It runs on
    /// whichever thread makes a checkpoint or needs a frame, so it must not call back into the log,
    /// or take a lock that is held around such a call.
    pub fn write_ahead(
        mut self,
        flush: impl Fn(u64) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.settings.write_ahead = Some(Box::new(flush));
        self
    }
}

impl Builder<Transactions> {
    /// Sets where the syncs of [`commit_async`](crate::Txn::commit_async) and its like run: `spawn`
    /// must have its job called on a thread that may block. By default one of the waiting tasks
    /// runs the sync, and blocks its executor's thread for that long.
    ///
    /// ```
    /// let builder = nearside_txn::Transactions::builder()
    ///     .spawn_blocking(|job| drop(tokio::task::spawn_blocking(job)));
    /// ```
    pub fn spawn_blocking(
        mut self,
        spawn: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static,
    ) -> Self {
        self.spawner = Some(Box::new(spawn));
        self
    }

    /// See [`Transactions::in_memory`].
    pub fn in_memory(self) -> Result<Transactions, Error> {
        let log = self.settings.in_memory(Kind::Transactions)?;
        Ok(Transactions::new(Engine::new(log, &[], None)))
    }

    /// See [`Transactions::open`].
    pub fn open(self, directory: impl AsRef<Path>) -> Result<Transactions, Error> {
        self.recover(directory)?.finish()
    }

    /// See [`Transactions::recover`].
    pub fn recover(self, directory: impl AsRef<Path>) -> Result<Recovery, Error> {
        let (log, prepared) = self.settings.open(directory.as_ref(), Kind::Transactions)?;
        Ok(Recovery::new(log, prepared, self.spawner))
    }
}

impl Builder<CommitLog> {
    /// See [`CommitLog::in_memory`].
    pub fn in_memory(self) -> Result<CommitLog, Error> {
        self.settings.in_memory(Kind::Bare)
    }

    /// See [`CommitLog::open`].
    pub fn open(self, directory: impl AsRef<Path>) -> Result<CommitLog, Error> {
        Ok(self.settings.open(directory.as_ref(), Kind::Bare)?.0)
    }

    /// See [`CommitLog::open_read_only`].
    pub fn open_read_only(self, directory: impl AsRef<Path>) -> Result<CommitLog, Error> {
        self.settings.open_read_only(directory.as_ref())
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("frames", &self.settings.frames)
            .field("write_ahead", &self.settings.write_ahead.is_some())
            .field("placement", &self.settings.placement)
            .field("may_lose_commits", &self.settings.may_lose_commits)
            .finish_non_exhaustive()
    }
}
