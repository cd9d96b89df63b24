//! Keeping a thread on a node or a CPU.

use std::io;

use crate::machine::{Machine, REAL};
use crate::placement::PlacementError;
use crate::topology::IdList;
use crate::{Node, seat, sys};

/// Why a thread could not be pinned. It runs where it did before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PinError {
    /// The node does not exist.
    #[error(transparent)]
    Placement(#[from] PlacementError),
    /// This node has no CPU, or none inside the process's cpuset.
    #[error("node {0} has no CPU that this process may use")]
    NoCpus(u32),
    /// The CPU does not exist, or is outside the process's cpuset.
    #[error(
        "there is no usable CPU {cpu}: this process may use {}",
        IdList(usable)
    )]
    #[non_exhaustive]
    NoSuchCpu {
        /// The CPU that was asked for.
        cpu: u32,
        /// Those that could have been.
        usable: Vec<u32>,
    },
    /// The operating system refused, or cannot pin threads.
    #[error("cannot pin the thread: {0}")]
    Os(#[source] io::Error),
}

/// Keeps the calling thread on the CPUs of `node`. It is there when this returns, and threads that
/// it starts later inherit the limit. On a [made-up topology](crate::Topology::enter) the move is
/// made up too.
///
/// ```
/// use nearside_numa::{current_node, pin_to_node};
///
/// let node = current_node();
/// pin_to_node(node)?;
/// assert_eq!(current_node(), node);
/// # Ok::<(), nearside_numa::PinError>(())
/// ```
///
/// # Errors
/// If the node does not exist or has no usable CPU, or if the operating system refuses.
pub fn pin_to_node(node: u32) -> Result<(), PinError> {
    let machine = Machine::current();
    let position = machine.topology.position(node)?;
    match machine.topology.nodes() {
        nodes if nodes[position].cpus().is_empty() => Err(PinError::NoCpus(node)),
        // Every thread is on the only node already.
        [_] if !sys::NATIVE => Ok(()),
        nodes => pin(machine, nodes[position].cpus()),
    }
}

/// Keeps the calling thread on one CPU; otherwise like [`pin_to_node`].
///
/// # Errors
/// If the CPU does not exist or is outside the cpuset, or if the operating system refuses. Systems
/// other than Linux need the feature `hwloc`.
pub fn pin_to_cpu(cpu: u32) -> Result<(), PinError> {
    let machine = Machine::current();
    let usable = || machine.topology.nodes().iter().flat_map(Node::cpus);
    if usable().any(|&own| own == cpu) {
        return pin(machine, &[cpu]);
    }
    let mut usable: Vec<u32> = usable().copied().collect();
    usable.sort_unstable();
    Err(PinError::NoSuchCpu { cpu, usable })
}

/// Pins to `cpus`, which are all on one node.
fn pin(machine: &Machine, cpus: &[u32]) -> Result<(), PinError> {
    if machine.id == REAL {
        sys::set_affinity(cpus).map_err(PinError::Os)?;
        seat::move_to(None);
    } else {
        seat::move_to(Some(machine.spot_of_cpu(cpus.first().copied())));
    }
    Ok(())
}
