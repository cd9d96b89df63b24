//! The segments of one home, and the choice among them.
//!
//! Freed objects are used before fresh ones, and the oldest segment first, so that the newest can
//! drain and go back to the system.
//!
//! Progress: lock-free. Threads that race to add a chunk or a segment each add one.

use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::atomic::{AtomicIsize, AtomicUsize};

use super::bookmark::Bookmark;
use super::chunk::Chunk;
use super::magazine::Magazine;
use super::segment::Segment;
use crate::heap::class::{CLASSES, Class};
use crate::link::Link;
use crate::topology::MAX_NODES;

/// One for each home, made on first use.
static ARENAS: [Link<Arena>; MAX_NODES as usize] = [const { Link::new() }; _];
/// No arena from here on has been used.
static ARENAS_USED: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Arena {
    home: usize,
    chunks: Link<Chunk>,
    bins: [CachePadded<Bin>; CLASSES],
}

/// What an arena knows about one class.
#[derive(Default)]
pub(super) struct Bin {
    /// How many segments are worth searching.
    pub listed: AtomicIsize,
    /// The one that was last searched with success.
    reusing: Bookmark,
    /// The one that may still have objects that were never used.
    carving: Bookmark,
    /// The last one to drain, which keeps its pages until another does.
    drained: Bookmark,
}

impl Bin {
    /// Notes that `segment` has drained, and returns the one that did so before it.
    pub fn swap_drained(&self, segment: Segment) -> Option<Segment> {
        let before = self.drained.replace(segment);
        before.filter(|before| before.start() != segment.start())
    }
}

impl Arena {
    pub fn of(home: usize) -> &'static Arena {
        ARENAS[home].get_or_init(|| {
            ARENAS_USED.fetch_max(home + 1, Relaxed);
            Arena {
                home,
                chunks: Link::new(),
                bins: std::array::from_fn(|_| CachePadded::default()),
            }
        })
    }

    pub fn bin(&self, class: Class) -> &Bin {
        &self.bins[class.index()]
    }

    fn chunks(&self) -> impl Iterator<Item = &'static Chunk> + use<> {
        self.chunks.iter(|chunk| &chunk.next)
    }

    /// Adds between one and `most` objects to an empty magazine, or none if memory has run out.
    pub fn fill(&'static self, class: Class, magazine: &mut Magazine, most: usize) {
        let bin = self.bin(class);
        if bin.listed.load(Relaxed) > 0 && self.reuse(class, magazine, most) {
            return;
        }
        loop {
            let carving = bin.carving.get(class);
            if carving.is_some_and(|segment| segment.carve(magazine, most)) {
                return;
            }
            let Some(fresh) = self.add_segment(class) else {
                // The last resort is the segments that were not worth searching.
                let mut all = self.chunks().flat_map(Segment::all_in);
                all.any(|segment| segment.class() == class && segment.take(magazine, most));
                return;
            };
            if !bin.carving.advance(carving, fresh) {
                fresh.stop_carving();
            }
        }
    }

    fn reuse(&self, class: Class, magazine: &mut Magazine, most: usize) -> bool {
        let reusing = &self.bin(class).reusing;
        let last = reusing.get(class).filter(|segment| segment.is_listed());
        if last.is_some_and(|segment| segment.take(magazine, most)) {
            return true;
        }
        let mut listed = self.chunks().flat_map(|chunk| {
            let numbers = chunk.listed(class);
            numbers.filter_map(move |number| Segment::at(chunk, number))
        });
        let found = listed.find(|segment| segment.take(magazine, most));
        found.map(|segment| reusing.replace(segment)).is_some()
    }

    fn add_segment(&'static self, class: Class) -> Option<Segment> {
        loop {
            let mut chunks = self.chunks();
            if let Some(segment) = chunks.find_map(|chunk| Segment::create(chunk, class)) {
                return Some(segment);
            }
            let chunk = Chunk::map(self, self.home)?;
            self.chunks.append(chunk, |chunk| &chunk.next);
        }
    }
}

/// Every chunk of every arena.
pub(super) fn chunks() -> impl Iterator<Item = &'static Chunk> {
    let arenas = ARENAS[..ARENAS_USED.load(Relaxed)].iter();
    arenas.filter_map(Link::get).flat_map(Arena::chunks)
}

/// Every segment of every arena.
pub(super) fn segments() -> impl Iterator<Item = Segment> {
    chunks().flat_map(Segment::all_in)
}
