//! The object heap against the system allocator, and the cost of asking for the current node.

mod heap;
mod node;

use nearside_bench::rounds::Options;

fn main() {
    let options = Options::from_args();
    // This comes first, because it times a short cut that made-up topologies switch off.
    node::run(&options);
    heap::run(&options);
}
