//! Making a map with a capacity, a hasher or a placement.

use std::fmt;
use std::marker::PhantomData;

use nearside_numa::{Homes, Placement};

use crate::{BuildError, HashMap, HashSet, RandomState, ReplicatedMap, WordMap};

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
    /// all nodes.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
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

    /// Passes the capacity, the hasher and the nodes to `make`.
    pub(crate) fn finish<T>(
        self,
        make: impl FnOnce(usize, S, Homes) -> Result<T, crate::TryReserveError>,
    ) -> Result<T, BuildError> {
        let homes = Homes::resolve(self.placement)?;
        Ok(make(self.capacity, self.hasher, homes)?)
    }
}

impl<K, V, S> Builder<HashMap<K, V>, S> {
    /// Makes the map.
    ///
    /// # Errors
    /// If the placement names a node that does not exist, or the capacity is impossible.
    pub fn build(self) -> Result<HashMap<K, V, S>, BuildError> {
        Ok(HashMap::try_new(
            self.capacity,
            self.hasher,
            Homes::resolve(self.placement)?,
        )?)
    }
}

impl<K, S> Builder<HashSet<K>, S> {
    /// Makes the set.
    ///
    /// # Errors
    /// If the placement names a node that does not exist, or the capacity is impossible.
    pub fn build(self) -> Result<HashSet<K, S>, BuildError> {
        let map = HashMap::try_new(self.capacity, self.hasher, Homes::resolve(self.placement)?)?;
        Ok(HashSet { map })
    }
}

impl<K, V, S> Builder<WordMap<K, V>, S> {
    /// Makes the map.
    ///
    /// # Errors
    /// If the placement names a node that does not exist, or the capacity is impossible.
    pub fn build(self) -> Result<WordMap<K, V, S>, BuildError> {
        Ok(WordMap::try_new(
            self.capacity,
            self.hasher,
            Homes::resolve(self.placement)?,
        )?)
    }
}

impl<K, V, S> Builder<ReplicatedMap<K, V>, S> {
    /// Makes the map, with a replica on each node of the placement: by default on all, and with
    /// [`Placement::Node`] on that one alone.
    ///
    /// # Errors
    /// If the placement names a node that does not exist, or the capacity is impossible.
    pub fn build(self) -> Result<ReplicatedMap<K, V, S>, BuildError> {
        let homes = Homes::resolve(self.placement)?;
        Ok(ReplicatedMap::try_new(self.capacity, self.hasher, homes)?)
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
