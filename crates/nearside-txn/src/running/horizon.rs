//! Scanning the marks, which gives the horizon and frees the generations that nobody needs.
//!
//! A scan reads the clock, runs the writer's fence, and looks at every mark. A snapshot that it
//! misses is no older than that reading. The oldest position that it finds therefore bounds every
//! live and future snapshot, and the first id that was open there is the horizon. The fence is a
//! `membarrier` while scans are rare; when they are frequent, holders fence for themselves.
//!
//! A mark can also be a position below an earlier horizon, which its taker is about to read past.
//! That changes nothing.
//!
//! # Invariants
//! - Never back: the horizon never decreases.
//! - Unmarked and replaced: a generation is freed only by a scan that began from a later one, and
//!   found no mark with its address or any of its positions.
//!
//! Progress: scans share a mutex, which transactions only ever try. Models: `txn_horizon`.

use std::ops::Range;

use nearside_sync::atomic::Ordering;

use super::state::{Findings, HasRunning};
use crate::holds::{Handle, Mark};

/// A full scan is due when this much has been replaced since the last, or more if scans are long.
const FEWEST_BYTES: usize = if cfg!(loom) { 1 } else { 128 << 10 };
const BYTES_PER_MARK: usize = if cfg!(loom) { 0 } else { 8 };

impl<T: HasRunning> Handle<'_, T> {
    /// Scans, unless the snapshot that held the horizon still does. That spares the other cores a
    /// fence.
    pub(super) fn advance_horizon(&self) -> u64 {
        let collector = &self.get().running().collector;
        let mut findings = collector.findings.lock();
        let mut is_held = false;
        if let Some(position) = findings.held_at {
            self.for_each_mark(|mark| is_held |= mark == Mark::at(position));
        }
        if !is_held {
            self.scan(Depth::Oldest, &mut findings);
        }
        collector.horizon.load(Ordering::Relaxed)
    }

    /// Notes that a generation of this size has been replaced, and scans in full if that is due.
    pub(super) fn count_replaced(&self, bytes: usize) {
        let collector = &self.get().running().collector;
        let replaced = collector.replaced.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if replaced >= FEWEST_BYTES
            && let Some(mut findings) = collector.findings.try_lock()
            && replaced >= findings.marks * BYTES_PER_MARK
        {
            collector.replaced.store(0, Ordering::Relaxed);
            self.scan(Depth::Full, &mut findings);
        }
    }

    fn scan(&self, depth: Depth, findings: &mut Findings) {
        let mut chain = Vec::new();
        let mut pointer = self.get().running().current_ptr();
        // SAFETY: we have the lock, so nothing that is linked has been freed.
        while let Some(generation) = unsafe { pointer.as_ref() } {
            chain.push((generation, pointer));
            pointer = generation.older.load(Ordering::Relaxed);
        }
        let now = chain[0].0.position(chain[0].0.clock());
        self.writer_fence();

        let ranges: Vec<_> = chain.iter().map(|(it, _)| it.positions()).collect();
        let mut census = Census::new(&ranges, now);
        let (mut marks, mut addresses) = (0, Vec::new());
        self.for_each_mark(|mark| {
            marks += 1;
            match mark.position() {
                Some(position) => census.note(position, depth),
                None if mark == Mark::NOTHING => {}
                None => addresses.push(mark),
            }
        });
        let (oldest, oldest_in) = census.oldest;
        if depth == Depth::Oldest {
            census.needed[..=oldest_in].fill(true);
        }
        let horizon = &self.get().running().collector.horizon;
        let found = (chain[oldest_in].0).first_open(oldest, horizon.load(Ordering::Relaxed));
        // ORDERING: Release pairs with the Acquire in `Handle::horizon`, whose caller then finds
        // the lower ids ended, and follows the snapshots that needed them.
        horizon.store(found, Ordering::Release);
        *findings = Findings {
            held_at: (oldest < now).then_some(oldest),
            marks,
        };

        let mut newer = chain[0].0;
        for ((generation, pointer), needed) in chain.into_iter().zip(census.needed).skip(1) {
            if needed || addresses.contains(&Mark::of(pointer)) {
                newer = generation;
                continue;
            }
            let older = generation.older.load(Ordering::Relaxed);
            newer.older.store(older, Ordering::Relaxed);
            // SAFETY: it was boxed, is neither current nor linked, and no hold shows it. One that
            // shows it from now on will find that it has been replaced.
            drop(unsafe { Box::from_raw(pointer) });
        }
    }
}

/// How much a scan finds out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// The oldest snapshot. Every generation from there on is kept.
    Oldest,
    /// The generation of every snapshot.
    Full,
}

/// Places positions in the generations.
struct Census<'a> {
    /// The positions of each generation, newest first.
    ranges: &'a [Range<u64>],
    needed: Vec<bool>,
    /// The oldest position that is held, or else the scan's own reading, and its generation.
    oldest: (u64, usize),
    now: u64,
    /// The generation of the last position. Neighbouring marks tend to be in the same one.
    guess: usize,
}

impl<'a> Census<'a> {
    fn new(ranges: &'a [Range<u64>], now: u64) -> Self {
        Self {
            ranges,
            needed: vec![false; ranges.len()],
            oldest: (now, 0),
            now,
            guess: 0,
        }
    }

    #[inline]
    fn note(&mut self, position: u64, depth: Depth) {
        if position
            >= if depth == Depth::Oldest {
                self.oldest.0
            } else {
                self.now
            }
        {
            return;
        }
        let at = match self.ranges[self.guess].contains(&position) {
            true => self.guess,
            false => self.ranges.partition_point(|range| range.start > position),
        };
        // While a hazard slot changes hands, a scan can meet the mark of another running set.
        if self.ranges.get(at).is_some_and(|it| it.contains(&position)) {
            self.needed[at] = true;
            self.oldest = self.oldest.min((position, at));
            self.guess = at;
        }
    }
}
