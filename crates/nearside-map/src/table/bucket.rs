//! A cache line of seven pointers and a control word: a tag for each, and the overflow count.
//!
//! | A slot's low bits | Its other bits | It is |
//! |---|---|---|
//! | 0 | An entry's address | Live |
//! | `VACANT` | A tag | Free |
//! | `VACANT`, `CLAIMED` | A tag and a nonce | Claimed |
//!
//! Any of those can also be `FROZEN`.
//!
//! # Invariants
//! - Tag in step: the control word has a live slot's tag, and the one that a free slot names. The
//!   thread that claims a slot then changes the tag, and until it has, nobody else touches the claim.

use std::array;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use nearside_numa::raw::{Home, prefetch};
use nearside_sync::atomic::{AtomicU64, Ordering};
use nearside_sync::one_step;

use crate::error::TryReserveError;
use crate::shards::{Bucket, Claims, Goal, Shard, State, slots_in};

const SLOTS: usize = if cfg!(loom) { 2 } else { 7 };

/// The low byte of a hash.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Tag(u8);

impl Tag {
    #[inline(always)]
    pub(super) fn of(hash: u64) -> Self {
        Self(hash as u8)
    }
}

/// A bucket's tags, the first slot's in the lowest byte, and in the highest the overflow count.
#[derive(Clone, Copy)]
pub(super) struct Control(u64);

const COUNT_SHIFT: u32 = 56;

impl Control {
    #[inline(always)]
    pub(super) fn overflow(self) -> u8 {
        (self.0 >> COUNT_SHIFT) as u8
    }

    #[inline]
    pub(super) fn tag(self, slot: usize) -> Tag {
        Tag((self.0 >> (8 * slot)) as u8)
    }

    /// One bit for each slot that has `tag`.
    #[inline(always)]
    pub(super) fn matching(self, tag: Tag) -> u32 {
        self.equal_bytes(tag) & ((1 << SLOTS) - 1)
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn equal_bytes(self, tag: Tag) -> u32 {
        use std::arch::x86_64::{
            _mm_cmpeq_epi8, _mm_cvtsi64_si128, _mm_movemask_epi8, _mm_set1_epi8,
        };
        // SAFETY: SSE2 is part of x86-64.
        unsafe {
            let tags = _mm_cvtsi64_si128(self.0.cast_signed());
            _mm_movemask_epi8(_mm_cmpeq_epi8(tags, _mm_set1_epi8(tag.0.cast_signed())))
                .cast_unsigned()
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    fn equal_bytes(self, tag: Tag) -> u32 {
        self.equal_bytes_portably(tag)
    }

    #[cfg(any(test, not(target_arch = "x86_64")))]
    #[inline(always)]
    fn equal_bytes_portably(self, tag: Tag) -> u32 {
        const LOW_SEVEN: u64 = u64::from_ne_bytes([0x7F; 8]);
        let differences = self.0 ^ u64::from_ne_bytes([tag.0; 8]);
        let zero = !(((differences & LOW_SEVEN) + LOW_SEVEN) | differences | LOW_SEVEN);
        // Gathers the top bit of each byte.
        ((zero >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
    }
}

const VACANT: u64 = 1;
/// The shard is being rebuilt, and the slot will not change again.
const FROZEN: u64 = 2;
const CLAIMED: u64 = 4;
/// Entries are aligned to leave room for those three.
const FLAGS: u64 = 7;
const TAG_SHIFT: u32 = 3;
const NONCE_SHIFT: u32 = TAG_SHIFT + 8;

/// The contents of a slot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Word(u64);

impl Word {
    #[inline(always)]
    pub(super) fn live<T>(entry: NonNull<T>) -> Self {
        Self(entry.as_ptr().expose_provenance() as u64)
    }

    #[inline(always)]
    pub(super) fn free(tag: Tag) -> Self {
        Self(u64::from(tag.0) << TAG_SHIFT | VACANT)
    }

    /// The tag that a vacant slot names.
    fn tag(self) -> Tag {
        Tag((self.0 >> TAG_SHIFT) as u8)
    }

    #[inline(always)]
    pub(super) fn is_frozen(self) -> bool {
        self.0 & FROZEN != 0
    }

    #[inline(always)]
    pub(super) fn entry<T>(self) -> Option<NonNull<T>> {
        Self(self.0 & !FROZEN).unfrozen_entry()
    }

    #[inline(always)]
    pub(super) fn unfrozen_entry<T>(self) -> Option<NonNull<T>> {
        let address = ptr::with_exposed_provenance_mut(self.0 as usize);
        // SAFETY: a word without flags was made by `live`.
        (self.0 & (VACANT | FROZEN) == 0).then(|| unsafe { NonNull::new_unchecked(address) })
    }
}

pub(super) struct Slot(AtomicU64);

impl Slot {
    #[inline(always)]
    pub(super) fn load(&self) -> Word {
        // ORDERING: Acquire pairs with the Release in `exchange`: we see the entry's contents, and
        // a control word that is in step.
        Word(self.0.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub(super) fn exchange(&self, old: Word, new: Word) -> bool {
        // ORDERING: Release pairs with the Acquire in `load`. Acquire pairs with the last exchange,
        // which may have freed the slot again since the caller's `load`.
        self.0
            .compare_exchange(old.0, new.0, Ordering::AcqRel, Ordering::Relaxed)
            .is_ok()
    }

    /// Returns the slot's last contents.
    #[inline]
    fn freeze(&self) -> Word {
        // Being a read-modify-write, this passes on the Release that `load` pairs with.
        self.0.fetch_or(FROZEN, Ordering::Relaxed);
        self.load()
    }
}

#[repr(C, align(64))]
pub(crate) struct Pointers<T> {
    control: AtomicU64,
    pub(super) slots: [Slot; SLOTS],
    /// Leads to `T`s, and is invariant in them.
    entries: PhantomData<fn(T) -> T>,
}

impl<T> Pointers<T> {
    #[inline(always)]
    pub(super) fn control(&self) -> Control {
        // ORDERING: Acquire pairs with the Release in `flip` and `change_overflow`: a lookup that
        // misses because a tag or a count has gone comes after the removal.
        Control(self.control.load(Ordering::Acquire))
    }

    /// The first slot that has `tag` according to `control`.
    #[inline(always)]
    pub(super) fn first_match(&self, control: Control, tag: Tag) -> Option<&Slot> {
        // SAFETY: `matching` sets only bits below `SLOTS`.
        (slots_in(control.matching(tag)).next()).map(|it| unsafe { self.slots.get_unchecked(it) })
    }

    /// One bit for each slot that is not live.
    #[inline(always)]
    pub(super) fn vacant(&self) -> u32 {
        let is_vacant = |slot: &Slot| (slot.0.load(Ordering::Relaxed) & VACANT) as u32;
        one_step(|| (self.slots.iter().rev()).fold(0, |bits, slot| 2 * bits + is_vacant(slot)))
    }

    /// One bit for each slot that is live.
    #[inline(always)]
    pub(super) fn live(&self) -> u32 {
        self.vacant() ^ ((1 << SLOTS) - 1)
    }

    #[inline(always)]
    fn flip(&self, bits: u64) {
        // ORDERING: Release pairs with the Acquire here of each later insert whose first bucket
        // this is, which so sees our claim; and with the Acquire in `control`.
        // UNCAUGHT(Acquire): the scan that follows begins by loading this word with Acquire.
        self.control.fetch_xor(bits, Ordering::AcqRel);
    }
}

impl<T> Bucket for Pointers<T> {
    type Item = NonNull<T>;

    const SLOTS: usize = SLOTS;
    const COUNTS_APART: bool = false;

    #[inline]
    fn empty() -> Self {
        Self {
            control: AtomicU64::new(0),
            slots: array::from_fn(|_| Slot(AtomicU64::new(Word::free(Tag(0)).0))),
            entries: PhantomData,
        }
    }

    fn items(&self) -> impl Iterator<Item = NonNull<T>> {
        slots_in(self.live()).filter_map(|slot| self.slots[slot].load().entry())
    }

    fn taken(&self) -> usize {
        self.live().count_ones() as usize
    }

    #[inline(always)]
    fn overflow(shard: Shard<'_, Self>, index: usize) -> u8 {
        shard.buckets()[index].control().overflow()
    }

    fn change_overflow(shard: Shard<'_, Self>, index: usize, change: impl Fn(u8) -> Option<u8>) {
        let change = |control| {
            let count = u64::from(change(Control(control).overflow())?);
            Some(control & ((1 << COUNT_SHIFT) - 1) | count << COUNT_SHIFT)
        };
        // ORDERING: Release pairs with the Acquire in `control`.
        _ = (shard.buckets()[index].control).fetch_update(
            Ordering::Release,
            Ordering::Relaxed,
            change,
        );
    }

    fn freeze(
        shard: Shard<'_, Self>,
        _: Home,
        items: &mut Vec<NonNull<T>>,
    ) -> Result<bool, TryReserveError> {
        for (_, bucket) in shard.buckets_to_write() {
            for slot in &bucket.slots {
                // Which slots are live cannot be predicted, so this has no branch.
                let entry = slot.freeze().entry::<T>();
                let item = entry.unwrap_or(NonNull::dangling());
                // It is about to be hashed.
                prefetch(entry.map_or(ptr::from_ref(slot).cast(), |it| it.as_ptr().cast_const()));
                items.push(item);
                items.truncate(items.len() - usize::from(entry.is_none()));
            }
        }
        Ok(false)
    }

    #[inline]
    fn referent(entry: NonNull<T>) -> Option<NonNull<()>> {
        Some(entry.cast())
    }

    #[inline]
    fn place(&self, slot: usize, hash: u64, entry: NonNull<T>) {
        (self.slots[slot].0).store(Word::live(entry).0, Ordering::Relaxed);
        let tag = u64::from(Tag::of(hash).0) << (8 * slot);
        (self.control).store(
            self.control.load(Ordering::Relaxed) | tag,
            Ordering::Relaxed,
        );
    }
}

impl<T> Claims for Pointers<T> {
    type Name = Tag;
    type Word = Word;

    #[inline(always)]
    fn claim(&self, tag: Tag, nonce: u64) -> Result<Option<(usize, Word)>, Goal> {
        let claim = Word(Word::free(tag).0 | CLAIMED | nonce << NONCE_SHIFT);
        let mut vacant = self.vacant();
        while vacant != 0 {
            // A key that comes back takes its old slot, or lookups would stop at that one first.
            let known = vacant & one_step(|| self.named(tag));
            let slot = if known != 0 { known } else { vacant }.trailing_zeros() as usize;
            let seen = self.slots[slot].load();
            if seen.is_frozen() {
                return Err(Goal::Help);
            }
            if seen.0 & FLAGS != VACANT {
                vacant &= !(1 << slot);
            } else if self.slots[slot].exchange(seen, claim) {
                self.flip(u64::from(seen.tag().0 ^ tag.0) << (8 * slot));
                return Ok(Some((slot, claim)));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn order_scan(&self, has_just_claimed: bool) {
        if !has_just_claimed {
            self.flip(0);
        }
    }

    #[inline(always)]
    fn named(&self, tag: Tag) -> u32 {
        self.control().matching(tag)
    }

    fn state(&self, slot: usize, tag: Tag) -> State<Word> {
        let word = self.slots[slot].load();
        // The tag is read again: if it is not in place yet, the claim's scan is still to come.
        let is_named = || word.tag() == tag && self.control().tag(slot) == tag;
        match word.0 & FLAGS {
            0 => State::Live(word),
            _ if word.is_frozen() => State::Frozen,
            flags if flags & CLAIMED != 0 && is_named() => State::Claimed(word),
            _ => State::Other,
        }
    }

    fn withdraw(&self, slot: usize, tag: Tag, claim: Word) -> bool {
        self.slots[slot].exchange(claim, Word::free(tag))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_matching_are_exact() {
        let mut rng = fastrand::Rng::with_seed(1);
        // Neighbouring values are what an inexact match gets wrong.
        let bytes = [0, 1, 2, 0x7F, 0x80, 0x81, 0xFF];
        for _ in 0..5000 {
            let tags: [u8; 8] = array::from_fn(|_| bytes[rng.usize(..7)]);
            let control = Control(u64::from_le_bytes(tags));
            for byte in bytes {
                let expected: u32 = (0..8).map(|at| u32::from(tags[at] == byte) << at).sum();
                assert_eq!(control.equal_bytes_portably(Tag(byte)), expected);
                assert_eq!(control.matching(Tag(byte)), expected & 0x7F);
            }
        }
    }
}
