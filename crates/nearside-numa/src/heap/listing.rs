//! Which segments have enough free objects to be worth searching.
//!
//! Each segment counts its free objects, a little after its bitmap changes. It is listed when the
//! count reaches `plenty`, and unlisted when it falls below a quarter of that.
//!
//! # Invariants
//! - Plenty is listed: once all calls have returned, a segment with `plenty` of free objects is listed. Otherwise
//!   its memory would be lost for good.
//! - Counted lists: once all calls have returned, `listed` is the number of listed segments.
//!
//! Progress: lock-free.
//! Models: `a_segment_with_free_objects_stays_listed`, `a_list_brings_the_bits_of_its_segments`.

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicIsize, AtomicU32, AtomicU64};

/// A segment's counts at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    /// Negative while a taker has counted objects that their giver has not.
    pub free: isize,
    /// Changes whenever objects are given.
    pub gifts: u32,
}

impl Tally {
    fn unpack(word: u64) -> Self {
        let free = word as i32;
        Self {
            free: free as isize,
            gifts: (word.wrapping_sub(free as u64) >> 32) as u32,
        }
    }
}

/// One segment's entry.
#[derive(Clone, Copy, Debug)]
pub struct Listing<'a> {
    /// The segment's packed [`Tally`].
    pub tally: &'a AtomicU64,
    /// The list, which neighbouring segments share.
    pub list: &'a AtomicU32,
    /// The segment's bit in `list`.
    pub bit: u32,
    /// How many bits are set in all the lists of this size class and home.
    pub listed: &'a AtomicIsize,
    /// At least one.
    pub plenty: isize,
}

impl Listing<'_> {
    /// The bits of `list`. For each, the gift that set it is visible, but earlier ones may not be.
    #[inline]
    pub fn all(list: &AtomicU32) -> u32 {
        // ORDERING: Acquire pairs with the Release in `enlist`.
        list.load(Acquire)
    }

    /// The counts. The bits of every gift that they include are visible.
    #[inline]
    pub fn tally(self) -> Tally {
        // ORDERING: Acquire pairs with the Release in `gave`.
        Tally::unpack(self.tally.load(Acquire))
    }

    /// Whether the segment is listed.
    #[inline]
    pub fn is_listed(self) -> bool {
        self.list.load(Relaxed) & self.bit != 0
    }

    /// Counts objects whose bits were just set, and returns the new number of free ones.
    #[inline]
    pub fn gave(self, count: usize) -> isize {
        // ORDERING: Release pairs with the Acquire in `tally`.
        let before = Tally::unpack(self.tally.fetch_add(1 << 32 | count as u64, Release)).free;
        let now = before + count as isize;
        if before < self.plenty && now >= self.plenty {
            self.enlist();
        }
        now
    }

    /// Counts objects whose bits were just cleared, which may be none.
    pub fn took(self, count: usize) {
        let before = Tally::unpack(self.tally.fetch_sub(count as u64, Relaxed)).free;
        if (before - count as isize) * 4 >= self.plenty {
            return;
        }
        // ORDERING: Acquire pairs with the Release in `enlist`. A giver either sets the bit after
        // this, or its count is seen below.
        if self.list.fetch_and(!self.bit, Acquire) & self.bit != 0 {
            self.listed.fetch_sub(1, Relaxed);
        }
        if self.tally().free >= self.plenty {
            self.enlist();
        }
    }

    fn enlist(self) {
        // ORDERING: Release pairs with the Acquire in `took` and in `all`.
        if self.list.fetch_or(self.bit, Release) & self.bit == 0 {
            self.listed.fetch_add(1, Relaxed);
        }
    }
}
