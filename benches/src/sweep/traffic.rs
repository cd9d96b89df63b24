//! What the threads ask of a structure.
//!
//! Each thread computes its keys from a generator of its own. A stream made beforehand would have
//! to live on some node, and with hundreds of readers it would be part of what is measured.

use std::hint::black_box;

use crossbeam_utils::CachePadded;

use crate::rounds::Batch;

/// Which keys are asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Popularity {
    /// All alike.
    Uniform,
    /// Key `k` about in proportion to `1 / (k + 1)`, which is Zipf's law.
    Skewed,
    /// Only key 0.
    OneKey,
    /// Any of four billion, so that hardly any has been seen before.
    Fresh,
}

/// A mix of reads and writes.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    /// Which keys are asked for.
    pub popularity: Popularity,
    /// The share of operations that write.
    pub writes: f64,
}

impl Traffic {
    /// Makes one thread's loop. It calls `operate` with a key below `keys`, and with whether to
    /// write it. What `operate` returns is consumed, so that the compiler keeps the read.
    pub fn drive<'a>(
        self,
        keys: u64,
        seed: u64,
        operate: impl FnMut(u64, bool) -> u64 + 'a,
    ) -> Batch<'a> {
        assert!((1..=1 << 32).contains(&keys), "keys are drawn from 32 bits");
        let (keys, octaves) = match self.popularity {
            Popularity::Uniform => (keys, 0),
            Popularity::Skewed => (keys, u64::from(keys.ilog2()) + 1),
            Popularity::OneKey => (1, 0),
            Popularity::Fresh => (1 << 32, 0),
        };
        // A uniform key, halved a uniform number of times. Bits 0 to 15 are left to choose writes.
        let key_of = move |random: u64| {
            let halvings = ((random >> 16 & 0xffff) * octaves) >> 16;
            ((random >> 32) * keys) >> 32 >> halvings
        };
        let writes = (self.writes * 65_536.0).round() as u64;
        let mut own = CachePadded::new((fastrand::Rng::with_seed(seed), operate));
        Box::new(move |operations| {
            let (saved, operate) = &mut *own;
            let (mut generator, mut sum) = (saved.clone(), 0u64);
            if writes == 0 {
                for _ in 0..operations {
                    sum = sum.wrapping_add(operate(key_of(generator.u64(..)), false));
                }
            } else {
                for _ in 0..operations {
                    let random = generator.u64(..);
                    sum = sum.wrapping_add(operate(key_of(random), random & 0xffff < writes));
                }
            }
            *saved = generator;
            black_box(sum);
        })
    }
}

/// Makes one thread's loop over an operation that needs no key. What it returns is consumed.
pub fn repeat<'a>(operate: impl FnMut() -> u64 + 'a) -> Batch<'a> {
    let mut operate = CachePadded::new(operate);
    Box::new(move |operations| {
        let mut sum = 0u64;
        for _ in 0..operations {
            sum = sum.wrapping_add(operate());
        }
        black_box(sum);
    })
}
