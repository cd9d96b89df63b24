//! The frames' contents, as bytes or as atomic words.
//!
//! # Invariants
//! - *Bytes are latched*: a [`Bytes`] frame is read only under a latch and written only under the exclusive latch.
//! - *Words are atomic*: a [`Words`] frame is touched only by atomic operations, so a load that races with a
//!   refill is stale, which `Frame::validated` detects, but not undefined. The store sees copies.

use std::cell::UnsafeCell;
use std::io;
use std::ptr::NonNull;

use nearside_sync::atomic::{AtomicU64, Ordering};

use crate::buffer::{Buffer, alignment};
use crate::frames::{Exclusive, FrameId, Shared};
use crate::partitions::{Partitions, PerFrame};
use crate::slab::Slab;

/// What the engine needs from the frames' contents.
///
/// # Safety
/// Callers of the unsafe methods must pass latches of the one `Frames` that guards this memory.
pub(crate) trait Memory: Sized + Sync {
    /// Whether a shared latch is enough to change a frame.
    const IS_ATOMIC: bool;

    fn new(partitions: &Partitions, page_size: usize) -> Option<Self>;

    /// Fills the frame with what `read` puts in a buffer.
    unsafe fn fill(
        &self,
        latch: &mut Exclusive<'_>,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()>;

    /// Fills the first frames with what `read` puts in as many buffers as it reports.
    unsafe fn fill_run(
        &self,
        latches: Vec<&mut Exclusive<'_>>,
        read: impl FnOnce(&mut [&mut [u8]]) -> io::Result<usize>,
    ) -> io::Result<usize>;

    unsafe fn zero(&self, latch: &mut Exclusive<'_>);

    unsafe fn copy_out(&self, latch: &Shared<'_>, copy: &mut [u8]);
}

pub(crate) struct Bytes(PerFrame<UnsafeCell<u8>>);

// SAFETY: the latches keep accesses from racing (*bytes are latched*).
unsafe impl Sync for Bytes {}

impl Bytes {
    /// The frame's bytes, which may be used as its latch allows.
    #[inline]
    pub(crate) fn frame(&self, id: FrameId) -> NonNull<[u8]> {
        let cells = self.0.frame(id);
        NonNull::slice_from_raw_parts(NonNull::from(cells).cast(), cells.len())
    }
}

impl Memory for Bytes {
    const IS_ATOMIC: bool = false;

    fn new(partitions: &Partitions, page_size: usize) -> Option<Self> {
        // SAFETY: zero is a valid byte.
        let make = |len, homes| unsafe { Slab::zeroed(len, alignment(page_size), homes) };
        PerFrame::new(partitions, page_size, make).map(Self)
    }

    unsafe fn fill(
        &self,
        latch: &mut Exclusive<'_>,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        // SAFETY: the latch guards this frame and is borrowed mutably, so nothing else refers to
        // the bytes.
        read(unsafe { self.frame(latch.id()).as_mut() })
    }

    unsafe fn fill_run(
        &self,
        latches: Vec<&mut Exclusive<'_>>,
        read: impl FnOnce(&mut [&mut [u8]]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        // SAFETY: each latch guards a frame of its own and is borrowed mutably for the call, so
        // nothing else refers to the bytes.
        let bytes = |latch: &&mut Exclusive<'_>| unsafe { self.frame(latch.id()).as_mut() };
        read(&mut latches.iter().map(bytes).collect::<Vec<_>>())
    }

    unsafe fn zero(&self, latch: &mut Exclusive<'_>) {
        // SAFETY: the latch guards this frame and is borrowed mutably.
        unsafe { self.frame(latch.id()).as_mut() }.fill(0);
    }

    unsafe fn copy_out(&self, latch: &Shared<'_>, copy: &mut [u8]) {
        // SAFETY: the latch guards this frame, so nobody writes the bytes.
        copy.copy_from_slice(unsafe { self.frame(latch.id()).as_ref() });
    }
}

pub(crate) struct Words(PerFrame<AtomicU64>);

impl Words {
    #[inline]
    pub(crate) fn per_page(&self) -> usize {
        self.0.items()
    }

    #[inline]
    pub(crate) fn word(&self, id: FrameId, index: usize) -> &AtomicU64 {
        self.0.item(id, index)
    }

    fn copy_in(&self, latch: &mut Exclusive<'_>, page: &[u8]) {
        for (word, bytes) in self.0.frame(latch.id()).iter().zip(page.as_chunks().0) {
            word.store(u64::from_le_bytes(*bytes), Ordering::Relaxed);
        }
    }
}

impl Memory for Words {
    const IS_ATOMIC: bool = true;

    fn new(partitions: &Partitions, page_size: usize) -> Option<Self> {
        let make = |len, homes| match cfg!(loom) {
            true => Slab::new(len, homes, AtomicU64::default),
            // SAFETY: outside loom these are std's atomics, laid out as integers.
            false => unsafe { Slab::zeroed(len, alignment(page_size), homes) },
        };
        PerFrame::new(partitions, page_size / 8, make).map(Self)
    }

    unsafe fn fill(
        &self,
        latch: &mut Exclusive<'_>,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffer = Buffer::new(self.per_page() * 8);
        read(&mut buffer)?;
        self.copy_in(latch, &buffer);
        Ok(())
    }

    unsafe fn fill_run(
        &self,
        latches: Vec<&mut Exclusive<'_>>,
        read: impl FnOnce(&mut [&mut [u8]]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let size = self.per_page() * 8;
        let mut buffer = Buffer::new(size * latches.len());
        let filled = read(&mut buffer.chunks_mut(size).collect::<Vec<_>>())?;
        for (latch, bytes) in latches.into_iter().zip(buffer.chunks(size)).take(filled) {
            self.copy_in(latch, bytes);
        }
        Ok(filled)
    }

    unsafe fn zero(&self, latch: &mut Exclusive<'_>) {
        for word in self.0.frame(latch.id()) {
            word.store(0, Ordering::Relaxed);
        }
    }

    unsafe fn copy_out(&self, latch: &Shared<'_>, copy: &mut [u8]) {
        for (word, bytes) in self.0.frame(latch.id()).iter().zip(copy.as_chunks_mut().0) {
            // ORDERING: Acquire pairs with the swap in `WordPool::apply`: if the copy has a
            // change, the hook gets that change's log position.
            *bytes = word.load(Ordering::Acquire).to_le_bytes();
        }
    }
}
