//! Putting a log together from its settings, and from what its files say.

use std::io;
use std::path::Path;
use std::sync::Arc;

use nearside_numa::Placement;
use nearside_slru::{MemoryStore, PageStore, WordPool};
use nearside_sync::Mutex;
use nearside_sync::atomic::AtomicU64;

use super::CommitLog;
use super::store::{Backing, Contained, Store, contain};
use super::trees::Trees;
use crate::disk::{Control, Kind, Opened, Tree, directory, has_pages};
use crate::error::Error;
use crate::group::Group;
use crate::status::{LAST_ID, PAGE_BYTES};

pub(super) type Hook = Box<dyn Fn(u64) -> io::Result<()> + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) frames: usize,
    pub(crate) placement: Placement,
    pub(crate) write_ahead: Option<Hook>,
    pub(crate) store: Option<Box<dyn PageStore>>,
    pub(crate) may_lose_commits: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frames: if cfg!(loom) { 4 } else { 128 },
            placement: Placement::Interleaved,
            write_ahead: None,
            store: None,
            may_lose_commits: false,
        }
    }
}

impl Settings {
    pub(crate) fn in_memory(mut self, kind: Kind) -> Result<CommitLog, Error> {
        let pages = match self.take_store() {
            Some(store) if has_pages(&store)? => return Err(Error::StoreNotEmpty),
            Some(store) => store,
            None => Box::new(MemoryStore::new()),
        };
        self.assemble(Backing::Plain(pages), Control::new(kind))
    }

    /// Also returns the trees that the journal says were prepared.
    pub(crate) fn open(mut self, path: &Path, kind: Kind) -> Result<(CommitLog, Vec<Tree>), Error> {
        let opened = directory::open(path, kind, self.take_store())?;
        let (mut log, prepared) = self.resume(opened)?;
        log.directory = Some(path.to_owned());
        Ok((log, prepared))
    }

    /// Like `open`, for files that are open already.
    pub(crate) fn resume(self, opened: Opened) -> Result<(CommitLog, Vec<Tree>), Error> {
        let control = opened.control;
        let mut log = self.assemble(Backing::Disk(opened.disk), control)?;
        // Writing a later page of its segment could make a lost one read as zeros (Never anew).
        if control.paged > control.oldest {
            log.recorded(control.paged - 1)?;
        }
        let prepared = log.redo(&opened.records)?;
        // The user may give the ids of an uncommitted tree to another, so its record must go.
        if control.kind == Kind::Bare {
            log.checkpoint()?;
            log.checkpoints_on_drop = true;
        }
        Ok((log, prepared))
    }

    pub(crate) fn open_read_only(mut self, path: &Path) -> Result<CommitLog, Error> {
        let viewed = directory::view(path, self.take_store())?;
        let control = viewed.control.unwrap_or(Control::new(Kind::Bare));
        let mut log = self.assemble(Backing::Plain(viewed.pages), control)?;
        (log.writable, log.directory) = (false, Some(path.to_owned()));
        if viewed.is_pg_xact {
            log.largest = u32::MAX.into();
        }
        Ok(log)
    }

    fn take_store(&mut self) -> Option<Box<dyn PageStore>> {
        Some(Box::new(Contained::new(self.store.take()?)))
    }

    fn assemble(self, backing: Backing, control: Control) -> Result<CommitLog, Error> {
        let disk = match &backing {
            Backing::Disk(disk) => Some(disk.clone()),
            Backing::Plain(_) => None,
        };
        let syncs_commits = disk.is_some() && self.write_ahead.is_none() && !self.may_lose_commits;
        let mut pool = WordPool::builder()
            .frames(self.frames)
            .page_size(PAGE_BYTES)
            .placement(self.placement);
        let write_ahead = self.write_ahead.map(Arc::new);
        if let Some(flush) = write_ahead.clone() {
            pool = pool.before_write(move |_, lsn| match lsn {
                0 => Ok(()),
                _ => contain("the write-ahead hook", || flush(lsn)),
            });
        }
        let trees = Trees::new(disk.filter(|_| !syncs_commits));
        Ok(CommitLog {
            pool: pool.build(Store { backing, trees })?,
            oldest: AtomicU64::new(control.oldest),
            largest: LAST_ID,
            writable: true,
            checkpoints_on_drop: false,
            syncs_commits,
            write_ahead,
            group: Group::new(),
            directory: None,
            control: Mutex::new(control),
            upkeep: Mutex::new(()),
            extending: Mutex::new(()),
        })
    }
}
