//! The file stores' open files: writes against syncs, and against closing.
//!
//! A model cannot see what the kernel has synced, so these use made-up files. One may stay open at
//! a time.

#![cfg(all(loom, unix))]

use std::cell::Cell;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};
use nearside_loom_tests::{both, hands_over, model};
use nearside_slru::models::{Descriptor, FileId, Limit, OpenFiles, Queue};
use nearside_sync::Mutex;

/// What the kernel keeps for a file.
#[derive(Default)]
struct Inode {
    /// A sync may miss a write that is not ordered before it.
    writes: AtomicU64,
    written: Cell<u64>,
    durable: Cell<u64>,
    /// Its descriptors and anchors. Without one the kernel may forget a failed write.
    references: Cell<u32>,
    can_be_anchored: bool,
    sync_fails_once: Cell<bool>,
    close_fails_once: Cell<bool>,
}

/// A descriptor or an anchor.
struct File(Rc<Inode>);

impl File {
    fn of(inode: &Rc<Inode>) -> Self {
        inode.references.update(|count| count + 1);
        Self(inode.clone())
    }

    fn write(&self) -> u64 {
        let number = self.0.writes.fetch_add(1, Relaxed) + 1;
        self.0.written.update(|written| written.max(number));
        number
    }
}

fn fail_once(fails: &Cell<bool>) -> io::Result<()> {
    match fails.take() {
        true => Err(io::Error::other("injected")),
        false => Ok(()),
    }
}

impl Descriptor for File {
    type Anchor = Self;

    fn sync(&self) -> io::Result<()> {
        let writes = self.0.writes.load(Relaxed);
        self.0.durable.update(|durable| durable.max(writes));
        fail_once(&self.0.sync_fails_once)
    }

    fn anchor(&self) -> Option<Self> {
        self.0.can_be_anchored.then(|| Self::of(&self.0))
    }

    fn close(self) -> io::Result<()> {
        let is_unsynced = self.0.written > self.0.durable;
        match is_unsynced {
            true => fail_once(&self.0.close_fails_once),
            false => Ok(()),
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.0.references.update(|count| count - 1);
        let is_safe = self.0.references.get() > 0 || self.0.written <= self.0.durable;
        assert!(is_safe, "forgotten unsynced");
    }
}

struct Store {
    files: OpenFiles<File>,
    segments: [Rc<Inode>; 2],
    turn: Mutex<()>,
    /// How many files have been opened, and so perhaps made. A sync may miss one, as it may a write.
    names: AtomicU64,
    durable_names: Cell<u64>,
}

impl Store {
    fn new(can_be_anchored: bool) -> Self {
        let inode = || Inode {
            can_be_anchored,
            ..Inode::default()
        };
        Self {
            files: OpenFiles::new(Limit::Own(1)),
            segments: [inode(), inode()].map(Rc::new),
            turn: Mutex::new(()),
            names: AtomicU64::new(0),
            durable_names: Cell::new(0),
        }
    }

    fn open(&self, id: FileId) -> io::Result<(File, PathBuf)> {
        let inode = &self.segments[usize::from(id == FileId::Data(1))];
        self.names.fetch_add(1, Relaxed);
        Ok((File::of(inode), "file".into()))
    }

    /// Returns the number of the write.
    fn write(&self, segment: usize) -> u64 {
        let id = FileId::Data(segment as u64);
        let handle = self.files.get(id, || self.open(id)).unwrap();
        let number = handle.file.write();
        self.files.mark_written(&handle);
        number
    }

    fn sync(&self) -> io::Result<()> {
        let _turn = self.turn.lock();
        self.files.sync_files(|id| self.open(id)).unwrap();
        self.files.sync_names("directory".as_ref(), || {
            let names = self.names.load(Relaxed);
            self.durable_names.update(|durable| durable.max(names));
            Ok(())
        })
    }

    fn write_durably(&self, segment: usize) {
        let number = self.write(segment);
        self.sync().unwrap();
        assert!(self.segments[segment].durable.get() >= number);
        assert!(self.durable_names.get() > 0);
    }
}

#[test]
fn a_sync_covers_its_callers_write_and_the_files_name_whoever_cleared_the_marks() {
    model(3, || {
        let store = Store::new(true);
        both(|| store.write_durably(0), || store.write_durably(0));
    });
}

#[test]
fn a_file_is_closed_only_when_it_is_idle_and_synced_or_anchored() {
    for can_be_anchored in [false, true] {
        model(2, move || {
            let store = Store::new(can_be_anchored);
            store.write(0);
            both(|| store.write_durably(0), || store.write_durably(1));
        });
    }
}

#[test]
fn a_failure_to_sync_a_closing_file_reaches_the_next_sync() {
    for can_be_anchored in [false, true] {
        model(3, move || {
            let store = Store::new(can_be_anchored);
            store.write(0);
            store.segments[0].sync_fails_once.set(true);
            let (_, synced) = both(|| store.write(1), || store.sync());
            assert!(synced.is_err() && store.sync().is_err());
        });
    }
}

#[test]
fn a_write_that_fails_when_its_file_is_closed_reaches_the_next_sync() {
    model(3, || {
        let store = Store::new(true);
        store.write(0);
        store.segments[0].close_fails_once.set(true);
        let (_, synced) = both(|| store.write(1), || store.sync());
        assert_eq!(synced.is_ok(), store.segments[0].close_fails_once.take());
        _ = store.sync();
    });
}

#[test]
fn a_sync_of_the_directory_follows_the_removal_that_called_for_it() {
    let is_synced = |store: &Store| {
        let mut is_synced = false;
        let sync = || {
            is_synced = true;
            Ok(())
        };
        store.files.sync_names("directory".as_ref(), sync).unwrap();
        is_synced
    };
    let synced = move || {
        let store = Store::new(true);
        is_synced(&store);
        store
    };
    hands_over(
        synced,
        |store| store.files.forget(FileId::Data(0)),
        is_synced,
    );
}

/// The second writer finds the name covered, so it must follow the first one's mark.
#[test]
fn a_writer_that_skips_marking_the_name_follows_the_one_that_did() {
    model(3, || {
        let (store, id) = (Store::new(true), FileId::Data(0));
        let handle = store.files.get(id, || store.open(id)).unwrap();
        let is_synced = Cell::new(false);
        let mark_and_sync = || {
            store.files.mark_written(&handle);
            let sync = || {
                is_synced.set(true);
                Ok(())
            };
            store.files.sync_names("directory".as_ref(), sync).unwrap();
            assert!(is_synced.get());
        };
        both(|| store.files.mark_written(&handle), mark_and_sync);
    });
}

#[test]
fn a_read_that_finds_no_queued_page_follows_its_write() {
    let queue = || {
        let queue = Queue::new(8);
        queue.push(0, &[0; 8]);
        queue
    };
    hands_over(
        queue,
        |it| it.remove(it.pages(0..=0)),
        |it| it.get(0).is_none(),
    );
}
