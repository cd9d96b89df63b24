//! The array of links to shards.
//!
//! It is replaced as a shard is: every entry is frozen, a copy is built in private, and one
//! exchange publishes it. A frozen entry still leads to its shard; it only cannot be changed.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::ptr::NonNull;
use std::slice;

use nearside_numa::{Homes, raw};
use nearside_sync::atomic::{AtomicPtr, AtomicU8, Ordering};

use super::shard::{Bucket, Shard, address_of};
use crate::error::TryReserveError;

/// The low six bits of a pointer to a directory hold `64 - depth`, the shift for a lookup.
const ALIGN: usize = 64;

/// A shift cannot be 64, so even a single shard has two entries.
pub(super) const SHALLOWEST: u32 = 1;

/// Deeper than this, the bits that choose the shard would be those that choose the bucket.
pub(super) const DEEPEST: u32 = 32;

/// The directory is being replaced.
const FROZEN: usize = 32;
/// The shard's predecessor may still be in other entries.
const PENDING: usize = 64;

/// The value of a directory entry. It does not keep its shard allocated.
pub(super) struct Link<B>(*mut B);

impl<B> Clone for Link<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Link<B> {}

impl<B> PartialEq for Link<B> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<B: Bucket> Link<B> {
    pub(super) fn to(shard: Shard<'_, B>) -> Self {
        Self(shard.as_ptr())
    }

    pub(super) fn pending(shard: Shard<'_, B>) -> Self {
        Self(shard.as_ptr().map_addr(|address| address | PENDING))
    }

    /// The address by which to protect the shard.
    #[inline(always)]
    pub(super) fn address(self) -> *mut B {
        address_of(self.0)
    }

    /// The address of the first bucket for `hash`, to prefetch.
    #[inline(always)]
    pub(super) fn home_address(self, hash: u64) -> *const B {
        let index = (hash as u32).wrapping_shr(self.0.addr() as u32);
        self.address().wrapping_add(index as usize)
    }

    /// # Safety
    /// The shard stays allocated while the result is used.
    #[inline(always)]
    pub(super) unsafe fn shard<'g>(self) -> Shard<'g, B> {
        // SAFETY: a link is a shard's pointer with flags, and the caller keeps the shard.
        unsafe { Shard::from_ptr(self.0) }
    }

    pub(super) fn leads_to(self, shard: Shard<'_, B>) -> bool {
        self.address() == shard.first_bucket()
    }

    #[inline(always)]
    pub(super) fn is_pending(self) -> bool {
        self.0.addr() & PENDING != 0
    }

    #[inline(always)]
    pub(super) fn is_frozen(self) -> bool {
        self.0.addr() & FROZEN != 0
    }
}

/// The directory is frozen, and the change must be made in its replacement.
pub(super) struct Frozen;

/// It lies just below the first entry.
#[repr(align(64))]
struct Header {
    depth: u32,
    /// The depth that those who help to replace the directory should give the next.
    wanted_depth: AtomicU8,
}

/// A directory that its holder keeps allocated, by a shield or by owning it, within `'g`.
pub(super) struct Directory<'g, B> {
    tagged: NonNull<AtomicPtr<B>>,
    lives: PhantomData<&'g B>,
}

// SAFETY: it is a shared reference to atomics, which lead to buckets.
unsafe impl<B: Sync> Send for Directory<'_, B> {}
// SAFETY: as above.
unsafe impl<B: Sync> Sync for Directory<'_, B> {}

impl<B> Clone for Directory<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Directory<'_, B> {}

impl<'g, B: Bucket> Directory<'g, B> {
    fn layout(depth: u32) -> Option<Layout> {
        let entries = Layout::array::<AtomicPtr<B>>(1usize.checked_shl(depth)?).ok()?;
        Some(
            Layout::new::<Header>()
                .extend(entries)
                .ok()?
                .0
                .pad_to_align(),
        )
    }

    /// Allocates a directory and only then asks `link` for each entry, in order.
    pub(super) fn new(
        depth: u32,
        homes: Homes,
        mut link: impl FnMut(usize) -> Link<B>,
    ) -> Result<Self, TryReserveError> {
        let layout = Self::layout(depth).filter(|_| (SHALLOWEST..=DEEPEST).contains(&depth));
        let layout = layout.ok_or(TryReserveError::CapacityOverflow)?;
        let base = raw::alloc(layout, homes.of_hash(0));
        let header = base.ok_or(TryReserveError::out_of_memory(layout.size()))?;
        let (header, wanted_depth) = (header.cast::<Header>(), AtomicU8::new(depth as u8));
        // SAFETY: the layout has the header and this many entries.
        let entries = unsafe {
            header.write(Header {
                depth,
                wanted_depth,
            });
            let entries = header.add(1).cast::<AtomicPtr<B>>();
            (0..1 << depth).for_each(|at| entries.add(at).write(AtomicPtr::new(link(at).0)));
            entries
        };
        Ok(Self {
            tagged: entries.map_addr(|address| address | (64 - depth) as usize),
            lives: PhantomData,
        })
    }

    /// # Safety
    /// `root` is null or came from `as_root`. Unless the directory stays allocated, only that and
    /// `address` are called on the result.
    #[inline(always)]
    pub(super) unsafe fn from_root(root: *mut AtomicPtr<B>) -> Option<Self> {
        Some(Self {
            tagged: NonNull::new(root)?,
            lives: PhantomData,
        })
    }

    #[inline(always)]
    pub(super) fn as_root(self) -> *mut AtomicPtr<B> {
        self.tagged.as_ptr()
    }

    /// The address of the first entry, by which the directory is protected and retired.
    #[inline(always)]
    pub(super) fn address(self) -> *mut AtomicPtr<B> {
        self.as_root().map_addr(|address| address & !(ALIGN - 1))
    }

    pub(super) fn depth(self) -> u32 {
        64 - (self.tagged.addr().get() % ALIGN) as u32
    }

    /// Asks that the replacement be at least this deep, and returns how deep it should be.
    pub(super) fn want_depth(self, depth: u32) -> u32 {
        // SAFETY: `new` wrote the header, and the directory is allocated.
        let header = unsafe { &*self.address().cast::<Header>().sub(1) };
        depth.max(
            (header
                .wanted_depth
                .fetch_max(depth as u8, Ordering::Relaxed))
            .into(),
        )
    }

    fn entries(self) -> &'g [AtomicPtr<B>] {
        // SAFETY: `new` wrote this many, and the directory is allocated.
        unsafe { slice::from_raw_parts(self.address(), 1 << self.depth()) }
    }

    #[inline(always)]
    pub(super) fn index(self, hash: u64) -> usize {
        hash.wrapping_shr(self.tagged.addr().get() as u32) as usize
    }

    #[inline(always)]
    fn load(entry: &AtomicPtr<B>) -> Link<B> {
        // ORDERING: Acquire pairs with the exchanges in `change` and `freeze`: we see the shard's
        // contents and, if it is no longer pending, that its predecessor is gone.
        Link(entry.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub(super) fn link(self, hash: u64) -> Link<B> {
        // SAFETY: shifting by `64 - depth` leaves an index below `1 << depth`.
        Self::load(unsafe { &*self.address().add(self.index(hash)) })
    }

    /// The entries for the hashes that `shard` serves.
    pub(super) fn range(self, shard: Shard<'_, B>) -> RangeInclusive<usize> {
        self.index(shard.first_hash())..=self.index(shard.last_hash())
    }

    pub(super) fn leads_to(self, shard: Shard<'_, B>) -> bool {
        let mut entries = self.entries()[self.range(shard)].iter();
        entries.any(|entry| Self::load(entry).leads_to(shard))
    }

    /// Makes sure that an entry no longer holds `old`, by storing `new` if it does.
    pub(super) fn change(self, index: usize, old: Link<B>, new: Link<B>) -> Result<(), Frozen> {
        // ORDERING: Release pairs with the Acquire in `load`. Acquire pairs with another thread's
        // change, which we pass on as if it were ours.
        // UNCAUGHT(Acquire, failure): that matters only to a third thread, and three threads in one
        // split are more than loom can explore.
        match self.entries()[index].compare_exchange(
            old.0,
            new.0,
            Ordering::AcqRel,
            Ordering::Acquire,
        ) {
            Err(found) if Link(found).is_frozen() => Err(Frozen),
            _ => Ok(()),
        }
    }

    /// Freezes an entry, and returns what it held.
    pub(super) fn freeze(self, index: usize) -> Link<B> {
        let entry = &self.entries()[index];
        loop {
            let link = Self::load(entry);
            let frozen = link.0.map_addr(|address| address | FROZEN);
            // Being a read-modify-write, this passes on the Release that `load` pairs with.
            if link.is_frozen()
                || entry
                    .compare_exchange(link.0, frozen, Ordering::Relaxed, Ordering::Relaxed)
                    .is_ok()
            {
                return Link(link.0.map_addr(|address| address & !FROZEN));
            }
        }
    }

    pub(super) fn bytes(self) -> usize {
        raw::usable_size(Self::layout(self.depth()).expect("it was allocated with this layout"))
    }

    /// Frees the directory at `address`, but not its shards.
    ///
    /// # Safety
    /// Nobody uses it again.
    pub(super) unsafe fn free(address: *mut ()) {
        // SAFETY: `new` wrote the header, and allocated the directory with this layout.
        unsafe {
            let header = NonNull::new_unchecked(address.cast::<Header>().sub(1));
            let layout = Self::layout(header.as_ref().depth).unwrap_unchecked();
            raw::free(header.cast(), layout);
        }
    }
}
