//! Keeping a thread on a node or a CPU.

use std::io;

use crate::ids::IdList;
use crate::machine::{Machine, REAL};
use crate::placement::PlacementError;
use crate::{locality, sys};

/// Why a thread could not be pinned. It runs where it did before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PinError {
    /// The node does not exist.
    #[error(transparent)]
    Placement(#[from] PlacementError),
    /// This node has no CPU, or none inside the process's affinity and cpuset.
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
/// it starts later inherit the limit. On a [synthetic topology](crate::Topology::enter) the move is
/// only simulated.
///
/// ```
/// use nearside_numa::{current_node, pin_to_node};
///
/// let node = current_node();
/// pin_to_node(node).unwrap();
/// assert_eq!(current_node(), node);
/// ```
///
/// # Errors
/// If the node does not exist or has no usable CPU, or if the operating system refuses.
pub fn pin_to_node(node: u32) -> Result<(), PinError> {
    let machine = locality::machine();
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
/// The CPU may be outside the process's affinity, as one that `isolcpus` has set aside is.
///
/// # Errors
/// If the CPU does not exist or is outside the cpuset, or if the operating system refuses. Systems
/// other than Linux need the feature `hwloc`.
pub fn pin_to_cpu(cpu: u32) -> Result<(), PinError> {
    let machine = locality::machine();
    let no_such_cpu = || {
        let usable = machine.cpus.clone();
        Err(PinError::NoSuchCpu { cpu, usable })
    };
    if machine.cpus.binary_search(&cpu).is_ok() {
        return pin(machine, &[cpu]);
    }
    if machine.id != REAL || machine.topology.node_of_cpu(cpu).is_none() {
        return no_such_cpu();
    }
    // The kernel knows whether it is the cpuset that bars the CPU.
    pin(machine, &[cpu]).or_else(|_| no_such_cpu())
}

/// Pins to `cpus`, which are all on one node.
fn pin(machine: &Machine, cpus: &[u32]) -> Result<(), PinError> {
    if machine.id == REAL {
        sys::set_affinity(cpus).map_err(PinError::Os)?;
        locality::move_to(None);
    } else {
        locality::move_to(Some(machine.cpu(cpus[0]).spot));
    }
    Ok(())
}
