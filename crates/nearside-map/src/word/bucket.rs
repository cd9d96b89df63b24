//! A cache line of four keys and four values.
//!
//! # Invariants
//! - W1: a slot's key is set once, and slots are claimed in order. So two inserts of one key meet
//!   at one slot, and a key that comes and goes keeps it until the shard is rebuilt.
//! - W2: only the value word says whether the key is present. Keys therefore need no ordering,
//!   and no freezing: a key claimed in a frozen shard never gets a value.

use std::alloc::Layout;
use std::array;
use std::num::NonZero;
use std::ptr::NonNull;

use nearside_numa::raw::{self, Home};
use nearside_sync::atomic::{AtomicU64, Ordering};

use super::value::{Stored, ValueWord};
use crate::error::TryReserveError;
use crate::shards::{Bucket, Shard};

const SLOTS: usize = if cfg!(loom) { 2 } else { 4 };

/// The key of a slot that is not claimed. The map keeps this key's value apart. It is a rare
/// one that fits an instruction's immediate operand.
pub(super) const UNCLAIMED: u64 = (-0x6F5E_4D3Di64).cast_unsigned();

#[repr(C, align(64))]
pub(super) struct Words {
    keys: [AtomicU64; SLOTS],
    values: [ValueWord; SLOTS],
}

impl Words {
    #[inline(always)]
    fn key(&self, slot: usize) -> u64 {
        self.keys[slot].load(Ordering::Relaxed)
    }

    /// The value word for `key`, if it has a slot here.
    #[inline(always)]
    pub(super) fn find(&self, key: u64) -> Option<&ValueWord> {
        // Which slot it is cannot be predicted, and a wrong guess costs more than all four looks.
        let slots = NonZero::new(self.matching(key))?;
        // SAFETY: only bits below `SLOTS` are set.
        Some(unsafe { self.values.get_unchecked(slots.trailing_zeros() as usize) })
    }

    /// One bit for each slot that has `key`.
    #[inline(always)]
    fn matching(&self, key: u64) -> u32 {
        #[cfg(all(target_arch = "x86_64", not(any(loom, nearside_sanitize))))]
        return self.matching_in_vectors(key);
        #[cfg(not(all(target_arch = "x86_64", not(any(loom, nearside_sanitize)))))]
        return self.matching_one_by_one(key);
    }

    #[inline(always)]
    #[allow(
        dead_code,
        reason = "x86-64 uses it only in models, sanitizers and tests"
    )]
    fn matching_one_by_one(&self, key: u64) -> u32 {
        (0..SLOTS)
            .map(|slot| u32::from(self.key(slot) == key) << slot)
            .sum()
    }

    /// Fewer instructions wait for the cache line, so more lookups overlap.
    #[cfg(all(target_arch = "x86_64", not(any(loom, nearside_sanitize))))]
    #[inline(always)]
    fn matching_in_vectors(&self, key: u64) -> u32 {
        use std::arch::asm;
        use std::arch::x86_64::{
            _mm_castsi128_ps, _mm_cmpeq_epi32, _mm_movemask_ps, _mm_packs_epi32, _mm_set1_epi32,
            _mm_set1_epi64x,
        };
        #[cfg(nearside_lines)]
        nearside_sync::lines::touch(nearside_sync::lines::Access::Read, &self.keys, 1);
        // SAFETY: SSE2 is part of x86-64, and the keys are aligned to 64 bytes. Processors do not
        // tear the aligned words of such a load, so the block does what four relaxed loads would.
        // It is assembly because an intrinsic's load would be a plain one, and so a data race.
        unsafe {
            let wanted = _mm_set1_epi64x(key.cast_signed());
            let (mut low, mut high) = (wanted, wanted);
            asm!(
                "pcmpeqd {low}, [{keys}]",
                "pcmpeqd {high}, [{keys} + 16]",
                keys = in(reg) &raw const self.keys,
                low = inout(xmm_reg) low,
                high = inout(xmm_reg) high,
                options(readonly, nostack, preserves_flags),
            );
            // SSE2 compares halves. A key matches if both of its halves do.
            let both = _mm_cmpeq_epi32(_mm_packs_epi32(low, high), _mm_set1_epi32(-1));
            _mm_movemask_ps(_mm_castsi128_ps(both)).cast_unsigned()
        }
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.key(SLOTS - 1) != UNCLAIMED
    }

    /// The value word for `key`, claiming a slot if it has none, unless the bucket is full.
    #[inline(always)]
    pub(super) fn find_or_claim(&self, key: u64, shard: Shard<'_, Self>) -> Option<&ValueWord> {
        let is_ours = |&slot: &usize| match self.key(slot) {
            UNCLAIMED => match self.keys[slot].compare_exchange(
                UNCLAIMED,
                key,
                Ordering::Relaxed,
                Ordering::Relaxed,
            ) {
                Ok(_) if slot == SLOTS - 1 => {
                    shard.note_full_bucket();
                    true
                }
                Ok(_) => true,
                Err(other) => other == key,
            },
            other => other == key,
        };
        (0..SLOTS).find(is_ours).map(|slot| &self.values[slot])
    }
}

/// One freezer's cells, one for each slot of the shard. They follow this header.
#[repr(C, align(8))]
struct Parking {
    next: *mut Parking,
    layout: Layout,
}

impl Parking {
    /// Allocates cells that are freed with the shard, and returns the first.
    fn attach(shard: Shard<'_, Words>, home: Home) -> Result<NonNull<AtomicU64>, TryReserveError> {
        let cells = Layout::array::<AtomicU64>(shard.buckets().len() * SLOTS);
        let layout = cells.and_then(|cells| Layout::new::<Self>().extend(cells));
        let (layout, offset) = layout.expect("it is smaller than the shard");
        let parking = raw::alloc(layout, home).ok_or(TryReserveError::OutOfMemory {
            bytes: layout.size(),
        })?;
        // The list is read only when the shard is freed, after this guard has closed.
        let next = shard
            .header()
            .attachment
            .swap(parking.as_ptr().cast(), Ordering::Relaxed)
            .cast();
        // SAFETY: the layout has room for the header, and the cells begin at `offset`.
        unsafe {
            parking.cast().write(Self { next, layout });
            Ok(parking.add(offset).cast())
        }
    }
}

impl Bucket for Words {
    type Item = (u64, Stored);

    const SLOTS: usize = SLOTS;

    #[inline]
    fn empty() -> Self {
        Self {
            keys: array::from_fn(|_| AtomicU64::new(UNCLAIMED)),
            values: array::from_fn(|_| ValueWord::absent()),
        }
    }

    fn items(&self) -> impl Iterator<Item = (u64, Stored)> {
        (0..SLOTS).filter_map(|slot| {
            // SAFETY: a bucket is borrowed only under a guard, or by the map's owner.
            let stored = unsafe { self.values[slot].load().thawed() }?;
            Some((self.key(slot), stored))
        })
    }

    fn freeze(
        shard: Shard<'_, Self>,
        home: Home,
        items: &mut Vec<(u64, Stored)>,
    ) -> Result<bool, TryReserveError> {
        let (mut cell, mut has_removals) = (Parking::attach(shard, home)?, false);
        for bucket in shard.buckets_to_freeze() {
            for (slot, value) in bucket.values.iter().enumerate() {
                // SAFETY: a rebuild runs in a guard, and each slot gets the next of our cells.
                unsafe {
                    let last = value.freeze(cell);
                    items.extend(last.thawed().map(|stored| (bucket.key(slot), stored)));
                    has_removals |= last.is_removed();
                    cell = cell.add(1);
                }
            }
        }
        Ok(has_removals)
    }

    #[inline]
    fn place(&self, _hash: u64, (key, stored): (u64, Stored)) -> Option<usize> {
        let slot = (0..SLOTS)
            .map(|slot| usize::from(self.key(slot) != UNCLAIMED))
            .sum::<usize>();
        self.keys.get(slot)?.store(key, Ordering::Relaxed);
        self.values[slot].initialise(stored);
        Some(slot + 1)
    }

    unsafe fn free_attachment(attachment: *mut ()) {
        let mut next = attachment.cast::<Parking>();
        while let Some(parking) = NonNull::new(next) {
            // SAFETY: `attach` made it, and every guard that could use the shard has closed.
            unsafe {
                let header = parking.read();
                raw::free(parking.cast(), header.layout);
                next = header.next;
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_key_matches_only_if_both_halves_do() {
        let keys = [1 << 32 | 2, 1 << 32 | 3, 4 << 32 | 2, 2 << 32 | 1];
        let bucket = Words {
            keys: keys.map(AtomicU64::new),
            ..Words::empty()
        };
        for (slot, key) in keys.into_iter().enumerate() {
            assert_eq!(
                [bucket.matching(key), bucket.matching_one_by_one(key)],
                [1 << slot; 2]
            );
        }
        for key in [4 << 32 | 3, 2 << 32 | 2, 1, 2, UNCLAIMED] {
            assert_eq!(
                [bucket.matching(key), bucket.matching_one_by_one(key)],
                [0; 2]
            );
        }
    }
}
