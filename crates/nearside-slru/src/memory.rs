//! The frames' contents, as bytes or as atomic words.
//!
//! # Invariants
//! - M1: a [`Bytes`] frame is read only under a latch and written only under the exclusive latch.
//! - M2: a [`Words`] frame is touched only by atomic operations, so a load that races with a
//!   refill is stale, which `Frame::validated` detects, but not undefined. The store sees copies.

use std::cell::UnsafeCell;
use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use nearside_numa::Homes;
use nearside_sync::atomic::{AtomicU64, Ordering};

use crate::frames::{Exclusive, FrameId, Shared};
use crate::slab::Slab;

/// Buffers given to the store are aligned to the page size, up to this, for direct I/O.
const MOST_ALIGNMENT: usize = 4096;

fn alignment(page_size: usize) -> usize {
    (1 << page_size.trailing_zeros()).min(MOST_ALIGNMENT)
}

/// An aligned copy of one page.
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub(crate) fn new(page_size: usize) -> Self {
        let align = alignment(page_size);
        let mut bytes = Vec::<u8>::with_capacity(page_size + align - 1);
        let start = bytes.as_ptr().addr().wrapping_neg() % align;
        bytes.resize(start + page_size, 0);
        Self { bytes, start }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}

/// What the engine needs from the frames' contents.
///
/// # Safety
/// Callers of the unsafe methods must pass latches of the one `Frames` that guards this memory.
pub(crate) trait Memory: Sized {
    /// Whether a shared latch is enough to change a frame.
    const IS_ATOMIC: bool;

    fn new(frames: usize, page_size: usize, homes: Homes) -> Option<Self>;

    /// Fills the frame with what `read` puts in a buffer.
    unsafe fn fill(
        &self,
        latch: &mut Exclusive<'_>,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()>;

    unsafe fn zero(&self, latch: &mut Exclusive<'_>);

    unsafe fn copy_out(&self, latch: &Shared<'_>, copy: &mut [u8]);
}

pub(crate) struct Bytes {
    bytes: Slab<UnsafeCell<u8>>,
    page_size: usize,
}

// SAFETY: the latches keep accesses from racing (M1).
unsafe impl Sync for Bytes {}

impl Bytes {
    /// The frame's bytes, which may be used as its latch allows.
    ///
    /// # Safety
    /// `id` must be below the number of frames, as that of any latch that guards this memory is.
    #[inline]
    pub(crate) unsafe fn frame(&self, id: FrameId) -> NonNull<[u8]> {
        debug_assert!((id + 1) * self.page_size <= self.bytes.len());
        // SAFETY: the slab has `page_size` bytes for each frame.
        let start = unsafe {
            NonNull::from(&*self.bytes)
                .cast::<u8>()
                .add(id * self.page_size)
        };
        NonNull::slice_from_raw_parts(start, self.page_size)
    }
}

impl Memory for Bytes {
    const IS_ATOMIC: bool = false;

    fn new(frames: usize, page_size: usize, homes: Homes) -> Option<Self> {
        let len = frames.checked_mul(page_size)?;
        // SAFETY: zero is a valid byte.
        let bytes = unsafe { Slab::zeroed(len, alignment(page_size), homes) }?;
        Some(Self { bytes, page_size })
    }

    unsafe fn fill(
        &self,
        latch: &mut Exclusive<'_>,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        // SAFETY: the latch guards this frame and is borrowed mutably, so nothing else refers to
        // the bytes (F1, M1).
        read(unsafe { self.frame(latch.id()).as_mut() })
    }

    unsafe fn zero(&self, latch: &mut Exclusive<'_>) {
        // SAFETY: as in `fill`.
        unsafe { self.frame(latch.id()).as_mut() }.fill(0);
    }

    unsafe fn copy_out(&self, latch: &Shared<'_>, copy: &mut [u8]) {
        // SAFETY: the latch guards this frame, so nobody writes the bytes (F1, M1).
        copy.copy_from_slice(unsafe { self.frame(latch.id()).as_ref() });
    }
}

pub(crate) struct Words {
    words: Slab<AtomicU64>,
    per_page: usize,
}

impl Words {
    #[inline]
    pub(crate) fn per_page(&self) -> usize {
        self.per_page
    }

    #[inline]
    pub(crate) fn word(&self, id: FrameId, index: usize) -> &AtomicU64 {
        &self.words[id * self.per_page + index]
    }

    fn frame(&self, id: FrameId) -> &[AtomicU64] {
        &self.words[id * self.per_page..][..self.per_page]
    }
}

impl Memory for Words {
    const IS_ATOMIC: bool = true;

    fn new(frames: usize, page_size: usize, homes: Homes) -> Option<Self> {
        let per_page = page_size / 8;
        let len = frames.checked_mul(per_page)?;
        let words = if cfg!(loom) {
            Slab::new(len, homes, AtomicU64::default)
        } else {
            // SAFETY: outside loom these are std's atomics, laid out as integers.
            unsafe { Slab::zeroed(len, alignment(page_size), homes) }
        }?;
        Some(Self { words, per_page })
    }

    unsafe fn fill(
        &self,
        latch: &mut Exclusive<'_>,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut buffer = Buffer::new(self.per_page * 8);
        read(&mut buffer)?;
        for (word, bytes) in self.frame(latch.id()).iter().zip(buffer.as_chunks().0) {
            word.store(u64::from_le_bytes(*bytes), Ordering::Relaxed);
        }
        Ok(())
    }

    unsafe fn zero(&self, latch: &mut Exclusive<'_>) {
        for word in self.frame(latch.id()) {
            word.store(0, Ordering::Relaxed);
        }
    }

    unsafe fn copy_out(&self, latch: &Shared<'_>, copy: &mut [u8]) {
        for (word, bytes) in self.frame(latch.id()).iter().zip(copy.as_chunks_mut().0) {
            // ORDERING: Acquire pairs with the swap in `WordPool::apply`: if the copy has a
            // change, the hook gets that change's log position.
            *bytes = word.load(Ordering::Acquire).to_le_bytes();
        }
    }
}
