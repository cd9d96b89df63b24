//! The array of links to shards, and how it is replaced by a deeper one.
//!
//! It grows as a shard does: every entry is frozen, a copy is built in private, and one exchange
//! publishes it. A frozen entry still leads to its shard; it only cannot be changed.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::ptr::{self, NonNull};
use std::{iter, slice};

use nearside_numa::{Homes, raw};
use nearside_rcu::Guard;
use nearside_sync::atomic::{AtomicPtr, Ordering};

use super::{Bucket, Cursor, Shard, Shards};
use crate::error::TryReserveError;

/// The low six bits of a pointer to a directory hold `64 - depth`, the shift for a lookup.
const ALIGN: usize = 64;

/// A shift cannot be 64, so even a single shard has two entries.
pub(super) const SHALLOWEST: u32 = 1;

/// Deeper than this, the bits that choose the shard would be those that choose the bucket.
pub(super) const DEEPEST: u32 = 32;

/// The directory is being replaced.
const FROZEN: usize = 32;
/// The shard's predecessor may still be in other entries (D2).
const PENDING: usize = 64;

/// The value of a directory entry.
pub(super) struct Link<'g, B>(*mut B, PhantomData<&'g B>);

impl<B> Clone for Link<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Link<'_, B> {}

impl<'g, B: Bucket> Link<'g, B> {
    pub(super) fn to(shard: Shard<'g, B>) -> Self {
        Self(shard.as_ptr(), PhantomData)
    }

    pub(super) fn pending(shard: Shard<'g, B>) -> Self {
        Self(
            shard.as_ptr().map_addr(|address| address | PENDING),
            PhantomData,
        )
    }

    #[inline(always)]
    pub(super) fn shard(self) -> Shard<'g, B> {
        // SAFETY: D1.
        unsafe { Shard::from_ptr(self.0) }
    }

    #[inline(always)]
    pub(super) fn is_pending(self) -> bool {
        self.0.addr() & PENDING != 0
    }

    fn is_frozen(self) -> bool {
        self.0.addr() & FROZEN != 0
    }

    fn with_frozen(self, frozen: bool) -> Self {
        Self(
            self.0
                .map_addr(|address| address & !FROZEN | if frozen { FROZEN } else { 0 }),
            PhantomData,
        )
    }
}

/// The directory is frozen, and the change must be made in its replacement.
pub(super) struct Frozen;

/// A directory that stays allocated for `'g`.
pub(super) struct Directory<'g, B> {
    tagged: NonNull<AtomicPtr<B>>,
    lives: PhantomData<&'g B>,
}

impl<B> Clone for Directory<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Directory<'_, B> {}

impl<'g, B: Bucket> Directory<'g, B> {
    fn layout(depth: u32) -> Option<Layout> {
        let entries = Layout::array::<AtomicPtr<B>>(1usize.checked_shl(depth)?).ok()?;
        Some(entries.align_to(ALIGN).ok()?.pad_to_align())
    }

    fn own_layout(self) -> Layout {
        Self::layout(self.depth()).expect("it was allocated with this layout")
    }

    /// Allocates a directory and only then asks `link` for each entry, in order.
    pub(super) fn new(
        depth: u32,
        homes: Homes,
        mut link: impl FnMut(usize) -> Link<'g, B>,
    ) -> Result<Self, TryReserveError> {
        let layout = Self::layout(depth).filter(|_| (SHALLOWEST..=DEEPEST).contains(&depth));
        let layout = layout.ok_or(TryReserveError::CapacityOverflow)?;
        let base = raw::alloc(layout, homes.of_hash(0))
            .ok_or(TryReserveError::OutOfMemory {
                bytes: layout.size(),
            })?
            .cast::<AtomicPtr<B>>();
        for index in 0..1 << depth {
            // SAFETY: the layout has this many entries.
            unsafe { base.add(index).write(AtomicPtr::new(link(index).0)) };
        }
        let tagged = base.map_addr(|address| address | (64 - depth) as usize);
        Ok(Self {
            tagged,
            lives: PhantomData,
        })
    }

    /// # Safety
    /// `root` is null or a published directory, which with its shards stays allocated for `'g`.
    #[inline(always)]
    pub(super) unsafe fn from_root(root: *mut AtomicPtr<B>) -> Option<Self> {
        Some(Self {
            tagged: NonNull::new(root)?,
            lives: PhantomData,
        })
    }

    #[inline(always)]
    pub(super) fn depth(self) -> u32 {
        64 - (self.tagged.addr().get() % ALIGN) as u32
    }

    #[inline(always)]
    fn entries(self) -> &'g [AtomicPtr<B>] {
        let base = self
            .tagged
            .as_ptr()
            .map_addr(|address| address & !(ALIGN - 1));
        // SAFETY: `new` wrote this many, and they are allocated for `'g`.
        unsafe { slice::from_raw_parts(base, 1 << self.depth()) }
    }

    #[inline(always)]
    pub(super) fn index(self, hash: u64) -> usize {
        hash.wrapping_shr(self.tagged.addr().get() as u32) as usize
    }

    #[inline(always)]
    fn load(entry: &AtomicPtr<B>) -> Link<'g, B> {
        // ORDERING: Acquire pairs with the exchanges in `change` and `freeze`: we see the shard's
        // contents and, if it is no longer pending, that its predecessor is gone (D2).
        Link(entry.load(Ordering::Acquire), PhantomData)
    }

    #[inline(always)]
    pub(super) fn link(self, hash: u64) -> Link<'g, B> {
        // SAFETY: shifting by `64 - depth` leaves an index below `1 << depth`.
        Self::load(unsafe { self.entries().get_unchecked(self.index(hash)) })
    }

    /// The entries for the hashes that `shard` serves.
    pub(super) fn range(self, shard: Shard<'_, B>) -> RangeInclusive<usize> {
        self.index(shard.header().first_hash)..=self.index(shard.last_hash())
    }

    pub(super) fn leads_to(self, shard: Shard<'_, B>) -> bool {
        let mut entries = self.entries()[self.range(shard)].iter();
        entries.any(|entry| Self::load(entry).shard().as_ptr() == shard.as_ptr())
    }

    /// Makes sure that an entry no longer holds `old`, by storing `new` if it does.
    pub(super) fn change(
        self,
        index: usize,
        old: Link<'g, B>,
        new: Link<'g, B>,
    ) -> Result<(), Frozen> {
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
            Err(found) if Link::<B>(found, PhantomData).is_frozen() => Err(Frozen),
            _ => Ok(()),
        }
    }

    /// Freezes an entry, and returns what it held.
    fn freeze(self, index: usize) -> Link<'g, B> {
        let entry = &self.entries()[index];
        loop {
            let link = Self::load(entry);
            let frozen = link.with_frozen(true).0;
            // Being a read-modify-write, this passes on the Release that `load` pairs with.
            if link.is_frozen()
                || entry
                    .compare_exchange(link.0, frozen, Ordering::Relaxed, Ordering::Relaxed)
                    .is_ok()
            {
                return link.with_frozen(false);
            }
        }
    }

    /// Each shard of a directory that no longer changes. A shard is not touched after it has
    /// been yielded.
    pub(super) fn shards(self) -> impl Iterator<Item = Shard<'g, B>> {
        let mut cursor = Cursor::START;
        iter::from_fn(move || {
            let shard = self.link(cursor.0?).shard();
            cursor.pass(shard);
            Some(shard)
        })
    }

    pub(super) fn bytes(self) -> usize {
        raw::usable_size(self.own_layout())
    }

    /// Frees the directory, but not its shards.
    ///
    /// # Safety
    /// Nobody uses it again.
    pub(super) unsafe fn free(self) {
        let base = self
            .tagged
            .as_ptr()
            .map_addr(|address| address & !(ALIGN - 1));
        // SAFETY: the caller's promise; `new` allocated it with this layout.
        unsafe { raw::free(NonNull::new_unchecked(base).cast(), self.own_layout()) };
    }
}

impl<B: Bucket> Shards<B> {
    /// Makes sure that `old` has been replaced, by a directory of `depth` unless another thread
    /// is first.
    pub(super) fn deepen(
        &self,
        old: Directory<'_, B>,
        depth: u32,
        guard: &Guard,
    ) -> Result<(), TryReserveError> {
        let fan_out = depth - old.depth();
        let new = Directory::new(depth, self.homes, |index| old.freeze(index >> fan_out))?;
        self.publish_directory(Some(old), new, guard);
        Ok(())
    }

    /// Replaces `old` by `new` and returns true, or frees `new`.
    pub(super) fn publish_directory(
        &self,
        old: Option<Directory<'_, B>>,
        new: Directory<'_, B>,
        guard: &Guard,
    ) -> bool {
        unsafe fn free<B: Bucket>(root: *mut ()) {
            // SAFETY: it was retired below, and its grace period has ended.
            unsafe {
                Directory::<B>::from_root(root.cast())
                    .unwrap_unchecked()
                    .free()
            };
        }

        let current = old.map_or(ptr::null_mut(), |old| old.tagged.as_ptr());
        // ORDERING: Release pairs with the Acquire in `Shards::directory`.
        let won = self.root.compare_exchange(
            current,
            new.tagged.as_ptr(),
            Ordering::Release,
            Ordering::Relaxed,
        );
        match (won, old) {
            // SAFETY: it was not published.
            (Err(_), _) => unsafe { new.free() },
            // SAFETY: we unlinked it, and freeing it touches nothing else.
            (Ok(_), Some(old)) => unsafe {
                nearside_rcu::raw::retire(guard, current.cast(), free::<B>, old.bytes());
            },
            (Ok(_), None) => {}
        }
        won.is_ok()
    }
}
