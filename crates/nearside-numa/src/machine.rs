//! A topology with the tables that the fast paths need, kept for the life of the process.
//!
//! A *home* is a node with usable memory, named by a dense index. The homes that serve some CPU
//! come first, so that every placement is a range of indices.
//!
//! Progress: the real machine is found without a lock. Threads that race each read it, and all
//! but one discard their copy.

use std::ptr;

use nearside_sync::atomic::Ordering::Relaxed;
// The machine outlives a model's execution, which loom's atomics cannot.
#[cfg(loom)]
use nearside_sync::unmodelled::OnceLock as Link;
use nearside_sync::unmodelled::{AtomicBool, OnceLock};

use crate::homes::Binding;
#[cfg(not(loom))]
use crate::link::Link;
use crate::seat::{self, Spot};
use crate::sys::{self, Policy};
use crate::topology::{Node, Topology};

/// The id of the machine that the process runs on.
pub(crate) const REAL: u32 = 0;

static THIS_MACHINE: Link<Machine> = Link::new();

pub(crate) struct Machine {
    pub id: u32,
    pub topology: Topology,
    /// The node id of each home.
    pub homes: Vec<u32>,
    /// How many homes serve a CPU. Interleaving and replicas use only these.
    pub serving: u16,
    /// The CPUs that the process may use, in order.
    pub cpu_ids: Vec<u32>,
    /// Indexed by CPU.
    spots: Vec<Spot>,
    binding: Binding,
    refused: AtomicBool,
    /// The made-up machines hang off the real one, in the order of their ids.
    next: OnceLock<Box<Machine>>,
}

impl Machine {
    fn new(id: u32, topology: Topology) -> Self {
        let nodes = topology.nodes();
        let serves = |home: &u32| {
            let served = |node: &Node| node.nearest_memory() == *home && !node.cpus().is_empty();
            nodes.iter().any(served)
        };
        let with_memory = nodes.iter().filter(|node| node.has_memory());
        let (mut homes, others): (Vec<_>, Vec<_>) = with_memory.map(Node::id).partition(serves);
        let serving = homes.len() as u16;
        homes.extend(others);

        let binding = if id != REAL {
            Binding::MadeUp
        } else if homes.len() == 1 {
            Binding::NotNeeded
        } else if std::env::var_os("NEARSIDE_BIND").is_some_and(|value| value == "0") {
            Binding::SwitchedOff
        } else {
            Binding::Active
        };
        let mut cpu_ids: Vec<u32> = nodes.iter().flat_map(Node::cpus).copied().collect();
        cpu_ids.sort_unstable();
        let mut machine = Self {
            id,
            cpu_ids,
            topology,
            homes,
            serving,
            spots: Vec::new(),
            binding,
            refused: AtomicBool::new(false),
            next: OnceLock::new(),
        };
        machine.spots = machine.spots_by_cpu();
        machine
    }

    fn spots_by_cpu(&self) -> Vec<Spot> {
        let mut spots = Vec::new();
        for (position, node) in self.topology.nodes().iter().enumerate() {
            let spot = self.spot(position);
            for cpu in node.online_cpus().map(|cpu| cpu as usize) {
                if spots.len() <= cpu {
                    spots.resize(cpu + 1, self.first_spot());
                }
                spots[cpu] = spot;
            }
        }
        spots
    }

    /// The machine that the process runs on.
    #[inline]
    pub fn real() -> &'static Machine {
        THIS_MACHINE.get_or_init(Self::discover)
    }

    fn discover() -> Self {
        // A model must take the same steps on every machine.
        let topology = if cfg!(loom) {
            Topology::single_node()
        } else if let Some(nodes) = sys::bound_nodes() {
            Topology::detect().with_memory_of(&nodes)
        } else {
            Topology::detect()
        };
        let machine = Self::new(REAL, topology);
        machine.try_binding();
        if machine.topology.nodes().len() == 1 && machine.homes == [0] {
            seat::note_single_node();
        }
        machine
    }

    /// Binds a scratch page, so that a refusal is known before a structure reports what it got.
    fn try_binding(&self) {
        if self.binding == Binding::Active {
            let page = sys::page_size();
            if let Some(start) = sys::map(page, page) {
                self.bind(start, page, 0..1);
                // SAFETY: mapped just above with these arguments, and not used again.
                unsafe { sys::unmap(start, page, page) };
            }
        }
    }

    /// The machine that the calling thread works with.
    #[inline]
    pub fn current() -> &'static Machine {
        Self::by_id(seat::made_up().map_or(REAL, |spot| spot.machine))
    }

    #[inline]
    pub fn by_id(id: u32) -> &'static Machine {
        (0..id).fold(Self::real(), |machine, _| {
            machine.next.get().expect("ids come from listed machines")
        })
    }

    /// Finds or lists the made-up machine with this topology.
    pub fn made_up(topology: &Topology) -> &'static Machine {
        let mut machine = Self::real();
        loop {
            let id = machine.id + 1;
            let new = || Box::new(Self::new(id, topology.clone()));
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
            home: home.expect("the nearest memory is a home (T2)") as u16,
        }
    }

    fn first_spot(&self) -> Spot {
        let mut nodes = self.topology.nodes().iter();
        self.spot(nodes.position(|node| !node.cpus().is_empty()).unwrap_or(0))
    }

    /// The place of a thread on `cpu`. A CPU that came online later counts as on the first node.
    pub fn spot_of_cpu(&self, cpu: Option<u32>) -> Spot {
        let known = cpu.and_then(|cpu| self.spots.get(cpu as usize));
        known.copied().unwrap_or_else(|| self.first_spot())
    }

    pub fn binding(&self) -> Binding {
        if self.refused.load(Relaxed) {
            Binding::Refused
        } else {
            self.binding
        }
    }

    /// Asks that the untouched pages of a mapping come from these homes. A refusal is recorded,
    /// and leaves them wherever they are first touched.
    pub fn bind(&self, start: ptr::NonNull<u8>, len: usize, homes: std::ops::Range<usize>) {
        let policy = match self.homes.get(homes) {
            _ if self.binding != Binding::Active => return,
            None => return,
            Some(&[node]) => Policy::Prefer(node),
            Some(nodes) => Policy::Interleave(nodes),
        };
        if sys::bind(start, len, policy).is_err() {
            self.refused.store(true, Relaxed);
        }
    }
}
