//! What the process may use of the machine: its cpuset, its affinity and its memory policy.
//!
//! Linux keeps the last two for each thread. The process may use whatever any of its threads may,
//! so the answer is the same whichever of them asks, and a pinned worker narrows nothing.
//!
//! It all comes from files, because a seccomp filter may refuse `get_mempolicy` or kill its caller,
//! and because that call speaks only of the calling thread. A file that is missing or malformed
//! confines nothing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::iter;
use std::path::{Path, PathBuf};

use super::builder::TopologyBuilder;
use crate::ids::parse_list;

/// Bars what the process that `root/proc/self` describes may not use.
pub(super) fn confine(mut machine: TopologyBuilder, root: &Path) -> TopologyBuilder {
    if let Some(cpus) = cpuset_cpus(root) {
        machine = machine.allow_cpus(&cpus);
    }
    if let Some(cpus) = affinity(root, Some(machine.cpus().collect())) {
        machine = machine.allow_cpus(&cpus);
    }
    if let Some(nodes) = status_list(&root.join("proc/self"), "Mems_allowed_list:") {
        machine = machine.allow_memory(&nodes);
    }
    if machine.memory().count() > 1
        && let Some(nodes) = bound_nodes(root, machine.memory().collect())
    {
        machine = machine.bind_memory(&nodes);
    }
    machine
}

/// The CPUs that some thread may run on. The search ends early once it has found `all`.
pub(super) fn affinity(root: &Path, all: Option<BTreeSet<u32>>) -> Option<Vec<u32>> {
    let lists = threads(root).filter_map(|thread| status_list(&thread, "Cpus_allowed_list:"));
    union(lists, all)
}

/// The nodes that some thread may take memory from, as under `numactl --membind`.
fn bound_nodes(root: &Path, all: BTreeSet<u32>) -> Option<Vec<u32>> {
    let unbound = Vec::from_iter(all.clone());
    let policies = threads(root).filter_map(|thread| policy(&thread));
    let nodes = |policy: String| match policy.split_once(':') {
        // The mode may have flags, as in `bind=static:0,2`.
        Some((mode, nodes)) if mode.split('=').next() == Some("bind") => parse_list(nodes),
        _ => None,
    };
    let lists = policies.map(|policy| nodes(policy).unwrap_or_else(|| unbound.clone()));
    union(lists, Some(all))
}

/// A thread's memory policy, which is shown for each mapping that has none of its own. The first
/// mapping is the program's code.
fn policy(thread: &Path) -> Option<String> {
    let maps = File::open(thread.join("numa_maps")).ok()?;
    // The kernel walks the pages of as many mappings as are read, so this reads little.
    let mut words = BufReader::with_capacity(32, maps).split(b' ');
    let policy = String::from_utf8(words.nth(1)?.ok()?).ok()?;
    Some(policy.lines().next()?.to_owned())
}

fn union(lists: impl Iterator<Item = Vec<u32>>, all: Option<BTreeSet<u32>>) -> Option<Vec<u32>> {
    let mut union = BTreeSet::new();
    for list in lists {
        union.extend(list);
        if all.as_ref().is_some_and(|all| all.is_subset(&union)) {
            break;
        }
    }
    Some(Vec::from_iter(union)).filter(|ids| !ids.is_empty())
}

/// The main thread's directory, and then every thread's.
fn threads(root: &Path) -> impl Iterator<Item = PathBuf> {
    let process = root.join("proc/self");
    let tasks = process.join("task");
    let tasks = iter::once_with(|| fs::read_dir(tasks)).flatten().flatten();
    iter::once(process).chain(tasks.flatten().map(|task| task.path()))
}

fn status_list(thread: &Path, field: &str) -> Option<Vec<u32>> {
    let status = text(&thread.join("status"))?;
    parse_list(status.lines().find_map(|line| line.strip_prefix(field))?)
}

/// The names of threads and groups need not be UTF-8.
fn text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The CPUs of the nearest control group that has a cpuset. In a container the groups above its
/// own are missing, and its own is the root.
fn cpuset_cpus(root: &Path) -> Option<Vec<u32>> {
    let group = cpuset_group(&root.join("proc/self"))?;
    let files = [
        ("sys/fs/cgroup", "cpuset.cpus.effective"),
        ("sys/fs/cgroup/cpuset", "cpuset.effective_cpus"),
    ];
    let groups = Path::new(group.trim().trim_start_matches('/')).ancestors();
    let mut paths = groups.flat_map(|group| files.map(|it| root.join(it.0).join(group).join(it.1)));
    paths.find_map(|path| parse_list(&text(&path)?))
}

/// A kernel built without version 1 cpusets has no file `cpuset`.
fn cpuset_group(process: &Path) -> Option<String> {
    text(&process.join("cpuset")).or_else(|| {
        let groups = text(&process.join("cgroup"))?;
        let group_of = |controller: &str| {
            groups.lines().find_map(|line| {
                let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
                let has_it = controllers.split(',').any(|name| name == controller);
                has_it.then(|| group.to_owned())
            })
        };
        // Version 2 names no controllers.
        group_of("cpuset").or_else(|| group_of(""))
    })
}
