//! PostgreSQL's two designs, with 32-bit ids and std's locks, and without I/O or subtransactions.
//!
//! Both hand out ids under one lock, and end transactions and take snapshots under another. Both
//! reuse a connection's snapshot buffer, and remember the last status that it looked up.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};

use crossbeam_utils::CachePadded;

use super::{Clog, IDS_PER_PAGE, Manager};

const NONE: u32 = 0;
const FIRST_ID: u32 = 3;

/// A snapshot scans every connection's id and xmin, and the log has one lock and 32 buffers.
pub type Classic = Postgres<false, 1>;

/// A snapshot scans a dense array of ids alone, and is reused if no transaction has ended since.
/// The log has eight banks of 16 buffers.
pub type Current = Postgres<true, 8>;

/// What the lock on the array of connections guards.
struct Completed {
    latest: u32,
    count: u64,
}

/// Either design: see [`Classic`] and [`Current`].
pub struct Postgres<const DENSE: bool, const BANKS: usize> {
    next_id: CachePadded<Mutex<u32>>,
    completed: CachePadded<RwLock<Completed>>,
    /// Each connection's id, and in the classic design its xmin right after.
    array: Box<[AtomicU32]>,
    /// In the current design, each connection's xmin on a line of its own.
    xmins: Box<[CachePadded<AtomicU32>]>,
    log: Clog<BANKS>,
}

/// A connection to a baseline.
#[derive(Default)]
pub struct Backend {
    index: usize,
    id: u32,
    xmin: u32,
    xmax: u32,
    running: Vec<u32>,
    /// The count of completions when the snapshot was computed.
    computed_at: u64,
    last_committed: u32,
}

impl<const DENSE: bool, const BANKS: usize> Postgres<DENSE, BANKS> {
    const STRIDE: usize = if DENSE { 1 } else { 2 };

    #[inline]
    fn id_of(&self, backend: &Backend) -> &AtomicU32 {
        &self.array[backend.index * Self::STRIDE]
    }

    #[inline]
    fn xmin_of(&self, backend: &Backend) -> &AtomicU32 {
        match DENSE {
            true => &self.xmins[backend.index],
            false => &self.array[backend.index * 2 + 1],
        }
    }

    fn compute(&self, backend: &mut Backend, xmax: u32) {
        let (mut xmin, mut oldest_xmin) = (xmax, u32::MAX);
        backend.running.clear();
        for entry in self.array.chunks_exact(Self::STRIDE) {
            if !DENSE {
                oldest_xmin = oldest_xmin.min(entry[1].load(Relaxed).wrapping_sub(1));
            }
            let id = entry[0].load(Relaxed);
            if id != NONE && id < xmax {
                xmin = xmin.min(id);
                backend.running.push(id);
            }
        }
        std::hint::black_box(oldest_xmin);
        (backend.xmin, backend.xmax) = (xmin, xmax);
    }
}

impl<const DENSE: bool, const BANKS: usize> Manager for Postgres<DENSE, BANKS> {
    type Connection = Backend;

    fn new(connections: usize) -> Self {
        let (latest, count) = (FIRST_ID - 1, 1);
        let words = 0..connections * Self::STRIDE;
        let lines = 0..if DENSE { connections } else { 0 };
        Self {
            next_id: Mutex::new(FIRST_ID).into(),
            completed: RwLock::new(Completed { latest, count }).into(),
            array: words.map(|_| AtomicU32::new(NONE)).collect(),
            xmins: lines.map(|_| AtomicU32::new(NONE).into()).collect(),
            log: Clog::default(),
        }
    }

    fn connect(&self, index: usize) -> Backend {
        Backend {
            index,
            ..Backend::default()
        }
    }

    #[inline]
    fn begin(&self, backend: &mut Backend) -> u64 {
        let mut next = self.next_id.lock().unwrap();
        backend.id = *next;
        if backend.id.is_multiple_of(IDS_PER_PAGE) {
            self.log.zero_page(backend.id);
        }
        *next += 1;
        self.id_of(backend).store(backend.id, Relaxed);
        backend.id.into()
    }

    #[inline]
    fn commit(&self, backend: &mut Backend) {
        if backend.id != NONE {
            self.log.commit(backend.id);
            let mut completed = self.completed.write().unwrap();
            self.id_of(backend).store(NONE, Relaxed);
            completed.latest = completed.latest.max(backend.id);
            completed.count += 1;
            backend.id = NONE;
        }
    }

    #[inline]
    fn snapshot(&self, backend: &mut Backend) {
        let completed = self.completed.read().unwrap();
        if !DENSE || backend.computed_at != completed.count {
            self.compute(backend, completed.latest + 1);
            backend.computed_at = completed.count;
        }
        self.xmin_of(backend).store(backend.xmin, Relaxed);
    }

    #[inline]
    fn sees(&self, backend: &mut Backend, id: u64) -> bool {
        let id = id as u32;
        if id == backend.id {
            return true;
        }
        if id >= backend.xmax || (id >= backend.xmin && backend.running.contains(&id)) {
            return false;
        }
        let committed = id == backend.last_committed || self.log.is_committed(id);
        if committed {
            backend.last_committed = id;
        }
        committed
    }

    #[inline]
    fn release(&self, backend: &mut Backend) {
        self.xmin_of(backend).store(NONE, Relaxed);
    }

    /// Only publishes an xmin: a scan for each of 100,000 connections would take seconds.
    fn park_snapshot(&self, backend: &mut Backend) {
        let completed = self.completed.read().unwrap();
        self.xmin_of(backend).store(completed.latest, Relaxed);
    }

    fn horizon(&self) -> u64 {
        let completed = self.completed.read().unwrap();
        let words = self.array.iter().chain(self.xmins.iter().map(|it| &**it));
        let ids = words.map(|it| it.load(Relaxed)).filter(|&id| id != NONE);
        ids.fold(completed.latest + 1, u32::min).into()
    }
}
