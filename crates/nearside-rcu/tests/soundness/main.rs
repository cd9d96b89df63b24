//! Odd types, forgotten guards and `Ref`s, and an allocator that re-enters. What must not compile is
//! in `src/compile_fail.rs`.

// Seize does not expect to be entered from its own allocations.
#[cfg(not(nearside_seize))]
mod allocator;
#[path = "../common/mod.rs"]
mod common;
mod forgetting;
mod types;

use nearside_numa::{Entered, Topology};

fn enter(nodes: u32) -> Entered {
    let machine = (0..nodes).fold(Topology::builder(), |machine, id| machine.node(id, [id]));
    machine.build().unwrap().enter(0).unwrap()
}
