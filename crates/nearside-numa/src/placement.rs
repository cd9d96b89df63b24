//! Where a structure's memory should be.

use crate::ids::IdList;

/// Where a structure keeps its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// Spread evenly over the nodes whose memory serves the process's CPUs. Nodes that have only
    /// memory are left out, because theirs is usually slower.
    #[default]
    Interleaved,
    /// On the node with this operating-system id or, if it has no usable memory, on the nearest
    /// that has. When that node is full, the kernel takes pages from the others that
    /// the process may use.
    Node(u32),
}

/// Why a [`Placement`] is impossible on this machine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlacementError {
    /// No node has this id.
    #[error("there is no NUMA node {node}: this machine has {}", IdList(existing))]
    #[non_exhaustive]
    NoSuchNode {
        /// The id that was asked for.
        node: u32,
        /// The ids that exist.
        existing: Vec<u32>,
    },
}

/// Whether the kernel is putting memory where it was asked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binding {
    /// The process can use the memory of one node only, so there is nothing to ask for.
    NotNeeded,
    /// The kernel has accepted every request.
    Active,
    /// A request was refused, as in a container without `CAP_SYS_NICE`. Those pages go to the node
    /// of the thread that first writes them, and new replicated structures keep one copy.
    Refused,
    /// The process was started with `NEARSIDE_BIND=off`.
    SwitchedOff,
    /// The topology is synthetic.
    MadeUp,
}
