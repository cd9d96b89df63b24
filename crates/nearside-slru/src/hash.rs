//! Hashing of page and segment numbers.

use std::hash::{BuildHasher, RandomState};

/// 2^64 divided by the golden ratio.
pub(crate) const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// Spreads numbers over `2^bits` places.
///
/// The numbers are cut into aligned windows of `2^bits`, and each window is rotated by a
/// pseudo-random amount. Numbers in one window never collide, which suits the dense numbering
/// that pages usually have; any other two collide as if by chance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spread {
    bits: u32,
    mask: usize,
    seed: u64,
}

impl Spread {
    /// `places` must be a power of two.
    pub(crate) fn new(places: usize) -> Self {
        debug_assert!(places.is_power_of_two());
        Self {
            bits: places.trailing_zeros(),
            mask: places - 1,
            // Every execution of a model must take the same steps.
            seed: if cfg!(any(loom, nearside_lines)) {
                GOLDEN
            } else {
                RandomState::new().hash_one(places)
            },
        }
    }

    #[inline]
    fn rotation(&self, number: u64) -> u64 {
        mix((number >> self.bits) ^ self.seed)
    }

    #[inline]
    pub(crate) fn place(&self, number: u64) -> usize {
        number.wrapping_add(self.rotation(number)) as usize & self.mask
    }

    /// Two bits that tell apart, most of the time, the numbers that share a place.
    #[inline]
    pub(crate) fn quarter(&self, number: u64) -> u32 {
        (self.rotation(number) >> 62) as u32
    }

    /// Twelve such bits. Those of 4,096 aligned windows all differ: a chance match would hold for
    /// two whole windows, and so make much of a scan pass for pages that have come back.
    #[inline]
    pub(crate) fn fingerprint(&self, number: u64) -> u32 {
        let window = number >> self.bits;
        window.wrapping_add(mix(window >> 12)) as u32 & 0xFFF
    }
}

#[inline]
fn mix(number: u64) -> u64 {
    let fold = |x: u64| {
        let product = u128::from(x) * u128::from(GOLDEN);
        product as u64 ^ (product >> 64) as u64
    };
    // One round leaves evenly spaced numbers on a lattice, which some strides line up with.
    fold(fold(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean length of the chain that a number is in, with half as many numbers as places.
    fn crowding(stride: u64) -> f64 {
        let spread = Spread {
            seed: stride.wrapping_mul(0x1234_5678_9ABC_DEF1),
            ..Spread::new(8192)
        };
        let mut chains = vec![0_u32; 8192];
        for i in 0..4096_u64 {
            chains[spread.place(i.wrapping_mul(stride))] += 1;
        }
        f64::from(chains.iter().map(|len| len * len).sum::<u32>()) / 4096.0
    }

    #[test]
    fn dense_numbers_never_collide() {
        assert_eq!(crowding(1), 1.0);
    }

    #[test]
    fn the_pages_of_a_long_scan_differ_in_place_or_fingerprint() {
        let spread = Spread::new(16);
        let names = (0..16 << 12).map(|page| (spread.place(page), spread.fingerprint(page)));
        assert_eq!(std::collections::BTreeSet::from_iter(names).len(), 16 << 12);
    }

    #[test]
    fn no_stride_makes_long_chains() {
        let strides = (0..52).flat_map(|bit| [1 << bit, (1 << bit) + 1, 3 << bit]);
        for stride in strides.chain([8191, 832_040, 1_000_000]) {
            assert!(crowding(stride) < 2.5, "stride {stride}");
        }
    }
}
