//! Handing segments from thread to thread, and giving their pages back.
//!
//! Slabs keep their atomics in zeroed pages, which loom's cannot be made from. So these models have
//! a segment and a kernel of their own. The segment has two pages, with one object on each.

#![cfg(loom)]

use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

use nearside_loom_tests::{Plain, both, model};
use nearside_numa::raw::{Bitmap, Bookmark, Memory, Pages, SEGMENT};
use nearside_sync::atomic::AtomicU64;

const PAGE: usize = SEGMENT / 2;

/// A segment's bitmap, and what the kernel keeps for it.
#[derive(Default)]
struct Segment {
    free: [AtomicU64; 1],
    contents: [Plain; 2],
    discards: [Cell<usize>; 2],
    advice: Plain,
    is_huge: Cell<bool>,
}

impl Memory for &Segment {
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
        true
    }

    fn advise_huge(self, is_huge: bool) {
        self.advice.write();
        self.is_huge.set(is_huge);
    }

    unsafe fn discard(self, bytes: Range<usize>) -> bool {
        for page in self.objects_in(bytes) {
            self.contents[page].write();
            self.discards[page].update(|count| count + 1);
        }
        true
    }
}

/// Runs `body` on a segment whose objects have been used and freed.
fn model_of_used_segment(body: fn(&Segment, &Pages)) {
    model(3, move || {
        let (segment, pages) = (&Segment::default(), Pages::default());
        pages.note_used(segment, 0..2 * PAGE);
        segment.bitmap().give_range(0..2);
        body(segment, &pages);
    });
}

#[test]
fn a_page_in_use_is_neither_discarded_nor_counted_absent() {
    model_of_used_segment(|segment, pages| {
        let take = || {
            let page = segment.bitmap().take(0, 1).checked_ilog2()? as usize;
            pages.note_used(segment, page * PAGE..(page + 1) * PAGE);
            segment.contents[page].write();
            Some(page)
        };
        let (taken, _) = both(take, || pages.purge(segment));
        assert!(pages.purge(segment));
        assert_eq!(pages.present(), taken.map_or(0, |_| 1));
        for page in (0..2).filter(|&page| Some(page) != taken) {
            assert_eq!(segment.discards[page].get(), 1);
        }
    });
}

#[test]
fn two_purges_of_a_huge_page_take_turns() {
    model_of_used_segment(|segment, pages| {
        // It takes as many present pages as a real segment has to become huge.
        pages.note_used(segment, 0..512 * PAGE);
        assert!(segment.is_huge.get());
        let purged = both(|| pages.purge(segment), || pages.purge(segment));
        assert_ne!(purged, (false, false));
        assert!(!segment.is_huge.get());
        assert_eq!(segment.discards.each_ref().map(Cell::get), [1; 2]);
    });
}

#[test]
fn two_joins_take_turns() {
    model_of_used_segment(|segment, pages| {
        both(|| pages.join(segment), || pages.join(segment));
        assert!(segment.is_huge.get());
    });
}

#[test]
fn a_purge_that_is_left_to_another_thread_covers_what_its_caller_freed() {
    model_of_used_segment(|segment, pages| {
        let page = segment.bitmap().take(0, 1).ilog2() as usize;
        let free = || {
            (
                segment.bitmap().give_range(page..page + 1),
                pages.purge(segment),
            )
        };
        both(free, || pages.purge(segment));
        assert_eq!(segment.discards[page].get(), 1);
    });
}

/// Writes what stands for a segment's header and chunk.
fn set_up(memory: &Plain) -> NonNull<u8> {
    memory.write();
    NonNull::from(memory).cast()
}

fn visit(segment: &NonNull<u8>) {
    // SAFETY: it came from `set_up`, and the models' memory outlives their threads.
    unsafe { segment.cast::<Plain>().as_ref() }.read();
}

#[test]
fn one_of_two_fresh_segments_is_carved_and_is_seen_set_up() {
    model(3, || {
        let (carving, memory) = (Bookmark::default(), <[Plain; 2]>::default());
        let add = |memory| {
            let fresh = set_up(memory);
            let has_won = carving.advance(None, fresh);
            assert_eq!(has_won, carving.get().inspect(visit) == Some(fresh));
            has_won
        };
        let (a, b) = both(|| add(&memory[0]), || add(&memory[1]));
        assert_ne!(a, b);
    });
}

#[test]
fn a_replaced_segment_goes_to_one_thread_which_sees_it_set_up() {
    model(3, || {
        let (drained, memory) = (Bookmark::default(), <[Plain; 2]>::default());
        let drain = |memory| drained.replace(set_up(memory)).inspect(visit);
        let (a, b) = both(|| drain(&memory[0]), || drain(&memory[1]));
        assert_ne!(a.is_some(), b.is_some());
    });
}
