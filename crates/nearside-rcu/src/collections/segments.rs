//! An array that grows without moving its items.
//!
//! Progress: wait-free, given the allocator.

use std::iter;

use nearside_sync::{OnceBox, cold, const_unless_loom};

const GROWTH: usize = 4;

/// The first `N` items are inline, and the rest lie in a list of ever larger segments.
pub(crate) struct Segments<T, const N: usize> {
    first: [T; N],
    rest: OnceBox<Segment<T>>,
}

struct Segment<T> {
    items: Box<[T]>,
    rest: OnceBox<Segment<T>>,
}

impl<T, const N: usize> Segments<T, N> {
    const_unless_loom! {
        pub(crate) fn new(first: [T; N]) -> Self {
            Self { first, rest: OnceBox::new() }
        }
    }

    /// The item at `index`, if the array has grown that far.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        let Some(mut index) = index.checked_sub(N) else {
            return Some(&self.first[index]);
        };
        cold();
        let mut segment = self.rest.get()?;
        while index >= segment.items.len() {
            index -= segment.items.len();
            segment = segment.rest.get()?;
        }
        Some(&segment.items[index])
    }

    /// The item at `index`. The array grows by default items until it has one.
    pub(crate) fn get_or_grow(&self, mut index: usize) -> &T
    where
        T: Default,
    {
        let (mut items, mut rest) = (self.first.as_slice(), &self.rest);
        while index >= items.len() {
            index -= items.len();
            let segment = rest.get_or_init(|| Segment {
                items: (iter::repeat_with(T::default).take(items.len() * GROWTH)).collect(),
                rest: OnceBox::new(),
            });
            (items, rest) = (&segment.items, &segment.rest);
        }
        &items[index]
    }

    /// The items in order, a segment at a time.
    #[inline]
    pub(crate) fn slices(&self) -> impl Iterator<Item = &[T]> {
        let rest = iter::successors(self.rest.get(), |segment| segment.rest.get());
        iter::once(self.first.as_slice()).chain(rest.map(|segment| &*segment.items))
    }
}

impl<T: Default, const N: usize> Default for Segments<T, N> {
    fn default() -> Self {
        Self::new(std::array::from_fn(|_| T::default()))
    }
}
