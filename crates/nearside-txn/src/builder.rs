//! Settings for opening `Transactions` or a `CommitLog`.

use std::marker::PhantomData;
use std::path::Path;
use std::{fmt, io};

use crate::log::{FIRST_ID, Kind, Settings};
use crate::{CommitLog, Error, Recovery, Transactions};

/// Settings for a [`Transactions`] or a [`CommitLog`], whichever `T` is.
///
/// Its last step fails as the call of the same name on `T` does, or with [`Error::Settings`].
#[must_use]
pub struct Builder<T> {
    settings: Settings,
    builds: PhantomData<fn() -> T>,
}

impl<T> Builder<T> {
    pub(crate) fn new() -> Self {
        Self {
            settings: Settings::default(),
            builds: PhantomData,
        }
    }

    /// Sets how many pages of the log stay in the pool, at least 4. A page takes 8 KiB and covers
    /// 32,768 ids. The default is 128.
    pub fn frames(mut self, frames: usize) -> Self {
        self.settings.frames = frames;
        self
    }

    /// Sets a function that makes your write-ahead log durable up to the position it is given.
    ///
    /// It is called before a page is written, with the highest position that a commit has set on
    /// that page, unless that is 0. If it fails or panics, the page is not written. It runs on
    /// whichever thread makes a checkpoint or needs a frame, so it must not call back into the
    /// log, or take a lock that is held around such a call.
    pub fn write_ahead(
        mut self,
        flush: impl Fn(u64) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.settings.write_ahead = Some(Box::new(flush));
        self
    }
}

impl Builder<Transactions> {
    /// See [`Transactions::in_memory`].
    pub fn in_memory(self) -> Result<Transactions, Error> {
        let log = self.settings.in_memory(Kind::Transactions)?;
        Ok(Transactions::new(log, FIRST_ID))
    }

    /// See [`Transactions::open`].
    pub fn open(self, directory: impl AsRef<Path>) -> Result<Transactions, Error> {
        self.recover(directory)?.finish()
    }

    /// See [`Transactions::recover`].
    pub fn recover(self, directory: impl AsRef<Path>) -> Result<Recovery, Error> {
        let log = self.settings.open(directory.as_ref(), Kind::Transactions)?;
        Ok(Recovery::new(log))
    }
}

impl Builder<CommitLog> {
    /// See [`CommitLog::in_memory`].
    pub fn in_memory(self) -> Result<CommitLog, Error> {
        self.settings.in_memory(Kind::Bare)
    }

    /// See [`CommitLog::open`].
    pub fn open(self, directory: impl AsRef<Path>) -> Result<CommitLog, Error> {
        self.settings.open(directory.as_ref(), Kind::Bare)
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
            .finish()
    }
}
