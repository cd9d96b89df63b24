//! The slabs' links, and giving pages back.
//!
//! Slabs keep their atomics in zeroed pages, which loom's cannot be made from. So these models
//! compile the two sources on their own, over a made-up segment and kernel. The segment has two
//! pages, with one object on each.

#![cfg(loom)]
#![allow(dead_code, reason = "the models use a part of each source")]

#[path = "../../crates/nearside-numa/src/heap/bitmap.rs"]
mod bitmap;
#[path = "../../crates/nearside-numa/src/link.rs"]
mod link;
#[path = "../../crates/nearside-numa/src/heap/slabs/pages.rs"]
mod pages;

use std::cell::{Cell, RefCell};
use std::ops::Range;

use link::Link;
use nearside_loom_tests::{Payload, Plain, both, model};
use nearside_sync::atomic::AtomicU64;
use pages::Pages;

use crate::bitmap::Bitmap;
use crate::segment::Segment;

const PAGE: usize = chunk::SEGMENT / 2;

mod heap {
    pub(crate) use crate::bitmap;
}

mod chunk {
    pub const SEGMENT: usize = 64 * 4096;
}

/// A segment's bitmap, and what the kernel keeps for it.
#[derive(Default)]
struct Memory {
    free: [AtomicU64; 1],
    contents: [Plain; 2],
    discards: [Cell<usize>; 2],
    advice: Plain,
    is_huge: Cell<bool>,
}

/// An offset in a segment.
type Address = (&'static Memory, usize);

mod segment {
    use super::*;

    #[derive(Clone, Copy)]
    pub struct Segment(pub(crate) &'static Memory);

    impl Segment {
        pub(crate) fn start(self) -> Address {
            self.address(0)
        }

        pub(crate) fn address(self, offset: usize) -> Address {
            (self.0, offset)
        }

        pub fn bitmap(self) -> Bitmap<'static> {
            Bitmap(&self.0.free)
        }

        pub fn objects_in(self, bytes: Range<usize>) -> Range<usize> {
            bytes.start / PAGE..bytes.end.div_ceil(PAGE)
        }

        pub fn carved_bytes(self) -> usize {
            chunk::SEGMENT
        }

        pub fn stop_carving(self) {}
    }
}

mod sys {
    use super::*;

    pub fn page_size() -> usize {
        PAGE
    }

    pub fn has_huge_pages() -> bool {
        true
    }

    pub(crate) fn advise_huge((memory, _): Address, _: usize, is_huge: bool) {
        memory.advice.write();
        memory.is_huge.set(is_huge);
    }

    pub(crate) unsafe fn discard((memory, start): Address, len: usize) -> bool {
        for page in start / PAGE..(start + len) / PAGE {
            memory.contents[page].write();
            memory.discards[page].update(|count| count + 1);
        }
        true
    }
}

/// Lends `value` for as long as the slabs ask. `body` must not keep it.
fn with_static<T: 'static>(value: T, body: impl FnOnce(&'static T)) {
    // SAFETY: the models keep nothing, so every use ends before the value does.
    body(unsafe { &*std::ptr::from_ref(&value) });
}

/// Runs `body` on a segment whose objects have been used and freed.
fn model_of_used_segment(body: fn(Segment, &Pages)) {
    model(3, move || {
        with_static(Memory::default(), |memory| {
            let (segment, pages) = (Segment(memory), Pages::default());
            pages.note_used(segment, 0..2 * PAGE);
            segment.bitmap().give_range(0..2);
            body(segment, &pages);
        });
    });
}

#[test]
fn a_page_in_use_is_neither_discarded_nor_counted_absent() {
    model_of_used_segment(|segment, pages| {
        let take = || {
            let page = segment.bitmap().take(0, 1).checked_ilog2()? as usize;
            pages.note_used(segment, page * PAGE..(page + 1) * PAGE);
            segment.0.contents[page].write();
            Some(page)
        };
        let (taken, _) = both(take, || pages.purge(segment));
        assert!(pages.purge(segment));
        assert_eq!(pages.bytes(), taken.map_or(0, |_| PAGE));
        for page in (0..2).filter(|&page| Some(page) != taken) {
            assert_eq!(segment.0.discards[page].get(), 1);
        }
    });
}

#[test]
fn two_purges_of_a_huge_page_take_turns() {
    model_of_used_segment(|segment, pages| {
        // It takes as many present pages as a real segment has to become huge.
        pages.note_used(segment, 0..64 * PAGE);
        assert!(segment.0.is_huge.get());
        let purged = both(|| pages.purge(segment), || pages.purge(segment));
        assert_ne!(purged, (false, false));
        assert!(!segment.0.is_huge.get());
        assert_eq!(segment.0.discards.each_ref().map(Cell::get), [1; 2]);
    });
}

struct Item(Payload, Link<Item>);

#[test]
fn racing_appends_are_both_listed_and_seen_whole() {
    model(3, || {
        let list = Link::<Item>::new();
        let sum = || list.iter(|it| &it.1).map(|it| it.0.get()).sum::<u64>();
        let append = |value| {
            let item = Box::into_raw(Box::new(Item(Payload::new(value), Link::new())));
            // SAFETY: it is freed below, after the last use of the list.
            list.append(unsafe { &*item }, |it| &it.1);
            assert!(sum() >= value);
            item
        };
        let items: [_; 2] = both(|| append(1), || append(10)).into();
        assert_eq!(sum(), 11);
        // SAFETY: each was boxed above.
        drop(items.map(|item| unsafe { Box::from_raw(item) }));
    });
}

#[test]
fn racing_makers_agree_on_one_target() {
    model(3, || {
        let (link, made) = (Link::new(), RefCell::new(Vec::new()));
        let get = |value| {
            let target = link.get_or_init(|| {
                let payload = Payload::new(value);
                made.borrow_mut().push(payload.witness());
                payload
            });
            target.get()
        };
        let (a, b) = both(|| get(1), || get(2));
        assert_eq!(a, b);
        assert_eq!(made.take().iter().filter(|it| !it.is_dropped()).count(), 1);
    });
}
