//! What a machine looks like: its nodes, their CPUs and the distances between them.
//!
//! # Invariants
//! - T1: nodes are sorted by id, and at least one has memory and one has a CPU.
//! - T2: every node's `home` names a node that has memory.

mod builder;
#[cfg(feature = "hwloc")]
pub(crate) mod hwloc;
mod sysfs;

use std::fmt;

#[cfg(all(target_os = "linux", not(nearside_portable)))]
pub(crate) use builder::MAX_CPUS;
pub(crate) use builder::MAX_NODES;
pub use builder::{TopologyBuilder, TopologyError};

use crate::machine::Machine;
use crate::placement::PlacementError;
use crate::seat::{self, Entered};

/// The nodes of a machine, real or made up. All ids are the operating system's, and may have gaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    nodes: Vec<Node>,
}

/// One NUMA node, as far as this process may use it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    id: u32,
    cpus: Vec<u32>,
    /// CPUs outside the cpuset. A thread can still turn up on one, if the cpuset grows.
    barred_cpus: Vec<u32>,
    home: u32,
    /// To each node, in the order of `Topology::nodes`.
    distances: Vec<u32>,
}

impl Node {
    /// The operating system's id for this node.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The node's CPUs that the process's cpuset allows, in order. There may be none.
    pub fn cpus(&self) -> &[u32] {
        &self.cpus
    }

    /// Whether the node has memory that this process may use.
    pub fn has_memory(&self) -> bool {
        self.home == self.id
    }

    /// The node whose memory serves this one: itself, or else the nearest that has any.
    pub fn nearest_memory(&self) -> u32 {
        self.home
    }

    /// All of the node's CPUs, allowed or not.
    pub(crate) fn online_cpus(&self) -> impl Iterator<Item = u32> {
        self.cpus.iter().chain(&self.barred_cpus).copied()
    }
}

impl Topology {
    /// The topology that the calling thread works with: the made-up one that it has
    /// [entered](Self::enter), or else this machine's as it was at the first use.
    pub fn current() -> &'static Topology {
        &Machine::current().topology
    }

    /// Reads this machine's topology anew. Whatever cannot be read counts as a single node.
    pub fn detect() -> Topology {
        #[cfg(feature = "hwloc")]
        if let Ok(topology) = Self::from_hwloc() {
            return topology;
        }
        Self::from_sysfs("/").unwrap_or_else(|_| Self::single_node())
    }

    /// Starts a made-up topology, for tests.
    pub fn builder() -> TopologyBuilder {
        TopologyBuilder::default()
    }

    pub(crate) fn single_node() -> Topology {
        let cpus = crate::sys::allowed_cpus().unwrap_or_else(|| {
            let count = std::thread::available_parallelism().map_or(1, usize::from);
            (0..count as u32).collect()
        });
        let single = Self::builder().node(0, cpus).build();
        single.expect("one node with memory and CPUs is a valid topology")
    }

    /// Every node, in the order of the ids.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node with this id.
    pub fn node(&self, id: u32) -> Option<&Node> {
        self.position(id).ok().map(|at| &self.nodes[at])
    }

    /// The id of the node that `cpu` belongs to.
    pub fn node_of_cpu(&self, cpu: u32) -> Option<u32> {
        let owns = |node: &&Node| node.online_cpus().any(|own| own == cpu);
        self.nodes.iter().find(owns).map(Node::id)
    }

    /// The firmware's relative cost for a CPU of `from` to reach the memory of `to`, where 10 is
    /// local. `None` if either node does not exist.
    pub fn distance(&self, from: u32, to: u32) -> Option<u32> {
        Some(self.node(from)?.distances[self.position(to).ok()?])
    }

    /// Makes the calling thread act as if it ran on `node` of this topology, until the result is
    /// dropped. Other threads, even those it starts, are not affected until they enter too.
    ///
    /// A structure keeps the topology that it was built under. Nothing is really pinned, and
    /// memory is not really placed. Each distinct topology that is entered stays allocated.
    ///
    /// ```
    /// use nearside_numa::{Homes, Topology, current_node};
    ///
    /// let machine = Topology::builder().node(0, 0..4).node(2, 4..8).build()?;
    /// let _entered = machine.enter(2)?;
    /// assert_eq!(current_node(), 2);
    /// assert!(Homes::default().nodes().eq([0, 2]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such node.
    pub fn enter(&self, node: u32) -> Result<Entered, PlacementError> {
        let position = self.position(node)?;
        Ok(seat::enter(Machine::made_up(self).spot(position)))
    }

    /// Where the node with this id is in [`nodes`](Self::nodes).
    pub(crate) fn position(&self, id: u32) -> Result<usize, PlacementError> {
        let found = self.nodes.binary_search_by_key(&id, Node::id);
        found.map_err(|_| PlacementError::NoSuchNode {
            node: id,
            existing: self.nodes.iter().map(Node::id).collect(),
        })
    }
}

/// One line for each node.
impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for node in &self.nodes {
            write!(f, "node {}: CPUs {}", node.id, IdList(&node.cpus))?;
            if !node.has_memory() {
                write!(f, "; uses the memory of node {}", node.home)?;
            }
            writeln!(f, "; distances {:?}", node.distances)?;
        }
        Ok(())
    }
}

/// Shows sorted ids as Linux does: `0-3,8`.
pub(crate) struct IdList<'a>(pub &'a [u32]);

impl fmt::Display for IdList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("none");
        }
        let runs = self.0.chunk_by(|a, b| a.checked_add(1) == Some(*b));
        for (nth, run) in runs.enumerate() {
            write!(f, "{}{}", if nth == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}
