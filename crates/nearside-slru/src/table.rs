//! The table from pages to frames: hash chains through the frames themselves.
//!
//! The table also keeps *ghosts*, which tell when pages were evicted. They share the cache line
//! that a miss and an eviction touch anyway.
//!
//! # Invariants
//! - *Locked lines*: a line of buckets and their chains change only under the lock of the line's shard, and
//!   under that lock a page is in at most one frame.
//! - *Guesses are checked*: without the lock, a search may miss a resident page or find a frame that has moved on.
//!   Callers check a find under the frame's latch, and a miss under the lock.
//! - *Tags cover*: a link has the tag of every page that it leads to, and perhaps others.
//!
//! Progress: searches are wait-free. Model: `loom_hit_against_evict`.

use nearside_numa::Homes;
use nearside_numa::raw::prefetch;
use nearside_sync::atomic::{AtomicU32, Ordering::Relaxed};
use nearside_sync::unmodelled;

use crate::frames::{Found, FrameId, Frames};
use crate::hash::{GOLDEN, Spread};
use crate::slab::Slab;

/// A search without the lock can be led from chain to chain, so it gives up after this many steps.
const LONGEST_SEARCH: usize = 16;
const BUCKETS_IN_A_LINE: usize = 8;
const ID_BITS: u32 = 28;
const ID: u32 = (1 << ID_BITS) - 1;
pub(crate) const MOST_FRAMES: usize = 1 << ID_BITS;

/// The way to the next frame of a chain: its index, and above that a set of four tags. Each page
/// has one tag, so most searches for an absent page end without reading a frame. An empty set
/// ends the chain.
///
/// A link orders nothing: it is read under a lock, or as a hint.
type Link = AtomicU32;

#[derive(Default)]
struct Bucket {
    head: Link,
    /// The fingerprint of an evicted page of any bucket in this line, and below it a [`Ghost`]; or 0.
    /// It is used only under the lock, and loom would try a switch at each look at a line's eight.
    ghost: unmodelled::AtomicU32,
}

/// When a page was evicted, in 15 bits of its shard's clock, and whether it had been used twice.
#[derive(Clone, Copy)]
pub(crate) struct Ghost(u16);

impl Ghost {
    #[inline]
    pub(crate) fn new(time: u16, is_strong: bool) -> Self {
        Self(time << 1 | u16::from(is_strong))
    }

    #[inline]
    pub(crate) fn is_strong(self) -> bool {
        self.0 & 1 == 1
    }

    #[inline]
    fn time(self) -> u16 {
        self.0 >> 1
    }

    #[inline]
    pub(crate) fn age(self, now: u16) -> u16 {
        now.wrapping_sub(self.time()) & (u16::MAX >> 1)
    }
}

pub(crate) struct Table {
    buckets: Slab<Bucket>,
    spread: Spread,
}

impl Table {
    pub(crate) fn new(frames: usize, homes: Homes) -> Option<Self> {
        let len = (2 * frames).next_power_of_two().max(BUCKETS_IN_A_LINE);
        Some(Self {
            buckets: Slab::new(len, homes, Bucket::default)?,
            spread: Spread::new(len),
        })
    }

    /// The index of the line that has the page's bucket.
    #[inline]
    pub(crate) fn line_of(&self, page: u64) -> usize {
        self.spread.place(page) / BUCKETS_IN_A_LINE
    }

    #[inline]
    fn line(&self, page: u64) -> &[Bucket; BUCKETS_IN_A_LINE] {
        &self.buckets.as_chunks().0[self.line_of(page)]
    }

    #[inline]
    pub(crate) fn prefetch_line(&self, page: u64) {
        prefetch(self.line(page));
    }

    #[inline]
    fn head(&self, page: u64) -> &Link {
        // SAFETY: `spread` was made for the number of buckets, and gives only places below it.
        &unsafe { self.buckets.get_unchecked(self.spread.place(page)) }.head
    }

    #[inline]
    fn tag_bit(&self, page: u64) -> u32 {
        ID_BITS | self.spread.quarter(page)
    }

    #[inline(always)]
    fn search<'a>(
        &self,
        frames: &'a Frames,
        page: u64,
        mut link: u32,
        mut steps: usize,
    ) -> Option<Found<'a>> {
        let tag_bit = self.tag_bit(page);
        while link >> tag_bit & 1 != 0 {
            let id = (link & ID) as FrameId;
            let frame = frames.get(id)?;
            if frame.page() == page {
                return Some((id, frame));
            }
            steps = steps.checked_sub(1)?;
            link = frame.chain.load(Relaxed);
        }
        None
    }

    /// Searches without the lock (*guesses are checked*).
    #[inline(always)]
    pub(crate) fn guess<'a>(&self, frames: &'a Frames, page: u64) -> Option<Found<'a>> {
        // Most hits are at the head, and need no tag. An empty bucket leads to frame 0.
        let id = (self.head(page).load(Relaxed) & ID) as FrameId;
        let frame = frames.get(id)?;
        if frame.page() == page {
            return Some((id, frame));
        }
        self.search(frames, page, frame.chain.load(Relaxed), LONGEST_SEARCH)
    }

    /// Searches under the lock of the page's shard, which the methods below need too.
    #[inline]
    pub(crate) fn find(&self, frames: &Frames, page: u64) -> Option<FrameId> {
        let head = self.head(page).load(Relaxed);
        (self.search(frames, page, head, usize::MAX)).map(|(id, _)| id)
    }

    #[inline]
    pub(crate) fn insert(&self, frames: &Frames, id: FrameId) {
        let page = frames[id].page();
        let head = self.head(page);
        let rest = head.load(Relaxed);
        frames[id].chain.store(rest, Relaxed);
        head.store(rest & !ID | 1 << self.tag_bit(page) | id as u32, Relaxed);
    }

    #[inline]
    pub(crate) fn remove(&self, frames: &Frames, id: FrameId) {
        let mut place = self.head(frames[id].page());
        loop {
            let link = place.load(Relaxed);
            assert!(link & !ID != 0, "a mapped frame is not in its chain");
            match (link & ID) as FrameId {
                next if next == id => {
                    return place.store(frames[id].chain.load(Relaxed), Relaxed);
                }
                next => place = &frames[next].chain,
            }
        }
    }

    /// Tells apart, most of the time, the pages that share a line. It is never 0.
    #[inline]
    fn ghost_name(&self, page: u64) -> u32 {
        let bucket = (self.spread.place(page) % BUCKETS_IN_A_LINE) as u32;
        self.spread.fingerprint(page) << 4 | bucket << 1 | 1
    }

    /// Remembers that `page` has just been evicted, in place of its line's oldest ghost.
    pub(crate) fn leave_ghost(&self, page: u64, new: Ghost, is_recent: impl FnOnce(Ghost) -> bool) {
        let (line, now) = (self.line(page), new.time());
        let age = |bucket: &&Bucket| match bucket.ghost.load(Relaxed) {
            0 => u16::MAX,
            ghost => Ghost(ghost as u16).age(now),
        };
        let oldest = line.iter().max_by_key(age).unwrap_or(&line[0]);
        let ghost = oldest.ghost.load(Relaxed);
        let name = self.ghost_name(page);
        // Too many pages used in turn would each erase the ghost that is needed next, for ever.
        let place = if ghost != 0 && is_recent(Ghost(ghost as u16)) {
            let random = (page ^ u64::from(now) << 32).wrapping_mul(GOLDEN);
            &line[((random ^ random >> 29).wrapping_mul(GOLDEN) >> 32) as usize % BUCKETS_IN_A_LINE]
        } else {
            oldest
        };
        place.ghost.store(name << 16 | u32::from(new.0), Relaxed);
    }

    /// Returns when `page` was evicted, if that is remembered, and forgets it.
    #[inline]
    pub(crate) fn take_ghost(&self, page: u64) -> Option<Ghost> {
        let name = self.ghost_name(page);
        self.line(page).iter().find_map(|bucket| {
            let ghost = bucket.ghost.load(Relaxed);
            (ghost >> 16 == name).then(|| {
                bucket.ghost.store(0, Relaxed);
                Ghost(ghost as u16)
            })
        })
    }
}
