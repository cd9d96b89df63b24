//! A topology with the tables that the fast paths need, kept for the life of the process.
//!
//! A *home* is a node with usable memory, named by a dense index. The homes that serve some CPU
//! come first, so that every placement is a range of indices.
//!
//! Progress: a machine is found without a lock. Threads that race each read it, and all but one
//! discard their copy.

// A machine outlives a model's execution, which loom's atomics cannot.
use nearside_sync::unmodelled::OnceBox;

use crate::binder::Binder;
use crate::placement::Binding;
use crate::topology::{Node, Topology};

/// The id of the machine that the process runs on.
pub(crate) const REAL: u32 = 0;

static THIS_MACHINE: OnceBox<Machine> = OnceBox::new();

/// A node of a machine, with the index of the home that serves it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    pub machine: u32,
    pub node: u16,
    pub home: u16,
}

/// What is known of one CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    pub spot: Spot,
    /// Where it comes in `Machine::cpus`, or its id if it is not there.
    pub position: u32,
}

pub(crate) struct Machine {
    pub id: u32,
    pub topology: Topology,
    pub binder: Binder,
    /// The node id of each home.
    pub homes: Vec<u32>,
    /// How many homes serve a CPU. Interleaving and replicas use only these.
    pub serving: u16,
    /// The CPUs that the process may use, in order.
    pub cpus: Vec<u32>,
    by_cpu: Vec<Cpu>,
    /// The synthetic machines hang off the real one, in the order of their ids.
    next: OnceBox<Box<Machine>>,
}

impl Machine {
    fn new(id: u32, topology: Topology, binder: Binder) -> Self {
        let nodes = topology.nodes();
        let serves = |home: &u32| {
            let served = |node: &Node| node.nearest_memory() == *home && !node.cpus().is_empty();
            nodes.iter().any(served)
        };
        let with_memory = nodes.iter().filter(|node| node.has_memory());
        let (mut homes, others): (Vec<_>, Vec<_>) = with_memory.map(Node::id).partition(serves);
        let serving = homes.len() as u16;
        homes.extend(others);
        let mut cpus: Vec<u32> = nodes.iter().flat_map(Node::cpus).copied().collect();
        cpus.sort_unstable();

        let mut machine = Self {
            id,
            topology,
            binder,
            homes,
            serving,
            cpus,
            by_cpu: Vec::new(),
            next: OnceBox::new(),
        };
        machine.by_cpu = machine.table_by_cpu();
        machine
    }

    fn table_by_cpu(&self) -> Vec<Cpu> {
        let nodes = self.topology.nodes();
        let last = nodes.iter().flat_map(Node::online_cpus).max().unwrap_or(0);
        let mut table: Vec<_> = (0..=last).map(|id| self.unknown_cpu(id)).collect();
        for (position, node) in nodes.iter().enumerate() {
            let spot = self.spot(position);
            node.online_cpus()
                .for_each(|id| table[id as usize].spot = spot);
        }
        for (position, &id) in (0..).zip(&self.cpus) {
            table[id as usize].position = position;
        }
        table
    }

    /// The machine that the process runs on.
    #[inline]
    pub fn real() -> &'static Machine {
        THIS_MACHINE.get_or_init(Self::discover)
    }

    fn discover() -> Self {
        // A model must take the same steps on every machine.
        let topology = match cfg!(loom) {
            true => Topology::builder()
                .node(0, 0..2)
                .build()
                .expect("it is valid"),
            false => Topology::detect(),
        };
        let binder = Binder::new(&topology);
        Self::new(REAL, topology, binder)
    }

    #[inline]
    pub fn by_id(id: u32) -> &'static Machine {
        (0..id).fold(Self::real(), |machine, _| {
            let next = machine.next.get();
            next.expect("a synthetic topology belongs to another copy of nearside")
        })
    }

    /// Finds or lists the synthetic machine with this topology.
    pub fn synthetic(topology: &Topology) -> &'static Machine {
        let mut machine = Self::real();
        loop {
            let id = machine.id + 1;
            let new = || Self::new(id, topology.clone(), Binder::idle(Binding::MadeUp)).into();
            machine = machine.next.get_or_init(new);
            if machine.topology == *topology {
                return machine;
            }
        }
    }

    /// The place of a thread on the node at this position in the topology.
    pub fn spot(&self, position: usize) -> Spot {
        let node = &self.topology.nodes()[position];
        let home = self
            .homes
            .iter()
            .position(|&id| id == node.nearest_memory());
        Spot {
            machine: self.id,
            node: node.id() as u16,
            home: home.expect("the nearest memory is a home") as u16,
        }
    }

    pub fn cpu(&self, id: u32) -> Cpu {
        let known = self.by_cpu.get(id as usize);
        known.copied().unwrap_or_else(|| self.unknown_cpu(id))
    }

    /// A CPU that came online later, or that the system cannot name, counts as on the first node.
    pub fn unknown_cpu(&self, position: u32) -> Cpu {
        let mut nodes = self.topology.nodes().iter();
        let spot = self.spot(nodes.position(|node| !node.cpus().is_empty()).unwrap_or(0));
        Cpu { spot, position }
    }
}
