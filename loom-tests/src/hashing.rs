//! A hasher that puts each key where a model wants it.

use std::hash::{BuildHasher, Hasher};

use nearside_sync::hash::spread;

/// Hashes a `u64` key that [`Placed::key`] made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placed;

impl Placed {
    /// A key whose hash starts with the two bits of `quarter`, and selects this bucket of two and
    /// this tag. Keys that differ only in `twin` have the same hash.
    pub fn key(quarter: u64, bucket: u64, tag: u8, twin: u64) -> u64 {
        let fits =
            |hash: u64| hash >> 62 == quarter && hash >> 31 & 1 == bucket && hash as u8 == tag;
        let base = (0..)
            .find(|&base| fits(spread(base)))
            .expect("some input has each pattern");
        twin << 32 | base
    }
}

/// What [`Placed`] builds.
#[derive(Debug)]
pub struct PlacedHasher(u64);

impl BuildHasher for Placed {
    type Hasher = PlacedHasher;

    fn build_hasher(&self) -> PlacedHasher {
        PlacedHasher(0)
    }
}

impl Hasher for PlacedHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = u64::from_ne_bytes(bytes.try_into().expect("the key is a u64"));
    }

    fn finish(&self) -> u64 {
        self.0 & u64::from(u32::MAX)
    }
}
