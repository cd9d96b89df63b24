//! Parts of four PostgreSQL catalog traces, compiled into the program.
//!
//! `traces/README.md` says where they come from and how they were cut.

use super::{Format, Trace};

/// A compressed trace inside the program.
#[derive(Clone, Copy, Debug)]
pub struct EmbeddedTrace {
    /// Its name.
    pub name: &'static str,
    /// What the server was doing.
    pub workload: &'static str,
    compressed: &'static [u8],
}

impl EmbeddedTrace {
    /// Decompresses and parses it.
    pub fn load(&self) -> Trace {
        let trace = Trace::read(self.name, self.compressed, Some(&Format::Catalog.into()));
        Trace {
            description: format!("PostgreSQL, {}", self.workload),
            ..trace.expect("the embedded traces are well formed")
        }
    }
}

macro_rules! embed {
    ($name:literal, $workload:literal) => {
        EmbeddedTrace {
            name: $name,
            workload: $workload,
            compressed: include_bytes!(concat!("../../traces/", $name, ".trace.zst")),
        }
    };
}

/// A few hot keys, and no invalidations.
pub const PGBENCH_SELECT: EmbeddedTrace = embed!("pgbench-select", "read-only pgbench");
/// About three keys for each of 10,000 tables, and no invalidations.
pub const MANY_TABLES: EmbeddedTrace = embed!("many-tables", "selects from 10,000 tables");
/// Mostly invalidations, and negative answers that are never asked for again.
pub const TEMP_TABLES: EmbeddedTrace = embed!("temp-tables", "short-lived temporary tables");

/// All four.
pub const TRACES: [EmbeddedTrace; 4] = [
    PGBENCH_SELECT,
    MANY_TABLES,
    TEMP_TABLES,
    embed!("regress", "the regression suite"),
];
