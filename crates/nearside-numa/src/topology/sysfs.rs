//! Reading a topology from Linux's `/sys` and `/proc`.

use std::path::Path;

use super::builder::MAX_CPUS;
use super::{Topology, TopologyError};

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
        if let Some(cpus) = cpuset_cpus(root) {
            builder = builder.allow_cpus(&cpus);
        }
        if let Some(nodes) = cpuset_memory(root) {
            builder = builder.allow_memory(&nodes);
        }
        builder.build()
    }
}

/// The CPUs of the process's cpuset. A thread's affinity would not do: it may be pinned already.
fn cpuset_cpus(root: &Path) -> Option<Vec<u32>> {
    let group = std::fs::read_to_string(root.join("proc/self/cpuset")).ok()?;
    let group = group.trim().trim_start_matches('/');
    let (v2, v1) = (
        root.join("sys/fs/cgroup"),
        root.join("sys/fs/cgroup/cpuset"),
    );
    let candidates = [
        v2.join(group).join("cpuset.cpus.effective"),
        v1.join(group).join("cpuset.effective_cpus"),
        // A container may see its own group as the root, under the host's name for it.
        v2.join("cpuset.cpus.effective"),
        v1.join("cpuset.effective_cpus"),
    ];
    candidates.iter().find_map(|path| read_list(path).ok())
}

fn cpuset_memory(root: &Path) -> Option<Vec<u32>> {
    let status = std::fs::read(root.join("proc/self/status")).ok()?;
    // The process's name is in there too, and need not be UTF-8.
    let status = String::from_utf8_lossy(&status);
    let mut lines = status.lines();
    parse_list(lines.find_map(|line| line.strip_prefix("Mems_allowed_list:"))?)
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

/// Parses an ascending list such as `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<u32>> {
    let mut ids = Vec::new();
    for run in text.trim().split_terminator(',') {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last >= MAX_CPUS || ids.last() >= Some(&first) {
            return None;
        }
        ids.extend(first..=last);
    }
    Some(ids)
}
