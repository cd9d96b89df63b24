//! The segments of one home, and the choice among them.
//!
//! Freed objects are used before fresh ones, and the oldest segment first, so that the newest can
//! drain and go back to the system.
//!
//! Progress: lock-free. Threads that race to add a chunk or a segment each add one.
//!
//! UNMODELLED: its atomics are statics or zeroed pages, which loom's cannot be.

use std::ptr::{self, NonNull};

use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicIsize, AtomicPtr, AtomicUsize};

use super::chunk::Chunk;
use super::link::Link;
use super::magazine::Magazine;
use super::segment::Segment;
use crate::heap::class::{CLASSES, Class};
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

/// Null, or the start of a segment of the bin's class.
#[derive(Default)]
struct Bookmark(AtomicPtr<u8>);

impl Bookmark {
    fn open(start: *mut u8, class: Class) -> Option<Segment> {
        // SAFETY: bookmarks hold only the starts of segments of their bin's class.
        NonNull::new(start).map(|start| unsafe { Segment::containing(start, class) })
    }

    fn get(&self, class: Class) -> Option<Segment> {
        // ORDERING: Acquire pairs with the Release in `replace` and `advance`, and so sees the
        // segment and its chunk set up.
        Self::open(self.0.load(Acquire), class)
    }

    fn replace(&self, segment: Segment) -> Option<Segment> {
        // ORDERING: see `get`.
        Self::open(
            self.0.swap(segment.start().as_ptr(), AcqRel),
            segment.class(),
        )
    }

    fn advance(&self, from: Option<Segment>, to: Segment) -> bool {
        let from = from.map_or(ptr::null_mut(), |from| from.start().as_ptr());
        let to = to.start().as_ptr();
        // ORDERING: see `get`.
        self.0.compare_exchange(from, to, Release, Relaxed).is_ok()
    }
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
        ARENAS[home].get().unwrap_or_else(|| Self::create(home))
    }

    #[cold]
    fn create(home: usize) -> &'static Arena {
        let mine = Box::into_raw(Box::new(Arena {
            home,
            chunks: Link::new(),
            bins: std::array::from_fn(|_| CachePadded::default()),
        }));
        ARENAS_USED.fetch_max(home + 1, Relaxed);
        // SAFETY: the box is leaked, unless the link refuses it, and then nobody else has seen it.
        unsafe {
            if ARENAS[home].set(&*mine).is_err() {
                drop(Box::from_raw(mine));
            }
        }
        Self::of(home)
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
