//! Dividing the frames among NUMA nodes.
//!
//! A pool with local frames has one *partition* for each node: a range of frames whose memory is
//! on that node. Any other pool has one partition, which is placed as a whole.

use std::ops::Range;

use nearside_numa::Homes;
use nearside_numa::raw::Home;

use crate::frames::FrameId;
use crate::slab::Slab;

pub(crate) struct Partitions {
    homes: Box<[Homes]>,
    /// The frames in each. The last has the remainder too.
    each: usize,
    frames: usize,
}

impl Partitions {
    pub(crate) fn new(frames: usize, homes: Homes, local: bool) -> Self {
        let homes: Box<[_]> = match local {
            true => homes.iter().take(frames).map(Homes::from).collect(),
            false => Box::new([homes]),
        };
        Self {
            each: frames / homes.len(),
            homes,
            frames,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.homes.len()
    }

    /// The frames of each partition.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<FrameId>> {
        (1..=self.len()).map(|end| match end == self.len() {
            true => (end - 1) * self.each..self.frames,
            false => (end - 1) * self.each..end * self.each,
        })
    }

    #[inline]
    pub(crate) fn of(&self, id: FrameId) -> usize {
        (id / self.each).min(self.len() - 1)
    }

    /// The partition of the calling thread's node, or some other if that has none.
    #[inline]
    pub(crate) fn local(&self) -> usize {
        if self.len() == 1 {
            return 0;
        }
        let here = Home::current();
        let own = self.homes.iter().position(|&homes| homes == here.into());
        own.unwrap_or_else(|| here.node() as usize % self.len())
    }

    pub(crate) fn node_of(&self, id: FrameId) -> Option<u32> {
        let mut nodes = self.homes[self.of(id)].nodes();
        nodes.next().filter(|_| nodes.len() == 0)
    }
}

/// The same number of items for each frame, each partition's in memory of its own.
pub(crate) struct PerFrame<T> {
    /// Most pools have no other, and reach this one without a division.
    first: Slab<T>,
    others: Box<[Slab<T>]>,
    /// The frames in `first`.
    each: usize,
    items: usize,
}

impl<T> PerFrame<T> {
    /// `make` makes a slab of the given length.
    pub(crate) fn new(
        partitions: &Partitions,
        items: usize,
        make: impl Fn(usize, Homes) -> Option<Slab<T>>,
    ) -> Option<Self> {
        let parts = partitions.iter().zip(&partitions.homes);
        let mut slabs = parts.map(|(ids, &homes)| make(ids.len().checked_mul(items)?, homes));
        Some(Self {
            first: slabs.next()??,
            others: slabs.collect::<Option<_>>()?,
            each: partitions.each,
            items,
        })
    }

    /// The items in a frame.
    #[inline]
    pub(crate) fn items(&self) -> usize {
        self.items
    }

    #[inline]
    pub(crate) fn frame(&self, id: FrameId) -> &[T] {
        let start = id.wrapping_mul(self.items);
        match id < self.each {
            // SAFETY: `first` was made with `items` for each of `each` frames.
            true => unsafe { self.first.get_unchecked(start..start + self.items) },
            false => {
                let start = self.start_elsewhere(id);
                // SAFETY: `start_elsewhere` has checked that its slab has `items` from there on.
                unsafe { std::slice::from_raw_parts(start, self.items) }
            }
        }
    }

    /// Item `index` of the frame, which must have that many.
    #[inline]
    pub(crate) fn item(&self, id: FrameId, index: usize) -> &T {
        debug_assert!(index < self.items);
        match self.first.get(id * self.items + index) {
            Some(item) => item,
            None => self.item_elsewhere(id, index),
        }
    }

    #[cold]
    #[inline(never)]
    fn item_elsewhere(&self, id: FrameId, index: usize) -> &T {
        &self.frame(id)[index]
    }

    #[cold]
    #[inline(never)]
    fn start_elsewhere(&self, id: FrameId) -> *const T {
        let partition = (id / self.each).min(self.others.len());
        let start = (id - partition * self.each) * self.items;
        self.others[partition - 1][start..][..self.items].as_ptr()
    }
}
