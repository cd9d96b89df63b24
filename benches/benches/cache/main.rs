//! The cache's hit ratio, speed and memory, against quick_cache and moka.
//!
//! | Cell | Measures |
//! |---|---|
//! | `ratio/published` | Hit ratio on the published traces, if `NEARSIDE_TRACES` names their directory |
//! | `ratio/uniform` | Hit ratio with a uniform working set of 1.25 times the budget |
//! | `speed/hits` | Two threads, Zipf 0.99 over 100,000 keys that are all cached |
//! | `speed/loads` | The same with room for a tenth, loading on a miss |
//! | `speed/evictions` | One thread, every lookup a miss that evicts, at 10,000 to 1M entries |
//! | `temp-tables/memory`, `temp-tables/speed` | Room for 1,000 negative entries against no bound |

mod ratios;
mod speed;
mod temp_tables;

use std::path::PathBuf;

use clap::Parser;
use nearside_bench::rounds::Options;
use nearside_bench::trace::{self, Trace, embedded, public};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,

    /// A catalog trace to use in place of the embedded part of `temp-tables`
    #[arg(long, value_name = "FILE")]
    temp_tables: Option<PathBuf>,
}

fn run(
    Arguments {
        options,
        temp_tables,
    }: Arguments,
) -> Result<(), trace::Error> {
    let heading = |cell| {
        let is_selected = options.selects(cell);
        is_selected.then(|| println!("\n{cell}")).is_some()
    };
    if heading("ratio/published") {
        match public::directory() {
            Some(directory) => ratios::published(&directory)?,
            None => println!("skipped: {} is not set", public::DIRECTORY_VARIABLE),
        }
    }
    if heading("ratio/uniform") {
        ratios::uniform();
    }
    if heading("speed/hits") {
        speed::hits(&options);
    }
    if heading("speed/loads") {
        speed::loads(&options);
    }
    if heading("speed/evictions") {
        speed::evictions(&options);
    }
    let trace = || match &temp_tables {
        Some(path) => Trace::open(path, None),
        None => {
            let embedded = embedded::TRACES.iter().find(|it| it.name == "temp-tables");
            Ok(embedded.expect("it is embedded").load())
        }
    };
    if heading("temp-tables/memory") {
        temp_tables::memory(&trace()?);
    }
    if heading("temp-tables/speed") {
        temp_tables::speed(&trace()?, &options);
    }
    Ok(())
}

fn main() {
    if let Err(error) = run(Arguments::parse()) {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}
