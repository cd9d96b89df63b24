//! What a builder has chosen.

use std::io;
use std::time::Duration;

use nearside_numa::Placement;

pub(crate) type Hook = Box<dyn Fn(u64, u64) -> io::Result<()> + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) frames: usize,
    pub(crate) page_size: usize,
    pub(crate) placement: Placement,
    pub(crate) local_frames: bool,
    pub(crate) before_write: Option<Hook>,
    pub(crate) frame_timeout: Duration,
    pub(crate) guard_timeout: Duration,
    /// Only tests and models choose this.
    pub(crate) shards: Option<usize>,
}
