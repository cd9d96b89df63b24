//! Finding and pinning threads through hwloc, on systems other than Linux.

use std::io;

use hwlocality::cpu::binding::CpuBindingFlags;
use hwlocality::cpu::cpuset::CpuSet;
use nearside_sync::unmodelled::OnceLock;

fn machine() -> Option<&'static hwlocality::Topology> {
    static MACHINE: OnceLock<Option<hwlocality::Topology>> = OnceLock::new();
    let load = || crate::topology::hwloc::load().ok();
    MACHINE.get_or_init(load).as_ref()
}

pub fn current_cpu() -> Option<u32> {
    let cpus = machine()?.last_cpu_location(CpuBindingFlags::THREAD).ok()?;
    usize::from(cpus.first_set()?).try_into().ok()
}

pub fn set_affinity(cpus: &[u32]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu as usize));
    let machine = machine().ok_or(io::ErrorKind::Unsupported)?;
    let bound = machine.bind_cpu(&set, CpuBindingFlags::THREAD);
    bound.map_err(io::Error::other)
}
