//! The published traces, and the 20 cache sizes at which hit ratios are compared on them.
//!
//! The files are not part of this repository. The user names the directory that holds them,
//! usually in the environment variable [`DIRECTORY_VARIABLE`].
//!
//! ```no_run
//! use nearside_bench::trace::public;
//!
//! let directory = public::directory().expect("set NEARSIDE_TRACES");
//! for trace in public::TRACES {
//!     let keys = trace.load(&directory)?;
//!     for size in trace.sizes {
//!         println!("{}: {} lookups, {size} entries", trace.name, keys.len());
//!     }
//! }
//! # Ok::<(), nearside_bench::trace::Error>(())
//! ```

use std::path::{Path, PathBuf};

use super::{Error, Trace};

/// The environment variable that names the directory of published traces.
pub const DIRECTORY_VARIABLE: &str = "NEARSIDE_TRACES";

/// The directory that [`DIRECTORY_VARIABLE`] names, if it is set.
pub fn directory() -> Option<PathBuf> {
    std::env::var_os(DIRECTORY_VARIABLE).map(PathBuf::from)
}

/// A published trace.
#[derive(Clone, Copy, Debug)]
pub struct PublicTrace {
    /// Its short name.
    pub name: &'static str,
    /// Its file's name.
    pub file: &'static str,
    /// The cache sizes to measure, in entries.
    pub sizes: &'static [usize],
}

impl PublicTrace {
    const fn new(name: &'static str, file: &'static str, sizes: &'static [usize]) -> Self {
        Self { name, file, sizes }
    }

    /// Reads the key of each lookup from this trace's file in `directory`.
    pub fn load(&self, directory: &Path) -> Result<Vec<u64>, Error> {
        Ok(Trace::open(directory.join(self.file), None)?
            .keys()
            .collect())
    }
}

/// The traces.
///
/// - `OLTP` and `P3`: Megiddo and Modha, "ARC: A Self-Tuning, Low Overhead Replacement Cache",
///   FAST 2003.
/// - `orm-busy` (its first 1.5 million lookups) and `web07`: headissue GmbH, Jens Wilke, CC BY 4.0.
/// - The rest: the LIRS authors' traces, as distributed with Caffeine.
pub const TRACES: [PublicTrace; 9] = [
    PublicTrace::new("OLTP", "OLTP.lis.zst", &[1_000, 5_000, 15_000]),
    PublicTrace::new("P3", "P3.lis.zst", &[32_768, 131_072]),
    PublicTrace::new("orm-busy", "orm-busy.keys.gz", &[625, 2_500, 10_000]),
    PublicTrace::new("web07", "web07.keys.gz", &[300, 3_000]),
    PublicTrace::new("gli", "gli.keys.gz", &[500, 1_000]),
    PublicTrace::new("loop", "loop.keys.gz", &[500, 900]),
    PublicTrace::new("multi2", "multi2.keys.gz", &[600, 3_000]),
    PublicTrace::new("sprite", "sprite.keys.gz", &[200, 800]),
    PublicTrace::new("2_pools", "2_pools.keys.gz", &[200, 1_000]),
];
