//! An asymmetric fence: nearly free for readers, and expensive for whoever reclaims.
//!
//! A [`light`] fence and a [`heavy`] one order like two `fence(SeqCst)`. With `membarrier`, the
//! heavy side has the kernel run a full fence on every core that is running one of our threads,
//! so the light side only has to restrain the compiler. Without it, readers use a real fence.
//!
//! The choice is made once, before the first guard opens, and never changes: a reader that is
//! already inside a guard could not be told to fence. So if the call fails later, [`heavy`]
//! reports that, and its callers free nothing.
//!
//! Loom cannot see `membarrier`, so models get a stand-in that orders a light fence with a heavy
//! one and with nothing else. Models: `rcu_engine`, and `rcu_fences` for the fallback.

mod choice;

#[cfg(not(loom))]
use nearside_sync::atomic::compiler_fence;
use nearside_sync::atomic::{Ordering, fence};
// The choice outlives a model's execution, which loom's atomics cannot.
use nearside_sync::unmodelled::AtomicU8;

use self::choice::Choice;
#[cfg(loom)]
use self::sys::compiler_fence;

/// Whether to use `membarrier`. Whoever finds that it is in use follows its registration.
static MEMBARRIER: Choice = Choice(AtomicU8::new(choice::OPEN));

/// Whether guards rely on Linux's `membarrier` system call. If not, each costs a full fence.
///
/// This makes the choice if it is still open. See [`use_fences`].
pub fn uses_membarrier() -> bool {
    MEMBARRIER.get_or_make(|| !cfg!(nearside_seize) && !switched_off() && sys::register())
}

fn switched_off() -> bool {
    std::env::var("NEARSIDE_MEMBARRIER").is_ok_and(|value| {
        ["off", "0", "false", "no"].contains(&value.trim().to_ascii_lowercase().as_str())
    })
}

/// Makes this process use ordinary fences and never call `membarrier`.
///
/// That is already the fallback where the call is missing or refused at first use. Ask for it
/// if the program will install a seccomp filter later, or has cores that must not be
/// interrupted. Setting `NEARSIDE_MEMBARRIER=off` in the environment does the same.
///
/// Under `--cfg nearside_seize` neither has any say over seize, which calls `membarrier` if any
/// crate in the build turns on its `fast-barrier` feature, and panics if the call then fails.
///
/// # Errors
///
/// Fails if `membarrier` is in use already. Call this before any other use of nearside.
pub fn use_fences() -> Result<(), UseFencesError> {
    match MEMBARRIER.get_or_make(|| false) {
        false => Ok(()),
        true => Err(UseFencesError),
    }
}

/// The error of [`use_fences`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("membarrier is already in use; call use_fences before any other use of nearside")]
#[non_exhaustive]
pub struct UseFencesError;

/// Whether [`light`] is all that a reader needs. If not, it adds a `fence(SeqCst)`.
pub(crate) fn light_suffices() -> bool {
    uses_membarrier()
}

/// The reader's side.
#[inline(always)]
pub(crate) fn light() {
    // ORDERING: pairs with `heavy`. Either the reclaimer sees what the reader stored before
    // this point, or the reader sees what was unlinked before the heavy fence.
    compiler_fence(Ordering::SeqCst);
}

/// The reclaimer's side. After an error, readers have not been fenced.
pub(crate) fn heavy() -> std::io::Result<()> {
    #[cfg(nearside_lines)]
    if let Some(model) = nearside_sync::lines::observer() {
        model.fence_all_cpus();
    }
    if uses_membarrier() {
        // The kernel puts a full fence before and after its work on the calling core too.
        sys::fence_all_cores()
    } else {
        // ORDERING: pairs with the reader's fence; see `light`.
        fence(Ordering::SeqCst);
        Ok(())
    }
}

/// Both sides of the fence, for a structure that has announcements of its own to scan. It
/// carries the process's choice, so that the light side reads no global.
#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    light_suffices: bool,
}

impl Barrier {
    /// The barrier of this process. This makes the choice if it is still open.
    pub fn chosen() -> Self {
        Self {
            light_suffices: light_suffices(),
        }
    }

    /// The announcer's side. Either a scan after [`heavy`](Self::heavy) sees what was stored
    /// before this, or the caller sees all that the scanner had seen or stored before its fence.
    #[inline(always)]
    pub fn light(self) {
        if self.light_suffices {
            light();
        } else {
            // ORDERING: pairs with `heavy`, in place of the light fence.
            fence(Ordering::SeqCst);
        }
    }

    /// The scanner's side.
    ///
    /// # Errors
    ///
    /// Fails if the kernel refuses. A scan then proves nothing.
    pub fn heavy(self) -> std::io::Result<()> {
        heavy()
    }
}

#[cfg(all(target_os = "linux", not(loom)))]
mod sys {
    use std::io;

    const PRIVATE_EXPEDITED: libc::c_int = 1 << 3;
    const REGISTER_PRIVATE_EXPEDITED: libc::c_int = 1 << 4;

    fn membarrier(command: libc::c_int) -> io::Result<()> {
        // SAFETY: the call takes three integers and touches none of our memory.
        match unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Also tries the fence itself, since a filter may allow one command and refuse the other.
    pub(super) fn register() -> bool {
        membarrier(REGISTER_PRIVATE_EXPEDITED).is_ok() && fence_all_cores().is_ok()
    }

    pub(super) fn fence_all_cores() -> io::Result<()> {
        membarrier(PRIVATE_EXPEDITED)
    }
}

#[cfg(loom)]
mod sys {
    use nearside_sync::atomic::Ordering;

    use crate::domain::domain;

    pub(super) fn register() -> bool {
        true
    }

    pub(super) fn fence_all_cores() -> std::io::Result<()> {
        domain().membarrier.heavy();
        Ok(())
    }

    /// A point at which the kernel's fence finds the thread's accesses in their written order.
    pub(super) fn compiler_fence(_: Ordering) {
        domain().membarrier.light(Ordering::AcqRel);
    }
}

#[cfg(not(any(target_os = "linux", loom)))]
mod sys {
    pub(super) fn register() -> bool {
        fence_all_cores().is_ok()
    }

    pub(super) fn fence_all_cores() -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
