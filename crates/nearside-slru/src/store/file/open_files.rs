//! The bounded set of open files, and which files have writes to sync.
//!
//! # Invariants
//! - *Unsynced is remembered*: a file with unsynced writes is open and marked, or is listed as
//!   closed, with an anchor. The anchor lets a descriptor that is opened later hear of a failure
//!   to write them. A file that cannot be anchored is synced before it is closed.
//! - *Closed when idle*: a file leaves the set only while nobody uses it, so every write lands on
//!   a file that the next sync finds.
//! - *A failed sync is final*: it is recorded before the file's next sync can begin, and is never
//!   forgotten.
//!
//! No system call is made under a set's lock. Models: `slru_files`.

#![allow(missing_debug_implementations, reason = "public only for the models")]

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use nearside_sync::atomic::{AtomicBool, Ordering};
use nearside_sync::unmodelled::AtomicUsize;
use nearside_sync::{Arc, CachePadded, Mutex, RwLock};

use super::error::{at, if_found};
use crate::hash::Spread;

/// The fewest files in a set, unless fewer are allowed in all. A set has under twice as many.
const WAYS: usize = 16;
/// How many files a store keeps open however many other stores do.
const OWN_FILES: usize = 128;

/// The files that all stores of the process have open.
static OPEN_IN_PROCESS: AtomicUsize = AtomicUsize::new(0);

/// An open file. Models supply their own.
pub trait Descriptor {
    /// What keeps the kernel's record of a closed file.
    type Anchor;
    /// Makes the file's writes durable.
    fn sync(&self) -> io::Result<()>;
    /// Starts what `sync` will wait for.
    fn start_sync(&self) {}
    /// Makes an anchor, if it can.
    fn anchor(&self) -> Option<Self::Anchor>;
    /// Closes the file. A network file system reports failed writes here.
    fn close(self) -> io::Result<()>;
}

/// One of a store's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileId {
    /// A file of pages.
    Data(u64),
    /// A file of checksums.
    Sums(u64),
    /// The intent log.
    Intents,
}

/// How many files stay open.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// In this store.
    Own(usize),
    /// In all stores of the process together, beyond a few for each.
    Shared(usize),
}

struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        OPEN_IN_PROCESS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// An open file, and whether it has changes to sync.
pub struct Handle<D> {
    /// The file.
    pub file: D,
    pub(super) path: PathBuf,
    unsynced: AtomicBool,
    /// Whether the directory has been marked since this file was opened.
    name_is_covered: AtomicBool,
    /// Held during a sync, so that a thread that finds nothing to sync has waited for it.
    syncing: Mutex<()>,
    _counted: Counted,
}

impl<D> Handle<D> {
    fn is_unsynced(&self) -> bool {
        self.unsynced.load(Ordering::Relaxed)
    }
}

struct Entry<D> {
    id: FileId,
    last_use: u64,
    handle: Arc<Handle<D>>,
}

struct Set<D: Descriptor> {
    entries: Vec<Entry<D>>,
    /// The files that were closed with unsynced writes. Some may be open again.
    closed: BTreeMap<FileId, D::Anchor>,
    clock: u64,
}

impl<D: Descriptor> Set<D> {
    #[inline]
    fn get(&mut self, id: FileId) -> Option<Arc<Handle<D>>> {
        self.clock += 1;
        let entry = self.entries.iter_mut().find(|entry| entry.id == id)?;
        entry.last_use = self.clock;
        Some(entry.handle.clone())
    }

    /// The least recently used entry that nobody uses.
    fn victim(&mut self) -> Option<usize> {
        // `get_mut` synchronises with the last user's drop, so we see the mark of its write.
        let entries = self.entries.iter_mut().enumerate();
        let idle = entries.filter_map(|(at, entry)| {
            Arc::get_mut(&mut entry.handle).map(|_| (entry.last_use, at))
        });
        idle.min().map(|(_, at)| at)
    }
}

/// A set-associative cache of open files, so that I/O on different files shares no lock.
pub struct OpenFiles<D: Descriptor> {
    sets: Box<[CachePadded<Mutex<Set<D>>>]>,
    spread: Spread,
    ways: usize,
    limit: Limit,
    /// Whether the directory may have entries that are not durable.
    names_unsynced: AtomicBool,
    /// Held shared while a file with unsynced writes is closed, until any error is recorded.
    closing: RwLock<()>,
    /// The kind and message of the first sync that failed.
    failure: Mutex<Option<(io::ErrorKind, String)>>,
}

impl<D: Descriptor> OpenFiles<D> {
    /// Makes an empty set.
    pub fn new(limit: Limit) -> Self {
        let most = match limit {
            Limit::Own(most) => most.min(1 << 20),
            Limit::Shared(most) => most.clamp(OWN_FILES, 1 << 14),
        };
        let sets = 1 << (most / WAYS).max(1).ilog2();
        let set = |_| Set {
            entries: Vec::new(),
            closed: BTreeMap::new(),
            clock: 0,
        };
        Self {
            sets: (0..sets).map(set).map(|s| Mutex::new(s).into()).collect(),
            spread: Spread::new(sets),
            ways: most / sets,
            limit,
            names_unsynced: AtomicBool::new(false),
            closing: RwLock::new(()),
            failure: Mutex::new(None),
        }
    }

    #[inline]
    fn set(&self, id: FileId) -> &Mutex<Set<D>> {
        &self.sets[self.spread.place(match id {
            FileId::Data(number) => number,
            FileId::Sums(number) => !number - 1,
            FileId::Intents => u64::MAX,
        })]
    }

    fn is_full(&self, open: usize) -> bool {
        let in_process = || OPEN_IN_PROCESS.load(Ordering::Relaxed);
        let has_own_part = open >= OWN_FILES.div_ceil(self.sets.len());
        open >= self.ways
            || matches!(self.limit, Limit::Shared(most) if has_own_part && in_process() > most)
    }

    /// Returns the file, calling `open` unless it is open. When every file of a set is in use the
    /// set grows, by one file for each thread at most, until the next is opened.
    #[inline]
    pub fn get(
        &self,
        id: FileId,
        open: impl FnOnce() -> io::Result<(D, PathBuf)>,
    ) -> io::Result<Arc<Handle<D>>> {
        let set = self.set(id);
        if let Some(handle) = set.lock().get(id) {
            return Ok(handle);
        }
        let (file, path) = open()?;
        OPEN_IN_PROCESS.fetch_add(1, Ordering::Relaxed);
        let handle = Arc::new(Handle {
            file,
            path,
            unsynced: AtomicBool::new(false),
            name_is_covered: AtomicBool::new(false),
            syncing: Mutex::new(()),
            _counted: Counted,
        });
        let mut all_in_use = false;
        loop {
            let mut locked = set.lock();
            if let Some(opened_meanwhile) = locked.get(id) {
                return Ok(opened_meanwhile);
            }
            if all_in_use || !self.is_full(locked.entries.len()) {
                let entry = Entry {
                    id,
                    last_use: locked.clock,
                    handle: handle.clone(),
                };
                locked.entries.push(entry);
                return Ok(handle);
            }
            drop(locked);
            all_in_use = !self.close_one(set);
        }
    }

    /// Closes a file that nobody uses, to free its descriptor, and tells whether there was one.
    pub fn close_idle(&self) -> bool {
        self.sets.iter().any(|set| self.close_one(set))
    }

    fn close_one(&self, set: &Mutex<Set<D>>) -> bool {
        loop {
            let closing = self.closing.read();
            let mut locked = set.lock();
            let Some(at) = locked.victim() else {
                return false;
            };
            let Entry { id, handle, .. } = &locked.entries[at];
            if !handle.is_unsynced() || locked.closed.contains_key(id) {
                let entry = locked.entries.swap_remove(at);
                drop(locked);
                if let Ok(Handle { file, path, .. }) = Arc::try_unwrap(entry.handle) {
                    self.record(&path, file.close());
                }
                return true;
            }
            let (id, handle) = (*id, handle.clone());
            drop((locked, closing));
            match handle.file.anchor() {
                Some(anchor) => {
                    let _replaced = set.lock().closed.insert(id, anchor);
                }
                // A failure concerns other pages than the caller's. The next sync reports it.
                None => self.sync(&handle),
            }
        }
    }

    /// Forgets a file that has been removed, synced or not.
    pub fn forget(&self, id: FileId) {
        let mut set = self.set(id).lock();
        let at = set.entries.iter().position(|entry| entry.id == id);
        let _dropped_after_the_lock = (
            at.map(|at| set.entries.swap_remove(at)),
            set.closed.remove(&id),
        );
        drop(set);
        self.mark_names();
    }

    pub(super) fn mark_names(&self) {
        // ORDERING: Release pairs with the swap in `sync_names`, which then covers the change.
        self.names_unsynced.swap(true, Ordering::Release);
    }

    /// Call this after a write. The first also marks the directory: the file may have been made
    /// just now, by any thread, or by a process that was killed before it could sync the name.
    pub fn mark_written(&self, handle: &Handle<D>) {
        // ORDERING: Acquire pairs with the Release below, so a sync after this write sees the mark.
        // UNCAUGHT(Acquire): that sync swaps the mark, and under loom a swap always sees the newest value.
        if !handle.name_is_covered.load(Ordering::Acquire) {
            self.mark_names();
            // ORDERING: Release pairs with the Acquire above.
            // UNCAUGHT(Release): as there.
            handle.name_is_covered.store(true, Ordering::Release);
        }
        // ORDERING: Release pairs with the swap in `sync`, which then covers the change.
        handle.unsynced.swap(true, Ordering::Release);
    }

    /// Syncs every file that has changed. It fails only if it cannot open one, which a later call
    /// tries again; [`sync_names`](Self::sync_names) reports failed syncs. Callers take turns.
    pub fn sync_files(&self, open: impl Fn(FileId) -> io::Result<(D, PathBuf)>) -> io::Result<()> {
        let mut changed = Vec::new();
        for set in &self.sets {
            let set = set.lock();
            let is_changed = |entry: &&Entry<D>| {
                let turn = entry.handle.syncing.try_lock();
                turn.is_none() || entry.handle.is_unsynced()
            };
            changed.extend(set.entries.iter().filter(is_changed).map(|entry| entry.id));
            changed.extend(set.closed.keys());
        }
        changed.sort_unstable();
        changed.dedup();

        // Each group is sent to the device before any of it is waited for.
        let group = (self.ways * self.sets.len() / 2).clamp(1, 256);
        let mut result = Ok(());
        for ids in changed.chunks(group) {
            for &id in &ids[1..] {
                if let Ok(handle) = self.get(id, || open(id)) {
                    handle.file.start_sync();
                }
            }
            for &id in ids {
                result = result.and(self.sync_file(id, &open));
            }
        }
        result
    }

    fn sync_file(
        &self,
        id: FileId,
        open: impl Fn(FileId) -> io::Result<(D, PathBuf)>,
    ) -> io::Result<()> {
        // A file that somebody else has removed needs no sync.
        let handle = if_found(self.get(id, || open(id)))?;
        let anchor = self.set(id).lock().closed.remove(&id);
        if let Some(handle) = handle {
            if anchor.is_some() {
                handle.unsynced.swap(true, Ordering::Relaxed);
            }
            self.sync(&handle);
        }
        Ok(())
    }

    fn sync(&self, handle: &Handle<D>) {
        let _turn = handle.syncing.lock();
        // ORDERING: Acquire pairs with `mark_written`.
        if handle.unsynced.swap(false, Ordering::Acquire) {
            self.record(&handle.path, handle.file.sync());
        }
    }

    /// Calls `sync` if the directory has changed. Fails if any sync ever has. Callers take turns.
    pub fn sync_names(&self, path: &Path, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        // ORDERING: Acquire pairs with `mark_names`.
        if self.names_unsynced.swap(false, Ordering::Acquire) {
            self.record(path, sync());
        }
        drop(self.closing.write());
        match &*self.failure.lock() {
            Some((kind, message)) => Err(io::Error::new(*kind, message.clone())),
            None => Ok(()),
        }
    }

    fn record(&self, path: &Path, result: io::Result<()>) {
        if let Err(error) = result {
            let failure = (error.kind(), at(path, error).to_string());
            self.failure.lock().get_or_insert(failure);
        }
    }
}
