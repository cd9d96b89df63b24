//! A cache line of seven tags and seven pointers.

use std::ptr::{self, NonNull};
use std::{array, iter};

use nearside_numa::raw::Home;
use nearside_sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use crate::error::TryReserveError;
use crate::hint::prefetch;
use crate::shards::{Bucket, Shard};

const SLOTS: usize = if cfg!(loom) { 2 } else { 7 };

/// The low byte of a hash. A byte of 0 counts as 1, because 0 marks a slot that is not claimed.
#[derive(Clone, Copy)]
pub(super) struct Tag(u8);

impl Tag {
    #[inline(always)]
    pub(super) fn of(hash: u64) -> Self {
        Self(hash as u8)
    }

    #[inline(always)]
    fn byte(self) -> u8 {
        self.0.max(1)
    }
}

/// A bucket's tags, the first slot's in the lowest byte, and above them the seal.
///
/// Tags publish nothing: a slot is null until its pointer is stored. So they need no ordering.
#[derive(Clone, Copy)]
pub(super) struct Tags(u64);

/// No more slots may be claimed, because the shard is being rebuilt.
const SEALED: u64 = 1 << 63;

impl Tags {
    #[inline(always)]
    pub(super) fn is_full(self) -> bool {
        self.0 & (0xFF << (8 * (SLOTS - 1))) != 0
    }

    #[inline(always)]
    pub(super) fn is_sealed(self) -> bool {
        self.0 & SEALED != 0
    }

    #[inline(always)]
    pub(super) fn claimed(self) -> usize {
        (64 + 7 - (self.0 & !SEALED).leading_zeros() as usize) / 8
    }

    #[inline(always)]
    fn with_next(self, tag: Tag) -> Self {
        Self(self.0 | u64::from(tag.byte()) << (8 * self.claimed()))
    }

    /// The slots that have `tag`, in order. All are below `SLOTS`.
    #[inline(always)]
    pub(super) fn matching(self, tag: Tag) -> impl Iterator<Item = usize> {
        let (mut bits, stride) = self.equal_bytes(tag);
        iter::from_fn(move || {
            let index = (bits != 0).then(|| bits.trailing_zeros() as usize / stride)?;
            bits &= bits - 1;
            Some(index)
        })
    }

    /// One bit for each slot that has `tag`, and the distance between those bits.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn equal_bytes(self, tag: Tag) -> (u64, usize) {
        use std::arch::x86_64::{
            _mm_cmpeq_epi8, _mm_cvtsi64_si128, _mm_max_epu8, _mm_movemask_epi8, _mm_set_epi64x,
            _mm_set1_epi8,
        };
        // No byte is 0, and the eighth is not the seal either, so only claimed slots match.
        const ONES: i64 = i64::from_le_bytes([1, 1, 1, 1, 1, 1, 1, 0x81]);
        // SAFETY: SSE2 is part of x86-64.
        let equal = unsafe {
            let tags = _mm_cvtsi64_si128(self.0.cast_signed());
            // This is `Tag::byte`. Integer registers are what limits how many lookups overlap.
            let wanted = _mm_max_epu8(
                _mm_set1_epi8(tag.0.cast_signed()),
                _mm_set_epi64x(ONES, ONES),
            );
            _mm_movemask_epi8(_mm_cmpeq_epi8(tags, wanted))
        };
        (equal.cast_unsigned().into(), 1)
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    fn equal_bytes(self, tag: Tag) -> (u64, usize) {
        self.equal_bytes_portably(tag)
    }

    /// The usual trick with a subtraction has false positives, which T1 cannot allow.
    #[cfg(any(test, not(target_arch = "x86_64")))]
    #[inline(always)]
    fn equal_bytes_portably(self, tag: Tag) -> (u64, usize) {
        const LOW_SEVEN: u64 = u64::from_ne_bytes([0x7F; 8]);
        let differences = self.0 ^ u64::from_ne_bytes([tag.byte(); 8]);
        let zero = !(((differences & LOW_SEVEN) + LOW_SEVEN) | differences | LOW_SEVEN);
        (zero & ((1 << (8 * SLOTS)) - 1), 8)
    }
}

/// The shard is being rebuilt, and the slot will not change again.
const FROZEN: usize = 1;
/// An entry with the same tag may come later in some probe (T2).
const PASSED: usize = 2;
/// The slot's entry has been removed.
const EMPTIED: usize = 4;
/// Entries are aligned to leave room for those three.
pub(super) const ENTRY_ALIGN: usize = 8;

/// The value of a slot: an entry or none, and flags.
pub(super) struct Held<T>(*mut T);

impl<T> Clone for Held<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Held<T> {}

impl<T> Held<T> {
    pub(super) const UNUSED: Self = Self(ptr::null_mut());

    #[inline(always)]
    pub(super) fn entry(self) -> Option<NonNull<T>> {
        NonNull::new(self.0.map_addr(|address| address & !(ENTRY_ALIGN - 1)))
    }

    #[inline(always)]
    pub(super) fn is_frozen(self) -> bool {
        self.0.addr() & FROZEN != 0
    }

    #[inline(always)]
    pub(super) fn is_passed(self) -> bool {
        self.0.addr() & PASSED != 0
    }

    pub(super) fn passed(self) -> Self {
        Self(self.0.map_addr(|address| address | PASSED))
    }

    #[inline(always)]
    pub(super) fn emptied(self) -> Self {
        self.holding(ptr::without_provenance_mut(EMPTIED))
    }

    /// The slot with another entry, still passed if it was.
    #[inline(always)]
    pub(super) fn holding(self, entry: *mut T) -> Self {
        Self(entry.map_addr(|address| address | self.0.addr() & PASSED))
    }
}

pub(super) struct Slot<T>(AtomicPtr<T>);

impl<T> Slot<T> {
    #[inline(always)]
    pub(super) fn load(&self) -> Held<T> {
        // ORDERING: Acquire pairs with the Release in `exchange`: we see the entry's contents.
        Held(self.0.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub(super) fn exchange(&self, old: Held<T>, new: Held<T>) -> bool {
        // ORDERING: Release pairs with the Acquire in `load`. Acquire pairs with the last exchange,
        // which may have emptied the slot again since the caller's `load`.
        self.0
            .compare_exchange(old.0, new.0, Ordering::AcqRel, Ordering::Relaxed)
            .is_ok()
    }

    /// Returns the slot's last value.
    fn freeze(&self) -> Held<T> {
        loop {
            let held = self.load();
            let is_dead = held.is_passed() && held.entry().is_none();
            if is_dead
                || held.is_frozen()
                || self.exchange(held, Held(held.0.map_addr(|it| it | FROZEN)))
            {
                return held;
            }
        }
    }
}

#[repr(C, align(64))]
pub(super) struct Pointers<T> {
    tags: AtomicU64,
    pub(super) slots: [Slot<T>; SLOTS],
}

impl<T> Pointers<T> {
    #[inline(always)]
    pub(super) fn tags(&self) -> Tags {
        Tags(self.tags.load(Ordering::Relaxed))
    }

    /// The slots that have `tag` according to `tags`, in order.
    #[inline(always)]
    pub(super) fn matching(&self, tags: Tags, tag: Tag) -> impl Iterator<Item = &Slot<T>> {
        // SAFETY: `matching` yields only indices below `SLOTS`.
        tags.matching(tag)
            .map(|index| unsafe { self.slots.get_unchecked(index) })
    }

    /// Claims the next slot for `tag`, if the tags are still `seen`, which is neither full nor
    /// sealed. Returns the new tags.
    #[inline(always)]
    pub(super) fn claim(&self, seen: Tags, tag: Tag) -> Option<Tags> {
        let new = seen.with_next(tag);
        let claim = self
            .tags
            .compare_exchange(seen.0, new.0, Ordering::Relaxed, Ordering::Relaxed);
        claim.is_ok().then_some(new)
    }

    /// Returns the final tags.
    fn seal(&self) -> Tags {
        match self.tags() {
            tags if tags.is_full() || tags.is_sealed() => tags,
            _ => Tags(self.tags.fetch_or(SEALED, Ordering::Relaxed)),
        }
    }
}

impl<T> Bucket for Pointers<T> {
    type Item = NonNull<T>;

    const SLOTS: usize = SLOTS;

    #[inline]
    fn empty() -> Self {
        let slots = array::from_fn(|_| Slot(AtomicPtr::new(ptr::null_mut())));
        Self {
            tags: AtomicU64::new(0),
            slots,
        }
    }

    fn items(&self) -> impl Iterator<Item = NonNull<T>> {
        self.slots.iter().filter_map(|slot| slot.load().entry())
    }

    fn freeze(
        shard: Shard<'_, Self>,
        _: Home,
        items: &mut Vec<NonNull<T>>,
    ) -> Result<bool, TryReserveError> {
        let mut flags = 0;
        for bucket in shard.buckets_to_freeze() {
            for held in bucket.slots[..bucket.seal().claimed()]
                .iter()
                .map(Slot::freeze)
            {
                flags |= held.0.addr();
                // It is about to be hashed.
                items.extend(held.entry().inspect(|entry| prefetch(entry.as_ptr())));
            }
        }
        Ok(flags & EMPTIED != 0)
    }

    #[inline]
    fn place(&self, hash: u64, entry: NonNull<T>) -> Option<usize> {
        let (tags, tag) = (self.tags(), Tag::of(hash));
        for slot in self.matching(tags, tag) {
            slot.0.store(slot.load().passed().0, Ordering::Relaxed);
        }
        let index = tags.claimed();
        self.slots
            .get(index)?
            .0
            .store(entry.as_ptr(), Ordering::Relaxed);
        self.tags.store(tags.with_next(tag).0, Ordering::Relaxed);
        Some(index + 1)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_matching_are_exact() {
        let mut rng = fastrand::Rng::with_seed(1);
        // Neighbouring values and the seal's own byte are what an inexact match gets wrong.
        let bytes = [1, 2, 3, 0x7F, 0x80, 0x81, 0xFF];
        for _ in 0..5000 {
            let claimed: Vec<u8> = (0..rng.usize(..=SLOTS))
                .map(|_| bytes[rng.usize(..7)])
                .collect();
            let mut tags = claimed
                .iter()
                .fold(Tags(0), |tags, &byte| tags.with_next(Tag(byte)));
            tags.0 |= if rng.bool() { SEALED } else { 0 };
            assert_eq!(
                (tags.claimed(), tags.is_full()),
                (claimed.len(), claimed.len() == SLOTS)
            );
            for byte in bytes {
                let expected: Vec<_> = (0..claimed.len())
                    .filter(|&at| claimed[at] == byte)
                    .collect();
                assert_eq!(tags.matching(Tag(byte)).collect::<Vec<_>>(), expected);
                assert!(tags.matching(Tag(0)).eq(tags.matching(Tag(1))));
                let bits: u64 = expected.iter().map(|at| 0x80 << (8 * at)).sum();
                assert_eq!(tags.equal_bytes_portably(Tag(byte)), (bits, 8));
            }
        }
    }
}
