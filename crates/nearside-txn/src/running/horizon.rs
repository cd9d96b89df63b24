//! Scanning the snapshots, which gives the horizon and frees the generations that none needs.
//!
//! A scan reads the clock, runs the heavy fence, and looks at every slot. A snapshot that it
//! misses is no older than that reading (V2). The oldest position that it finds therefore bounds
//! every live and future snapshot, and the first id that was open there is the horizon.
//!
//! A slot can also show a position that its taker is about to give up, in a generation that is
//! gone or below an earlier horizon. The first is ignored, and the second changes nothing.
//!
//! # Invariants
//! - H1: the horizon never decreases.
//! - H2: a generation is retired only by a scan that began from a later one, and found no slot
//!   showing any of its positions.
//! - H3: only the holder of the lock follows or changes the `older` pointers.
//!
//! Progress: scans share a mutex, which transactions only ever try. Models: `txn_horizon`.

use std::ops::Range;

use nearside_rcu::raw::retire;
use nearside_rcu::{Guard, pin};
use nearside_sync::Mutex;
use nearside_sync::atomic::{AtomicUsize, Ordering};

use super::Set;
use super::generation::Generation;

/// A full scan is due when this much has been replaced since the last, or more if scans are long.
const FEWEST_BYTES: usize = if cfg!(loom) { 1 } else { 128 << 10 };
const BYTES_PER_SLOT: usize = if cfg!(loom) { 0 } else { 8 };

pub(super) struct Collector {
    findings: Mutex<Findings>,
    /// The size of the generations that have been replaced since the last full scan.
    replaced: AtomicUsize,
}

struct Findings {
    horizon: u64,
    /// The position of the snapshot that held it there, if one did.
    held_at: Option<u64>,
    /// How many slots the scan looked at.
    slots: usize,
}

impl Collector {
    pub(super) fn new(horizon: u64) -> Self {
        Self {
            findings: Mutex::new(Findings {
                horizon,
                held_at: None,
                slots: 0,
            }),
            replaced: AtomicUsize::new(0),
        }
    }
}

impl Set<'_> {
    pub(crate) fn horizon(self) -> u64 {
        // The guard closes last, since that may run destructors.
        let guard = pin();
        let mut findings = self.running.collector.findings.lock();
        if self.may_advance(&findings, &guard) {
            self.scan(Depth::Oldest, &mut findings, &guard);
        }
        findings.horizon
    }

    /// Spares the other cores a heavy fence when the horizon is plainly stuck.
    fn may_advance(self, findings: &Findings, guard: &Guard) -> bool {
        let current = self.running.current(guard);
        let now = current.position(current.clock());
        current.first_open(now, findings.horizon) > findings.horizon
            && (findings.held_at).is_none_or(|held| self.slots.marks().0.all(|mark| mark != held))
    }

    /// Notes that a generation of this size has been replaced, and scans in full if that is due.
    pub(super) fn count_replaced(self, bytes: usize, guard: &Guard) {
        let collector = &self.running.collector;
        let replaced = collector.replaced.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if replaced >= FEWEST_BYTES
            && let Some(mut findings) = collector.findings.try_lock()
            && replaced >= findings.slots * BYTES_PER_SLOT
        {
            collector.replaced.store(0, Ordering::Relaxed);
            self.scan(Depth::Full, &mut findings, guard);
        }
    }

    fn scan(self, depth: Depth, findings: &mut Findings, guard: &Guard) {
        let mut chain = Vec::new();
        let mut pointer = self.running.current_ptr();
        // SAFETY: we have the lock, so nothing that is linked has been retired (H3), and the
        // guard keeps what we retire.
        while let Some(generation) = unsafe { pointer.as_ref() } {
            chain.push((generation, pointer));
            pointer = generation.older.load(Ordering::Relaxed);
        }
        let now = chain[0].0.position(chain[0].0.clock());
        if self.barrier.heavy().is_err() {
            return;
        }

        let (marks, slots) = self.slots.marks();
        let ranges: Vec<_> = chain.iter().map(|(it, _)| it.positions()).collect();
        let mut census = Census::new(&ranges, now);
        match depth {
            Depth::Oldest => census.find_oldest(marks),
            Depth::Full => census.find_all(marks),
        }
        let (oldest, oldest_in) = census.oldest;
        *findings = Findings {
            horizon: chain[oldest_in].0.first_open(oldest, findings.horizon),
            held_at: (oldest < now).then_some(oldest),
            slots,
        };

        let mut newer = chain[0].0;
        for (&(generation, pointer), needed) in chain.iter().zip(census.needed).skip(1) {
            if needed {
                newer = generation;
                continue;
            }
            let older = generation.older.load(Ordering::Relaxed);
            newer.older.store(older, Ordering::Relaxed);
            // SAFETY: it is neither current nor linked, and no view has it (H2).
            unsafe { retire(guard, pointer.cast(), free, generation.bytes()) };
        }
    }
}

/// How much a scan finds out.
#[derive(Clone, Copy)]
enum Depth {
    /// The oldest snapshot. Every generation from there on is kept.
    Oldest,
    /// The generation of every snapshot.
    Full,
}

/// Places the marks of the slots in the generations.
struct Census<'a> {
    /// The positions of each generation, newest first.
    ranges: &'a [Range<u64>],
    needed: Vec<bool>,
    /// The oldest position that is held, or else the scan's own reading, and its generation.
    oldest: (u64, usize),
}

impl<'a> Census<'a> {
    fn new(ranges: &'a [Range<u64>], now: u64) -> Self {
        Self {
            ranges,
            needed: vec![false; ranges.len()],
            oldest: (now, 0),
        }
    }

    fn find_oldest(&mut self, marks: impl Iterator<Item = u64>) {
        marks.for_each(|mark| {
            if mark < self.oldest.0 {
                self.count(mark, self.oldest.1);
            }
        });
        self.needed[..=self.oldest.1].fill(true);
    }

    fn find_all(&mut self, marks: impl Iterator<Item = u64>) {
        let now = self.oldest.0;
        // Neighbouring slots tend to be in one generation.
        (marks.filter(|&mark| mark < now)).fold(0, |guess, mark| self.count(mark, guess));
    }

    /// Returns the generation of `mark`, or `guess` if that is gone.
    #[inline]
    fn count(&mut self, mark: u64, guess: usize) -> usize {
        let at = match self.ranges[guess].contains(&mark) {
            true => guess,
            false => self.ranges.partition_point(|range| range.start > mark),
        };
        if !self.ranges.get(at).is_some_and(|it| it.contains(&mark)) {
            return guess;
        }
        self.needed[at] = true;
        self.oldest = self.oldest.min((mark, at));
        at
    }
}

/// # Safety
/// `generation` is a boxed generation that nobody can reach.
unsafe fn free(generation: *mut ()) {
    // SAFETY: the caller's promise.
    drop(unsafe { Box::from_raw(generation.cast::<Generation>()) });
}
