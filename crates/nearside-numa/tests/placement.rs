//! Asks the kernel where memory really is.
//!
//! These hold on any machine, and prove something on one with several nodes. There
//! `scripts/guest-tests` also checks that each of them fails when binding is switched off.

#![cfg(all(target_os = "linux", not(any(nearside_sanitize, nearside_portable))))]

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ptr::NonNull;

use nearside_numa::raw::{self, Region};
use nearside_numa::{
    Buffer, Homes, PerNode, Placement, Topology, current_node, node_of_address, pin_to_node,
};

const ENTRY: Layout = Layout::new::<[u64; 2]>();

/// Keeps the thread on one node, so that first touch alone would put everything there.
fn stay_put() {
    pin_to_node(current_node()).unwrap();
}

/// Checks that the addresses are shared evenly, within a fifth, among `homes` alone, or that 99%
/// are on the only one.
#[track_caller]
fn assert_on(homes: Homes, what: &str, addresses: impl IntoIterator<Item = *const u8>) {
    let mut counts = BTreeMap::new();
    for address in addresses {
        let node = node_of_address(address)
            .unwrap()
            .expect("the page is in memory");
        *counts.entry(node).or_insert(0.0) += 1.0;
    }
    let total: f64 = counts.values().sum();
    counts.values_mut().for_each(|count| *count /= total);
    println!("{what} for {homes:?}: {counts:.3?}");
    let fair = 1.0 / homes.nodes().len() as f64;
    let slack = if fair == 1.0 { 0.01 } else { fair / 5.0 };
    for node in homes.nodes() {
        assert!((counts.get(&node).unwrap_or(&0.0) - fair).abs() <= slack);
    }
}

fn each_placement() -> impl Iterator<Item = Placement> {
    let nodes = Topology::current().nodes().iter();
    nodes
        .map(|node| Placement::Node(node.id()))
        .chain([Placement::Interleaved])
}

/// Objects that have been written, and are freed on drop.
struct Objects(Vec<NonNull<u8>>, Layout);

impl Objects {
    fn new(layout: Layout, count: usize, homes: Homes) -> Self {
        let new = |nth: u64| {
            let home = homes.of_hash(nth.wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let object = raw::alloc(layout, home).unwrap();
            // SAFETY: the object is ours, and has at least one byte.
            unsafe { object.write(1) };
            object
        };
        Self((0..count as u64).map(new).collect(), layout)
    }

    fn sample(&self) -> impl Iterator<Item = *const u8> {
        let objects = self.0.iter().step_by((self.0.len() / 2000) | 1);
        objects.map(|object| object.as_ptr().cast_const())
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // SAFETY: `new` allocated each with this layout, and this is their last use.
        let free = |&object| unsafe { raw::free(object, self.1) };
        self.0.iter().for_each(free);
    }
}

fn each_node_with_memory() -> impl Iterator<Item = Homes> {
    let nodes = Topology::current().nodes().iter();
    let with_memory = nodes.filter(|node| node.has_memory());
    with_memory.map(|node| Homes::resolve(Placement::Node(node.id())).unwrap())
}

#[test]
fn entries_are_where_they_were_asked_for() {
    stay_put();
    for homes in each_placement().map(|it| Homes::resolve(it).unwrap()) {
        assert_on(
            homes,
            "entries",
            Objects::new(ENTRY, 200_000, homes).sample(),
        );
    }
}

#[test]
fn reused_and_trimmed_memory_stays_on_its_node() {
    stay_put();
    let layout = Layout::new::<[u64; 5]>();
    for trim in [false, true, false] {
        // One thread frees the objects of all nodes, mixed.
        drop(Objects::new(layout, 8000, Homes::default()));
        if trim {
            raw::trim();
        }
        for homes in each_node_with_memory() {
            assert_on(homes, "reused", Objects::new(layout, 2000, homes).sample());
        }
    }
}

#[test]
fn tables_are_where_they_were_asked_for() {
    stay_put();
    for homes in each_node_with_memory() {
        for power in [7, 12, 16, 19, 22] {
            let layout = Layout::from_size_align((1 << power) + 128, 128).unwrap();
            assert_on(homes, "tables", Objects::new(layout, 3, homes).sample());
        }
    }
}

#[test]
fn buffers_and_regions_are_where_they_were_asked_for() {
    stay_put();
    for placement in each_placement() {
        let homes = Homes::resolve(placement).unwrap();
        // The larger is just enough for huge pages.
        for len in [1 << 20, 16 << 20].map(|each| each * homes.nodes().len()) {
            let mut buffer = Buffer::zeroed(len, placement).unwrap();
            let written = buffer.iter_mut().step_by(17 * 4096).map(|byte| {
                *byte = 1;
                &raw const *byte
            });
            assert_on(homes, "buffer", written);
        }
        let len = 1 << 22;
        let region = Region::zeroed(Layout::array::<u8>(len).unwrap(), homes).unwrap();
        // SAFETY: the region is ours and has this many bytes.
        let bytes = unsafe { NonNull::slice_from_raw_parts(region.as_ptr(), len).as_mut() };
        bytes.fill(1);
        assert_on(homes, "region", bytes.chunks(4096).map(<[u8]>::as_ptr));
    }
}

#[test]
fn a_pinned_thread_finds_its_value_on_the_nearest_memory() {
    stay_put();
    let values = PerNode::new(|node| node);
    let nodes = Topology::current().nodes().iter();
    for node in nodes.filter(|node| !node.cpus().is_empty()) {
        pin_to_node(node.id()).unwrap();
        assert_eq!(*values.local(), node.nearest_memory());
        assert_eq!(
            node_of_address(values.local()).unwrap(),
            Some(node.nearest_memory())
        );
    }
}
