//! Reading a topology through hwloc.

use std::collections::BTreeSet;

use hwlocality::bitmap::BitmapIndex;
use hwlocality::object::TopologyObject;
use hwlocality::object::distance::DistancesKind;
use hwlocality::object::types::ObjectType;

use super::builder::{TopologyBuilder, TopologyError};
use super::confinement::confine;
use super::description::Topology;
use crate::sys::hwloc::inspect;

fn ids(indices: impl Iterator<Item = BitmapIndex>) -> Vec<u32> {
    indices.map(|index| usize::from(index) as u32).collect()
}

fn id(node: &TopologyObject) -> u32 {
    node.os_index().unwrap_or(node.logical_index()) as u32
}

impl Topology {
    /// Asks hwloc for this machine's topology. It heeds hwloc's variables, such as
    /// `HWLOC_SYNTHETIC` and `HWLOC_XMLFILE`. Needs the feature `hwloc`.
    ///
    /// # Errors
    /// If hwloc fails.
    pub fn from_hwloc() -> Result<Topology, TopologyError> {
        let described = inspect(describe).map_err(|source| TopologyError::Unreadable {
            what: "the topology through hwloc".to_owned(),
            source,
        });
        described?.build()
    }
}

fn describe(machine: &hwlocality::Topology) -> TopologyBuilder {
    // hwloc lists the CPUs that are near a node, so memory without CPUs shares those of other
    // nodes. Each CPU belongs to the narrowest node that lists it, and then to the first.
    let near = |node: &TopologyObject| node.cpuset().map(|cpus| ids(cpus.iter_set()));
    let nodes = machine.objects_with_type(ObjectType::NUMANode);
    let mut nodes: Vec<_> = nodes.map(|it| (near(it).unwrap_or_default(), it)).collect();
    nodes.sort_by_key(|(cpus, node)| (cpus.len(), id(node)));
    let sizes_known = nodes.iter().any(|(_, node)| node.total_memory() > 0);

    let (mut builder, mut seen) = (Topology::builder(), BTreeSet::new());
    for (cpus, node) in nodes {
        let own = cpus.into_iter().filter(|&cpu| seen.insert(cpu));
        builder = builder.add(id(node), own, node.total_memory() > 0 || !sizes_known);
    }
    let kind = DistancesKind::FROM_OS | DistancesKind::MEANS_LATENCY;
    let matrices = machine.distances_with_type(Some(kind), ObjectType::NUMANode);
    for matrix in matrices.iter().flatten().take(1) {
        for (pair, distance) in matrix.object_distances() {
            if let ((Some(from), Some(to)), Ok(distance)) = (pair, distance.try_into()) {
                builder = builder.one_way(id(from), id(to), distance);
            }
        }
    }
    let builder = builder
        .allow_cpus(&ids(machine.allowed_cpuset().iter_set()))
        .allow_memory(&ids(machine.allowed_nodeset().iter_set()));
    match machine.is_this_system() {
        true => confine(builder, "/".as_ref()),
        false => builder,
    }
}
