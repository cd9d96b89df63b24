//! Slots in which readers say which frame they are in, so that they need not write the frame's
//! own line. The idea is that of the BRAVO lock (Dice and Kogan, USENIX ATC 2019).
//!
//! Slots belong to CPUs, not threads. A thread that has been moved, or whose slot is taken, costs
//! only speed: slots are claimed by compare-and-swap, and a reader without one is counted instead.

use std::cell::Cell;

use nearside_sync::atomic::{AtomicU32, Ordering, fence};
use nearside_sync::{CachePadded, unmodelled};

use super::{FrameId, keep_in_order};

/// Slots for each CPU. A frame can be announced in only one of them, so a writer reads just that.
const SLOTS: usize = if cfg!(loom) { 4 } else { 16 };
const MOST_CPUS: usize = 1024;

#[derive(Default)]
pub(super) struct Slot {
    /// The announced frame plus one, or 0.
    frame: AtomicU32,
    /// Written only by the slot's holder.
    hits: unmodelled::AtomicU64,
}

impl Slot {
    #[inline]
    pub(super) fn count_hit(&self) {
        bump(&self.hits);
    }

    #[inline]
    pub(super) fn withdraw(&self) {
        // ORDERING: Release pairs with the acquire in `Announcements::contains`: our use of the
        // frame comes before the writer's. It also passes `hits` to the next holder.
        self.frame.store(0, Ordering::Release);
    }
}

#[inline]
fn bump(counter: &unmodelled::AtomicU64) {
    counter.store(counter.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
}

/// One CPU's slots and counters.
#[derive(Default)]
pub(super) struct Local {
    slots: [Slot; SLOTS],
    hits: unmodelled::AtomicU64,
    rough_hits: unmodelled::AtomicU64,
}

impl Local {
    /// Announces a reader of `id`, unless the slot is taken. The caller must then check the
    /// frame's state with a `SeqCst` load.
    #[inline]
    pub(super) fn announce(&self, id: FrameId) -> Option<&Slot> {
        let slot = &self.slots[id as usize % SLOTS];
        // ORDERING: SeqCst, with the caller's load, pairs with the fence in `contains`: either
        // the writer sees this announcement or the reader sees `EXCLUSIVE`.
        slot.frame
            .compare_exchange(0, id + 1, Ordering::SeqCst, Ordering::Relaxed)
            .ok()?;
        keep_in_order();
        Some(slot)
    }

    #[inline]
    pub(super) fn count_hit(&self) {
        self.hits.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn count_hit_roughly(&self) {
        bump(&self.rough_hits);
    }
}

/// The slots of every CPU. Their number is a power of two.
pub(super) struct Announcements(Box<[CachePadded<Local>]>);

impl Announcements {
    pub(super) fn new() -> Self {
        static CPUS: unmodelled::OnceLock<usize> = unmodelled::OnceLock::new();
        let cpus = *CPUS.get_or_init(|| cpu::count().min(MOST_CPUS).next_power_of_two());
        Self((0..cpus).map(|_| CachePadded::default()).collect())
    }

    pub(super) fn cpus(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn local(&self) -> &Local {
        &self.0[recent_cpu() & (self.0.len() - 1)]
    }

    /// Whether a reader may be announced in `id`. The caller has set `EXCLUSIVE` on it.
    pub(super) fn contains(&self, id: FrameId) -> bool {
        // ORDERING: pairs with the compare-and-swap in `Local::announce` and the load after it.
        fence(Ordering::SeqCst);
        self.0.iter().any(|local| {
            // ORDERING: Acquire pairs with `Slot::withdraw`. A later holder's compare-and-swap
            // continues that release.
            local.slots[id as usize % SLOTS]
                .frame
                .load(Ordering::Acquire)
                == id + 1
        })
    }

    pub(super) fn hits(&self) -> u64 {
        self.0
            .iter()
            .flat_map(|local| {
                let slots = local.slots.iter().map(|slot| &slot.hits);
                slots.chain([&local.hits, &local.rough_hits])
            })
            .map(|hits| hits.load(Ordering::Relaxed))
            .sum()
    }
}

nearside_sync::thread_local! {
    /// The CPU that the thread was last seen on, times `USES`, plus the uses left of that answer.
    static RECENT_CPU: Cell<u32> = const { Cell::new(0) };
}

/// How often one answer is used. Asking is a system call on some platforms.
const USES: u32 = 64;

#[inline]
fn recent_cpu() -> usize {
    let recent = RECENT_CPU.try_with(|recent| {
        let next = match recent.get() {
            spent if spent % USES == 0 => cpu::current().wrapping_mul(USES) | (USES - 1),
            fresh => fresh - 1,
        };
        recent.set(next);
        next / USES
    });
    recent.unwrap_or(0) as usize
}

#[cfg(all(target_os = "linux", not(loom), not(miri)))]
mod cpu {
    /// Counts CPUs outside the process's affinity too, since their numbers leave gaps.
    pub(super) fn count() -> usize {
        // SAFETY: `sysconf` has no preconditions.
        let configured = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) };
        usize::try_from(configured).unwrap_or(1)
    }

    #[cold]
    pub(super) fn current() -> u32 {
        // SAFETY: `sched_getcpu` has no preconditions.
        u32::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0)
    }
}

/// Where a thread cannot ask for its CPU, threads are dealt over more places than there are CPUs.
/// A model has one place, so that its readers meet both free and taken slots.
#[cfg(not(all(target_os = "linux", not(loom), not(miri))))]
mod cpu {
    pub(super) fn count() -> usize {
        match std::thread::available_parallelism() {
            Ok(cpus) if !cfg!(loom) => 4 * cpus.get(),
            _ => 1,
        }
    }

    #[cold]
    pub(super) fn current() -> u32 {
        let thread = super::super::park::this_thread() as u64;
        (thread.wrapping_mul(crate::hash::GOLDEN) >> 48) as u32
    }
}
