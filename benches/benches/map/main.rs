//! `HashMap` and `WordMap` against papaya, dashmap and scc: `cargo bench --bench map`.
//!
//! Name cells to run only those, as in `-- grid/100k memory`.

mod footprint;
mod grid;
mod workloads;

use nearside_bench::rounds::Options;

const THREADS: usize = 2;

fn main() {
    let options = Options::from_args();
    // These come first, while the heap has no free memory to hide growth in.
    footprint::run(&options);
    grid::run(&options);
    workloads::run(&options);
}
