//! 2 MiB of objects of one class.
//!
//! # Invariants
//! - Carving: objects from `carved` on have never been used, and their bits are clear. Whoever moves
//!   `carved` past an object owns it. From then on the bitmap says who does.
//! - Noted first: the pages of an object are noted as present before it is handed out.
//!
//! Progress: lock-free.

use std::ops::Range;
use std::ptr::NonNull;

use nearside_sync::atomic::Ordering::Relaxed;

use super::bin::Bin;
use super::chunk::{Chunk, Header, ones};
use crate::heap::bitmap::Bitmap;
use crate::heap::class::{CLASSES, Class, SEGMENT};
use crate::heap::listing::Listing;
use crate::heap::pages::Memory;
use crate::machine::Machine;
use crate::sys;

/// A segment is worth searching when one object in this many is free.
const PLENTY: usize = 32;
/// A segment has drained when at most one object in this many is in use. It is not quite none,
/// because the few objects in open magazines would keep many segments from ever getting there.
const DRAINED: usize = 4096;

/// Larger objects are blocks under a budget of bytes, which the unused part of a huge page would pass.
const LARGEST_STARTING_HUGE: usize = 32 << 10;

#[derive(Clone, Copy)]
struct Shape {
    size: usize,
    capacity: usize,
    /// 2^32 / `size`, rounded up. It divides the offsets of objects exactly.
    reciprocal: u64,
}

static SHAPES: [Shape; CLASSES] = {
    let mut shapes = [Shape {
        size: 0,
        capacity: 0,
        reciprocal: 0,
    }; CLASSES];
    let mut index = 0;
    while let Some(class) = Class::from_index(index) {
        shapes[index] = Shape {
            size: class.size(),
            capacity: SEGMENT / class.size(),
            reciprocal: (1u64 << 32).div_ceil(class.size() as u64),
        };
        index += 1;
    }
    shapes
};

/// A handle to a segment that has been set up.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    chunk: &'static Chunk,
    number: u8,
    class: Class,
}

impl Segment {
    /// Sets up one of the chunk's unused segments, if it has any.
    pub fn create(chunk: &'static Chunk, class: Class) -> Option<Segment> {
        let number = chunk.assign()?;
        // This publishes nothing: the rest of the header is still the chunk's zero bytes.
        (chunk.header(number).class).store(class.index() as u32 + 1, Relaxed);
        Self::at(chunk, number)
    }

    pub fn at(chunk: &'static Chunk, number: usize) -> Option<Segment> {
        let index = chunk.header(number).class.load(Relaxed).checked_sub(1)?;
        Some(Self {
            chunk,
            number: number as u8,
            class: Class::from_index(index as usize)?,
        })
    }

    pub fn all_in(chunk: &'static Chunk) -> impl Iterator<Item = Segment> {
        let numbers = chunk.assigned();
        numbers.filter_map(move |number| Self::at(chunk, number))
    }

    /// # Safety
    /// `address` is inside a segment of `class`.
    #[inline]
    pub unsafe fn containing(address: NonNull<u8>, class: Class) -> Segment {
        // SAFETY: the caller's promise.
        let (chunk, number) = unsafe { Chunk::locate(address) };
        let number = number as u8;
        Self {
            chunk,
            number,
            class,
        }
    }

    pub fn class(self) -> Class {
        self.class
    }

    pub fn start(self) -> NonNull<u8> {
        self.address(0)
    }

    fn address(self, offset: usize) -> NonNull<u8> {
        self.chunk.address(self.number.into(), offset)
    }

    fn header(self) -> &'static Header {
        self.chunk.header(self.number.into())
    }

    fn shape(self) -> &'static Shape {
        &SHAPES[self.class.index()]
    }

    fn bin(self) -> &'static Bin {
        self.chunk.bin(self.class)
    }

    fn listing(self) -> Listing<'static> {
        Listing {
            tally: &self.header().tally,
            list: self.chunk.list(self.class),
            bit: 1 << self.number,
            listed: &self.bin().listed,
            plenty: self.shape().capacity.div_ceil(PLENTY) as isize,
        }
    }

    pub fn is_listed(self) -> bool {
        self.listing().is_listed()
    }

    fn carved(self) -> usize {
        self.header().carved.load(Relaxed)
    }

    /// Has the first write to a fresh segment bring a huge page, if that would be on its home.
    pub fn start_huge(self) {
        let is_placed = Machine::real().binder.places_huge_pages();
        if self.shape().size <= LARGEST_STARTING_HUGE && self.may_be_huge() && is_placed {
            self.header().pages.join(self);
        }
    }

    /// Puts objects that were never used at the front of `room`, and returns how many, if any.
    pub fn carve(self, room: &mut [NonNull<u8>]) -> Option<usize> {
        let Shape { size, capacity, .. } = *self.shape();
        let end = |first: usize| (first + room.len()).min(capacity);
        let advance = |first| (first < capacity).then(|| end(first));
        let first = self
            .header()
            .carved
            .fetch_update(Relaxed, Relaxed, advance)
            .ok()?;
        let bytes = first * size..end(first) * size;
        self.header().pages.note_used(self, bytes.clone());
        Some(self.hand_out(bytes.step_by(size), room))
    }

    /// Puts freed objects at the front of `room`, and returns how many, if any.
    pub fn take(self, room: &mut [NonNull<u8>]) -> Option<usize> {
        let (header, bitmap, size) = (self.header(), self.bitmap(), self.shape().size);
        let start = header.cursor.load(Relaxed);
        let mut taken = 0;
        for word in (start..bitmap.0.len()).chain(0..start) {
            let bits = bitmap.take(word, room.len() - taken);
            if bits == 0 {
                continue;
            }
            let offset = |bit: usize| (word * 64 + bit) * size;
            let (low, high) = (bits.trailing_zeros() as usize, bits.ilog2() as usize);
            header.pages.note_used(self, offset(low)..offset(high + 1));
            taken += self.hand_out(ones(bits).map(offset), &mut room[taken..]);
            // Stopping early is cheaper than splitting a word.
            if taken * 2 > room.len() {
                header.cursor.store(word, Relaxed);
                break;
            }
        }
        self.listing().took(taken);
        (taken > 0).then_some(taken)
    }

    #[inline]
    fn hand_out(self, offsets: impl Iterator<Item = usize>, room: &mut [NonNull<u8>]) -> usize {
        let slots = room.iter_mut().zip(offsets);
        slots
            .map(|(slot, offset)| *slot = self.address(offset))
            .count()
    }

    /// Counts objects whose bits were just set. If that drains the segment, the one that drained
    /// before it gives its pages back, so that a heap that hovers about one size keeps them.
    /// The pages of large objects go at once.
    fn gave(self, count: usize) {
        let in_use = self.shape().capacity as isize - self.listing().gave(count);
        let few = self.few();
        if self.class.is_large() {
            self.trim();
        } else if in_use == 0 || in_use <= few && in_use + count as isize > few {
            let before = self.bin().drained.replace(self.start());
            let before = before.filter(|&before| before != self.start());
            // SAFETY: a bin's bookmarks hold only segments of its class.
            let before = before.map(|at| unsafe { Self::containing(at, self.class) });
            if let Some(before) = before.filter(|before| before.is_drained()) {
                before.trim();
            }
        }
    }

    fn few(self) -> isize {
        (self.shape().capacity / DRAINED) as isize
    }

    fn is_drained(self) -> bool {
        self.listing().tally().free + self.few() >= self.shape().capacity as isize
    }

    /// Gives free pages back, if anything was freed since the last time.
    pub fn trim(self) {
        let (header, tally) = (self.header(), self.listing().tally());
        if tally.gifts != header.purged_at.load(Relaxed) && header.pages.purge(self) {
            header.purged_at.store(tally.gifts, Relaxed);
            header.cursor.store(0, Relaxed);
        }
    }

    /// The memory that the segment and its bitmap hold.
    pub fn bytes(self) -> usize {
        self.header().pages.present() * sys::page_size() + self.carved() / 8
    }
}

impl Memory for Segment {
    #[inline]
    fn page_size() -> usize {
        sys::page_size()
    }

    fn bitmap(&self) -> Bitmap<'_> {
        let words = self.shape().capacity.div_ceil(64);
        Bitmap(self.chunk.bitmap(self.number.into(), words))
    }

    fn objects_in(self, bytes: Range<usize>) -> Range<usize> {
        let Shape { size, capacity, .. } = *self.shape();
        bytes.start / size..bytes.end.div_ceil(size).min(capacity)
    }

    fn carved_bytes(self) -> usize {
        self.carved() * self.shape().size
    }

    fn stop_carving(self) {
        let capacity = self.shape().capacity;
        let rest = self.header().carved.swap(capacity, Relaxed)..capacity;
        if !rest.is_empty() {
            self.bitmap().give_range(rest.clone());
            self.listing().gave(rest.len());
        }
    }

    /// Freeing one large object would split the page, and each change of advice splits the mapping.
    fn may_be_huge(self) -> bool {
        !self.class.is_large() && sys::has_huge_pages()
    }

    fn advise_huge(self, huge: bool) {
        sys::advise_huge(self.start(), SEGMENT, huge);
    }

    unsafe fn discard(self, bytes: Range<usize>) -> bool {
        // SAFETY: they are whole pages of the chunk, and the caller gives up their contents.
        unsafe { sys::discard(self.address(bytes.start), bytes.len()) }
    }
}

/// Marks objects as free in their segments.
///
/// # Safety
/// They are objects of `class` that the caller owns and does not use again.
pub(super) unsafe fn give(objects: &[NonNull<u8>], class: Class) {
    let reciprocal = SHAPES[class.index()].reciprocal;
    let index = |object: &NonNull<u8>| {
        let offset = (object.addr().get() % SEGMENT) as u64;
        ((offset * reciprocal) >> 32) as usize
    };
    let segment_of = |object: &NonNull<u8>| object.addr().get() / SEGMENT;
    let share_a_word = |a: &_, b: &_| (segment_of(a) == segment_of(b)) & (index(a) ^ index(b) < 64);

    // Counts are gathered here, to spare most objects a second read-modify-write.
    let mut counts = [None::<(Segment, usize)>; 16];
    for run in objects.chunk_by(share_a_word) {
        // SAFETY: the caller's promise.
        let segment = unsafe { Segment::containing(run[0], class) };
        let bits = run.iter().fold(0, |bits, at| bits | 1 << (index(at) % 64));
        segment.bitmap().give(index(&run[0]) / 64, bits);
        match &mut counts[segment_of(&run[0]) % 16] {
            Some((same, count)) if same.start() == segment.start() => *count += run.len(),
            entry => {
                if let Some((other, count)) = entry.replace((segment, run.len())) {
                    other.gave(count);
                }
            }
        }
    }
    for &(segment, count) in counts.iter().flatten() {
        segment.gave(count);
    }
}
