//! The segments that an arena remembers. These models compile that source on its own, over a
//! made-up segment.

#![cfg(loom)]

#[path = "../../crates/nearside-numa/src/heap/slabs/bookmark.rs"]
mod bookmark;

use bookmark::Bookmark;
use heap::class::Class;
use nearside_loom_tests::{Plain, both, model};
use segment::Segment;

mod heap {
    pub mod class {
        pub struct Class;
    }
}

mod segment {
    use std::ptr::NonNull;

    use super::{Class, Plain};

    /// Points to what stands for the segment's header and chunk.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Segment(NonNull<Plain>);

    impl Segment {
        pub fn set_up(memory: &Plain) -> Self {
            memory.write();
            Self(memory.into())
        }

        pub fn visit(&self) {
            // SAFETY: the models' memory outlives their threads.
            unsafe { self.0.as_ref() }.read();
        }

        pub unsafe fn containing(start: NonNull<u8>, _: Class) -> Self {
            Self(start.cast())
        }

        pub fn start(self) -> NonNull<u8> {
            self.0.cast()
        }

        pub fn class(self) -> Class {
            Class
        }
    }
}

#[test]
fn one_of_two_fresh_segments_is_carved_and_is_seen_set_up() {
    model(3, || {
        let (carving, memory) = (Bookmark::default(), <[Plain; 2]>::default());
        let add = |memory| {
            let fresh = Segment::set_up(memory);
            let has_won = carving.advance(None, fresh);
            let current = carving.get(Class).inspect(Segment::visit);
            assert_eq!(has_won, current == Some(fresh));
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
        let drain = |memory| (drained.replace(Segment::set_up(memory))).inspect(Segment::visit);
        let (a, b) = both(|| drain(&memory[0]), || drain(&memory[1]));
        assert_ne!(a.is_some(), b.is_some());
    });
}
