//! The nodes that a placement came to on one machine.
//!
//! Users know a node by its id. [`Home`] and the hidden methods are for the other nearside crates,
//! so that how memory is dealt to the nodes stays ours to change.

use std::fmt;

use crate::locality;
use crate::machine::{Machine, Spot};
use crate::placement::{Binding, Placement, PlacementError};

/// A [`Placement`] resolved against this machine: the nodes that a structure got.
///
/// ```
/// use nearside_numa::{Homes, Placement};
///
/// let homes = Homes::resolve(Placement::Interleaved).unwrap();
/// println!("on {:?}, {:?}", homes.nodes().collect::<Vec<_>>(), homes.binding());
/// assert!(Homes::resolve(Placement::Node(5000)).is_err());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Homes {
    machine: u32,
    first: u16,
    /// At least one.
    count: u16,
}

impl Homes {
    /// Finds the nodes for `placement` in the [current](crate::Topology::current) topology.
    ///
    /// # Errors
    /// If it names a node that does not exist.
    pub fn resolve(placement: Placement) -> Result<Homes, PlacementError> {
        match placement {
            Placement::Interleaved => Ok(Self::default()),
            Placement::Node(id) => {
                let machine = locality::machine();
                Ok(Home::at(machine.spot(machine.topology.position(id)?)).into())
            }
        }
    }

    /// Where copies of one thing are worth keeping: on each node of the default, unless memory
    /// cannot be placed, and then on one.
    #[doc(hidden)]
    pub fn for_replicas() -> Homes {
        let all = Self::default();
        match all.binding() {
            Binding::Refused | Binding::SwitchedOff => all.nth(0).into(),
            _ => all,
        }
    }

    /// The home for a hash. Each home takes an equal, contiguous range of the hash's top bits.
    #[doc(hidden)]
    #[inline]
    pub fn of_hash(self, hash: u64) -> Home {
        self.nth((((hash >> 32) * u64::from(self.count)) >> 32) as u16)
    }

    /// Each home, in the order of the ranges of [`of_hash`](Self::of_hash) and of the node ids.
    #[doc(hidden)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Home> + Clone {
        (0..self.count).map(move |nth| self.nth(nth))
    }

    /// The operating system's ids for the nodes, in ascending order. There is at least one.
    pub fn nodes(self) -> impl ExactSizeIterator<Item = u32> + Clone {
        self.iter().map(Home::node)
    }

    /// Whether memory really goes to these nodes.
    pub fn binding(self) -> Binding {
        self.machine().binder.binding()
    }

    /// Where `home` comes in [`iter`](Self::iter), if it is one of these.
    #[inline]
    pub(crate) fn position(self, home: Home) -> Option<usize> {
        let nth = home.index.wrapping_sub(self.first);
        (nth < self.count && home.machine == self.machine).then_some(nth.into())
    }

    #[inline]
    fn nth(self, nth: u16) -> Home {
        Home {
            machine: self.machine,
            index: self.first + nth,
        }
    }

    pub(crate) fn machine(self) -> &'static Machine {
        Machine::by_id(self.machine)
    }

    /// The ids of [`nodes`](Self::nodes).
    pub(crate) fn ids(self) -> &'static [u32] {
        &self.machine().homes[self.first.into()..][..self.count.into()]
    }
}

/// What [`Placement::Interleaved`] resolves to.
impl Default for Homes {
    #[inline]
    fn default() -> Self {
        let machine = locality::machine();
        Self {
            machine: machine.id,
            first: 0,
            count: machine.serving,
        }
    }
}

#[doc(hidden)]
impl From<Home> for Homes {
    #[inline]
    fn from(home: Home) -> Self {
        Self {
            machine: home.machine,
            first: home.index,
            count: 1,
        }
    }
}

impl fmt::Debug for Homes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Homes")
            .field("nodes", &self.nodes().collect::<Vec<_>>())
            .field("binding", &self.binding())
            .finish()
    }
}

/// A node whose memory this process can use.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Home {
    machine: u32,
    index: u16,
}

impl Home {
    #[inline]
    fn at(spot: Spot) -> Home {
        Home {
            machine: spot.machine,
            index: spot.home,
        }
    }

    /// The home nearest to the calling thread. It costs what [`current_node`](crate::current_node)
    /// does.
    #[inline]
    pub fn current() -> Home {
        Self::at(locality::spot())
    }

    /// The operating system's id for the node.
    #[inline]
    pub fn node(self) -> u32 {
        Machine::by_id(self.machine).homes[self.index()]
    }

    /// Below `MAX_NODES`.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.index.into()
    }
}

impl fmt::Debug for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Home").field(&self.node()).finish()
    }
}
