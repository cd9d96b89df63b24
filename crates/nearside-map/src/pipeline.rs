//! Looking up many keys so that their cache misses overlap.
//!
//! Each key passes three stages, with many other keys' stages between them: its bucket is
//! prefetched; the bucket is read, to prefetch whatever it leads to; and the key is looked up in
//! the ordinary way. The first two are only hints, so each answer is as fresh as a single `get`.

use std::iter::Fuse;

/// How many keys are under way. A core tracks about this many misses.
const DEPTH: usize = 32;

pub(crate) trait Lookup {
    type Key;
    /// A key as it is looked up.
    type Prepared: Copy;
    type Answer;

    /// Also returns the key's hash.
    fn start(&self, key: Self::Key) -> (Self::Prepared, u64);
    fn advance(&self, _hash: u64) {}
    fn finish(&self, key: Self::Prepared, hash: u64) -> Self::Answer;
}

pub(crate) struct Pipeline<L: Lookup, I> {
    lookup: L,
    keys: Fuse<I>,
    /// A ring of the keys that are under way, with their hashes. The oldest is at `next`.
    ring: [Option<(L::Prepared, u64)>; DEPTH],
    next: usize,
}

impl<L: Lookup, I: Iterator<Item = L::Key>> Pipeline<L, I> {
    #[inline(always)]
    pub(crate) fn new(lookup: L, keys: I) -> Self {
        let (mut keys, mut ring) = (keys.fuse(), [None; DEPTH]);
        for (place, key) in ring.iter_mut().zip(&mut keys) {
            *place = Some(lookup.start(key));
        }
        ring[..DEPTH / 2]
            .iter()
            .flatten()
            .for_each(|&(_, hash)| lookup.advance(hash));
        Self {
            lookup,
            keys,
            ring,
            next: 0,
        }
    }
}

impl<L: Lookup, I: Iterator<Item = L::Key>> Iterator for Pipeline<L, I> {
    type Item = L::Answer;

    #[inline(always)]
    fn next(&mut self) -> Option<L::Answer> {
        let (key, hash) = self.ring[self.next % DEPTH]?;
        self.ring[self.next % DEPTH] = self.keys.next().map(|key| self.lookup.start(key));
        if let Some((_, hash)) = self.ring[(self.next + DEPTH / 2) % DEPTH] {
            self.lookup.advance(hash);
        }
        self.next = (self.next + 1) % DEPTH;
        Some(self.lookup.finish(key, hash))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let under_way = self.ring.iter().flatten().count();
        let (least, most) = self.keys.size_hint();
        (
            least.saturating_add(under_way),
            most.and_then(|most| most.checked_add(under_way)),
        )
    }
}

/// Makes an iterator of a public type that wraps a [`Pipeline`].
macro_rules! iterator {
    ([$($generics:tt)*] $type:ty, $item:ty) => {
        impl<$($generics)*> Iterator for $type {
            type Item = $item;

            #[inline(always)]
            fn next(&mut self) -> Option<$item> {
                self.0.next()
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                self.0.size_hint()
            }
        }

        impl<$($generics)*> std::iter::FusedIterator for $type {}

        impl<$($generics)*> std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct("GetMany").finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use iterator;
