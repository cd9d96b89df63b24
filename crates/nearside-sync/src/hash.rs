//! The hash function of the maps and the cache. Under loom its seed is fixed.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

/// Makes every part of a hash depend on all of it, so that an identity hash works too.
#[inline(always)]
pub fn spread(hash: u64) -> u64 {
    let product = u128::from(hash) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

/// The hash of `key` that the tables use.
#[inline(always)]
pub fn hash_with<S: BuildHasher, Q: Hash + ?Sized>(hasher: &S, key: &Q) -> u64 {
    spread(hasher.hash_one(key))
}

// A model's executions must repeat.
#[cfg(loom)]
type Seed = foldhash::fast::FixedState;
#[cfg(not(loom))]
type Seed = foldhash::fast::RandomState;

/// The default hash function, randomly seeded for each map or cache. It is currently foldhash.
///
/// It is fast, and no fixed set of keys collides for every seed. It does not resist an attacker
/// who can time requests and adapt: for that, use [`std::hash::RandomState`].
#[derive(Clone, Default)]
pub struct RandomState(Seed);

impl RandomState {
    /// Takes a new seed.
    pub fn new() -> Self {
        Self::default()
    }
}

impl BuildHasher for RandomState {
    type Hasher = DefaultHasher;

    #[inline(always)]
    fn build_hasher(&self) -> DefaultHasher {
        DefaultHasher(self.0.build_hasher())
    }
}

/// The hasher that [`RandomState`] builds.
#[derive(Clone)]
pub struct DefaultHasher(foldhash::fast::FoldHasher<'static>);

macro_rules! forward {
    ($($write:ident($input:ty)),*) => {$(
        #[inline(always)]
        fn $write(&mut self, input: $input) {
            self.0.$write(input);
        }
    )*};
}

impl Hasher for DefaultHasher {
    forward!(
        write(&[u8]),
        write_u8(u8),
        write_u16(u16),
        write_u32(u32),
        write_u64(u64)
    );
    forward!(write_u128(u128), write_usize(usize));

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0.finish()
    }
}

impl fmt::Debug for RandomState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RandomState").finish_non_exhaustive()
    }
}

impl fmt::Debug for DefaultHasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DefaultHasher").finish_non_exhaustive()
    }
}
