//! Checking a description of a machine. Real and synthetic topologies both pass through here.

use std::collections::{BTreeMap, BTreeSet};

use super::description::{Node, Topology};
use crate::ids::{MAX_CPUS, MAX_NODES};

const LOCAL_DISTANCE: u32 = 10;
const REMOTE_DISTANCE: u32 = 20;

/// Why a topology could not be built or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TopologyError {
    /// A node's id is 1,024 or more.
    #[error("node {0} is out of range: ids must be below {MAX_NODES}")]
    NodeOutOfRange(u32),
    /// A CPU's id is 65,536 or more.
    #[error("CPU {0} is out of range: ids must be below {MAX_CPUS}")]
    CpuOutOfRange(u32),
    /// Two nodes have this id.
    #[error("node {0} is listed twice")]
    DuplicateNode(u32),
    /// This CPU is listed more than once.
    #[error("CPU {0} is listed twice")]
    DuplicateCpu(u32),
    /// A distance names this node, which does not exist.
    #[error("a distance names node {0}, which does not exist")]
    UnknownNode(u32),
    /// No node has memory.
    #[error("no node has memory")]
    NoMemory,
    /// No node has a CPU.
    #[error("no node has a CPU")]
    NoCpus,
    /// The system's description is missing or malformed.
    #[error("cannot read {what}: {source}")]
    #[non_exhaustive]
    Unreadable {
        /// The file or library that was asked.
        what: String,
        /// What went wrong.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

/// Describes a synthetic [`Topology`].
///
/// ```
/// let odd = nearside_numa::Topology::builder()
///     .node(0, 0..2)
///     .node_without_memory(1, 2..4)
///     .node(4, [])
///     .distance(0, 1, 16)
///     .build().unwrap();
/// assert_eq!(odd.node(1).unwrap().nearest_memory(), 0);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TopologyBuilder {
    nodes: Vec<Draft>,
    distances: BTreeMap<(u32, u32), u32>,
    barred_cpus: BTreeSet<u32>,
    is_bound: bool,
}

#[derive(Clone, Debug)]
struct Draft {
    id: u32,
    cpus: Vec<u32>,
    has_memory: bool,
}

impl TopologyBuilder {
    /// Adds a node that has memory. It may have no CPUs.
    pub fn node(self, id: u32, cpus: impl IntoIterator<Item = u32>) -> Self {
        self.add(id, cpus, true)
    }

    /// Adds a node that has no memory.
    pub fn node_without_memory(self, id: u32, cpus: impl IntoIterator<Item = u32>) -> Self {
        self.add(id, cpus, false)
    }

    /// Sets the distance between two nodes, both ways. Unless set, it is 10 from a node to itself
    /// and 20 to any other.
    pub fn distance(self, a: u32, b: u32, distance: u32) -> Self {
        self.one_way(a, b, distance).one_way(b, a, distance)
    }

    pub(super) fn add(
        mut self,
        id: u32,
        cpus: impl IntoIterator<Item = u32>,
        memory: bool,
    ) -> Self {
        // A longer list must repeat an id or leave the range, which `build` reports.
        let cpus = cpus.into_iter().take(MAX_CPUS as usize + 1).collect();
        self.nodes.push(Draft {
            id,
            cpus,
            has_memory: memory,
        });
        self
    }

    pub(super) fn one_way(mut self, from: u32, to: u32, distance: u32) -> Self {
        self.distances.insert((from, to), distance);
        self
    }

    /// The CPUs that are not barred.
    pub(super) fn cpus(&self) -> impl Iterator<Item = u32> {
        let all = self.nodes.iter().flat_map(|node| &node.cpus).copied();
        all.filter(|cpu| !self.barred_cpus.contains(cpu))
    }

    /// The nodes whose memory is not barred.
    pub(super) fn memory(&self) -> impl Iterator<Item = u32> {
        let with_memory = self.nodes.iter().filter(|node| node.has_memory);
        with_memory.map(|node| node.id)
    }

    /// Bars all other CPUs, unless that would leave none.
    pub(super) fn allow_cpus(mut self, cpus: &[u32]) -> Self {
        let allowed: BTreeSet<u32> = cpus.iter().copied().collect();
        let (kept, barred): (Vec<_>, Vec<_>) = self.cpus().partition(|cpu| allowed.contains(cpu));
        if !kept.is_empty() {
            self.barred_cpus.extend(barred);
        }
        self
    }

    /// Like [`allow_memory`](Self::allow_memory), for a memory policy.
    pub(super) fn bind_memory(self, nodes: &[u32]) -> Self {
        let before = self.memory().count();
        let mut bound = self.allow_memory(nodes);
        bound.is_bound = bound.memory().count() < before;
        bound
    }

    /// Bars the memory of all other nodes, unless that would leave none.
    pub(super) fn allow_memory(mut self, nodes: &[u32]) -> Self {
        let keeps = |node: &Draft| node.has_memory && nodes.contains(&node.id);
        if self.nodes.iter().any(keeps) {
            for node in &mut self.nodes {
                node.has_memory = keeps(node);
            }
        }
        self
    }

    /// Checks the description.
    ///
    /// # Errors
    /// If an id is out of range, repeated or unknown, or if there is no CPU or no memory at all.
    pub fn build(mut self) -> Result<Topology, TopologyError> {
        self.nodes.sort_by_key(|node| node.id);
        self.check()?;
        let nodes = self.nodes.iter().map(|node| self.finish(node));
        Ok(Topology {
            nodes: nodes.collect::<Result<_, _>>()?,
            is_bound: self.is_bound,
        })
    }

    fn check(&self) -> Result<(), TopologyError> {
        let (mut ids, mut cpus) = (BTreeSet::new(), BTreeSet::new());
        for node in &self.nodes {
            if node.id >= MAX_NODES {
                return Err(TopologyError::NodeOutOfRange(node.id));
            }
            if !ids.insert(node.id) {
                return Err(TopologyError::DuplicateNode(node.id));
            }
            for &cpu in &node.cpus {
                if cpu >= MAX_CPUS {
                    return Err(TopologyError::CpuOutOfRange(cpu));
                }
                if !cpus.insert(cpu) {
                    return Err(TopologyError::DuplicateCpu(cpu));
                }
            }
        }
        let mut named = self.distances.keys().flat_map(|&(from, to)| [from, to]);
        match named.find(|id| !ids.contains(id)) {
            Some(unknown) => Err(TopologyError::UnknownNode(unknown)),
            None if cpus.is_empty() => Err(TopologyError::NoCpus),
            None => Ok(()),
        }
    }

    fn finish(&self, node: &Draft) -> Result<Node, TopologyError> {
        let distance = |to: &Draft| match self.distances.get(&(node.id, to.id)) {
            Some(&given) => given,
            None if to.id == node.id => LOCAL_DISTANCE,
            None => REMOTE_DISTANCE,
        };
        // Among equally near nodes, memory without CPUs comes last: it is usually a slower kind.
        let with_memory = self.nodes.iter().filter(|to| to.has_memory);
        let home = with_memory
            .min_by_key(|to| (to.id != node.id, distance(to), to.cpus.is_empty()))
            .ok_or(TopologyError::NoMemory)?;
        let mut all = node.cpus.clone();
        all.sort_unstable();
        let allowed = |cpu: &u32| !self.barred_cpus.contains(cpu);
        let (cpus, barred_cpus) = all.into_iter().partition(allowed);
        Ok(Node {
            id: node.id,
            cpus,
            barred_cpus,
            home: home.id,
            distances: self.nodes.iter().map(distance).collect(),
        })
    }
}

impl Topology {
    /// Starts a synthetic topology, for tests.
    pub fn builder() -> TopologyBuilder {
        TopologyBuilder::default()
    }
}
