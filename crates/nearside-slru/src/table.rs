//! The table from pages to frames: hash chains through the frames themselves.
//!
//! # Invariants
//! - T1: a bucket and its chain change only under the lock of the bucket's shard, and under that
//!   lock a page is in at most one frame.
//! - T2: without the lock, a search may miss a resident page or find a frame that has moved on.
//!   Callers check a find under the frame's latch, and a miss under the lock.
//!
//! Progress: searches are wait-free. Model: `loom_hit_against_evict`.

use nearside_numa::Homes;
use nearside_sync::atomic::{AtomicU32, Ordering};

use crate::frames::{Found, FrameId, Frames};
use crate::hash::Spread;
use crate::prefetch::prefetch_line;
use crate::slab::Slab;

/// A search without the lock can be led from chain to chain, so it gives up after this many steps.
const LONGEST_SEARCH: usize = 16;

/// An optional frame. It orders nothing: it is read under a lock, or as a hint.
#[derive(Default)]
pub(crate) struct Link(AtomicU32);

impl Link {
    #[inline]
    pub(crate) fn get(&self) -> Option<FrameId> {
        Some(self.index()).filter(|&id| id != FrameId::MAX)
    }

    /// The frame's index, or one that is out of every range.
    #[inline]
    pub(crate) fn index(&self) -> usize {
        (self.0.load(Ordering::Relaxed) as usize).wrapping_sub(1)
    }

    #[inline]
    pub(crate) fn set(&self, id: Option<FrameId>) {
        self.0
            .store(id.map_or(0, |id| id as u32 + 1), Ordering::Relaxed);
    }
}

#[derive(Default)]
struct Bucket {
    head: Link,
    /// The fingerprint of the page last evicted from this bucket, and when that was. It shares the
    /// line that a miss and an eviction touch anyway.
    ghost: AtomicU32,
}

pub(crate) struct Table {
    buckets: Slab<Bucket>,
    spread: Spread,
}

impl Table {
    pub(crate) fn new(frames: usize, homes: Homes) -> Option<Self> {
        let len = (2 * frames).next_power_of_two();
        Some(Self {
            buckets: Slab::new(len, homes, Bucket::default)?,
            spread: Spread::new(len),
        })
    }

    /// The index of the page's bucket.
    #[inline]
    pub(crate) fn place(&self, page: u64) -> usize {
        self.spread.place(page)
    }

    #[inline]
    fn bucket(&self, page: u64) -> &Bucket {
        // SAFETY: `spread` was made for the number of buckets, and gives only places below it.
        unsafe { self.buckets.get_unchecked(self.place(page)) }
    }

    pub(crate) fn prefetch_bucket(&self, page: u64) {
        prefetch_line(self.bucket(page));
    }

    #[inline(always)]
    fn search<'a>(&self, frames: &'a Frames, page: u64, mut steps: usize) -> Option<Found<'a>> {
        let mut link = &self.bucket(page).head;
        loop {
            let (id, frame) = frames.follow(link)?;
            if frame.page() == page {
                return Some((id, frame));
            }
            steps = steps.checked_sub(1)?;
            link = &frame.chain;
        }
    }

    /// Searches without the lock (T2).
    #[inline(always)]
    pub(crate) fn guess<'a>(&self, frames: &'a Frames, page: u64) -> Option<Found<'a>> {
        self.search(frames, page, LONGEST_SEARCH)
    }

    /// Searches under the lock of the page's shard, which the methods below need too.
    pub(crate) fn find(&self, frames: &Frames, page: u64) -> Option<FrameId> {
        self.search(frames, page, usize::MAX).map(|(id, _)| id)
    }

    pub(crate) fn insert(&self, frames: &Frames, id: FrameId) {
        let head = &self.bucket(frames[id].page()).head;
        frames[id].chain.set(head.get());
        head.set(Some(id));
    }

    pub(crate) fn remove(&self, frames: &Frames, id: FrameId) {
        let mut link = &self.bucket(frames[id].page()).head;
        while link.get() != Some(id) {
            link = &frames[link.get().expect("a mapped frame is in its chain")].chain;
        }
        link.set(frames[id].chain.get());
    }

    /// Never 0, which marks a bucket without a ghost.
    fn fingerprint(&self, page: u64) -> u32 {
        u32::from(self.spread.fingerprint(page) | 1)
    }

    /// Remembers that `page` was evicted at the time `now`.
    pub(crate) fn leave_ghost(&self, page: u64, now: u16) {
        let ghost = self.fingerprint(page) << 16 | u32::from(now);
        self.bucket(page).ghost.store(ghost, Ordering::Relaxed);
    }

    /// Returns when `page` was evicted, if that is remembered, and forgets it.
    pub(crate) fn take_ghost(&self, page: u64) -> Option<u16> {
        let slot = &self.bucket(page).ghost;
        let ghost = slot.load(Ordering::Relaxed);
        (ghost >> 16 == self.fingerprint(page)).then(|| {
            slot.store(0, Ordering::Relaxed);
            ghost as u16
        })
    }
}
