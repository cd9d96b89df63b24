//! One shard: a header, then a power of two of buckets that are probed linearly.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::slice;

use nearside_numa::Homes;
use nearside_numa::raw::{self, Home};
use nearside_sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use crate::error::TryReserveError;
use crate::hint::prefetch_to_write;

/// A pointer to a shard points at its first bucket, which is aligned to 128 bytes. The low five
/// bits hold the shift that turns a hash into a bucket, so a lookup never touches the header. The
/// directory uses the next two.
const ALIGN: usize = 128;
const SHIFT: usize = 31;

/// Sizes are the base-two logarithm of the number of buckets.
pub(super) const SMALLEST: u32 = 1;
pub(super) const LARGEST: u32 = 31;

/// One cache line of slots. Slots are claimed in order and never given back, so a bucket that is
/// not full ends every probe that reaches it.
pub(crate) trait Bucket: Sized {
    /// What a live slot holds, and what moves to the successor.
    type Item: Copy;

    const SLOTS: usize;

    fn empty() -> Self;

    /// What is live now.
    fn items(&self) -> impl Iterator<Item = Self::Item>;

    /// Makes every later write to the shard fail, and appends what is live. All callers get the
    /// same items. Returns whether any slot has been emptied by a removal.
    fn freeze(
        shard: Shard<'_, Self>,
        home: Home,
        items: &mut Vec<Self::Item>,
    ) -> Result<bool, TryReserveError>;

    /// Adds an item to a bucket that is not shared yet, and returns how many slots are now
    /// claimed; or returns `None`, and the item goes on to the next bucket.
    fn place(&self, hash: u64, item: Self::Item) -> Option<usize>;

    /// Frees what `freeze` has put in the header's `attachment`.
    ///
    /// # Safety
    /// The shard is being freed.
    unsafe fn free_attachment(_attachment: *mut ()) {}
}

#[repr(align(128))]
pub(crate) struct Header<B> {
    /// The shard serves the hashes whose top `depth` bits are those of `first_hash`.
    pub(super) first_hash: u64,
    pub(super) depth: u32,
    /// The shard that this one replaced. It may be followed only while this one is pending.
    pub(super) predecessor: *mut B,
    /// In the lower half of a split, the upper. It may be followed only from the predecessor.
    pub(super) upper: *mut B,
    /// Set once, after the shard is frozen: its replacement, or the lower half of that.
    pub(super) successor: AtomicPtr<B>,
    /// How many more buckets may fill before the shard should be rebuilt. Counting buckets, not
    /// slots, spares most inserts this line, and it is full buckets that make probes long.
    room: AtomicUsize,
    pub(crate) attachment: AtomicPtr<()>,
}

/// A shard that stays allocated for `'g`.
pub(crate) struct Shard<'g, B> {
    tagged: NonNull<B>,
    lives: PhantomData<&'g B>,
}

impl<B> Clone for Shard<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Shard<'_, B> {}

impl<'g, B: Bucket> Shard<'g, B> {
    fn layout(size: u32) -> Option<Layout> {
        let buckets = size_of::<B>().checked_mul(1usize.checked_shl(size)?)?;
        Layout::from_size_align(buckets.checked_add(size_of::<Header<B>>())?, ALIGN).ok()
    }

    fn own_layout(self) -> Layout {
        Self::layout(self.size()).expect("it was allocated with this layout")
    }

    /// # Safety
    /// `tagged` came from `as_ptr`, and the shard stays allocated for `'g`. The directory's
    /// flags may be set.
    #[inline(always)]
    pub(super) unsafe fn from_ptr(tagged: *mut B) -> Self {
        // SAFETY: the caller's promise.
        let tagged = unsafe { NonNull::new_unchecked(tagged) };
        Self {
            tagged,
            lives: PhantomData,
        }
    }

    pub(super) fn as_ptr(self) -> *mut B {
        self.tagged
            .as_ptr()
            .map_addr(|address| address & (!(ALIGN - 1) | SHIFT))
    }

    #[inline(always)]
    fn first_bucket(self) -> *mut B {
        self.tagged
            .as_ptr()
            .map_addr(|address| address & !(ALIGN - 1))
    }

    #[inline(always)]
    fn base(self) -> *mut Header<B> {
        self.first_bucket().cast::<Header<B>>().wrapping_sub(1)
    }

    #[inline(always)]
    pub(crate) fn header(self) -> &'g Header<B> {
        // SAFETY: it is allocated for `'g`, and its plain fields are fixed before it is shared.
        unsafe { &*self.base() }
    }

    #[inline(always)]
    pub(super) fn size(self) -> u32 {
        32 - (self.tagged.addr().get() & SHIFT) as u32
    }

    #[inline(always)]
    pub(crate) fn buckets(self) -> &'g [B] {
        // SAFETY: `Draft::new` put this many buckets after the header.
        unsafe { slice::from_raw_parts(self.first_bucket(), 1 << self.size()) }
    }

    #[inline(always)]
    fn index(self, hash: u64) -> usize {
        (hash as u32).wrapping_shr(self.tagged.addr().get() as u32) as usize
    }

    /// The first bucket in which to look for `hash`.
    #[inline(always)]
    pub(crate) fn home(self, hash: u64) -> &'g B {
        // SAFETY: shifting 32 bits by `32 - size` leaves an index below `1 << size`.
        unsafe { self.buckets().get_unchecked(self.index(hash)) }
    }

    /// Every bucket, in the order in which to look for `hash`.
    #[inline(always)]
    pub(crate) fn probe(self, hash: u64) -> impl Iterator<Item = &'g B> {
        let (buckets, home) = (self.buckets(), self.index(hash));
        (0..buckets.len()).map(move |step| &buckets[(home + step) & (buckets.len() - 1)])
    }

    pub(super) fn last_hash(self) -> u64 {
        self.header().first_hash | (u64::MAX >> self.header().depth)
    }

    /// The buckets, each fetched for writing some way ahead. An exchange waits for its line and
    /// holds back everything after it, so freezing would otherwise take the misses one by one.
    #[inline]
    pub(crate) fn buckets_to_freeze(self) -> impl Iterator<Item = &'g B> {
        const AHEAD: usize = 12;
        let buckets = self.buckets();
        buckets
            .iter()
            .take(AHEAD)
            .for_each(|bucket| prefetch_to_write(bucket));
        buckets.iter().enumerate().map(|(index, bucket)| {
            buckets
                .get(index + AHEAD)
                .inspect(|&later| prefetch_to_write(later));
            bucket
        })
    }

    /// Called by whoever claims a bucket's last slot.
    #[inline]
    pub(crate) fn note_full_bucket(self) {
        self.header().room.fetch_sub(1, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn is_crowded(self) -> bool {
        self.header().room.load(Ordering::Relaxed).cast_signed() <= 0
    }

    pub(super) fn bytes(self) -> usize {
        raw::usable_size(self.own_layout())
    }

    /// Frees the shard, but not its items.
    ///
    /// # Safety
    /// Nobody uses it again.
    pub(super) unsafe fn free(self) {
        // SAFETY: the caller's promise; `Draft::new` allocated it with this layout.
        unsafe {
            B::free_attachment(self.header().attachment.load(Ordering::Relaxed));
            raw::free(
                NonNull::new_unchecked(self.base().cast()),
                self.own_layout(),
            );
        }
    }
}

/// A shard that is being built. It is freed unless it is published.
pub(super) struct Draft<B: Bucket> {
    tagged: *mut B,
    full_buckets: usize,
}

impl<B: Bucket> Draft<B> {
    pub(super) fn new(
        first_hash: u64,
        depth: u32,
        size: u32,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        let layout = Shard::<B>::layout(size).filter(|_| (SMALLEST..=LARGEST).contains(&size));
        let layout = layout.ok_or(TryReserveError::CapacityOverflow)?;
        let middle = first_hash | (u64::MAX >> 1 >> depth);
        let base = raw::alloc(layout, homes.of_hash(middle))
            .ok_or(TryReserveError::OutOfMemory {
                bytes: layout.size(),
            })?
            .cast::<Header<B>>();
        // SAFETY: the layout has room for the header and this many buckets, suitably aligned.
        unsafe {
            base.write(Header {
                first_hash,
                depth,
                predecessor: ptr::null_mut(),
                upper: ptr::null_mut(),
                successor: AtomicPtr::new(ptr::null_mut()),
                room: AtomicUsize::new(room(size, 0)),
                attachment: AtomicPtr::new(ptr::null_mut()),
            });
            let buckets = base.add(1).cast::<B>();
            (0..1 << size).for_each(|index| buckets.add(index).write(B::empty()));
        }
        let tagged = base
            .as_ptr()
            .wrapping_add(1)
            .map_addr(|address| address | (32 - size) as usize)
            .cast();
        Ok(Self {
            tagged,
            full_buckets: 0,
        })
    }

    pub(super) fn shard(&self) -> Shard<'_, B> {
        // SAFETY: we own it.
        unsafe { Shard::from_ptr(self.tagged) }
    }

    /// Adds an item. The draft must have a free slot.
    #[inline]
    pub(super) fn place(&mut self, hash: u64, item: B::Item) {
        let claimed = self
            .shard()
            .probe(hash)
            .find_map(|bucket| bucket.place(hash, item));
        let claimed = claimed.expect("a successor is sized for its items");
        self.full_buckets += usize::from(claimed == B::SLOTS);
    }

    /// Completes the header, once the items are placed.
    pub(super) fn succeed(&mut self, predecessor: Shard<'_, B>, upper: Option<&Self>) {
        let size = self.shard().size();
        // SAFETY: we own it, and no reference to the header is live.
        let header = unsafe { &mut *self.shard().base() };
        header.predecessor = predecessor.as_ptr();
        header.upper = upper.map_or(ptr::null_mut(), |upper| upper.tagged);
        header.room = AtomicUsize::new(room(size, self.full_buckets));
    }
}

/// Three eighths of the buckets are full at a load of about 0.7. With colliding hashes they may
/// be from the start, and a new shard must still take a fair number of inserts.
fn room(size: u32, full_buckets: usize) -> usize {
    let buckets = 1usize << size;
    (buckets / 8 * 3)
        .saturating_sub(full_buckets)
        .max(buckets / 8)
        + 1
}

impl<B: Bucket> Drop for Draft<B> {
    fn drop(&mut self) {
        // SAFETY: a draft that is published is forgotten.
        unsafe { self.shard().free() };
    }
}
