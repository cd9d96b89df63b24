//! What a machine looks like: its nodes, their CPUs and the distances between them.
//!
//! # Invariants
//! - Usable machine: nodes are sorted by id, and at least one has memory and one has a CPU.
//! - Served nodes: every node's `home` names a node that has memory.

use std::fmt;

use crate::ids::IdList;
use crate::placement::PlacementError;

/// The nodes of a machine, real or synthetic. All ids are the operating system's, and may have gaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    pub(super) nodes: Vec<Node>,
    /// Whether a memory policy bars some node. Unlike a cpuset, a mapping's own policy overrides it.
    pub(crate) is_bound: bool,
}

/// One NUMA node, as far as this process may use it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub(super) id: u32,
    pub(super) cpus: Vec<u32>,
    /// CPUs outside the process's affinity or cpuset. A thread can still be moved to one.
    pub(super) barred_cpus: Vec<u32>,
    pub(super) home: u32,
    /// To each node, in the order of `Topology::nodes`.
    pub(super) distances: Vec<u32>,
}

impl Node {
    /// The operating system's id for this node.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The node's CPUs inside the process's affinity and cpuset, in order. There may be none.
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
