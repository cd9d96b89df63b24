//! Making a map with a capacity, a hasher or a placement.

use std::fmt;
use std::marker::PhantomData;

use nearside_numa::{Homes, Placement};
use nearside_sync::hash::RandomState;

use crate::error::{BuildError, TryReserveError};

/// Configures a map of the kind `M`, with the hasher `S`.
///
/// ```
/// use nearside_map::{HashMap, Placement};
///
/// let map = HashMap::<u32, String>::builder()
///     .capacity(10_000)
///     .placement(Placement::Interleaved)
///     .build()?;
/// assert!(map.capacity() >= 10_000);
/// # Ok::<(), nearside_map::BuildError>(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder<M, S = RandomState> {
    capacity: usize,
    placement: Placement,
    hasher: S,
    kind: PhantomData<fn() -> M>,
}

impl<M> Builder<M> {
    pub(crate) fn new() -> Self {
        let (placement, hasher) = Default::default();
        Self {
            capacity: 0,
            placement,
            hasher,
            kind: PhantomData,
        }
    }
}

impl<M, S> Builder<M, S> {
    /// Makes room for about this many entries at once. The map grows beyond them as needed.
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Chooses the NUMA nodes for the tables and the entries. By default they are spread over
    /// all nodes. A [`ReplicatedMap`](crate::ReplicatedMap) keeps a replica on each.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    /// Calls `make` with the capacity, the hasher and the homes.
    pub(crate) fn finish<T>(
        self,
        make: impl FnOnce(usize, S, Homes) -> Result<T, TryReserveError>,
    ) -> Result<T, BuildError> {
        Ok(make(
            self.capacity,
            self.hasher,
            Homes::resolve(self.placement)?,
        )?)
    }

    /// Chooses the hash function.
    pub fn hasher<H>(self, hasher: H) -> Builder<M, H> {
        Builder {
            capacity: self.capacity,
            placement: self.placement,
            hasher,
            kind: PhantomData,
        }
    }
}

impl<M, S> fmt::Debug for Builder<M, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("capacity", &self.capacity)
            .field("placement", &self.placement)
            .finish_non_exhaustive()
    }
}
