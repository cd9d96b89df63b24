//! PostgreSQL's two designs, with 32-bit ids and std's locks, and without I/O or subtransactions.
//!
//! Both hand out ids under one lock, and end transactions and take snapshots under another. Both
//! reuse a connection's snapshot buffer, and remember the last status that it looked up.
//!
//! Both have what PostgreSQL relies on with many cores. A commit that finds a lock busy leaves its
//! work to a [`Group`], once for the commit log and once for clearing its id. And a reader that finds
//! a transaction committed sets a hint bit, so that later readers of its row skip the commit log.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};

use crossbeam_utils::CachePadded;

use super::group::Group;
use super::{Clog, IDS_PER_PAGE, Manager};

const NONE: u32 = 0;
const FIRST_ID: u32 = 3;
/// The most recent transactions whose rows have hint bits.
const HINTED: u32 = 1 << 14;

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
    logging: Group,
    clearing: Group,
    /// Stands for the headers of rows, one for each transaction. A hint is set if it equals the id.
    hints: Box<[AtomicU32; HINTED as usize]>,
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
    fn id_of(&self, connection: usize) -> &AtomicU32 {
        &self.array[connection * Self::STRIDE]
    }

    #[inline]
    fn xmin_of(&self, backend: &Backend) -> &AtomicU32 {
        match DENSE {
            true => &self.xmins[backend.index],
            false => &self.array[backend.index * 2 + 1],
        }
    }

    /// Takes a transaction out of the running set, with PostgreSQL's group clearing of ids.
    #[inline]
    fn end(&self, &Backend { index, id, .. }: &Backend) {
        let clear = |completed: &mut Completed, (index, id)| {
            self.id_of(index).store(NONE, Relaxed);
            completed.latest = completed.latest.max(id);
            completed.count += 1;
        };
        if let Ok(mut completed) = self.completed.try_write() {
            return clear(&mut completed, (index, id));
        }
        self.clearing.join(
            index,
            id,
            |_| true,
            |waiting| {
                let mut completed = self.completed.write().unwrap();
                waiting.for_each(|member| clear(&mut completed, member));
            },
        );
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
            logging: Group::new(connections),
            clearing: Group::new(connections),
            hints: Box::new([const { AtomicU32::new(NONE) }; _]),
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
        self.id_of(backend.index).store(backend.id, Relaxed);
        backend.id.into()
    }

    #[inline]
    fn commit(&self, backend: &mut Backend) {
        if backend.id != NONE {
            (self.log).commit_in_group(&self.logging, backend.index, backend.id);
            self.end(backend);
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
        let hint = &self.hints[(id % HINTED) as usize];
        if hint.load(Relaxed) == id {
            return true;
        }
        let committed = id == backend.last_committed || self.log.is_committed(id);
        if committed {
            hint.store(id, Relaxed);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rounds::on_threads;

    fn commits_under_contention<M: Manager>() {
        const THREADS: usize = 8;
        let manager = M::new(THREADS);
        // Together they fill more than a page, so groups meet a second one.
        let ids = on_threads(THREADS, |thread| {
            let connection = &mut manager.connect(thread);
            Vec::from_iter((0..5_000).map(|_| {
                let id = manager.begin(connection);
                manager.commit(connection);
                manager.snapshot(connection);
                assert!(manager.sees(connection, id));
                manager.release(connection);
                id
            }))
        });
        assert_eq!(Some(manager.horizon() - 1), ids.concat().into_iter().max());
    }

    #[test]
    fn every_commit_is_seen_once_it_has_returned() {
        commits_under_contention::<Classic>();
        commits_under_contention::<Current>();
    }

    #[test]
    fn a_hint_spares_the_log_but_not_the_snapshot() {
        let mut manager = Current::new(3);
        let [early, first, second] = &mut [0, 1, 2].map(|index| manager.connect(index));
        let id = manager.begin(first);
        manager.snapshot(early);
        manager.commit(first);
        manager.snapshot(first);
        manager.snapshot(second);
        assert!(manager.sees(first, id));
        manager.log = Clog::default();
        assert!(manager.sees(second, id) && !manager.sees(early, id));
    }
}
