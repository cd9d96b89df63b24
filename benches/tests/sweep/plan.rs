//! Threads go to the right CPUs, and points come in a useful order.

use std::fs;
use std::time::Duration;

use nearside_bench::rounds::Layout;
use nearside_bench::sweep::{Pinning, Plan};
use nearside_numa::{Topology, TopologyBuilder};

/// `cores` lists the CPUs that are SMT siblings, and `affinity` is a mask as Linux writes it.
fn layout(nodes: TopologyBuilder, cores: &[[u32; 2]], affinity: Option<&str>) -> Layout {
    let root = tempfile::tempdir().unwrap();
    let write = |path: String, text: String| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    for core @ [first, second] in cores {
        for cpu in core {
            let path = format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            write(path, format!("{first},{second}\n"));
        }
    }
    if let Some(mask) = affinity {
        let status = format!("Name:\tx\nCpus_allowed:\t{mask}\nCpus_allowed_list:\t?\n");
        write("proc/self/status".to_owned(), status);
    }
    Layout::read(&nodes.build().unwrap(), root.path())
}

/// Two nodes of `cores` cores, with all siblings numbered after all cores.
fn two_sockets(cores: u32) -> Layout {
    let cpus = |node| (node * cores..(node + 1) * cores).flat_map(|it| [it, it + 2 * cores]);
    let nodes = Topology::builder().node(0, cpus(0)).node(1, cpus(1));
    let siblings = Vec::from_iter((0..2 * cores).map(|core| [core, core + 2 * cores]));
    layout(nodes, &siblings, None)
}

fn threads(plan: &Plan, points: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut threads = Vec::from_iter(points.into_iter().map(|at| plan.points[at].threads));
    threads.dedup();
    threads
}

#[test]
fn packed_fills_a_node_and_spread_leaves_siblings_to_the_last() {
    let machine = two_sockets(2);
    assert_eq!(machine.packed(), [0, 1, 4, 5, 2, 3, 6, 7]);
    assert_eq!(machine.spread(), [0, 2, 1, 3, 4, 6, 5, 7]);

    let one_node = Topology::builder().node(0, 0..4);
    let adjacent_siblings = layout(one_node, &[[0, 1], [2, 3]], None);
    assert_eq!(adjacent_siblings.packed(), [0, 2, 1, 3]);
    assert_eq!(adjacent_siblings.cores(), 2);
}

#[test]
fn packing_starts_on_a_node_with_memory_and_goes_on_to_the_nearest() {
    let nodes = Topology::builder()
        .node_without_memory(0, [0])
        .node(1, [])
        .node(2, [1, 2, 3])
        .node(7, [4, 5])
        .distance(2, 7, 12);
    let machine = layout(nodes, &[], None);
    assert_eq!(machine.first_node(), 2);
    assert_eq!(machine.packed(), [1, 2, 3, 4, 5, 0]);
    assert_eq!(machine.spread(), [1, 4, 0, 2, 5, 3]);
    assert_eq!(machine.one_on_each_node(), [1, 4, 0]);
}

#[test]
fn threads_stay_inside_the_cpuset_and_the_affinity() {
    let nodes = || Topology::builder().node(0, 0..32).node(1, 32..64);
    let cpuset = || Topology::builder().node(0, [3]).node(1, [32, 33, 36, 40]);
    assert_eq!(layout(cpuset(), &[], None).spread(), [3, 32, 33, 36, 40]);

    // CPU 33 is the only allowed one of its core, and so counts as a core.
    let narrow = layout(cpuset(), &[[32, 33]], Some("00000016,00000001"));
    assert_eq!((narrow.first_node(), narrow.cores()), (1, 2));
    assert_eq!(narrow.packed(), [33, 36]);

    for useless in ["0", "not a mask"] {
        assert_eq!(layout(nodes(), &[], Some(useless)).cpus(), 64);
    }
}

#[test]
fn the_first_pass_has_both_ends_and_every_point_gets_all_its_rounds() {
    let plan = Plan::new(&two_sockets(24), true, &[], 7);
    let all = threads(&plan, 0..plan.points.len());
    assert_eq!(all, [1, 2, 4, 8, 16, 24, 32, 48, 64, 96]);
    assert_eq!(threads(&plan, plan.passes[0].points.clone()), [96, 1]);
    assert_eq!(threads(&plan, plan.passes[1].points.clone()), [32, 8]);
    for (at, point) in plan.points.iter().enumerate() {
        let visits = plan.passes.iter().filter(|pass| pass.points.contains(&at));
        assert_eq!(Vec::from_iter(visits.map(|pass| pass.rounds)), [3, 4]);
        assert_eq!(point.cpus.len(), point.threads);
        assert!(point.cpus.is_sorted_by(|a, b| a < b));
        let serves_both = point.pinnings.len() == 2;
        assert_eq!(serves_both, [1, 96].contains(&point.threads));
    }
    assert_eq!(plan.pinnings(), [Pinning::Packed, Pinning::Spread]);
}

#[test]
fn one_cpu_has_one_point_and_threads_that_cannot_be_pinned_say_so() {
    let machine = layout(Topology::builder().node(0, [5]), &[], None);
    let plan = Plan::new(&machine, true, &[], 2);
    assert_eq!((plan.points.len(), plan.rounds()), (1, 2));
    assert_eq!(plan.points[0].cpus, [5]);

    let plan = Plan::new(&machine, true, &[8, 1, 8], 1);
    assert_eq!(threads(&plan, 0..plan.points.len()), [1, 8]);
    assert_eq!(plan.pinnings(), [Pinning::Packed, Pinning::Unpinned]);
    let refused = Plan::new(&two_sockets(2), false, &[], 1);
    assert_eq!(refused.pinnings(), [Pinning::Unpinned]);
    assert!(refused.points.iter().all(|point| point.cpus.is_empty()));
}

#[test]
fn a_time_limit_shortens_turns_within_bounds() {
    let plan = Plan::new(&two_sockets(24), true, &[], 7);
    let millis = |limit: Option<u64>| plan.turn(100, limit.map(Duration::from_secs)).as_millis();
    let limits = [None, Some(u64::MAX), Some(200), Some(1)];
    assert_eq!(limits.map(millis), [20, 20, 10, 2]);
}
