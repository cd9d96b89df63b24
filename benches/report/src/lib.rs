//! The results of a run, as text, JSON and a self-contained page.
//!
//! A [`Report`] is a list of [`Section`]s. Each is one table of typed values, from which its
//! [`Chart`]s are drawn, so its forms cannot disagree. [`Output`] has the `--json`,
//! `--html` and `--svg` options, and writes the files.
//!
//! ```
//! use nearside_report::{Chart, Report, Section, Unit, Value};
//!
//! let mut maps = Section::new("maps", "Lookups")
//!     .column("map", "map", Unit::Text)
//!     .column("threads", "threads", Unit::Count)
//!     .column("rate", "lookups", Unit::Rate)
//!     .chart(Chart::lines("threads", "rate", "map").log_x())
//!     .note("Uniform keys.");
//! maps.row([Value::from("nearside"), 2.into(), 312e6.into()]);
//!
//! let mut report = Report::new("Scaling");
//! report.sections.push(maps);
//! assert!(report.to_string().contains("nearside        2  312 M/s"));
//! assert!(report.to_html().contains("<svg"));
//! ```
//!
//! This crate serves nearside's own tools. It is not part of nearside's stable API, but the JSON
//! that it writes is.

#![forbid(unsafe_code)]

mod chart;
mod html;
mod json;
mod machine;
mod output;
mod plot;
mod section;
mod svg;
pub mod table;
mod text;
mod value;

use std::time::SystemTime;

pub use chart::Chart;
pub use output::{Output, OutputError};
pub use section::Section;
pub use value::{Unit, Value};

use machine::Machine;

/// Everything that one run found. It prints as plain tables.
#[derive(Clone, Debug)]
pub struct Report {
    /// The tables, in the order in which they are shown.
    pub sections: Vec<Section>,
    /// How many of them give the verdict. The page has these before its notes and its contents.
    pub verdicts: usize,
    /// What a reader must know about the whole run.
    pub notes: Vec<String>,
    /// Why results are missing, if the run is still going or was cut short.
    pub unfinished: Option<String>,
    title: String,
    arguments: Vec<String>,
    started: String,
    machine: Machine,
}

impl Report {
    /// An empty report of this process's run. Make it before pinning the calling thread, since it
    /// describes the machine as that thread sees it.
    pub fn new(title: impl Into<String>) -> Self {
        let arguments = std::env::args_os().skip(1);
        Self {
            sections: Vec::new(),
            verdicts: 0,
            notes: Vec::new(),
            unfinished: None,
            title: title.into(),
            arguments: arguments.map(|word| word.display().to_string()).collect(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            machine: Machine::detect(),
        }
    }
}
