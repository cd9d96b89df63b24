//! Placed bytes behind a safe API.

use std::alloc::Layout;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use crate::homes::Homes;
use crate::placement::{Placement, PlacementError};
use crate::region::Region;

/// Why a [`Buffer`] could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BufferError {
    /// The placement is impossible.
    #[error(transparent)]
    Placement(#[from] PlacementError),
    /// The system refused the memory.
    #[error("the system refused {bytes} bytes for a buffer")]
    #[non_exhaustive]
    OutOfMemory {
        /// How much was asked for.
        bytes: usize,
    },
}

/// Bytes on one node or interleaved page by page, whichever thread writes them first.
///
/// A buffer has whole pages to itself, and takes memory only as they are written. It asks for
/// transparent huge pages from 2 MiB on one node, and from 16 MiB a node when interleaved.
///
/// ```
/// use nearside_numa::{Buffer, Placement};
///
/// let mut buffer = Buffer::zeroed(8192, Placement::Interleaved).unwrap();
/// buffer[..5].copy_from_slice(b"hello");
/// assert_eq!(&buffer[..6], b"hello\0");
/// ```
pub struct Buffer {
    region: Region,
    homes: Homes,
}

impl Buffer {
    /// Allocates `len` zeroed bytes.
    ///
    /// # Errors
    /// If the node does not exist, or the system has no memory for them.
    pub fn zeroed(len: usize, placement: Placement) -> Result<Buffer, BufferError> {
        let homes = Homes::resolve(placement)?;
        let layout = Layout::array::<u8>(len).ok();
        let region = layout.and_then(|layout| Region::mapped(layout, homes).ok());
        let region = region.ok_or(BufferError::OutOfMemory { bytes: len })?;
        Ok(Self { region, homes })
    }

    /// The nodes that the buffer got.
    pub fn homes(&self) -> Homes {
        self.homes
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the region owns this many initialised bytes, which only `deref_mut` can change.
        unsafe { slice::from_raw_parts(self.region.as_ptr().as_ptr(), self.region.size()) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` excludes every other borrow.
        unsafe { slice::from_raw_parts_mut(self.region.as_ptr().as_ptr(), self.region.size()) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.len())
            .field("homes", &self.homes)
            .finish()
    }
}
