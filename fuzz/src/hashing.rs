use std::hash::{BuildHasher, Hasher};

use arbitrary::Arbitrary;

/// A hash function for `u64` keys. None has a random seed, so an input always runs the same way.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Hashing {
    /// No two keys collide.
    Identity,
    /// Runs of this many keys, plus one, collide.
    Runs(u8),
    /// There are only this many hashes, plus one.
    Few(u8),
    /// Every eighth key has the same hash, so one shard outgrows its neighbours.
    Lopsided,
}

impl Hashing {
    /// How many keys one step may write without collisions making it slow.
    pub fn bulk(self) -> usize {
        match self {
            Self::Identity => 4096,
            Self::Runs(_) | Self::Lopsided => 2048,
            Self::Few(hashes) => 256 + 8 * usize::from(hashes),
        }
    }
}

impl BuildHasher for Hashing {
    type Hasher = Hashed;

    fn build_hasher(&self) -> Hashed {
        Hashed(*self, 0)
    }
}

pub struct Hashed(Hashing, u64);

impl Hasher for Hashed {
    fn write(&mut self, bytes: &[u8]) {
        self.1 = u64::from_ne_bytes(bytes.try_into().expect("keys are words"));
    }

    fn finish(&self) -> u64 {
        match *self {
            Self(Hashing::Runs(length), key) => key / (u64::from(length) + 1),
            Self(Hashing::Few(hashes), key) => key % (u64::from(hashes) + 1),
            Self(Hashing::Lopsided, key) if key % 8 == 0 => 0,
            Self(_, key) => key,
        }
    }
}
