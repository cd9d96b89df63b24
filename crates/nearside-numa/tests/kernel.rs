//! What the crate says of this machine, against what the kernel says.
//!
//! `scripts/guest-tests` runs these on machines with several nodes too.

#![cfg(all(target_os = "linux", not(any(nearside_sanitize, nearside_portable))))]

use std::path::Path;

use nearside_numa::raw::{Home, cpu_count, current_cpu};
use nearside_numa::{
    Buffer, Homes, Placement, Topology, current_node, node_of_address, pin_to_cpu, pin_to_node,
};

/// The calling thread's CPU and node.
fn getcpu() -> (u32, u32) {
    let (mut cpu, mut node) = (0u32, 0u32);
    // SAFETY: the kernel writes one `u32` to each.
    let result = unsafe { libc::syscall(libc::SYS_getcpu, &raw mut cpu, &raw mut node, 0usize) };
    assert_eq!(result, 0);
    (cpu, node)
}

fn usable_cpus() -> impl Iterator<Item = u32> {
    Topology::current()
        .nodes()
        .iter()
        .flat_map(|node| node.cpus())
        .copied()
}

/// The script says in `NEARSIDE_EXPECT` what a machine should give.
#[test]
fn the_default_placement_reports_what_it_got() {
    let homes = Homes::default();
    let got = format!(
        "{:?} {:?}",
        homes.nodes().collect::<Vec<_>>(),
        homes.binding()
    );
    println!("{}{got}", Topology::current());
    if let Ok(expected) = std::env::var("NEARSIDE_EXPECT") {
        assert_eq!(got, expected);
    }
    assert!(homes.iter().any(|home| home == Home::current()));
    pin_to_node(current_node()).unwrap();
}

#[test]
fn a_pinned_thread_runs_where_it_asked_to() {
    for node in Topology::current().nodes() {
        for &cpu in node.cpus() {
            pin_to_cpu(cpu).unwrap();
            assert_eq!((getcpu(), current_node()), ((cpu, node.id()), node.id()));
            assert_eq!(Home::current().node(), node.nearest_memory());
        }
    }
    for node in Topology::current().nodes() {
        assert_eq!(pin_to_node(node.id()).is_ok(), !node.cpus().is_empty());
        if !node.cpus().is_empty() {
            assert_eq!((getcpu().1, current_node()), (node.id(), node.id()));
        }
    }
}

#[test]
fn the_current_cpu_and_node_follow_a_thread_that_is_moved() {
    // The script knows whether the C library registers rseq.
    let stale_calls = std::env::var("NEARSIDE_STALE_CALLS").map_or(63, |n| n.parse().unwrap());
    let mut cpus: Vec<_> = usable_cpus().collect();
    cpus.sort_unstable();
    assert_eq!(cpu_count(), cpus.len());
    cpus.retain(|&cpu| cpu < libc::CPU_SETSIZE as u32);
    for (position, cpu) in cpus.into_iter().enumerate() {
        // SAFETY: zero bytes are an empty set, the CPU fits it, and the kernel only reads it.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(cpu as usize, &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        }
        (0..stale_calls).for_each(|_| _ = current_cpu());
        assert_eq!((current_cpu(), current_node()), (position, getcpu().1));
    }
}

#[test]
fn a_page_has_no_node_until_it_is_written() {
    let mut buffer = Buffer::zeroed(1, Placement::Node(current_node())).unwrap();
    let node = buffer.homes().nodes().next();
    // Where the kernel cannot be asked, every address gets the only node.
    let nowhere = node_of_address(std::ptr::null::<u8>()).unwrap();
    assert_eq!(node_of_address(&buffer[0]).unwrap(), nowhere);
    buffer[0] = 1;
    assert_eq!(node_of_address(&buffer[0]).unwrap(), node);
    let nodes = Topology::current().nodes().iter();
    assert!(nowhere.is_none() || nodes.filter(|node| node.has_memory()).count() == 1);
}

/// Whether the mapping that holds `address` has asked for huge pages.
fn asks_for_huge_pages(address: *const u8) -> bool {
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let holds = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        Some((start?..end?).contains(&address.addr()))
    };
    let mut lines = maps.lines().skip_while(|line| holds(line) != Some(true));
    let flags = lines.find(|line| line.starts_with("VmFlags:")).unwrap();
    flags.contains(" hg")
}

const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

#[test]
fn only_large_buffers_ask_for_huge_pages() {
    let buffer = |len| Buffer::zeroed(len, Placement::Node(current_node())).unwrap();
    let (small, large) = (buffer(1 << 20), buffer(2 << 20));
    assert!(!asks_for_huge_pages(small.as_ptr()));
    assert_eq!(
        asks_for_huge_pages(large.as_ptr()),
        Path::new(HUGE_PAGES).exists()
    );
    assert_eq!(large.as_ptr().addr() % (2 << 20), 0);
}

#[test]
#[cfg(target_arch = "x86_64")] // Small pages have 4 KiB.
fn a_segment_asks_for_a_huge_page_while_it_is_nearly_full_or_its_class_is_large() {
    use std::alloc::Layout;

    use nearside_numa::raw;

    let setting = std::fs::read_to_string(HUGE_PAGES);
    let offered = setting.is_ok_and(|setting| !setting.contains("[never]"));
    let (layout, home) = (Layout::new::<[u8; 8192]>(), Home::current());
    let alloc = |count| Vec::from_iter((0..count).map(|_| raw::alloc(layout, home).unwrap()));
    let mut objects = alloc(300);
    let [first, second] = [0, 256].map(|nth| objects[nth].as_ptr());
    assert_eq!(
        [first, second].map(|at| asks_for_huge_pages(at)),
        [offered, false]
    );
    objects.extend(alloc(212));

    let free_and_trim = |range: std::ops::Range<usize>| {
        // SAFETY: they were allocated above with this layout, and the ranges do not overlap.
        let free = |&object| unsafe { raw::free(object, layout) };
        objects[range].iter().for_each(free);
        raw::trim();
    };
    free_and_trim(500..512);
    assert_eq!(asks_for_huge_pages(second), offered);
    free_and_trim(300..500);
    assert!(!asks_for_huge_pages(second));
    alloc(100);
    assert!(!asks_for_huge_pages(second));
    alloc(100);
    assert_eq!(asks_for_huge_pages(second), offered);

    // A segment holds 256. These end in the fourth, and then in the fifth.
    assert!(!asks_for_huge_pages(alloc(300)[299].as_ptr()));
    let last = alloc(256);
    assert_eq!(asks_for_huge_pages(last[255].as_ptr()), offered);

    // Few of the fifth's objects are free, but most of it has never been used.
    // SAFETY: it was allocated above with this layout.
    unsafe { raw::free(last[254], layout) };
    raw::trim();
    assert!(!asks_for_huge_pages(last[255].as_ptr()));
}
