//! Choosing where this machine's topology is read from.

use super::confinement::affinity;
use super::description::Topology;
use crate::sys;

impl Topology {
    /// Reads this machine's topology anew. Whatever cannot be read counts as a single node.
    pub fn detect() -> Topology {
        #[cfg(feature = "hwloc")]
        if let Ok(topology) = Self::from_hwloc() {
            return topology;
        }
        Self::from_sysfs("/").unwrap_or_else(|_| Self::single_node())
    }

    fn single_node() -> Topology {
        let cpus = affinity("/".as_ref(), None).or_else(sys::main_thread_cpus);
        let cpus = cpus.unwrap_or_else(|| {
            let count = std::thread::available_parallelism().map_or(1, usize::from);
            (0..count as u32).collect()
        });
        let single = Self::builder().node(0, cpus).build();
        single.expect("one node with memory and CPUs is a valid topology")
    }
}
