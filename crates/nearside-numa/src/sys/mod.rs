//! The operating system's part: pages, memory policies and affinity.
//!
//! `--cfg nearside_portable` selects the code for other systems on Linux, to test it there.

#[cfg(all(feature = "hwloc", any(not(target_os = "linux"), nearside_portable)))]
mod hwloc;
#[cfg(all(target_os = "linux", not(nearside_portable)))]
#[path = "linux.rs"]
mod imp;
#[cfg(not(all(target_os = "linux", not(nearside_portable))))]
#[path = "portable.rs"]
mod imp;
mod rseq;

pub(crate) use imp::*;
pub(crate) use rseq::CpuWord;

/// The size of a transparent huge page, where the small ones have 4 KiB.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Which nodes a mapping's pages come from. Both fall back to other nodes when these are full.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(any(not(target_os = "linux"), nearside_portable), allow(dead_code))]
pub(crate) enum Policy<'a> {
    Prefer(u32),
    Interleave(&'a [u32]),
}
