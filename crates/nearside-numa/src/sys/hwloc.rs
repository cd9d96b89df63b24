//! Loading hwloc's view of the machine, and through it finding and pinning threads.

use std::error::Error;

use hwlocality::topology::builder::BuildFlags;
use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::unmodelled::AtomicU64;

type AnyError = Box<dyn Error + Send + Sync>;

/// A process's id in the high half, and in the low half how many of its threads are inside hwloc.
static CALLERS: AtomicU64 = AtomicU64::new(0);

/// Counts a thread that may hold hwloc's lock, which `fork` would leave held in the child.
struct Caller;

impl Caller {
    fn enter() -> Result<Self, AnyError> {
        let process = u64::from(std::process::id());
        let add = |callers: u64| match callers as u32 {
            0 => Some(process << 32 | 1),
            _ => (callers >> 32 == process).then_some(callers + 1),
        };
        // ORDERING: Acquire here and the Release in `drop` keep hwloc's locking between the two.
        // UNMODELLED: no model calls hwloc.
        let entered = CALLERS.fetch_update(Acquire, Relaxed, add);
        entered
            .map(|_| Self)
            .map_err(|_| "the process was forked while hwloc was in use".into())
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // ORDERING: Release pairs with the Acquire in `enter`.
        // UNMODELLED: no model calls hwloc.
        CALLERS.fetch_sub(1, Release);
    }
}

/// Keeps the nodes that have no memory or lie outside the cpuset, which hwloc would leave out.
fn load() -> Result<hwlocality::Topology, AnyError> {
    let flags = BuildFlags::INCLUDE_DISALLOWED | BuildFlags::DONT_CHANGE_BINDING;
    Ok(hwlocality::Topology::builder().with_flags(flags)?.build()?)
}

/// Lends `look` a fresh view of the machine.
pub fn inspect<R>(look: impl FnOnce(&hwlocality::Topology) -> R) -> Result<R, AnyError> {
    let _caller = Caller::enter()?;
    let machine = load()?;
    Ok(look(&machine))
}

/// For systems other than Linux.
#[cfg(any(not(target_os = "linux"), nearside_portable))]
pub mod threads {
    use std::io;

    use hwlocality::cpu::binding::CpuBindingFlags;
    use hwlocality::cpu::cpuset::CpuSet;
    use nearside_sync::unmodelled::OnceBox;

    fn machine() -> Option<&'static hwlocality::Topology> {
        static MACHINE: OnceBox<Option<hwlocality::Topology>> = OnceBox::new();
        let machine = MACHINE.get().or_else(|| {
            let _caller = super::Caller::enter().ok()?;
            Some(MACHINE.get_or_init(|| super::load().ok()))
        });
        machine?.as_ref()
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
}
