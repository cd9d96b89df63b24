//! Which of a segment's pages are in memory, and giving free ones back.
//!
//! A segment asks for a huge page only once it is nearly full, and the kernel makes one in the
//! background. Asking sooner would make some allocation wait for 2 MiB to be found and cleared,
//! which can take milliseconds. A huge segment that can give back a quarter of its pages stops
//! asking, or the kernel would fill the holes again.
//!
//! # Invariants
//! - P1: a page is discarded only by a thread that owns every object that overlaps it.
//! - P2: `present` has a bit for every page that holds an object in use. It may have more.
//!
//! Progress: one thread at a time purges or joins a segment. The others skip it, and never wait.
//! Models: `numa_slabs`.

use std::ops::Range;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicBool, AtomicU64};

use super::chunk::SEGMENT;
use super::segment::Segment;
use crate::heap::bitmap::masks;
use crate::sys;

/// No system has smaller pages than 4 KiB.
const MOST_PAGES: usize = SEGMENT / 4096;
const JOIN_FROM: usize = MOST_PAGES / 8 * 7;

/// It starts as zero bytes: small pages, none of them present.
#[cfg_attr(loom, derive(Default))]
pub(super) struct Pages {
    huge: AtomicBool,
    tended: AtomicBool,
    present: [AtomicU64; MOST_PAGES / 64],
}

impl Pages {
    fn set_huge(&self, segment: Segment, huge: bool) {
        sys::advise_huge(segment.start(), SEGMENT, huge);
        self.huge.store(huge, Relaxed);
    }

    pub fn bytes(&self) -> usize {
        self.count_present(0..MOST_PAGES) * sys::page_size()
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
    /// The bitmap orders this after any purge of their pages (P2).
    #[inline]
    pub fn note_used(&self, segment: Segment, bytes: Range<usize>) {
        let shift = sys::page_size().ilog2();
        let new = self.mark_present(bytes.start >> shift..((bytes.end - 1) >> shift) + 1);
        if new > 0 && self.count_present(0..MOST_PAGES) >= JOIN_FROM && sys::has_huge_pages() {
            self.tend(|| {
                self.set_huge(segment, true);
                self.mark_present(0..MOST_PAGES);
                true
            });
        }
    }

    /// Runs `work` unless another thread is tending the segment, in which case it gives `false`.
    fn tend(&self, work: impl FnOnce() -> bool) -> bool {
        // ORDERING: Acquire pairs with the Release below, so that `huge` matches the kernel's advice.
        if self.tended.swap(true, Acquire) {
            return false;
        }
        let done = work();
        // ORDERING: see above.
        self.tended.store(false, Release);
        done
    }

    /// Gives free pages back. It returns `false` if another thread got in the way.
    pub fn purge(&self, segment: Segment) -> bool {
        self.tend(|| {
            if self.huge.load(Relaxed) {
                let used = segment.carved_bytes().div_ceil(sys::page_size());
                let free: usize = self.free_runs(segment).map(|run| run.len()).sum();
                if free == 0 || free * 4 < used {
                    return true;
                }
                // The part that was never used is in memory too.
                segment.stop_carving();
                self.set_huge(segment, false);
            }
            let runs = self.free_runs(segment);
            runs.filter(|run| !self.discard(segment, run.clone()))
                .count()
                == 0
        })
    }

    /// The longest runs of pages that look free, if any page of the run is present.
    fn free_runs(&self, segment: Segment) -> impl Iterator<Item = Range<usize>> {
        let (page, bitmap) = (sys::page_size(), segment.bitmap());
        let is_free =
            move |at: &usize| bitmap.looks_free(segment.objects_in(at * page..(at + 1) * page));
        let mut pages = 0..SEGMENT / page;
        let runs = std::iter::from_fn(move || {
            let first = pages.find(is_free)?;
            Some(first..pages.find(|at| !is_free(at)).unwrap_or(pages.end))
        });
        runs.filter(|run| self.count_present(run.clone()) > 0)
    }

    /// Gives the pages back, unless an object on them is in use.
    fn discard(&self, segment: Segment, pages: Range<usize>) -> bool {
        let bytes = pages.start * sys::page_size()..pages.end * sys::page_size();
        let (bitmap, objects) = (segment.bitmap(), segment.objects_in(bytes.clone()));
        let discard = || {
            // SAFETY: these are whole pages of the segment, and `borrow` has made every object on
            // them ours (P1). Free objects hold nothing.
            if unsafe { sys::discard(segment.address(bytes.start), bytes.len()) } {
                for (word, bits) in masks(pages) {
                    self.present[word].fetch_and(!bits, Relaxed);
                }
            }
        };
        bitmap.looks_free(objects.clone()) && bitmap.borrow(objects, discard).is_some()
    }
}
