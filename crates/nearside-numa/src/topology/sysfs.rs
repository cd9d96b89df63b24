//! Reading a topology from Linux's `/sys` and `/proc`.

use std::path::Path;

use super::builder::TopologyError;
use super::confinement::confine;
use super::description::Topology;
use crate::ids::parse_list;

impl Topology {
    /// Reads the `sys` and `proc` directories under `root`: `/` for this machine, or a copy of
    /// another machine's files to [`enter`](Self::enter) in a test.
    ///
    /// # Errors
    /// If the list of nodes, or of a node's CPUs, is missing or malformed. The other files are
    /// optional.
    pub fn from_sysfs(root: impl AsRef<Path>) -> Result<Topology, TopologyError> {
        let root = root.as_ref();
        let nodes = root.join("sys/devices/system/node");
        let online = read_list(&nodes.join("online"))?;
        let with_memory = read_list(&nodes.join("has_memory")).unwrap_or_else(|_| online.clone());

        let mut builder = Self::builder();
        for &id in &online {
            let dir = nodes.join(format!("node{id}"));
            let cpus = read_list(&dir.join("cpulist"))?;
            builder = builder.add(id, cpus, with_memory.contains(&id));
            let row = read_row(&dir.join("distance")).filter(|row| row.len() == online.len());
            for (&to, distance) in online.iter().zip(row.unwrap_or_default()) {
                builder = builder.one_way(id, to, distance);
            }
        }
        confine(builder, root).build()
    }
}

fn read_row(path: &Path) -> Option<Vec<u32>> {
    let text = std::fs::read_to_string(path).ok()?;
    text.split_whitespace().map(|n| n.parse().ok()).collect()
}

fn read_list(path: &Path) -> Result<Vec<u32>, TopologyError> {
    let unreadable = |source| TopologyError::Unreadable {
        what: path.display().to_string(),
        source,
    };
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(error.into()))?;
    parse_list(&text).ok_or_else(|| unreadable(format!("{text:?} is not a list of ids").into()))
}
