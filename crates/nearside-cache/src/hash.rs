//! The default hasher, and how a hash is divided up.

use std::fmt;
use std::hash::BuildHasher;

/// Makes every part of a hash depend on all of it, so that an identity hash works too. The high half
/// then chooses the node and the shard, and the low half the bucket and the fingerprint.
#[inline]
pub(crate) fn spread(hash: u64) -> u64 {
    let product = u128::from(hash) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

/// The default hash function: foldhash, randomly seeded for each cache.
///
/// No fixed set of keys collides for every seed. Against an attacker who can time requests and
/// adapt, give the builder a [`std::hash::RandomState`].
#[derive(Clone, Default)]
pub struct RandomState(
    #[cfg(not(loom))] foldhash::fast::RandomState,
    // A model's executions must repeat.
    #[cfg(loom)] foldhash::fast::FixedState,
);

/// The hasher that [`RandomState`] builds.
pub type DefaultHasher = foldhash::fast::FoldHasher<'static>;

impl RandomState {
    /// Takes a new seed.
    pub fn new() -> Self {
        Self::default()
    }
}

impl BuildHasher for RandomState {
    type Hasher = DefaultHasher;

    #[inline]
    fn build_hasher(&self) -> DefaultHasher {
        self.0.build_hasher()
    }
}

impl fmt::Debug for RandomState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RandomState").finish_non_exhaustive()
    }
}
