//! The operating system's part: pages, memory policies and affinity.
//!
//! `--cfg nearside_portable` selects the code for other systems on Linux, to test it there.

#[cfg(feature = "hwloc")]
pub(crate) mod hwloc;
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

/// The largest page that a kernel for this architecture may have.
pub(crate) const LARGEST_PAGE: usize = match cfg!(any(target_arch = "x86_64", target_arch = "x86"))
{
    true => 4 << 10,
    false => 64 << 10,
};
