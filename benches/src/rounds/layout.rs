//! Which CPUs there are, and in what order threads take them.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use nearside_numa::{Node, Topology};

/// The CPUs that the process may use, by node and by core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Those that have a usable CPU: first one with memory if possible, then by distance from it.
    nodes: Vec<Seats>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Seats {
    node: u32,
    /// One CPU of each core, then a second of each that has one, and so on.
    tiers: Vec<Vec<u32>>,
}

impl Layout {
    /// This machine's, within the cpuset and the affinity that the process had at the first call.
    pub fn current() -> &'static Self {
        static CURRENT: OnceLock<Layout> = OnceLock::new();
        CURRENT.get_or_init(|| Self::read(&Topology::detect(), Path::new("/")))
    }

    /// The layout of `topology`, with the cores and the affinity that Linux's files under `root`
    /// give. Without those files, every CPU is a core and is allowed.
    pub fn read(topology: &Topology, root: &Path) -> Self {
        let cpus = || topology.nodes().iter().flat_map(Node::cpus);
        let affinity = affinity(root).filter(|mask| cpus().any(|&cpu| has(mask, cpu)));
        let seats = |node: &Node| {
            let (mut tiers, mut taken) = (Vec::<Vec<u32>>::new(), HashMap::new());
            let is_allowed = |&&cpu: &&u32| affinity.as_ref().is_none_or(|mask| has(mask, cpu));
            for &cpu in node.cpus().iter().filter(is_allowed) {
                let tier: &mut usize = taken.entry(core_of(root, cpu)).or_default();
                tiers.resize(tiers.len().max(*tier + 1), Vec::new());
                tiers[*tier].push(cpu);
                *tier += 1;
            }
            let node = node.id();
            (!tiers.is_empty()).then_some(Seats { node, tiers })
        };
        let mut nodes: Vec<Seats> = topology.nodes().iter().filter_map(seats).collect();
        let has_memory = |seats: &&Seats| topology.node(seats.node).is_some_and(Node::has_memory);
        let first = nodes.iter().find(has_memory).unwrap_or(&nodes[0]).node;
        nodes.sort_by_key(|it| (it.node != first, topology.distance(first, it.node)));
        Self { nodes }
    }

    /// Every CPU, on as few nodes as possible: a node's cores, their SMT siblings, the next node.
    pub fn packed(&self) -> Vec<u32> {
        let nodes = self.nodes.iter();
        nodes.flat_map(|node| node.tiers.concat()).collect()
    }

    /// Every CPU, from each node in turn. SMT siblings come after all cores.
    pub fn spread(&self) -> Vec<u32> {
        let mut cpus = Vec::new();
        for node in &self.nodes {
            for (tier, own) in node.tiers.iter().enumerate() {
                cpus.extend(own.iter().enumerate().map(|(nth, &cpu)| (tier, nth, cpu)));
            }
        }
        cpus.sort_by_key(|&(tier, nth, _)| (tier, nth));
        cpus.into_iter().map(|(_, _, cpu)| cpu).collect()
    }

    /// One CPU on each node.
    pub fn one_on_each_node(&self) -> Vec<u32> {
        self.nodes.iter().map(|node| node.tiers[0][0]).collect()
    }

    /// The node that threads fill first.
    pub fn first_node(&self) -> u32 {
        self.nodes[0].node
    }

    /// The cores and the CPUs of the first node.
    pub fn first_node_size(&self) -> (usize, usize) {
        let tiers = &self.nodes[0].tiers;
        (tiers[0].len(), tiers.iter().map(Vec::len).sum())
    }

    /// The number of cores.
    pub fn cores(&self) -> usize {
        self.nodes.iter().map(|node| node.tiers[0].len()).sum()
    }

    /// The number of CPUs, with SMT siblings.
    pub fn cpus(&self) -> usize {
        self.packed().len()
    }
}

/// Something that the CPUs of one core, and no others, have in common.
fn core_of(root: &Path, cpu: u32) -> String {
    let file = format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    fs::read_to_string(root.join(file)).unwrap_or_else(|_| format!("only {cpu}"))
}

/// The mask that `taskset` or `numactl` set, as hexadecimal digits with the lowest first.
fn affinity(root: &Path) -> Option<Vec<u32>> {
    let status = fs::read(root.join("proc/self/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let mask = (status.lines()).find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
    let digits = mask.trim().chars().rev().filter(|&digit| digit != ',');
    digits.map(|digit| digit.to_digit(16)).collect()
}

fn has(mask: &[u32], cpu: u32) -> bool {
    let digit = mask.get(cpu as usize / 4);
    digit.is_some_and(|digit| digit >> (cpu % 4) & 1 == 1)
}
