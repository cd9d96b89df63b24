//! The fence between those who fill slots and whoever scans them.
//!
//! A light side and a heavy side order like two `fence(SeqCst)`. Where `nearside-rcu` has settled
//! on `membarrier`, and so has registered the process for it, the heavy side fences every core and
//! the light side costs nothing. Elsewhere, and under loom, both are real fences.

use nearside_sync::atomic::{Ordering, compiler_fence, fence};

#[derive(Clone, Copy)]
pub(crate) struct Barrier {
    asymmetric: bool,
}

impl Barrier {
    pub(super) fn new() -> Self {
        Self {
            asymmetric: nearside_rcu::uses_membarrier(),
        }
    }

    #[inline(always)]
    pub(crate) fn light(self) {
        // ORDERING: pairs with `heavy`. Either the scan sees what we stored before this point,
        // or we see everything that the scanner had seen or stored before its fence.
        if self.asymmetric {
            compiler_fence(Ordering::SeqCst);
        } else {
            fence(Ordering::SeqCst);
        }
    }

    /// Returns false if the kernel refused. A scan then proves nothing.
    #[must_use]
    pub(crate) fn heavy(self) -> bool {
        if self.asymmetric {
            return fence_all_cores();
        }
        // ORDERING: pairs with the fence in `light`.
        fence(Ordering::SeqCst);
        true
    }
}

#[cfg(target_os = "linux")]
fn fence_all_cores() -> bool {
    const PRIVATE_EXPEDITED: libc::c_int = 1 << 3;
    // SAFETY: the call takes three integers and touches none of our memory.
    unsafe { libc::syscall(libc::SYS_membarrier, PRIVATE_EXPEDITED, 0, 0) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn fence_all_cores() -> bool {
    false
}
