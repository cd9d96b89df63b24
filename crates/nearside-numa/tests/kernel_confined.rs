//! Processes under `taskset`, `numactl` and seccomp. Each test starts one of its own.
//!
//! They hold on any machine. `scripts/guest-tests` runs them on machines with several nodes.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![cfg(not(any(nearside_sanitize, nearside_portable)))]

mod limits;

use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs, thread};

use limits::{filter_numa_calls, run_on, take_memory_from};
use nearside_numa::raw::{Home, NodeBox, cpu_count, current_cpu};
use nearside_numa::{
    Binding, Buffer, Homes, Node, PerNode, PinError, Placement, Topology, current_node,
    node_of_address, pin_to_cpu, pin_to_node,
};
use nearside_testkit::in_own_process;

/// Runs `body` in a process that starts under the limits that `limit` sets. What `limit` returns
/// is [`told`] there.
fn under(variables: &[(&str, &str)], limit: fn(&Topology) -> Vec<u32>, body: fn()) {
    let is_child = env::var_os("NEARSIDE_TEST_IDS").is_some();
    let ids = if is_child {
        Vec::new()
    } else {
        limit(Topology::current())
    };
    let ids: String = ids.iter().map(|id| format!("{id} ")).collect();
    in_own_process(&[variables, &[("NEARSIDE_TEST_IDS", &ids)]].concat(), body);
}

fn told() -> Vec<u32> {
    let ids = env::var("NEARSIDE_TEST_IDS").unwrap();
    ids.split_whitespace()
        .map(|id| id.parse().unwrap())
        .collect()
}

fn cpus(machine: &Topology) -> Vec<u32> {
    machine
        .nodes()
        .iter()
        .flat_map(Node::cpus)
        .copied()
        .collect()
}

fn memory(machine: &Topology) -> Vec<u32> {
    let with_memory = machine.nodes().iter().filter(|node| node.has_memory());
    with_memory.map(Node::id).collect()
}

fn node_of<T: ?Sized>(value: &T) -> u32 {
    node_of_address(value).unwrap().unwrap()
}

/// Writes every page of a buffer, and counts a sample of them by node.
fn fill(buffer: &mut Buffer) -> BTreeMap<u32, usize> {
    buffer.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    let mut pages = BTreeMap::new();
    for byte in buffer.iter().step_by(4096 * ((buffer.len() >> 22) | 1)) {
        *pages.entry(node_of(byte)).or_default() += 1;
    }
    pages
}

/// Takes memory by every route.
fn allocate_everywhere() {
    for node in memory(Topology::current()) {
        Buffer::zeroed(1 << 20, Placement::Node(node))
            .unwrap()
            .fill(7);
    }
    Buffer::zeroed(1 << 20, Placement::Interleaved)
        .unwrap()
        .fill(7);
    assert!(
        PerNode::new(|node| node)
            .iter()
            .all(|(node, &value)| node == value)
    );
    pin_to_node(current_node()).unwrap();
}

#[test]
fn a_process_on_one_nodes_cpus_keeps_its_data_there() {
    let limit = |machine: &Topology| {
        let all = cpus(machine);
        run_on(&all[all.len() - 1..]);
        all
    };
    under(&[], limit, || {
        let (machine, others) = (Topology::current(), &mut told());
        let ours = others.pop().unwrap();
        assert_eq!(
            (cpus(machine), cpu_count(), current_cpu()),
            (vec![ours], 1, 0)
        );
        let node = machine.node(current_node()).unwrap();
        assert!(Homes::default().nodes().eq([node.nearest_memory()]));
        assert_eq!(Homes::for_replicas(), Homes::default());
        let entry = |hash: u64| NodeBox::new(hash, Homes::default().of_hash(hash << 56));
        assert!(
            (0..256)
                .map(entry)
                .all(|it| node_of(&*it) == node.nearest_memory())
        );

        for other in machine
            .nodes()
            .iter()
            .filter(|other| other.id() != node.id())
        {
            assert!(matches!(pin_to_node(other.id()), Err(PinError::NoCpus(_))));
        }
        // Naming a CPU is how threads get to those that `isolcpus` keeps out of every affinity.
        for &cpu in others.iter() {
            pin_to_cpu(cpu).unwrap();
            assert_eq!(Some(current_node()), machine.node_of_cpu(cpu));
        }
    });
}

#[test]
fn a_confined_worker_that_comes_first_decides_nothing() {
    let whole = |machine: &Topology| {
        let counts = [
            cpu_count(),
            Homes::default().nodes().len(),
            memory(machine).len(),
        ];
        let mut ids = counts.map(|count| count as u32).to_vec();
        ids.extend([cpus(machine)[0], memory(machine)[0]]);
        ids
    };
    under(&[], whole, || {
        let told = told();
        run_on(&told[3..4]);
        take_memory_from(&told[4..]);
        let first = thread::spawn(|| {
            let homes = Homes::default();
            [
                cpu_count(),
                homes.nodes().len(),
                memory(Topology::current()).len(),
            ]
        });
        assert_eq!(first.join().unwrap().map(|count| count as u32), told[..3]);
    });
}

#[test]
fn a_process_bound_to_one_nodes_memory_uses_no_other() {
    let limit = |machine: &Topology| {
        let nodes = memory(machine);
        let last = nodes[nodes.len() - 1..].to_vec();
        assert!(take_memory_from(&last) || nodes.len() == 1);
        last
    };
    under(&[], limit, || {
        assert!(Homes::default().nodes().eq(told()));
        assert_eq!(Homes::default().binding(), Binding::NotNeeded);
        let first = Placement::Node(Topology::current().nodes()[0].id());
        assert!(
            fill(&mut Buffer::zeroed(1, first).unwrap())
                .into_keys()
                .eq(told())
        );
    });
}

/// Leaves out one node, where that leaves several.
fn bind_to_two_nodes(machine: &Topology) -> Vec<u32> {
    let nodes = memory(machine);
    let [first, _, .., last] = nodes[..] else {
        return nodes;
    };
    assert!(take_memory_from(&[first, last]));
    vec![first, last]
}

#[test]
fn placement_works_inside_the_bound_nodes() {
    under(&[], bind_to_two_nodes, || {
        assert_eq!(memory(Topology::current()), told());
        assert_ne!(Homes::default().binding(), Binding::Refused);
        pin_to_node(current_node()).unwrap();
        for node in told() {
            let homes = Homes::resolve(Placement::Node(node)).unwrap();
            assert_eq!(node_of(&*NodeBox::new(1, homes.of_hash(0))), node);
            let mut buffer = Buffer::zeroed(8 << 20, Placement::Node(node)).unwrap();
            assert!(fill(&mut buffer).into_keys().eq([node]));
        }
        for len in [1 << 20, 40 << 20] {
            let pages = fill(&mut Buffer::zeroed(len, Placement::Interleaved).unwrap());
            assert!(pages.keys().copied().eq(Homes::default().nodes()));
            let (fewest, most) = (pages.values().min().unwrap(), pages.values().max().unwrap());
            assert!(fewest * 5 > most * 4, "{pages:?}");
        }
    });
}

#[test]
fn a_full_node_spills_only_into_the_bound_nodes() {
    under(&[], bind_to_two_nodes, || {
        let machine = Topology::current();
        let entry = NodeBox::new(1, Home::current());
        let spread = Buffer::zeroed(8 << 20, Placement::Interleaved).unwrap();
        // Only a script that has made a small machine asks for a node to be filled.
        if let Ok(mib) = env::var("NEARSIDE_NODE_MIB")
            && told().len() > 1
        {
            let len = (mib.parse::<usize>().unwrap() + 16) << 20;
            let mut buffer = Buffer::zeroed(len, Placement::Node(told()[0])).unwrap();
            assert!(fill(&mut buffer).into_keys().eq(told()));
        }
        // Where the process is bound, every mapping is, the heap's and the interleaved one too.
        let maps = fs::read_to_string("/proc/self/numa_maps").unwrap_or_default();
        let policies: BTreeSet<_> = maps.lines().filter_map(|it| it.split(' ').nth(1)).collect();
        let is_bound = policies.iter().any(|policy| policy.starts_with("bind"));
        assert!(
            !is_bound || policies.len() == 1,
            "{policies:?} on {machine}"
        );
        drop((entry, spread));
    });
}

#[test]
fn a_refusal_is_reported_and_leaves_one_replica() {
    let limit = |_: &Topology| {
        filter_numa_calls(libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
        Vec::new()
    };
    under(&[], limit, || {
        let several = memory(Topology::current()).len() > 1;
        let expected = if several {
            Binding::Refused
        } else {
            Binding::NotNeeded
        };
        assert_eq!(Homes::default().binding(), expected);
        assert_eq!(Homes::for_replicas().nodes().len(), 1);
        allocate_everywhere();
        assert_eq!(node_of_address(&several).is_err(), several);
    });
}

fn kill_on_numa_calls(_: &Topology) -> Vec<u32> {
    filter_numa_calls(libc::SECCOMP_RET_KILL_PROCESS);
    Vec::new()
}

#[test]
fn with_binding_off_no_numa_call_is_made() {
    under(&[("NEARSIDE_BIND", "off")], kill_on_numa_calls, || {
        let several = memory(Topology::current()).len() > 1;
        assert_eq!(Homes::default().binding() == Binding::SwitchedOff, several);
        assert_eq!(Homes::for_replicas().nodes().len(), 1);
        allocate_everywhere();
    });
}

#[test]
fn on_one_node_no_numa_call_is_made() {
    let limit = |machine: &Topology| {
        take_memory_from(&memory(machine)[..1]);
        kill_on_numa_calls(machine)
    };
    under(&[], limit, || {
        assert_eq!(Homes::default().binding(), Binding::NotNeeded);
        allocate_everywhere();
        if let [only] = Topology::current().nodes() {
            assert_eq!(node_of(&Box::new(1)), only.id());
        }
    });
}
