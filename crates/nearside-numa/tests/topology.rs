//! Odd machines, synthetic or read from a copy of their files.

use std::fs;
use std::sync::Arc;
use std::thread;

use nearside_numa::raw::{Home, cpu_count};
use nearside_numa::{
    Binding, Buffer, BufferError, Homes, PerNode, PinError, Placement, PlacementError, Topology,
    TopologyBuilder, current_node, pin_to_cpu, pin_to_node,
};
use tempfile::TempDir;

/// Gaps in the ids, node 2 without memory and nearest to 5, and node 8 without CPUs.
fn odd() -> Topology {
    let nodes = Topology::builder()
        .node(5, [4, 5, 9])
        .node(0, 0..2)
        .node(8, []);
    let nodes = nodes.node_without_memory(2, 2..4);
    nodes.distance(2, 5, 16).build().unwrap()
}

/// The files of the same machine, with some added or replaced.
fn files_of_odd(changes: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    let files = [
        ("online", "0,2,5,8\n"),
        ("has_memory", "0,5,8\n"),
        ("node0/cpulist", "0-1\n"),
        ("node2/cpulist", "2-3\n"),
        ("node5/cpulist", "4-5,9\n"),
        ("node8/cpulist", "\n"),
        ("node0/distance", "10 20 20 20\n"),
        ("node2/distance", "20 10 16 20\n"),
        ("node5/distance", "20 16 10 20\n"),
        ("node8/distance", "20 20 20 10\n"),
    ];
    for (name, text) in files.iter().chain(changes) {
        let path = match name.strip_prefix('/') {
            Some(from_root) => root.path().join(from_root),
            None => root.path().join("sys/devices/system/node").join(name),
        };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn nodes(placement: Placement) -> Vec<u32> {
    Homes::resolve(placement).unwrap().nodes().collect()
}

#[test]
fn an_odd_machine_is_read_and_described() {
    let machine = Topology::from_sysfs(files_of_odd(&[])).unwrap();
    assert_eq!(machine, odd());
    assert_eq!(
        [9, 2, 6].map(|cpu| machine.node_of_cpu(cpu)),
        [Some(5), Some(2), None]
    );
    assert_eq!(
        [2, 5, 1].map(|to| machine.distance(5, to)),
        [Some(16), Some(10), None]
    );
    assert_eq!(
        machine.to_string(),
        "node 0: CPUs 0-1; distances [10, 20, 20, 20]\n\
         node 2: CPUs 2-3; uses the memory of node 5; distances [20, 10, 16, 20]\n\
         node 5: CPUs 4-5,9; distances [20, 16, 10, 20]\n\
         node 8: CPUs none; distances [20, 20, 20, 10]\n"
    );
}

#[test]
fn a_cpuset_narrows_the_machine() {
    let v2 = "/sys/fs/cgroup/db/cpuset.cpus.effective";
    let v1 = "/sys/fs/cgroup/cpuset/db/cpuset.effective_cpus";
    let container = "/sys/fs/cgroup/cpuset/cpuset.effective_cpus";
    let above = "/sys/fs/cgroup/cpuset.cpus.effective";
    let old = ("/proc/self/cpuset", "/db\n");
    let new = ("/proc/self/cgroup", "0::/db/without-the-controller\n");
    let mixed = (
        "/proc/self/cgroup",
        "4:cpu,cpuset:/db\n1:name=x:/y\n0::/z\n",
    );
    let all = [
        (old, v2),
        (old, v1),
        (old, container),
        (new, v2),
        (new, above),
        (mixed, v1),
    ];
    for (group, cpus) in all {
        let files = files_of_odd(&[
            group,
            ("/proc/self/status", "Name:\tdb\nMems_allowed_list:\t0,8\n"),
            (cpus, "3-4\n"),
        ]);
        let machine = Topology::from_sysfs(files).unwrap();
        let _entered = machine.enter(5).unwrap();
        assert_eq!(machine.node(5).unwrap().cpus(), [4]);
        assert_eq!(machine.node_of_cpu(9), Some(5));
        assert_eq!(nodes(Placement::Interleaved), [0]);
        assert_eq!(nodes(Placement::Node(5)), [0]);
        assert!(matches!(pin_to_node(0), Err(PinError::NoCpus(0))));
    }
}

#[test]
fn the_process_may_use_what_any_of_its_threads_may() {
    let homes = |main: [&str; 2], worker: [&str; 2]| {
        let status = [main, worker].map(|it| format!("Cpus_allowed_list:\t{}\n", it[0]));
        let maps = [main, worker].map(|it| format!("400000 {} file=/db N0=1\n", it[1]));
        let files = files_of_odd(&[
            ("/proc/self/status", &status[0]),
            ("/proc/self/numa_maps", &maps[0]),
            ("/proc/self/task/8/status", &status[1]),
            ("/proc/self/task/8/numa_maps", &maps[1]),
            ("/proc/self/task/9/ended", ""),
        ]);
        let _entered = Topology::from_sysfs(files).unwrap().enter(0).unwrap();
        (cpu_count(), nodes(Placement::Interleaved))
    };
    let (free, pinned, bound) = (
        ["0-9", "default"],
        ["4", "default"],
        ["0-9", "bind=static:0,8"],
    );
    for (main, worker) in [(free, pinned), (pinned, free), (free, bound), (bound, free)] {
        assert_eq!(homes(main, worker), (7, vec![0, 5]));
    }
    assert_eq!(homes(pinned, ["9", "default"]), (2, vec![5]));
    assert_eq!(homes(pinned, ["0", "prefer (many):0,5"]), (2, vec![0, 5]));
    assert_eq!(homes(bound, bound), (7, vec![0]));
    assert_eq!(homes(["0-9", "bind:5"], ["0-9", "bind:5"]), (7, vec![5]));
    assert_eq!(
        homes(["0-9", "bind:5"], ["0-9", "interleave:5"]),
        (7, vec![0, 5])
    );
}

#[test]
fn broken_files_are_errors_or_are_done_without() {
    let missing = Topology::from_sysfs(TempDir::new().unwrap()).unwrap_err();
    assert!(missing.to_string().contains("node/online"), "{missing}");
    for list in ["x", "3-1", "1,1", "0-4294967295", "0,,1", "-1"] {
        let error = Topology::from_sysfs(files_of_odd(&[("node0/cpulist", list)])).unwrap_err();
        assert!(
            error.to_string().contains("is not a list of ids"),
            "{error}"
        );
    }
    let optional = files_of_odd(&[
        ("node0/distance", "10 99"),
        ("node8/distance", "far"),
        ("/proc/self/cpuset", "/"),
        ("/sys/fs/cgroup/cpuset.cpus.effective", "100"),
        ("/proc/self/status", "Mems_allowed_list: 2"),
    ]);
    assert_eq!(Topology::from_sysfs(optional).unwrap(), odd());
}

#[test]
fn impossible_machines_are_refused() {
    let error = |builder: TopologyBuilder| builder.build().unwrap_err().to_string();
    let (none, one) = (Topology::builder, || Topology::builder().node(0, [0]));
    assert_eq!(error(none()), "no node has a CPU");
    assert_eq!(
        error(none().node_without_memory(0, [0])),
        "no node has memory"
    );
    assert_eq!(error(one().node(0, [1])), "node 0 is listed twice");
    assert_eq!(error(one().node(1, [0])), "CPU 0 is listed twice");
    assert!(error(one().distance(0, 7, 20)).contains("names node 7"));
    assert!(error(one().node(1024, [1])).contains("node 1024 is out of range"));
    assert!(error(one().node(1, 1..)).contains("CPU 65536 is out of range"));
}

#[test]
fn placements_fall_back_or_say_what_exists() {
    let _entered = odd().enter(2).unwrap();
    assert_eq!((current_node(), Home::current().node()), (2, 5));
    assert_eq!(nodes(Placement::Interleaved), [0, 5]);
    assert_eq!(
        [0, 2, 8].map(|id| nodes(Placement::Node(id))),
        [[0], [5], [8]]
    );
    assert_eq!(Homes::default().binding(), Binding::MadeUp);

    let error = Homes::resolve(Placement::Node(1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "there is no NUMA node 1: this machine has 0,2,5,8"
    );
    assert!(matches!(&error, PlacementError::NoSuchNode { existing, .. } if existing.len() == 4));
    assert_eq!(odd().enter(1).unwrap_err(), error);
    let buffer = |len, placement| Buffer::zeroed(len, placement).unwrap_err();
    assert_eq!(buffer(1, Placement::Node(1)), BufferError::Placement(error));
    assert!(matches!(
        buffer(usize::MAX, Placement::Node(0)),
        BufferError::OutOfMemory {
            bytes: usize::MAX,
            ..
        }
    ));
    assert!(Buffer::zeroed(0, Placement::Node(8)).unwrap().is_empty());
}

#[test]
fn hashes_are_dealt_in_equal_ranges() {
    assert!(size_of::<Homes>() <= 8);
    for count in [1, 2, 3, 7, 64] {
        let machine = (0..count).fold(Topology::builder(), |all, id| all.node(id, [id]));
        let _entered = machine.build().unwrap().enter(0).unwrap();
        let node = |hash| Homes::default().of_hash(hash).node();
        let width = u64::MAX / u64::from(count);
        for id in 0..count {
            let start = width * u64::from(id);
            assert_eq!(
                [start + (1 << 33), start + width - (1 << 33)].map(node),
                [id; 2]
            );
        }
        assert_eq!([0, u64::MAX].map(node), [0, count - 1]);
    }
}

#[test]
fn every_cpu_of_a_random_machine_has_a_value_on_the_nearest_memory() {
    fastrand::seed(7);
    for _ in 0..100 {
        let mut machine = Topology::builder()
            .node(40, [])
            .node_without_memory(41, [99]);
        for id in (0..12).filter(|_| fastrand::bool()) {
            let cpus = id * 4..id * 4 + fastrand::u32(..3);
            machine = match fastrand::bool() {
                true => machine.node(id, cpus),
                false => machine.node_without_memory(id, cpus),
            };
            machine = machine.distance(id, 40 + id % 2, fastrand::u32(5..40));
        }
        let machine = machine.build().unwrap();
        let _entered = machine.enter(41).unwrap();
        let values = PerNode::new(|node| node);
        for node in machine.nodes() {
            let with_memory = machine.nodes().iter().filter(|other| other.has_memory());
            let nearest = with_memory
                .map(|to| machine.distance(node.id(), to.id()))
                .min();
            for &cpu in node.cpus() {
                pin_to_cpu(cpu).unwrap();
                let home = *values.local();
                assert_eq!(current_node(), node.id());
                assert!(machine.node(home).unwrap().has_memory());
                match node.has_memory() {
                    true => assert_eq!(home, node.id()),
                    false => assert_eq!(Some(machine.distance(node.id(), home)), nearest),
                }
            }
        }
    }
}

#[test]
fn a_synthetic_machine_holds_one_thread_until_it_leaves() {
    let real = Topology::current();
    let outer = odd().enter(0).unwrap();
    pin_to_node(5).unwrap();
    let values = PerNode::new(|node| node);
    {
        let other = Topology::builder().node(7, [0]).build().unwrap();
        let _inner = other.enter(7).unwrap();
        assert_eq!((current_node(), *values.local()), (7, 0));
    }
    assert_eq!((current_node(), *values.local()), (5, 5));
    assert_eq!(thread::spawn(Topology::current).join().unwrap(), real);
    drop(outer);
    assert_eq!(Topology::current(), real);
    assert!(values.homes().nodes().eq([0, 5]));
}

#[test]
fn a_failed_pin_says_why_and_moves_nothing() {
    let _entered = odd().enter(2).unwrap();
    let errors = [pin_to_node(8), pin_to_node(3), pin_to_cpu(7)];
    let expected = [
        "node 8 has no CPU that this process may use",
        "there is no NUMA node 3: this machine has 0,2,5,8",
        "there is no usable CPU 7: this process may use 0-5,9",
    ];
    assert_eq!(errors.map(|error| error.unwrap_err().to_string()), expected);
    assert_eq!(current_node(), 2);
}

#[test]
fn per_node_values_are_reached_cloned_and_dropped() {
    let _entered = odd().enter(0).unwrap();
    let life = Arc::new(());
    let mut values = PerNode::new(|node| (node, life.clone()));
    values.iter_mut().for_each(|(_, value)| value.0 += 100);
    let copy = values.clone();
    let got = [0, 2, 5, 8, 9].map(|node| copy.get(node).map(|value| value.0));
    assert_eq!(got, [Some(100), Some(105), Some(105), None, None]);
    assert_eq!(format!("{copy:?}"), "{0: (100, ()), 5: (105, ())}");
    assert_eq!(Arc::strong_count(&life), 5);
    drop((values, copy));

    let only_first = |node| (node == 0).then(|| life.clone()).ok_or(node);
    assert_eq!(PerNode::try_new(only_first).unwrap_err(), 5);
    assert_eq!(Arc::strong_count(&life), 1);
}
