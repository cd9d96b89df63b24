//! A lossy memory of evicted keys: 15 bits of each one's hash, and a stamp.
//!
//! It only advises the policy, so a forgotten or mistaken ghost costs a little hit ratio and
//! nothing else.

use nearside_numa::raw::prefetch_to_write;

const WAYS: usize = 4;
/// A table sized for `n` entries has `n * SLOTS_PER_ENTRY` slots.
const SLOTS_PER_ENTRY: usize = 3;
const FROM_MAIN: u32 = 1 << 16;
const PRINT_SHIFT: u32 = 17;

/// An evicted key that has come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ghost {
    /// It had no hit in the small queue, which it joined this many admissions ago.
    Small { age: u32 },
    /// The main queue evicted it, this many of its evictions ago.
    Main { depth: u32 },
}

/// Each bucket is newest first. A slot is fingerprint, origin and stamp; zero is empty.
#[derive(Debug, Default)]
pub(super) struct Ghosts {
    buckets: Box<[[u32; WAYS]]>,
    sized_for: u32,
    /// Stamps drop this many low bits, so that 16 bits span many lifetimes of a ghost.
    shift: u32,
}

impl Ghosts {
    /// The most that the table takes for each entry of the shard.
    pub(super) const BYTES_PER_ENTRY: usize = SLOTS_PER_ENTRY * size_of::<u32>() * 3 / 2;

    /// Forgets everything if the shard has far fewer entries than the table was made for.
    #[inline(always)]
    pub(super) fn shrink_to(&mut self, entries: usize) {
        if self.sized_for as usize > entries + entries / 2 + WAYS {
            *self = Self::default();
        }
    }

    #[cold]
    fn resize(&mut self, entries: usize) {
        let buckets = (entries * SLOTS_PER_ENTRY).div_ceil(WAYS);
        *self = Self {
            buckets: vec![[0; WAYS]; buckets].into(),
            sized_for: entries as u32,
            shift: entries.ilog2().saturating_sub(10).min(16),
        };
    }

    /// The bucket of `hash`, and its fingerprint, which is made of other bits.
    #[inline]
    fn locate(&self, hash: u32) -> (usize, u32) {
        let bucket = (u64::from(hash) * self.buckets.len() as u64) >> 32;
        (bucket as usize, (hash & u32::MAX >> PRINT_SHIFT).max(1))
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u32) {
        if !self.buckets.is_empty() {
            prefetch_to_write(self.buckets.as_ptr().wrapping_add(self.locate(hash).0));
        }
    }

    /// Remembers `hash`, which a shard of `entries` has evicted.
    #[inline(always)]
    pub(super) fn add(&mut self, hash: u32, from_main: bool, stamp: u32, entries: usize) {
        if entries as u32 > self.sized_for + self.sized_for / 2 {
            self.resize(entries);
        }
        let (bucket, print) = self.locate(hash);
        let origin = if from_main { FROM_MAIN } else { 0 };
        let slot = print << PRINT_SHIFT | origin | u32::from((stamp >> self.shift) as u16);
        let [a, b, c, _] = self.buckets[bucket];
        self.buckets[bucket] = [slot, a, b, c];
    }

    /// Removes the ghost of `hash`, and dates it by the two counters that stamps come from.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        hash: u32,
        admissions: u32,
        main_evictions: u32,
    ) -> Option<Ghost> {
        let (bucket, print) = self.locate(hash);
        let bucket = self.buckets.get_mut(bucket)?;
        let way = bucket
            .iter()
            .position(|slot| slot >> PRINT_SHIFT == print)?;
        let slot = bucket[way];
        *bucket = std::array::from_fn(|i| *bucket.get(i + usize::from(i >= way)).unwrap_or(&0));
        // The dropped bits are taken as zero, so a ghost never seems younger than it is.
        let since = |now: u32| {
            let stamp = u32::from(slot as u16) << self.shift;
            now.wrapping_sub(stamp) & u32::MAX >> (16 - self.shift)
        };
        Some(match slot & FROM_MAIN {
            0 => Ghost::Small {
                age: since(admissions),
            },
            _ => Ghost::Main {
                depth: since(main_evictions),
            },
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_ghost_is_dated_by_its_own_counter_and_taken_once() {
        let mut ghosts = Ghosts::default();
        assert_eq!(ghosts.take(10, 0, 0), None);
        ghosts.add(10, false, u32::MAX - 2, 100);
        ghosts.add(20, true, 40, 100);
        assert_eq!(ghosts.take(10, 7, 45), Some(Ghost::Small { age: 10 }));
        assert_eq!(ghosts.take(20, 7, 45), Some(Ghost::Main { depth: 5 }));
        assert_eq!(ghosts.take(10, 7, 45), None);
    }

    #[test]
    fn coarse_stamps_err_on_the_old_side() {
        let mut ghosts = Ghosts::default();
        ghosts.add(10, false, 1_000_003, 1 << 14);
        let ghost = ghosts.take(10, 1_100_003, 0);
        assert_eq!(ghost, Some(Ghost::Small { age: 100_003 }));
    }
}
