//! The bounded set of open segment files.
//!
//! # Invariants
//! - O1: a file with unsynced writes stays open until it is synced or removed. A descriptor that
//!   is opened later might never hear of a failure to write them.
//! - O2: a file leaves the set only while nobody uses it, so every write lands on a file that the
//!   next sync finds.
//! - O3: no system call is made under a set's lock.
//! - O4: a failed sync is recorded before the file's next sync can begin, and is never forgotten.
//!
//! Models: `slru_files`, which puts its own `File` in the parent module.

use std::io;
use std::path::{Path, PathBuf};

use nearside_sync::atomic::{AtomicBool, Ordering};
use nearside_sync::unmodelled::OnceLock;
use nearside_sync::{Arc, CachePadded, Mutex};

use super::File;
use crate::hash::Spread;

/// The fewest files in a set, unless fewer are allowed in all. A set has under twice as many.
const WAYS: usize = 8;

/// An error together with the file that it concerns.
#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", path.display())]
struct FileError {
    path: PathBuf,
    source: io::Error,
}

/// Adds `path` to an error, and keeps its kind.
pub(super) fn at(path: &Path, source: io::Error) -> io::Error {
    let path = path.into();
    io::Error::new(source.kind(), FileError { path, source })
}

/// A file or directory, and whether it has changes to sync.
pub(super) struct Handle {
    pub(super) file: File,
    pub(super) path: PathBuf,
    unsynced: AtomicBool,
    /// Whether the directory has been marked since this file was opened.
    name_is_covered: AtomicBool,
    /// Held during a sync, so that a thread that finds nothing to sync has waited for it.
    syncing: Mutex<()>,
}

impl Handle {
    pub(super) fn new(file: File, path: PathBuf) -> Self {
        Self {
            file,
            path,
            unsynced: AtomicBool::new(false),
            name_is_covered: AtomicBool::new(false),
            syncing: Mutex::new(()),
        }
    }

    /// Call this after a change.
    pub(super) fn mark_unsynced(&self) {
        // ORDERING: Release pairs with the swap in `OpenFiles::sync`, which then covers the change.
        self.unsynced.swap(true, Ordering::Release);
    }

    /// Call this after a write. The first also marks the directory: the file may have been made
    /// just now, by any thread, or by a process that was killed before it could sync the name.
    pub(super) fn mark_written(&self, directory: &Self) {
        // ORDERING: Acquire pairs with the Release below, so a sync after this write sees the mark.
        if !self.name_is_covered.load(Ordering::Acquire) {
            directory.mark_unsynced();
            self.name_is_covered.store(true, Ordering::Release);
        }
        self.mark_unsynced();
    }

    pub(super) fn is_unsynced(&self) -> bool {
        self.unsynced.load(Ordering::Relaxed)
    }
}

struct Entry {
    segment: u64,
    last_use: u64,
    handle: Arc<Handle>,
}

#[derive(Default)]
struct Set {
    entries: Vec<Entry>,
    clock: u64,
}

impl Set {
    #[inline]
    fn get(&mut self, segment: u64) -> Option<Arc<Handle>> {
        self.clock += 1;
        let entry = self.entries.iter_mut().find(|e| e.segment == segment)?;
        entry.last_use = self.clock;
        Some(entry.handle.clone())
    }

    /// The entry to close: one that nobody uses, synced if possible, and used least recently.
    fn victim(&mut self) -> Option<usize> {
        // `get_mut` synchronises with the last user's drop, so we see the mark of its write.
        let idle = self
            .entries
            .iter_mut()
            .enumerate()
            .filter_map(|(at, entry)| {
                let unsynced = Arc::get_mut(&mut entry.handle)?.is_unsynced();
                Some((unsynced, entry.last_use, at))
            });
        idle.min().map(|(_, _, at)| at)
    }
}

/// A set-associative cache of open files, so that I/O on different segments shares no lock.
pub(super) struct OpenFiles {
    sets: Box<[CachePadded<Mutex<Set>>]>,
    spread: Spread,
    ways: usize,
    /// The kind and message of the first sync that failed.
    failed_sync: OnceLock<(io::ErrorKind, String)>,
}

impl OpenFiles {
    pub(super) fn new(limit: usize) -> Self {
        // No process may open more than this, and the sets are allocated now.
        let limit = limit.min(1 << 20);
        let sets = 1 << (limit / WAYS).max(1).ilog2();
        Self {
            sets: (0..sets).map(|_| CachePadded::default()).collect(),
            spread: Spread::new(sets),
            ways: limit / sets,
            failed_sync: OnceLock::new(),
        }
    }

    /// Returns the segment's file, calling `open` unless it is open. When every file of a set is
    /// in use the set grows, by one file for each thread at most, until the next is opened.
    #[inline]
    pub(super) fn get(
        &self,
        segment: u64,
        open: impl FnOnce() -> io::Result<Handle>,
    ) -> io::Result<Arc<Handle>> {
        let set = &self.sets[self.spread.place(segment)];
        if let Some(handle) = set.lock().get(segment) {
            return Ok(handle);
        }
        let handle = Arc::new(open()?);
        loop {
            let mut set = set.lock();
            if let Some(opened_meanwhile) = set.get(segment) {
                return Ok(opened_meanwhile);
            }
            let is_full = set.entries.len() >= self.ways;
            let Some(at) = is_full.then(|| set.victim()).flatten() else {
                let last_use = set.clock;
                set.entries.push(Entry {
                    segment,
                    last_use,
                    handle: handle.clone(),
                });
                return Ok(handle);
            };
            let victim = set.entries[at].handle.clone();
            if !victim.is_unsynced() {
                set.entries.swap_remove(at);
            }
            drop(set);
            // A failure concerns other pages than the caller's. The next `sync_all` reports it.
            self.sync(&victim, File::sync_data);
        }
    }

    /// Closes the file of a segment that has been removed, synced or not.
    pub(super) fn close(&self, segment: u64) {
        let mut set = self.sets[self.spread.place(segment)].lock();
        let at = set.entries.iter().position(|e| e.segment == segment);
        let _closed_after_the_lock = at.map(|at| set.entries.swap_remove(at));
        drop(set);
    }

    /// Syncs every file that has changed, then the directory if it has.
    pub(super) fn sync_all(&self, directory: &Handle) -> io::Result<()> {
        for set in &self.sets {
            let handles: Vec<_> = set
                .lock()
                .entries
                .iter()
                .map(|e| e.handle.clone())
                .collect();
            for handle in handles {
                self.sync(&handle, File::sync_data);
            }
        }
        self.sync_directory(directory)
    }

    /// Syncs the directory if it has changed. Fails if any sync ever has.
    pub(super) fn sync_directory(&self, directory: &Handle) -> io::Result<()> {
        self.sync(directory, File::sync_all);
        match self.failed_sync.get() {
            Some((kind, message)) => Err(io::Error::new(*kind, message.clone())),
            None => Ok(()),
        }
    }

    fn sync(&self, handle: &Handle, sync: fn(&File) -> io::Result<()>) {
        let _turn = handle.syncing.lock();
        // ORDERING: Acquire pairs with `Handle::mark_unsynced`.
        if handle.unsynced.swap(false, Ordering::Acquire)
            && let Err(error) = sync(&handle.file)
        {
            self.failed_sync
                .get_or_init(|| (error.kind(), at(&handle.path, error).to_string()));
        }
    }
}
