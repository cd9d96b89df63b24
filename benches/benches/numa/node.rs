//! What one call costs on the read path.

use std::hint::black_box;

use nearside_bench::rounds::{Options, Race};
use nearside_bench::table::Table;
use nearside_numa::{PerNode, Topology, current_node, raw};

pub fn run(options: &Options) {
    let mut report = Table::new(["call", "ns"]);
    let mut time = |cell: &str, add: &dyn Fn(&mut Race<'_>)| {
        if options.selects(cell) {
            let mut race = Race::new(1, options);
            add(&mut race);
            let nanos = 1e9 / race.run().rate("call");
            report.row([cell.to_owned(), format!("{nanos:.2}")]);
        }
    };
    let current = |race: &mut Race<'_>| {
        race.add("call", |_| || _ = black_box(current_node()));
    };
    time("node/current_node", &current);
    time("node/per_node_local", &|race| {
        race.add("call", |_| {
            let values = PerNode::new(|_| 0u64);
            move || _ = black_box(black_box(&values).local())
        });
    });
    // Once any thread has entered a made-up topology, the short cut for one node is off, and the
    // other threads take the path of a machine with several.
    let made_up = Topology::builder().node(0, [0]).build().unwrap();
    drop(made_up.enter(0).unwrap());
    time("node/current_node/several-nodes", &current);
    time("heap/trim/nothing-freed", &|race| {
        race.add("call", |_| raw::trim);
    });
    report.print();
}
