//! The facts about a machine that a reader needs to judge its figures. None identifies it.

use std::env::consts::{ARCH, OS};
use std::fs;

use nearside_numa::Topology;
use serde_json::{Value as Json, json};

use crate::table;

const CPU_0: &str = "/sys/devices/system/cpu/cpu0";

/// What cannot be read is left out.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    processor: Option<String>,
    topology: Topology,
    caches: Vec<String>,
    memory: Option<usize>,
    kernel: Option<String>,
    governor: Option<String>,
    huge_pages: Option<String>,
    numa_balancing: Option<bool>,
    membarrier: bool,
}

impl Machine {
    pub fn detect() -> Self {
        let kibibytes = |total: String| total.strip_suffix(" kB")?.parse::<usize>().ok();
        let chosen = |modes: String| Some(modes.split_once('[')?.1.split_once(']')?.0.to_owned());
        Self {
            processor: field("/proc/cpuinfo", "model name"),
            topology: Topology::current().clone(),
            caches: (0..).map_while(cache).collect(),
            memory: (field("/proc/meminfo", "MemTotal").and_then(kibibytes)).map(|size| size << 10),
            kernel: read("/proc/sys/kernel/osrelease"),
            governor: read(&format!("{CPU_0}/cpufreq/scaling_governor")),
            huge_pages: read("/sys/kernel/mm/transparent_hugepage/enabled").and_then(chosen),
            numa_balancing: read("/proc/sys/kernel/numa_balancing").map(|mode| mode != "0"),
            membarrier: nearside_rcu::uses_membarrier(),
        }
    }

    fn cpus(&self) -> usize {
        self.topology
            .nodes()
            .iter()
            .map(|node| node.cpus().len())
            .sum()
    }

    /// One line.
    pub fn summary(&self) -> String {
        let mut parts = vec![
            self.processor.as_deref().unwrap_or(ARCH).to_owned(),
            table::counted(self.cpus(), "CPU"),
            table::counted(self.topology.nodes().len(), "NUMA node"),
        ];
        parts.extend(self.memory.map(table::bytes));
        if cfg!(debug_assertions) {
            parts.push("a debug build".to_owned());
        }
        parts.join(", ")
    }

    pub fn facts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let switch = |on| if on { "on" } else { "off" }.to_owned();
        let kernel = self.kernel.as_ref().map(|release| format!(" {release}"));
        let facts = [
            ("Processor", self.processor.clone()),
            ("Usable CPUs", Some(table::count(self.cpus()))),
            (
                "NUMA nodes",
                Some(self.topology.to_string().trim_end().to_owned()),
            ),
            (
                "Caches",
                Some(self.caches.join(", ")).filter(|list| !list.is_empty()),
            ),
            ("Memory", self.memory.map(table::bytes)),
            (
                "System",
                Some(format!("{OS}{} on {ARCH}", kernel.unwrap_or_default())),
            ),
            ("Frequency governor", self.governor.clone()),
            ("Transparent huge pages", self.huge_pages.clone()),
            ("Automatic NUMA balancing", self.numa_balancing.map(switch)),
            ("membarrier", Some(switch(self.membarrier))),
            (
                "nearside",
                Some(format!("{}, {} build", env!("CARGO_PKG_VERSION"), build())),
            ),
        ];
        facts
            .into_iter()
            .filter_map(|(name, fact)| Some((name, fact?)))
    }

    pub fn to_json(&self) -> Json {
        let nodes = self.topology.nodes();
        let described = nodes.iter().map(|node| {
            let distances = nodes
                .iter()
                .map(|to| self.topology.distance(node.id(), to.id()));
            json!({
                "id": node.id(),
                "cpus": node.cpus(),
                "has_memory": node.has_memory(),
                "distances": Json::from_iter(distances),
            })
        });
        json!({
            "processor": self.processor,
            "cpus": self.cpus(),
            "nodes": Json::from_iter(described),
            "caches": self.caches,
            "memory": self.memory,
            "os": OS,
            "kernel": self.kernel,
            "architecture": ARCH,
            "governor": self.governor,
            "huge_pages": self.huge_pages,
            "numa_balancing": self.numa_balancing,
            "membarrier": self.membarrier,
            "nearside": env!("CARGO_PKG_VERSION"),
            "build": build(),
        })
    }
}

fn build() -> &'static str {
    if cfg!(debug_assertions) {
        "debug"
    } else {
        "release"
    }
}

fn read(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The first `name: value` line of a file.
fn field(path: &str, name: &str) -> Option<String> {
    let text = read(path)?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Some(
        fields
            .find(|(key, _)| key.trim() == name)?
            .1
            .trim()
            .to_owned(),
    )
}

/// One of the first CPU's caches, such as `L1 data 48.0 KiB`.
fn cache(index: usize) -> Option<String> {
    let [level, kind, size] =
        ["level", "type", "size"].map(|fact| read(&format!("{CPU_0}/cache/index{index}/{fact}")));
    let bytes = size?.strip_suffix('K')?.parse::<usize>().ok()? << 10;
    let kind = format!("{} ", kind?.to_lowercase()).replace("unified ", "");
    Some(format!("L{} {kind}{}", level?, table::bytes(bytes)))
}
