//! One value on each node.

use std::fmt;

use nearside_sync::CachePadded;

use crate::homes::{Home, Homes};
use crate::node_box::NodeBox;

/// One `T` for each node that serves a CPU, in that node's memory and on cache lines of its own.
///
/// Only the `T` itself is placed. What it allocates comes from the global allocator.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
///
/// let hits = nearside_numa::PerNode::new(|_node| AtomicU64::new(0));
/// hits.local().fetch_add(1, Relaxed);
/// assert_eq!(hits.values().map(|count| count.load(Relaxed)).sum::<u64>(), 1);
/// ```
pub struct PerNode<T> {
    homes: Homes,
    /// The first home's value, kept here so that one node needs no table.
    first: NodeBox<CachePadded<T>>,
    rest: Box<[NodeBox<CachePadded<T>>]>,
}

impl<T> PerNode<T> {
    /// Calls `make` with the id of each node of [`Homes::default`], on the calling thread.
    pub fn new(mut make: impl FnMut(u32) -> T) -> Self {
        let Ok(made) = Self::try_new(|node| Ok::<_, std::convert::Infallible>(make(node)));
        made
    }

    /// Like [`new`](Self::new), for values that can fail.
    ///
    /// # Errors
    /// The first error of `make`. The values made so far are dropped.
    pub fn try_new<E>(mut make: impl FnMut(u32) -> Result<T, E>) -> Result<Self, E> {
        Self::on(Homes::default(), |home| make(home.node()))
    }

    /// Like [`try_new`](Self::try_new), on any homes. It is for the other nearside crates.
    #[doc(hidden)]
    pub fn on<E>(homes: Homes, mut make: impl FnMut(Home) -> Result<T, E>) -> Result<Self, E> {
        let mut values = homes
            .iter()
            .map(|home| Ok(NodeBox::new(make(home)?.into(), home)));
        Ok(Self {
            homes,
            first: values.next().expect("there is always a home")?,
            rest: values.collect::<Result<_, E>>()?,
        })
    }

    /// The value nearest to the calling thread. Threads of one node share it, and a thread that
    /// moves gets another next time. A thread that is near none of them gets the first.
    #[inline]
    pub fn local(&self) -> &T {
        if self.rest.is_empty() {
            return &self.first;
        }
        self.at(Home::current()).unwrap_or(&self.first)
    }

    /// The value that serves the node with this id: its own or, for a node without memory, that
    /// of the nearest. `None` if there is no such node, or no value there.
    pub fn get(&self, node: u32) -> Option<&T> {
        let nearest = self.homes.machine().topology.node(node)?.nearest_memory();
        self.at(self.homes.iter().find(|home| home.node() == nearest)?)
    }

    #[inline]
    fn at(&self, home: Home) -> Option<&T> {
        let later = self.rest.get(self.homes.position(home)?.wrapping_sub(1));
        Some(later.unwrap_or(&self.first))
    }

    /// The nodes that have a value.
    pub fn homes(&self) -> Homes {
        self.homes
    }

    /// The values, in the order of their nodes' ids.
    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        let values = std::iter::once(&self.first).chain(&self.rest);
        values.map(|value| &***value)
    }

    /// Each value with its node's id, in the order of the ids.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> + Clone {
        self.homes.nodes().zip(self.values())
    }

    /// Like [`iter`](Self::iter), for changing the values.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        let values = std::iter::once(&mut self.first).chain(&mut self.rest);
        self.homes.nodes().zip(values.map(|value| &mut ***value))
    }
}

impl<T: Default> Default for PerNode<T> {
    fn default() -> Self {
        Self::new(|_| T::default())
    }
}

impl<T: Clone> Clone for PerNode<T> {
    fn clone(&self) -> Self {
        let copy = Self::on(self.homes, |home| self.at(home).cloned().ok_or(()));
        copy.expect("each home has a value")
    }
}

impl<T: fmt::Debug> fmt::Debug for PerNode<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
