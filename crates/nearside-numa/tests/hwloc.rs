//! The topology as hwloc tells it.

use std::process::Command;

use nearside_numa::{Homes, Topology};

#[test]
#[cfg(target_os = "linux")]
fn hwloc_and_sysfs_describe_this_machine_alike() {
    let hwloc = Topology::from_hwloc().unwrap();
    match Topology::from_sysfs("/") {
        Ok(sysfs) => assert_eq!(hwloc, sysfs),
        // A kernel without NUMA has no list of nodes.
        Err(_) => assert_eq!(hwloc.nodes().len(), 1),
    }
}

#[test]
#[cfg(target_os = "linux")] // With `--cfg nearside_portable`, this goes through hwloc.
fn a_pinned_thread_is_found_where_it_went() {
    for node in Topology::current().nodes() {
        for &cpu in node.cpus() {
            nearside_numa::pin_to_cpu(cpu).unwrap();
            // SAFETY: `sched_getcpu` has no preconditions.
            assert_eq!(unsafe { libc::sched_getcpu() }, cpu as i32);
            assert_eq!(nearside_numa::current_node(), node.id());
        }
    }
}

#[test]
fn a_synthetic_machine_becomes_the_current_one() {
    const NAME: &str = "a_synthetic_machine_becomes_the_current_one";
    if std::env::var_os("HWLOC_SYNTHETIC").is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.env(
            "HWLOC_SYNTHETIC",
            "pack:3 [numa(indexes=0,2,5)] core:2 pu:2",
        );
        let output = again.args(["--exact", NAME]).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let expected = Topology::builder()
        .node(0, 0..4)
        .node(2, 4..8)
        .node(5, 8..12);
    assert_eq!(*Topology::current(), expected.build().unwrap());
    assert!(Homes::default().nodes().eq([0, 2, 5]));
}
