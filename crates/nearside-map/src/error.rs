//! Why a map could not be made or grown.

use std::alloc::{Layout, handle_alloc_error};

use nearside_numa::PlacementError;

/// Why room for more entries could not be reserved. The map keeps all that it had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TryReserveError {
    /// No map can hold that many entries.
    #[error("capacity overflow: no map can hold that many entries")]
    CapacityOverflow,
    /// The system refused the memory.
    #[error("the system refused {bytes} bytes for the map's tables")]
    #[non_exhaustive]
    OutOfMemory {
        /// How much was asked for.
        bytes: usize,
    },
}

impl TryReserveError {
    pub(crate) fn out_of_memory(bytes: usize) -> Self {
        Self::OutOfMemory { bytes }
    }

    /// An empty vector with room for `count` items.
    pub(crate) fn vec_for<T>(count: usize) -> Result<Vec<T>, Self> {
        let (mut room, bytes) = (Vec::new(), count.saturating_mul(size_of::<T>()));
        room.try_reserve_exact(count)
            .map_err(|_| Self::out_of_memory(bytes))?;
        Ok(room)
    }

    /// Ends a write that found no memory for itself, as std's collections do.
    #[cold]
    pub(crate) fn abort(self) -> ! {
        if let Self::OutOfMemory { bytes } = self
            && let Ok(layout) = Layout::array::<u8>(bytes)
        {
            handle_alloc_error(layout);
        }
        panic!("{self}")
    }

    /// Ends a call that was given an impossible capacity.
    #[track_caller]
    pub(crate) fn or_panic<T>(result: Result<T, Self>) -> T {
        match result {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }
}

/// Why a [`Builder`](crate::Builder) could not make its map.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The placement is impossible on this machine.
    #[error(transparent)]
    Placement(#[from] PlacementError),
    /// The capacity is impossible.
    #[error(transparent)]
    Capacity(#[from] TryReserveError),
}
