//! One shard: a header, then a power of two of buckets that are probed linearly.
//!
//! Each bucket has an *overflow count*, as in Folly's F14: the number of items that lie beyond it
//! although their probe starts at or before it. A probe ends at a count of zero, so a removal
//! leaves no tombstone.
//!
//! # Invariants
//! - Counted path: from before an item is live until after it is removed, it is in the count of
//!   every bucket that its probe passes. A count that reaches 255 stays there.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::{iter, mem, slice};

use nearside_numa::Homes;
use nearside_numa::raw::{self, Home, prefetch_to_write};
use nearside_sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicU8, Ordering};

use crate::error::TryReserveError;

/// A pointer to a shard points at its first bucket, which is aligned to 128 bytes. The low five
/// bits hold the shift that turns a hash into a bucket, so a lookup never touches the header. The
/// directory uses the next two.
const ALIGN: usize = 128;
const SHIFT: usize = 31;

/// Sizes are the base-two logarithm of the number of buckets.
pub(super) const SMALLEST: u32 = 1;
const LARGEST: u32 = 31;

/// A shard is crowded once this share of its slots is taken, in hundredths.
const CROWDED_FROM: usize = if cfg!(loom) { 50 } else { 68 };

/// Why a shard is to be rebuilt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Another thread has begun to, for reasons of its own.
    Help,
    /// It has no room for an insert.
    Grow,
    /// It should have this size, or the least that suits its items.
    Resize(u32),
    /// It should become two of its present size.
    Split,
}

/// One cache line of slots.
pub(crate) trait Bucket: Sized {
    /// What a live slot holds, and what moves to the successor.
    type Item: Copy;

    const SLOTS: usize;

    /// Whether it has no room for its overflow count, so that the shard keeps it.
    const COUNTS_APART: bool;

    fn empty() -> Self;

    /// What is live now.
    fn items(&self) -> impl Iterator<Item = Self::Item>;

    /// How many slots a new key could not take.
    fn taken(&self) -> usize;

    /// The overflow count of the bucket at `index`.
    fn overflow(shard: Shard<'_, Self>, index: usize) -> u8;

    /// Applies `change` to that count atomically.
    fn change_overflow(shard: Shard<'_, Self>, index: usize, change: impl Fn(u8) -> Option<u8>);

    /// Makes every later write to the shard fail, and appends what is live. All callers get the
    /// same items. Returns whether any slot is taken by a key that has been removed.
    fn freeze(
        shard: Shard<'_, Self>,
        home: Home,
        items: &mut Vec<Self::Item>,
    ) -> Result<bool, TryReserveError>;

    /// The object that is read to hash an item, if there is one.
    fn referent(item: Self::Item) -> Option<NonNull<()>>;

    /// Fills an unused slot of a bucket that is not shared yet.
    fn place(&self, slot: usize, hash: u64, item: Self::Item);

    /// Frees what `freeze` has put in the header's `attachment`.
    ///
    /// # Safety
    /// The shard is being freed.
    unsafe fn free_attachment(_attachment: *mut ()) {}
}

/// The positions of the bits that are set, from the lowest.
#[inline(always)]
pub(crate) fn slots_in(mut bits: u32) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let slot = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(slot)
    })
}

/// It lies just below the first bucket, and any overflow counts below it.
#[repr(align(64))]
pub(crate) struct Header<B> {
    /// The shard serves the hashes whose top `depth` bits are those of `first_hash`.
    pub(super) first_hash: u64,
    pub(super) depth: u32,
    size: u8,
    /// The shard that this one replaced. It may be followed only while this one is pending.
    pub(super) predecessor: *mut B,
    /// In the lower half of a split, the upper. It may be followed only from the predecessor.
    pub(super) upper: *mut B,
    /// A [`Successor`].
    successor: AtomicPtr<B>,
    /// By how much the overflow counts may rise before the load is measured. Counting overflows,
    /// not items, spares most writes this line.
    room: AtomicIsize,
    /// Tells those who help with a rebuild that it is for lack of room.
    pub(super) must_grow: AtomicBool,
    pub(crate) attachment: AtomicPtr<()>,
}

/// What has been decided about a shard's replacement: nothing; its successor, or the lower half of
/// that, which is final; or that a merge wants it, with a count of such *bids*.
pub(super) struct Successor<B>(*mut B);

const BID: usize = 32;

impl<B> Successor<B> {
    pub(super) fn is_none(&self) -> bool {
        self.0.is_null()
    }

    pub(super) fn is_bid(&self) -> bool {
        self.0.addr() & BID != 0
    }

    pub(super) fn shard(&self) -> Option<*mut B> {
        (!self.is_none() && !self.is_bid()).then_some(self.0)
    }

    pub(super) fn next_bid(&self) -> *mut B {
        ptr::without_provenance_mut((self.0.addr() | BID).wrapping_add(2 * BID))
    }
}

/// A shard that its holder keeps allocated, by a shield or by owning it, within `'g`.
pub(crate) struct Shard<'g, B> {
    tagged: NonNull<B>,
    lives: PhantomData<&'g B>,
}

// SAFETY: it is a shared reference to buckets, and to a header that is changed only atomically.
unsafe impl<B: Sync> Send for Shard<'_, B> {}
// SAFETY: as above.
unsafe impl<B: Sync> Sync for Shard<'_, B> {}

impl<B> Clone for Shard<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Shard<'_, B> {}

/// The address by which the shard at `tagged` is protected and retired.
#[inline(always)]
pub(super) fn address_of<B>(tagged: *mut B) -> *mut B {
    tagged.map_addr(|address| address & !(ALIGN - 1))
}

impl<'g, B: Bucket> Shard<'g, B> {
    /// The layout, and the offset of the first bucket.
    fn layout(size: u32) -> Option<(Layout, usize)> {
        let buckets = 1usize.checked_shl(size)?;
        let counts = buckets.checked_mul(usize::from(B::COUNTS_APART) * size_of::<AtomicU8>())?;
        let offset = (counts + size_of::<Header<B>>()).next_multiple_of(ALIGN);
        let bytes = size_of::<B>().checked_mul(buckets)?.checked_add(offset)?;
        Some((Layout::from_size_align(bytes, ALIGN).ok()?, offset))
    }

    fn own_layout(self) -> (Layout, usize) {
        Self::layout(self.size()).expect("it was allocated with this layout")
    }

    /// # Safety
    /// `tagged` came from `as_ptr`, and the shard stays allocated while the result is used. The
    /// directory's flags may be set.
    #[inline(always)]
    pub(super) unsafe fn from_ptr(tagged: *mut B) -> Self {
        Self {
            // SAFETY: it points into an allocation.
            tagged: unsafe { NonNull::new_unchecked(tagged) },
            lives: PhantomData,
        }
    }

    pub(super) fn as_ptr(self) -> *mut B {
        self.tagged
            .as_ptr()
            .map_addr(|address| address & (!(ALIGN - 1) | SHIFT))
    }

    #[inline(always)]
    pub(super) fn first_bucket(self) -> *mut B {
        address_of(self.tagged.as_ptr())
    }

    #[inline]
    fn header_ptr(self) -> *mut Header<B> {
        self.first_bucket().cast::<Header<B>>().wrapping_sub(1)
    }

    #[inline]
    pub(crate) fn header(self) -> &'g Header<B> {
        // SAFETY: it is allocated, and its plain fields are fixed before it is shared.
        unsafe { &*self.header_ptr() }
    }

    #[inline]
    pub(super) fn size(self) -> u32 {
        32 - (self.tagged.addr().get() & SHIFT) as u32
    }

    #[inline]
    pub(crate) fn buckets(self) -> &'g [B] {
        // SAFETY: `Draft::new` put this many buckets after the header.
        unsafe { slice::from_raw_parts(self.first_bucket(), 1 << self.size()) }
    }

    #[inline]
    fn count_ptr(self, index: usize) -> *mut AtomicU8 {
        self.header_ptr().cast::<AtomicU8>().wrapping_sub(1 + index)
    }

    /// The overflow count that the shard keeps for the bucket at `index`.
    #[inline(always)]
    pub(crate) fn count_apart(self, index: usize) -> &'g AtomicU8 {
        assert!(B::COUNTS_APART && index < self.buckets().len());
        // SAFETY: `Draft::new` put a count for each bucket below the header.
        unsafe { &*self.count_ptr(index) }
    }

    /// The overflow count that the shard keeps for the first bucket of `hash`.
    #[inline(always)]
    pub(crate) fn home_count_apart(self, hash: u64) -> &'g AtomicU8 {
        assert!(B::COUNTS_APART);
        // SAFETY: there is a count for each bucket, and this is the index of one.
        unsafe { &*self.count_ptr(self.home_index(hash)) }
    }

    #[inline(always)]
    pub(crate) fn home_index(self, hash: u64) -> usize {
        (hash as u32).wrapping_shr(self.tagged.addr().get() as u32) as usize
    }

    /// The first bucket in which to look for `hash`.
    #[inline(always)]
    pub(crate) fn home(self, hash: u64) -> &'g B {
        // SAFETY: shifting 32 bits by `32 - size` leaves an index below `1 << size`.
        unsafe { &*self.first_bucket().add(self.home_index(hash)) }
    }

    /// The index of the bucket that comes `steps` after the first for `hash`.
    #[inline]
    pub(crate) fn index(self, hash: u64, steps: usize) -> usize {
        (self.home_index(hash) + steps) & (self.buckets().len() - 1)
    }

    /// How many steps the probe for `hash` takes to the bucket at `index`.
    #[inline]
    pub(crate) fn steps_to(self, hash: u64, index: usize) -> usize {
        index.wrapping_sub(self.home_index(hash)) & (self.buckets().len() - 1)
    }

    /// The buckets that may hold `hash`, in order, each with its index.
    #[inline(always)]
    pub(crate) fn probe(self, hash: u64) -> impl Iterator<Item = (usize, &'g B)> {
        let (buckets, mut steps) = (self.buckets(), 0);
        iter::from_fn(move || {
            let has_ended = || B::overflow(self, self.index(hash, steps - 1)) == 0;
            if steps > 0 && (has_ended() || steps == buckets.len()) {
                return None;
            }
            let index = self.index(hash, steps);
            steps += 1;
            Some((index, &buckets[index]))
        })
    }

    /// Whether an item in the bucket at `index` may have its home elsewhere.
    #[inline]
    pub(crate) fn may_hold_overflow(self, index: usize) -> bool {
        B::overflow(self, index.wrapping_sub(1) & (self.buckets().len() - 1)) != 0
    }

    /// Counts an item that lies `steps` from the first bucket for `hash`.
    #[inline]
    pub(super) fn count_in(self, hash: u64, steps: usize) {
        if steps > 0 {
            self.recount(hash, steps, 1);
        }
    }

    /// Undoes [`count_in`](Self::count_in).
    #[inline]
    pub(crate) fn count_out(self, hash: u64, steps: usize) {
        if steps > 0 {
            self.recount(hash, steps, -1);
        }
    }

    #[inline(never)]
    fn recount(self, hash: u64, steps: usize, by: i8) {
        // Only a hash that lies can find a count of zero to lower.
        let change = |count: u8| count.checked_add_signed(by).filter(|_| count < u8::MAX);
        (0..steps).for_each(|step| B::change_overflow(self, self.index(hash, step), change));
        let used = steps.cast_signed() * isize::from(by);
        self.header().room.fetch_sub(used, Ordering::Relaxed);
    }

    /// Whether the shard should grow rather than take an item outside its first bucket.
    pub(super) fn is_crowded(self) -> bool {
        let (room, buckets) = (&self.header().room, self.buckets());
        if room.load(Ordering::Relaxed) > 0 {
            return false;
        }
        let taken: usize = buckets.iter().map(B::taken).sum();
        let is_crowded = taken as u64 * 100 >= (buckets.len() * B::SLOTS * CROWDED_FROM) as u64;
        if !is_crowded {
            // Keys that come and go overflow more than those that stay, at the same load.
            room.store((buckets.len() / 8 + 1).cast_signed(), Ordering::Relaxed);
        }
        is_crowded
    }

    pub(super) fn live(self) -> usize {
        self.buckets().iter().flat_map(B::items).count()
    }

    pub(crate) fn first_hash(self) -> u64 {
        self.header().first_hash
    }

    pub(super) fn last_hash(self) -> u64 {
        self.first_hash() | (u64::MAX >> self.header().depth)
    }

    #[inline]
    pub(super) fn successor(self) -> Successor<B> {
        // ORDERING: Acquire pairs with the exchange in `decide`: we see the successors' contents, a
        // directory that is deep enough for them, and that a bidder's directory is frozen.
        Successor(self.header().successor.load(Ordering::Acquire))
    }

    #[inline]
    pub(super) fn still_has(self, successor: &Successor<B>) -> bool {
        self.successor().0 == successor.0
    }

    /// Changes the successor, if it is still `seen`.
    pub(super) fn decide(self, seen: &Successor<B>, new: *mut B) -> bool {
        // ORDERING: Release pairs with the Acquire in `successor`.
        (self.header().successor)
            .compare_exchange(seen.0, new, Ordering::Release, Ordering::Relaxed)
            .is_ok()
    }

    /// The buckets, each fetched for writing some way ahead. An exchange waits for its line and
    /// holds back everything after it, so a pass would otherwise take the misses one by one.
    #[inline]
    pub(crate) fn buckets_to_write(self) -> impl Iterator<Item = (usize, &'g B)> {
        const AHEAD: usize = 12;
        let buckets = self.buckets();
        let fetch = |bucket: &B| prefetch_to_write(bucket);
        buckets.iter().take(AHEAD).for_each(fetch);
        let fetch_ahead = move |&(index, _): &_| _ = buckets.get(index + AHEAD).map(fetch);
        buckets.iter().enumerate().inspect(fetch_ahead)
    }

    pub(super) fn bytes(self) -> usize {
        raw::usable_size(self.own_layout().0)
    }

    /// Frees the shard whose first bucket is at `address`, but not its items.
    ///
    /// # Safety
    /// Nobody uses it again.
    pub(super) unsafe fn free(address: *mut ()) {
        // SAFETY: `Draft::new` wrote the header, and allocated the shard with this layout.
        unsafe {
            let header = &*address.cast::<Header<B>>().sub(1);
            B::free_attachment(header.attachment.load(Ordering::Relaxed));
            let (layout, offset) = Self::layout(header.size.into()).unwrap_unchecked();
            raw::free(
                NonNull::new_unchecked(address.cast::<u8>().sub(offset)),
                layout,
            );
        }
    }
}

/// A shard that is being built. It is freed unless it is published.
pub(super) struct Draft<B: Bucket>(*mut B);

impl<B: Bucket> Draft<B> {
    pub(super) fn new(
        first_hash: u64,
        depth: u32,
        size: u32,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        let layout = Shard::<B>::layout(size).filter(|_| (SMALLEST..=LARGEST).contains(&size));
        let (layout, offset) = layout.ok_or(TryReserveError::CapacityOverflow)?;
        let middle = first_hash | (u64::MAX >> 1 >> depth);
        let base = raw::alloc(layout, homes.of_hash(middle));
        let base = base.ok_or(TryReserveError::out_of_memory(layout.size()))?;
        let first_bucket = base.as_ptr().wrapping_add(offset).cast::<B>();
        let draft = Self(first_bucket.map_addr(|address| address | (32 - size) as usize));
        let (shard, buckets) = (draft.shard(), 1usize << size);
        // SAFETY: the layout has room for the counts, the header and the buckets, each aligned.
        unsafe {
            shard.header_ptr().write(Header {
                first_hash,
                depth,
                size: size as u8,
                predecessor: ptr::null_mut(),
                upper: ptr::null_mut(),
                successor: AtomicPtr::new(ptr::null_mut()),
                room: AtomicIsize::new((buckets / 4).cast_signed()),
                must_grow: AtomicBool::new(false),
                attachment: AtomicPtr::new(ptr::null_mut()),
            });
            (0..buckets).for_each(|index| first_bucket.add(index).write(B::empty()));
            if B::COUNTS_APART {
                (0..buckets).for_each(|index| shard.count_ptr(index).write(AtomicU8::new(0)));
            }
        }
        Ok(draft)
    }

    pub(super) fn shard(&self) -> Shard<'_, B> {
        // SAFETY: we own it.
        unsafe { Shard::from_ptr(self.0) }
    }

    /// Gives an empty draft its items, with their hashes. It must have a slot for each.
    #[inline]
    pub(super) fn fill(&mut self, items: &[(u64, B::Item)]) -> Result<(), TryReserveError> {
        let shard = self.shard();
        let buckets = shard.buckets();
        assert!(items.len() <= buckets.len() * B::SLOTS);
        let mut used = TryReserveError::vec_for(buckets.len())?;
        used.resize(buckets.len(), 0u8);
        for &(hash, item) in items {
            let mut index = shard.home_index(hash);
            while usize::from(used[index]) == B::SLOTS {
                index = (index + 1) & (buckets.len() - 1);
            }
            buckets[index].place(used[index].into(), hash, item);
            used[index] += 1;
            shard.count_in(hash, shard.steps_to(hash, index));
        }
        Ok(())
    }

    pub(super) fn succeed(&mut self, predecessor: Shard<'_, B>, upper: Option<&Self>) {
        // SAFETY: we own it, and no reference to the header is live.
        let header = unsafe { &mut *self.shard().header_ptr() };
        header.predecessor = predecessor.as_ptr();
        header.upper = upper.map_or(ptr::null_mut(), |upper| upper.0);
    }

    /// Leaves the shard to the directory.
    pub(super) fn publish(self) {
        mem::forget(self);
    }
}

impl<B: Bucket> Drop for Draft<B> {
    fn drop(&mut self) {
        // SAFETY: a draft that is published is forgotten.
        unsafe { Shard::<B>::free(address_of(self.0).cast()) };
    }
}
