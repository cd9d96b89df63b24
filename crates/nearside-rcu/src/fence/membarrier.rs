//! The system call, and whether it may be used.
//!
//! Loom cannot see `membarrier`, so models get a stand-in that orders a light fence with a barrier
//! and with nothing else.

use nearside_sync::Switch;
use nearside_sync::atomic::Ordering::Relaxed;
// These outlive a model's execution, which loom's atomics cannot.
use nearside_sync::unmodelled::{AtomicBool, AtomicU8};

const UNDECIDED: u8 = 0;
const USABLE: u8 = 1;
/// This one is final.
const UNUSABLE: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(UNDECIDED);
static HAS_BEEN_RUN: AtomicBool = AtomicBool::new(false);

/// Whether readers of rarely written containers rely on Linux's `membarrier` system call. If not,
/// each read costs a fence.
///
/// It becomes false for good after [`use_fences`](crate::use_fences), and if the kernel refuses a call.
pub fn uses_membarrier() -> bool {
    static SWITCH: Switch = Switch::new("NEARSIDE_MEMBARRIER");
    if STATE.load(Relaxed) == UNDECIDED {
        let is_usable = !cfg!(nearside_seize) && SWITCH.is_on() && sys::is_supported();
        let state = if is_usable { USABLE } else { UNUSABLE };
        STATE.fetch_max(state, Relaxed);
    }
    STATE.load(Relaxed) == USABLE
}

/// Rules out further calls, and tells whether a barrier has been run.
pub(super) fn forbid() -> bool {
    STATE.store(UNUSABLE, Relaxed);
    HAS_BEEN_RUN.load(Relaxed)
}

/// The reader's side of the asymmetric fence.
#[inline(always)]
pub(crate) fn light() {
    #[cfg(loom)]
    sys::light();
    // ORDERING: pairs with `run`. Either the writer sees what the reader stored before this point,
    // or the reader sees what was unlinked before the barrier.
    // UNMODELLED: loom has no compiler to restrain, and runs the stand-in above.
    #[cfg(not(loom))]
    nearside_sync::atomic::compiler_fence(nearside_sync::atomic::Ordering::SeqCst);
}

/// Registers the process if this is its first barrier. That takes some milliseconds once it has
/// threads, so it is left to a writer, and is not counted as the barrier's own time.
pub(super) fn prepare() {
    if uses_membarrier() && !HAS_BEEN_RUN.load(Relaxed) {
        sys::register();
        HAS_BEEN_RUN.store(true, Relaxed);
    }
}

/// Runs a barrier. After `false`, no reader has been fenced, and no later call will be made.
pub(super) fn run() -> bool {
    if !uses_membarrier() {
        return false;
    }
    #[cfg(nearside_lines)]
    if let Some(model) = nearside_sync::lines::observer() {
        model.fence_all_cpus();
    }
    // Under gVisor, the child of a `fork` has to register again.
    let has_run = sys::fence_all_cores() || sys::register() && sys::fence_all_cores();
    if !has_run {
        forbid();
    }
    has_run
}

#[cfg(all(target_os = "linux", not(loom)))]
mod sys {
    const QUERY: libc::c_int = 0;
    const PRIVATE_EXPEDITED: libc::c_int = 1 << 3;
    const REGISTER_PRIVATE_EXPEDITED: libc::c_int = 1 << 4;

    fn membarrier(command: libc::c_int) -> libc::c_long {
        // SAFETY: the call takes three integers and touches none of our memory.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
    }

    pub(super) fn is_supported() -> bool {
        let commands = membarrier(QUERY);
        commands > 0 && commands & libc::c_long::from(PRIVATE_EXPEDITED) != 0
    }

    pub(super) fn register() -> bool {
        membarrier(REGISTER_PRIVATE_EXPEDITED) == 0
    }

    /// The kernel also fences the calling core, before and after its work.
    pub(super) fn fence_all_cores() -> bool {
        membarrier(PRIVATE_EXPEDITED) == 0
    }
}

#[cfg(loom)]
mod sys {
    use nearside_sync::atomic::Ordering::AcqRel;
    use nearside_sync::modelled::AsymmetricFence;

    nearside_sync::global! { static FENCE: AsymmetricFence = AsymmetricFence::default(); }

    pub(super) fn is_supported() -> bool {
        true
    }

    pub(super) fn register() -> bool {
        true
    }

    pub(super) fn fence_all_cores() -> bool {
        FENCE.heavy();
        true
    }

    /// A point at which the kernel's fence finds the thread's accesses in their written order.
    pub(super) fn light() {
        FENCE.light(AcqRel);
    }

    pub(in crate::fence) fn make_statics() {
        _ = &*FENCE;
    }
}

#[cfg(loom)]
pub(super) use sys::make_statics;

#[cfg(not(any(target_os = "linux", loom)))]
mod sys {
    pub(super) fn is_supported() -> bool {
        false
    }

    pub(super) fn register() -> bool {
        false
    }

    pub(super) fn fence_all_cores() -> bool {
        false
    }
}
