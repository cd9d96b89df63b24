//! The segment store's open files: writes against syncs, and against closing.
//!
//! A model cannot see what the kernel has synced, so these compile the source on its own, over
//! made-up files. One may stay open at a time.

#![cfg(loom)]

#[allow(dead_code, reason = "the models use a part")]
#[path = "../../crates/nearside-slru/src/store/open_files.rs"]
mod open_files;

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};
use nearside_loom_tests::{both, model};
use open_files::{Handle, OpenFiles};

mod hash {
    pub struct Spread;

    impl Spread {
        pub fn new(_sets: usize) -> Self {
            Self
        }

        pub fn place(&self, _segment: u64) -> usize {
            0
        }
    }
}

/// What the kernel keeps for a file.
#[derive(Default)]
struct Inode {
    /// A sync may miss a write that is not ordered before it.
    writes: AtomicU64,
    durable: Cell<u64>,
    fails_once: Cell<bool>,
}

/// A descriptor, and how many writes the inode had after the last one through it.
struct File(Rc<Inode>, Cell<u64>);

impl File {
    fn write(&self) -> u64 {
        self.1.set(self.0.writes.fetch_add(1, Relaxed) + 1);
        self.1.get()
    }

    fn sync_data(&self) -> io::Result<()> {
        let writes = self.0.writes.load(Relaxed);
        self.0.durable.update(|durable| durable.max(writes));
        match self.0.fails_once.take() {
            true => Err(io::Error::other("injected")),
            false => Ok(()),
        }
    }

    fn sync_all(&self) -> io::Result<()> {
        self.sync_data()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        assert!(self.1.get() <= self.0.durable.get(), "closed unsynced");
    }
}

fn open(inode: &Rc<Inode>) -> Handle {
    Handle::new(File(inode.clone(), Cell::new(0)), "file".into())
}

struct Store {
    files: OpenFiles,
    directory: Handle,
    segments: [Rc<Inode>; 2],
}

impl Store {
    fn new() -> Self {
        Self {
            files: OpenFiles::new(1),
            directory: open(&Rc::default()),
            segments: Default::default(),
        }
    }

    /// Returns the number of the write.
    fn write(&self, segment: usize) -> u64 {
        let open = || Ok(open(&self.segments[segment]));
        let handle = self.files.get(segment as u64, open).unwrap();
        let number = handle.file.write();
        handle.mark_written(&self.directory);
        number
    }

    fn sync(&self) -> io::Result<()> {
        self.files.sync_all(&self.directory)
    }

    fn write_durably(&self, segment: usize) {
        let number = self.write(segment);
        self.sync().unwrap();
        assert!(self.segments[segment].durable.get() >= number);
    }
}

#[test]
fn a_sync_covers_its_callers_write_whoever_cleared_the_mark() {
    model(3, || {
        let store = Store::new();
        both(|| store.write_durably(0), || store.write_durably(0));
    });
}

#[test]
fn a_file_is_closed_only_when_it_is_idle_and_synced() {
    model(3, || {
        let store = Store::new();
        store.write(0);
        both(|| store.write_durably(0), || store.write_durably(1));
    });
}

#[test]
fn the_directory_is_marked_when_any_first_write_returns() {
    model(3, || {
        let store = Store::new();
        let write = || {
            store.write(0);
            assert!(store.directory.is_unsynced());
        };
        both(write, write);
        store.sync().unwrap();
    });
}

#[test]
fn a_failure_to_sync_a_closing_file_reaches_the_next_sync() {
    model(3, || {
        let store = Store::new();
        store.write(0);
        store.segments[0].fails_once.set(true);
        let (_, synced) = both(|| store.write(1), || store.sync());
        assert!(synced.is_err() && store.sync().is_err());
    });
}
