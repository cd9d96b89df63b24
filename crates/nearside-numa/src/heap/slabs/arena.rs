//! The segments of one home, and the choice among them.
//!
//! Freed objects are used before fresh ones, and the oldest segment first, so that the newest can
//! drain and go back to the system.
//!
//! Progress: lock-free. Threads that race to add a chunk or a segment each add one.

use std::ptr::NonNull;

use nearside_sync::atomic::AtomicUsize;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::{CachePadded, OnceBox};

use super::bin::Bins;
use super::chunk::Chunk;
use super::segment::Segment;
use crate::heap::class::Class;
use crate::heap::pages::Memory;
use crate::ids::MAX_NODES;
use crate::list::List;

/// The segments in a home's first chunk. Each later one has as many as all before it, so a small
/// program takes little address space.
const FIRST_SEGMENTS: usize = 3;

/// How many segments of a class start on small pages. The unused part of a huge one is then at most
/// a fifth of what the class holds.
const SMALL_PAGED_SEGMENTS: usize = 4;

/// One for each home, made on first use.
static ARENAS: [OnceBox<Arena>; MAX_NODES as usize] = [const { OnceBox::new() }; _];
/// No arena from here on has been used.
static ARENAS_USED: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Arena {
    home: usize,
    chunks: List<&'static Chunk>,
    bins: Bins,
}

impl Arena {
    pub fn of(home: usize) -> &'static Arena {
        ARENAS[home].get_or_init(|| {
            ARENAS_USED.fetch_max(home + 1, Relaxed);
            Arena {
                home,
                chunks: List::new(),
                bins: std::array::from_fn(|_| CachePadded::default()),
            }
        })
    }

    fn chunks(&self) -> impl Iterator<Item = &'static Chunk> {
        self.chunks.iter().copied()
    }

    /// Puts objects of `class` at the front of `room`, and returns how many. The caller owns them.
    /// There is at least one, unless memory has run out.
    pub fn fill(&'static self, class: Class, room: &mut [NonNull<u8>]) -> usize {
        let bin = &self.bins[class.index()];
        if bin.listed.load(Relaxed) > 0
            && let Some(count) = self.reuse(class, room)
        {
            return count;
        }
        loop {
            // SAFETY: a bin's bookmarks hold only segments of its class.
            let carving = bin
                .carving
                .get()
                .map(|at| unsafe { Segment::containing(at, class) });
            if let Some(count) = carving.and_then(|segment| segment.carve(room)) {
                return count;
            }
            let Some(fresh) = self.add_segment(class) else {
                // The last resort is the segments that were not worth searching.
                let all = self.chunks().flat_map(Segment::all_in);
                let mut of_class = all.filter(|segment| segment.class() == class);
                return of_class.find_map(|segment| segment.take(room)).unwrap_or(0);
            };
            if !bin
                .carving
                .advance(carving.map(Segment::start), fresh.start())
            {
                fresh.stop_carving();
            } else if bin.segments.fetch_add(1, Relaxed) >= SMALL_PAGED_SEGMENTS {
                fresh.start_huge();
            }
        }
    }

    fn reuse(&self, class: Class, room: &mut [NonNull<u8>]) -> Option<usize> {
        let reusing = &self.bins[class.index()].reusing;
        // SAFETY: a bin's bookmarks hold only segments of its class.
        let last = reusing
            .get()
            .map(|at| unsafe { Segment::containing(at, class) });
        let last = last.filter(|segment| segment.is_listed());
        last.and_then(|segment| segment.take(room)).or_else(|| {
            let mut listed = self.chunks().flat_map(|chunk| {
                let numbers = chunk.listed(class);
                numbers.filter_map(move |number| Segment::at(chunk, number))
            });
            listed.find_map(|segment| {
                segment
                    .take(room)
                    .inspect(|_| _ = reusing.replace(segment.start()))
            })
        })
    }

    fn add_segment(&'static self, class: Class) -> Option<Segment> {
        loop {
            let mut chunks = self.chunks();
            if let Some(segment) = chunks.find_map(|chunk| Segment::create(chunk, class)) {
                return Some(segment);
            }
            let segments: usize = self.chunks().map(Chunk::segments).sum();
            let map = |segments| Chunk::map(&self.bins, self.home, segments);
            // Close to a limit on address space, a short chunk may still fit.
            let chunk = map(segments.max(FIRST_SEGMENTS)).or_else(|| map(1))?;
            self.chunks.push(chunk);
        }
    }
}

/// Every chunk of every arena.
pub(super) fn chunks() -> impl Iterator<Item = &'static Chunk> {
    let arenas = ARENAS[..ARENAS_USED.load(Relaxed)].iter();
    arenas.filter_map(OnceBox::get).flat_map(Arena::chunks)
}

/// Every segment of every arena.
pub(super) fn segments() -> impl Iterator<Item = Segment> {
    chunks().flat_map(Segment::all_in)
}
