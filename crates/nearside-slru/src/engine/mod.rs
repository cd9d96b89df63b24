//! What both kinds of pool do: find, load, evict, write back and truncate pages.
//!
//! The table's buckets are dealt among shards. Each shard has a lock, which guards its buckets and
//! the replacement queues of the frames in them. Hits take no lock.
//!
//! # Invariants
//! - *Every frame has a place*: it is on a free list, or mapped and in a queue of its page's shard,
//!   or latched exclusively by the thread that is moving it from one to the other.
//! - *Shards never wait*: nothing waits for a latch, calls the store or runs user code under a
//!   shard's lock. A thread holds one at a time, and takes a free list's lock after it.
//! - *Clean to leave*: a page leaves its frame only when it is clean, unless it is discarded.

mod access;
mod checkpoint;
mod discard;
mod fault;
mod read_ahead;
mod shard;
mod write_back;

use std::ops::RangeInclusive;
use std::time::Duration;

use nearside_numa::Homes;
use nearside_sync::atomic::{AtomicU64, Ordering};
use nearside_sync::{CachePadded, Mutex, MutexGuard, contain, unmodelled};

pub(crate) use self::access::{Access, Contents};
pub(crate) use self::checkpoint::{Checkpointer, Plan};
use self::fault::FreeList;
use self::shard::Shard;
use crate::frames::{FrameId, Frames, State};
use crate::hash::GOLDEN;
use crate::memory::Memory;
use crate::partitions::Partitions;
use crate::process::Process;
use crate::settings::{Hook, Settings};
use crate::store::merge_ranges;
use crate::table::{MOST_FRAMES, Table};
use crate::{BuildError, Error, PageStore, Stats, model_has_failed};

/// Shards divide the frames, so small ones would cost hits.
const FRAMES_PER_SHARD: usize = 1024;
/// With more CPUs than this, waiting for the shards' locks would cost more.
const FEW_CPUS: usize = 16;
const FRAMES_PER_SHARD_WITH_MANY_CPUS: usize = 256;
const SHARDS_PER_CPU: usize = 4;

/// The most bytes, and the most pages, in one call to the store.
const RUN_BYTES: usize = 1 << 20;
const RUN_PAGES: usize = 128;

#[derive(Default)]
struct Counters {
    failed_reads: unmodelled::AtomicU64,
    writes: unmodelled::AtomicU64,
    failed_writes: unmodelled::AtomicU64,
    checkpoints: unmodelled::AtomicU64,
    /// The frame at which the background writer goes on.
    sweep: unmodelled::AtomicUsize,
}

pub(crate) struct Engine<S: PageStore, M: Memory> {
    pub(crate) frames: Frames,
    table: Table,
    /// Guarded by the latches of `frames`, and by no others.
    pub(crate) memory: M,
    pub(crate) page_size: usize,
    pub(crate) store: S,
    pub(crate) homes: Homes,
    shards: Box<[CachePadded<Mutex<Shard>>]>,
    partitions: Partitions,
    /// One for each partition.
    free: Box<[CachePadded<FreeList>]>,
    /// Pages below this have been truncated.
    cutoff: AtomicU64,
    before_write: Option<Hook>,
    frame_timeout: Duration,
    /// Serialises truncations and removals, and holds the ranges of unfinished removals.
    removing: Mutex<Vec<RangeInclusive<u64>>>,
    /// Serialises syncs, and holds the message of the one that failed.
    failed_sync: Mutex<Option<String>>,
    counters: Box<CachePadded<Counters>>,
    /// The process whose drop of the pool takes a checkpoint, until it is closed.
    closer: Option<Process>,
}

impl<S: PageStore, M: Memory> Engine<S, M> {
    pub(crate) fn new(settings: Settings, store: S) -> Result<Self, BuildError> {
        let Settings {
            frames, page_size, ..
        } = settings;
        if !(4..=MOST_FRAMES).contains(&frames) {
            return Err(BuildError::Frames(frames));
        }
        if !(8..=1 << 30).contains(&page_size) || !page_size.is_multiple_of(8) {
            return Err(BuildError::PageSize(page_size));
        }
        let homes = Homes::resolve(settings.placement)?;
        let no_memory = || BuildError::OutOfMemory { frames, page_size };
        let partitions = Partitions::new(frames, homes, settings.local_frames);
        // The largest part goes first, so that an impossible size fails before any is touched.
        let memory = M::new(&partitions, page_size).ok_or_else(no_memory)?;
        let latches = Frames::new(frames, homes, settings.guard_timeout).ok_or_else(no_memory)?;
        let each = frames / partitions.len();
        let per_shard = match latches.cpus() {
            ..=FEW_CPUS => FRAMES_PER_SHARD,
            _ => FRAMES_PER_SHARD_WITH_MANY_CPUS,
        };
        let usual = (each / per_shard).clamp(1, SHARDS_PER_CPU * latches.cpus());
        let shards = settings.shards.unwrap_or(usual);
        // Every shard needs a line of buckets.
        let table = Table::new(frames.max(4 * shards), homes).ok_or_else(no_memory)?;
        store.attach(page_size).map_err(|error| BuildError::Store {
            kind: error.kind(),
            message: error.to_string(),
        })?;
        Ok(Self {
            memory,
            frames: latches,
            table,
            page_size,
            store,
            homes,
            shards: (0..shards)
                .map(|_| Mutex::new(Shard::new(partitions.len(), each / shards)).into())
                .collect(),
            free: partitions
                .iter()
                .map(|ids| FreeList::new(ids).into())
                .collect(),
            partitions,
            cutoff: AtomicU64::new(0),
            before_write: settings.before_write,
            frame_timeout: settings.frame_timeout,
            removing: Mutex::default(),
            failed_sync: Mutex::new(None),
            counters: Box::default(),
            closer: Some(Process::current()),
        })
    }

    pub(crate) fn frames(&self) -> usize {
        self.frames.len()
    }

    fn longest_run(&self) -> usize {
        (RUN_BYTES / self.page_size).clamp(1, RUN_PAGES)
    }

    pub(crate) fn shard_index(&self, page: u64) -> usize {
        let mixed = (self.table.line_of(page) as u64).wrapping_mul(GOLDEN) >> 32;
        ((mixed * self.shards.len() as u64) >> 32) as usize
    }

    fn lock_shard(&self, page: u64) -> MutexGuard<'_, Shard> {
        self.shards[self.shard_index(page)].lock()
    }

    /// The frame that `page` is in, or is being read into.
    fn find(&self, page: u64) -> Option<FrameId> {
        let _shard = self.lock_shard(page);
        self.table.find(&self.frames, page)
    }

    /// The resident pages of `range` whose state `is_wanted`, and their frames. A short range is
    /// looked up, and a long one costs a look at every frame.
    fn pages_in(
        &self,
        range: &RangeInclusive<u64>,
        is_wanted: impl Fn(State) -> bool,
    ) -> Vec<(u64, FrameId)> {
        let wanted = |id: FrameId| {
            let (state, page) = (self.frames[id].state(), self.frames[id].page());
            (is_wanted(state) && range.contains(&page)).then_some((page, id))
        };
        if range.end().saturating_sub(*range.start()) <= self.frames() as u64 / 16 {
            let ids = range.clone().filter_map(|page| self.find(page));
            ids.filter_map(wanted).collect()
        } else {
            (0..self.frames()).filter_map(wanted).collect()
        }
    }

    /// The highest page of `range` with changes that the store has not taken.
    #[cfg(unix)]
    pub(crate) fn last_unsaved(&self, range: &RangeInclusive<u64>) -> Option<u64> {
        self.unsaved_pages(range).last().map(|&(page, _)| page)
    }

    /// The node that the frame of `page` was meant for, if each frame has one.
    pub(crate) fn node_of(&self, page: u64) -> Option<u32> {
        self.partitions.node_of(self.find(page)?)
    }

    pub(crate) fn is_resident(&self, page: u64) -> bool {
        self.find(page).is_some()
    }

    pub(crate) fn allow_eviction(&self, page: u64) -> bool {
        let mut shard = self.lock_shard(page);
        let found = self.table.find(&self.frames, page);
        let released = found.filter(|&id| self.frames[id].stop_keeping());
        let demote = |id| shard.policies[self.partitions.of(id)].demote(&self.frames, id);
        released.map(demote).is_some()
    }

    pub(crate) fn pages(&self) -> Result<Vec<RangeInclusive<u64>>, Error> {
        // A page that is saved meanwhile is in the store by the time that we ask there.
        let unsaved = self.unsaved_pages(&(0..=u64::MAX));
        let stored = self.store.pages(self.page_size);
        let mut ranges = stored.map_err(|source| Error::List { source })?;
        ranges.extend(unsaved.into_iter().map(|(page, _)| page..=page));
        let cutoff = self.cutoff.load(Ordering::Relaxed);
        for range in &mut ranges {
            *range = cutoff.max(*range.start())..=*range.end();
        }
        Ok(merge_ranges(ranges))
    }

    pub(crate) fn stats(&self) -> Stats {
        let read = |counter: &unmodelled::AtomicU64| counter.load(Ordering::Relaxed);
        let states = self.frames.iter().map(|(_, frame)| frame.state());
        let mut stats = Stats {
            hits: self.frames.hits(),
            failed_reads: read(&self.counters.failed_reads),
            writes: read(&self.counters.writes),
            failed_writes: read(&self.counters.failed_writes),
            checkpoints: read(&self.counters.checkpoints),
            dirty: states.filter(|state| state.is_unsaved()).count(),
            ..Stats::default()
        };
        for shard in &self.shards {
            for policy in &shard.lock().policies {
                stats.misses += policy.admissions;
                stats.evictions += policy.evictions;
                stats.resident += policy.len();
            }
        }
        stats
    }

    pub(crate) fn close(&mut self) -> Result<(), Error> {
        self.closer = None;
        // A guard that is still held was leaked, and will never be dropped.
        self.frames.guard_timeout = Duration::ZERO;
        self.checkpoint()
    }
}

impl<S: PageStore, M: Memory> Drop for Engine<S, M> {
    fn drop(&mut self) {
        // A forked child's pages are as old as the fork.
        if model_has_failed() || !self.closer.is_some_and(Process::is_current) {
            return;
        }
        // There is nobody to tell of an error; `close` is for callers who want to know.
        if std::thread::panicking() {
            // A second panic, of the store or the hook, must not leave this destructor.
            contain(|| _ = self.close());
        } else {
            _ = self.close();
        }
    }
}

fn count(counter: &unmodelled::AtomicU64) {
    counter.fetch_add(1, Ordering::Relaxed);
}

#[cfg(test)]
mod tests {
    use crate::{MemoryStore, Pool};

    #[test]
    fn a_shard_that_got_no_frames_gains_its_share() {
        let mut builder = Pool::builder().frames(2048).page_size(8);
        builder.settings.shards = Some(2);
        let pool = builder.build(MemoryStore::new()).unwrap();
        let engine = &pool.engine;
        let lens = || [0, 1].map(|shard| engine.shards[shard].lock().policies[0].len());
        let fill = |shard| {
            let pages = (0..).filter(|&page| engine.shard_index(page) == shard);
            pages
                .take(2048)
                .for_each(|page| drop(pool.create(page).unwrap()));
        };
        fill(0);
        assert_eq!(lens(), [2048, 0]);
        fill(1);
        assert_eq!(lens(), [1024 + 128, 1024 - 128]);
    }
}
