//! Placed bytes behind a safe API, and asking where bytes are.

use std::alloc::Layout;
use std::ops::{Deref, DerefMut};
use std::{fmt, io, slice};

use crate::machine::Machine;
use crate::placement::{Homes, Placement, PlacementError};
use crate::region::{AllocError, Region};
use crate::sys;

/// Why a [`Buffer`] could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BufferError {
    /// The placement is impossible.
    #[error(transparent)]
    Placement(#[from] PlacementError),
    /// There is not enough memory.
    #[error(transparent)]
    Alloc(#[from] AllocError),
}

/// Bytes on one node or interleaved page by page, whichever thread writes them first.
///
/// A buffer has whole pages to itself, and takes memory only as they are written. It asks for
/// transparent huge pages from 2 MiB on one node, and from 16 MiB a node when interleaved.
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
        let layout = Layout::array::<u8>(len).map_err(|_| AllocError { bytes: len })?;
        let region = Region::mapped(layout, homes)?;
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

/// Asks the kernel which node holds the byte at `address`. This is a system call, for tests and
/// diagnosis, and it always speaks of the real machine.
///
/// The answer is `None` if the page was never written, is swapped out or is not mapped. The address
/// is not dereferenced. If the system cannot be asked and only one node has memory, the answer is
/// that node.
///
/// # Errors
/// If there are several nodes and the system refuses to tell, as some containers do.
pub fn node_of_address<T: ?Sized>(address: *const T) -> io::Result<Option<u32>> {
    sys::node_of_page(address.addr()).or_else(|error| match Machine::real().homes[..] {
        [only] => Ok(Some(only)),
        _ => Err(error),
    })
}
