//! Finding the current node, and mapping placed memory.

use std::hint::black_box;

use nearside_numa::{Buffer, PerNode, Placement, current_node};

use crate::{Group, time};

pub fn run(group: &mut Group) {
    time(group, "current_node", current_node);
    let values = PerNode::new(|_| 0u64);
    time(group, "PerNode/local", || *black_box(&values).local());
    time(group, "Buffer/zeroed-1MiB", || {
        Buffer::zeroed(1 << 20, Placement::Interleaved).unwrap()
    });
}
