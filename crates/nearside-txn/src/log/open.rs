//! Opening a log: telling what a directory holds, and starting a log in one that holds none.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nearside_slru::{MemoryStore, PageStore, WordPool};
use nearside_sync::Mutex;
use nearside_sync::atomic::AtomicU64;

use super::CommitLog;
use super::control::{Control, Kind};
use super::journal::Journal;
use super::status::{LAST_ID, PAGE_BYTES};
use super::store::{Access, Store, segments, sync_segments};
use super::trees::Trees;
use crate::Error;

type Hook = Box<dyn Fn(u64) -> io::Result<()> + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) frames: usize,
    pub(crate) write_ahead: Option<Hook>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frames: if cfg!(loom) { 4 } else { 128 },
            write_ahead: None,
        }
    }
}

/// Files are opened later, when the working directory may have changed.
fn absolute(directory: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(directory).map_err(Error::at(directory))
}

fn wrong(directory: &Path, problem: &'static str) -> Error {
    Error::WrongDirectory {
        path: directory.to_owned(),
        problem,
    }
}

fn has_pages(directory: &Path, access: Access) -> Result<bool, Error> {
    let pages = segments(directory, access)?.pages(PAGE_BYTES);
    Ok(!pages.map_err(Error::at(directory))?.is_empty())
}

/// Whether there are segments with names of either length.
fn has_segments(directory: &Path) -> Result<bool, Error> {
    Ok(has_pages(directory, Access::ReadLong)? || has_pages(directory, Access::ReadShort)?)
}

/// Reads the control file, or makes the files of a new log: first that one, then the journal.
fn read_or_start(directory: &Path, kind: Kind, journal: &mut Journal) -> Result<Control, Error> {
    let new = Control::new(kind);
    let control = match Control::read(directory)? {
        Some(control) => control,
        None if journal.exists() || has_segments(directory)? => {
            let problem = "it has a log without a nearside.control file; either that file is \
                           lost, or the log is PostgreSQL's and can only be opened read-only";
            return Err(wrong(directory, problem));
        }
        None => new.write(directory).map(|()| new)?,
    };
    if control.kind != kind {
        let problem = match control.kind {
            Kind::Bare => "it holds a bare CommitLog, which does not know the ids in use",
            Kind::Transactions => "it belongs to Transactions, so a CommitLog can only read it",
        };
        return Err(wrong(directory, problem));
    }
    if control == new && !journal.exists() && !has_segments(directory)? {
        journal.rewrite(&[])?;
    }
    Ok(control)
}

impl Settings {
    pub(crate) fn in_memory(self, kind: Kind) -> Result<CommitLog, Error> {
        self.assemble(Box::new(MemoryStore::new()), None, Control::new(kind))
    }

    pub(crate) fn open(self, directory: &Path, kind: Kind) -> Result<CommitLog, Error> {
        let directory = absolute(directory)?;
        let pages = segments(&directory, Access::Write)?;
        let mut journal = Journal::new(&directory);
        let control = read_or_start(&directory, kind, &mut journal)?;
        let trees = journal.trees()?;
        sync_segments(&directory)?;
        let log = CommitLog {
            directory: Some(directory),
            ..self.assemble(pages, Some(journal), control)?
        };
        // Writing a later page of its segment would make a lost one read as zeros (L3).
        if control.paged > control.oldest {
            log.recorded(control.paged - 1)?;
        }
        log.repair_trees(trees)?;
        Ok(log)
    }

    pub(crate) fn open_read_only(self, directory: &Path) -> Result<CommitLog, Error> {
        let directory = absolute(directory)?;
        let control = Control::read(&directory)?;
        let is_pg_xact = control.is_none() && !has_pages(&directory, Access::ReadLong)?;
        let access = if is_pg_xact {
            Access::ReadShort
        } else {
            Access::ReadLong
        };
        let pages = segments(&directory, access)?;
        Ok(CommitLog {
            largest: if is_pg_xact { u32::MAX.into() } else { LAST_ID },
            writable: false,
            directory: Some(directory),
            ..self.assemble(pages, None, control.unwrap_or(Control::new(Kind::Bare)))?
        })
    }

    pub(super) fn assemble(
        self,
        pages: Box<dyn PageStore>,
        journal: Option<Journal>,
        control: Control,
    ) -> Result<CommitLog, Error> {
        let mut pool = WordPool::builder()
            .frames(self.frames)
            .page_size(PAGE_BYTES);
        if let Some(flush) = self.write_ahead {
            pool = pool.before_write(move |_, lsn| match lsn {
                0 => Ok(()),
                // Unwinding could leave a commit decided in the log and aborted in memory.
                _ => {
                    let mut flushed = None;
                    nearside_rcu::raw::contain(|| flushed = Some(flush(lsn)));
                    flushed
                        .unwrap_or_else(|| Err(io::Error::other("the write-ahead hook panicked")))
                }
            });
        }
        let trees = Arc::new(Trees::new(journal));
        Ok(CommitLog {
            pool: pool.build(Store { pages, trees })?,
            oldest: AtomicU64::new(control.oldest),
            largest: LAST_ID,
            writable: true,
            directory: None,
            control: Mutex::new(control),
            upkeep: Mutex::new(()),
        })
    }
}
