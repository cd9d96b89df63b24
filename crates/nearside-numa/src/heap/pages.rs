//! Which of a segment's pages are in memory, and giving free ones back.
//!
//! The first segments of a class ask for a huge page only once they are nearly full, and the kernel
//! makes it in the background, so a small program stays small. Later ones ask before they are
//! written, because the background makes less than one a second. A huge segment that can give back a quarter of its pages stops
//! asking, or the kernel would fill the holes again.
//!
//! # Invariants
//! - Owned discard: a page is discarded only by a thread that owns every object that overlaps it.
//! - Present pages: `present` has a bit for every page that holds an object in use. It may have more.
//!
//! Progress: one thread at a time purges or joins a segment. The others never wait: they skip a
//! join, and leave a purge to that thread.
//! Models: `a_page_in_use_is_neither_discarded_nor_counted_absent`,
//! `two_purges_of_a_huge_page_take_turns`.

use std::ops::Range;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::bitmap::{Bitmap, masks};
use super::class::SEGMENT;

/// No system has smaller pages than 4 KiB.
const MOST_PAGES: usize = SEGMENT / 4096;
const JOIN_FROM: usize = MOST_PAGES / 8 * 7;

/// A thread has the turn to purge or join the segment.
const TENDED: u32 = 1;
/// That thread must purge before it ends its turn.
const PURGE_WANTED: u32 = 2;

/// A segment with the kernel behind it, or a model of the two.
pub trait Memory: Copy {
    /// A power of two.
    fn page_size() -> usize;

    /// Which objects are free.
    fn bitmap(&self) -> Bitmap<'_>;

    /// The objects that overlap a range of bytes.
    fn objects_in(self, bytes: Range<usize>) -> Range<usize>;

    /// How many bytes from the start have ever been handed out.
    fn carved_bytes(self) -> usize;

    /// Turns the objects that were never used into ordinary free ones.
    fn stop_carving(self);

    /// Whether a huge page is to be had, and worth having.
    fn may_be_huge(self) -> bool;

    /// Asks for a huge page, or forbids it.
    fn advise_huge(self, huge: bool);

    /// Gives whole pages back, and tells whether that worked.
    ///
    /// # Safety
    /// The caller owns every object that overlaps them, and does not need its contents.
    unsafe fn discard(self, bytes: Range<usize>) -> bool;
}

/// It starts as zero bytes: small pages, none of them present.
#[derive(Debug, Default)]
pub struct Pages {
    huge: AtomicBool,
    tending: AtomicU32,
    present: [AtomicU64; MOST_PAGES / 64],
}

impl Pages {
    fn set_huge<M: Memory>(&self, segment: M, huge: bool) {
        segment.advise_huge(huge);
        self.huge.store(huge, Relaxed);
    }

    /// How many are in memory.
    pub fn present(&self) -> usize {
        self.count_present(0..MOST_PAGES)
    }

    fn count_present(&self, pages: Range<usize>) -> usize {
        let ones = |(word, bits): (usize, u64)| self.present[word].load(Relaxed) & bits;
        masks(pages).map(ones).map(u64::count_ones).sum::<u32>() as usize
    }

    /// Returns how many of them were not present.
    fn mark_present(&self, pages: Range<usize>) -> u32 {
        let mark = |(word, bits): (usize, u64)| match !self.present[word].load(Relaxed) & bits {
            0 => 0,
            absent => (!self.present[word].fetch_or(absent, Relaxed) & absent).count_ones(),
        };
        masks(pages).map(mark).sum()
    }

    /// Notes that objects in these bytes, which the caller has just taken, are about to be written.
    /// The bitmap orders this after any purge of their pages.
    #[inline]
    pub fn note_used<M: Memory>(&self, segment: M, bytes: Range<usize>) {
        let shift = M::page_size().ilog2();
        let new = self.mark_present(bytes.start >> shift..((bytes.end - 1) >> shift) + 1);
        if new > 0 && self.count_present(0..MOST_PAGES) >= JOIN_FROM && segment.may_be_huge() {
            self.join(segment);
        }
    }

    /// Asks for a huge page. If nothing has been written yet, the first write brings it.
    pub fn join<M: Memory>(&self, segment: M) {
        // ORDERING: Acquire pairs with the Release in `end_turn`, so that `huge` matches the
        // kernel's advice.
        if self.tending.fetch_or(TENDED, Acquire) & TENDED == 0 {
            self.set_huge(segment, true);
            self.mark_present(0..MOST_PAGES);
            self.end_turn(segment);
        }
    }

    /// Gives free pages back, or leaves that to the thread that is tending the segment. It returns
    /// `false` if another thread got in the way.
    pub fn purge<M: Memory>(&self, segment: M) -> bool {
        // ORDERING: Release pairs with the Acquire in `end_turn`, which also follows the last turn.
        self.tending.fetch_or(TENDED | PURGE_WANTED, Release) & TENDED == 0
            && self.end_turn(segment)
    }

    /// Purges for as long as that is wanted, and tells whether the last purge was complete.
    fn end_turn<M: Memory>(&self, segment: M) -> bool {
        let mut is_complete = true;
        // ORDERING: Release pairs with the Acquire of the next turn, in `join` or `purge`.
        while (self.tending.compare_exchange(TENDED, 0, Release, Relaxed)).is_err() {
            // ORDERING: Acquire pairs with the Release in `purge`: we see what its caller freed.
            self.tending.swap(TENDED, Acquire);
            is_complete = self.purge_once(segment);
        }
        is_complete
    }

    fn purge_once<M: Memory>(&self, segment: M) -> bool {
        if self.huge.load(Relaxed) {
            let all = SEGMENT / M::page_size();
            // The part that was never used is in memory too.
            let unused = all - segment.carved_bytes().div_ceil(M::page_size());
            let free: usize = self.free_runs(segment).map(|run| run.len()).sum();
            if (free + unused) * 4 < all {
                return true;
            }
            segment.stop_carving();
            self.set_huge(segment, false);
        }
        let runs = self.free_runs(segment);
        runs.filter(|run| !self.discard(segment, run.clone()))
            .count()
            == 0
    }

    /// The longest runs of pages that look free, if any page of the run is present.
    fn free_runs<M: Memory>(&self, segment: M) -> impl Iterator<Item = Range<usize>> {
        let page = M::page_size();
        let is_free = move |at: &usize| {
            segment
                .bitmap()
                .looks_free(segment.objects_in(at * page..(at + 1) * page))
        };
        let mut pages = 0..SEGMENT / page;
        let runs = std::iter::from_fn(move || {
            let first = pages.find(is_free)?;
            Some(first..pages.find(|at| !is_free(at)).unwrap_or(pages.end))
        });
        runs.filter(|run| self.count_present(run.clone()) > 0)
    }

    /// Gives the pages back, unless an object on them is in use.
    fn discard<M: Memory>(&self, segment: M, pages: Range<usize>) -> bool {
        let bytes = pages.start * M::page_size()..pages.end * M::page_size();
        let (bitmap, objects) = (segment.bitmap(), segment.objects_in(bytes.clone()));
        let discard = || {
            // SAFETY: these are whole pages of the segment, and `borrow` has made every object on
            // them ours. Free objects hold nothing.
            if unsafe { segment.discard(bytes) } {
                for (word, bits) in masks(pages) {
                    self.present[word].fetch_and(!bits, Relaxed);
                }
            }
        };
        bitmap.looks_free(objects.clone()) && bitmap.borrow(objects, discard).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = SEGMENT / 2;

    /// Two objects of a page each. The first is freed while the second's page is being discarded.
    #[derive(Default)]
    struct Racing {
        free: [AtomicU64; 1],
        pages: Pages,
    }

    impl Memory for &Racing {
        fn page_size() -> usize {
            PAGE
        }

        fn bitmap(&self) -> Bitmap<'_> {
            Bitmap(&self.free)
        }

        fn objects_in(self, bytes: Range<usize>) -> Range<usize> {
            bytes.start / PAGE..bytes.end.div_ceil(PAGE)
        }

        fn carved_bytes(self) -> usize {
            SEGMENT
        }

        fn stop_carving(self) {}

        fn may_be_huge(self) -> bool {
            false
        }

        fn advise_huge(self, _: bool) {}

        unsafe fn discard(self, bytes: Range<usize>) -> bool {
            if bytes.start == PAGE {
                self.bitmap().give_range(0..1);
                assert!(!self.pages.purge(self));
            }
            true
        }
    }

    #[test]
    fn a_purge_that_is_turned_away_is_made_by_the_one_in_its_way() {
        let segment = &Racing::default();
        segment.pages.note_used(segment, 0..SEGMENT);
        segment.bitmap().give_range(1..2);
        assert!(segment.pages.purge(segment));
        assert_eq!(segment.pages.present(), 0);
    }
}
