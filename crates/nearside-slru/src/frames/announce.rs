//! Slots in which readers say which frame they are in, so that they need not write the frame's
//! own line. The idea is that of the BRAVO lock (Dice and Kogan, USENIX ATC 2019).
//!
//! Slots belong to CPUs, not threads. A thread that has been moved, or whose slot is taken, costs
//! only speed: slots are claimed by compare-and-swap, and a reader without one is counted instead.

use std::cell::Cell;

use nearside_sync::atomic::{AtomicUsize, Ordering, fence};
use nearside_sync::{CachePadded, unmodelled};

use super::FrameId;

/// Slots for each CPU. A frame can be announced in only one of them, so a writer reads just that.
const SLOTS: usize = if cfg!(loom) { 4 } else { 16 };
const MOST_CPUS: usize = 1024;
/// Asking for the CPU is a system call on some platforms, so it is not done for every hit.
const HITS_BETWEEN_CHECKS: u64 = 128;

#[derive(Default)]
pub(super) struct Slot {
    /// The announced frame plus one, or 0.
    frame: AtomicUsize,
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

/// Counts a hit, and now and then checks that the thread is still on the CPU whose counter it is.
#[inline]
fn bump(counter: &unmodelled::AtomicU64) {
    let hits = counter.load(Ordering::Relaxed) + 1;
    counter.store(hits, Ordering::Relaxed);
    if hits.is_multiple_of(HITS_BETWEEN_CHECKS) {
        check_cpu();
    }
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
        let slot = &self.slots[id % SLOTS];
        // ORDERING: SeqCst, with the caller's load, pairs with the fence in `contains`: either
        // the writer sees this announcement or the reader sees `EXCLUSIVE`.
        slot.frame
            .compare_exchange(0, id + 1, Ordering::SeqCst, Ordering::Relaxed)
            .inspect_err(|_| _ = check_cpu())
            .ok()?;
        Some(slot)
    }

    #[inline]
    pub(super) fn count_hits(&self, hits: u64) {
        self.hits.fetch_add(hits, Ordering::Relaxed);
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
        Self((0..places()).map(|_| CachePadded::default()).collect())
    }

    pub(super) fn cpus(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn local(&self) -> &Local {
        let cpu = RECENT_CPU.try_with(Cell::get).unwrap_or(0);
        match self.0.get(cpu) {
            Some(local) => local,
            None => self.first_local(),
        }
    }

    #[cold]
    #[inline(never)]
    fn first_local(&self) -> &Local {
        &self.0[check_cpu()]
    }

    /// Whether a reader may be announced in `id`. The caller has set `EXCLUSIVE` on it.
    pub(super) fn contains(&self, id: FrameId) -> bool {
        // ORDERING: pairs with the compare-and-swap in `Local::announce` and the load after it.
        fence(Ordering::SeqCst);
        self.0.iter().any(|local| {
            // ORDERING: Acquire pairs with `Slot::withdraw`. A later holder's compare-and-swap
            // continues that release.
            local.slots[id % SLOTS].frame.load(Ordering::Acquire) == id + 1
        })
    }

    /// The frames in which a reader is announced, some perhaps twice.
    pub(super) fn frames(&self) -> impl Iterator<Item = FrameId> {
        let slots = self.0.iter().flat_map(|local| &local.slots);
        // ORDERING: Acquire pairs with `Slot::withdraw`: we see what a reader that has left did.
        slots.filter_map(|slot| slot.frame.load(Ordering::Acquire).checked_sub(1))
    }

    pub(super) fn hits(&self) -> u64 {
        self.0
            .iter()
            .flat_map(|local| {
                let slots = local.slots.iter().map(|slot| &slot.hits);
                slots.chain([&local.hits, &local.rough_hits])
            })
            .map(|hits| hits.load(Ordering::Relaxed))
            .fold(0, u64::wrapping_add)
    }
}

nearside_sync::thread_local! {
    /// The place of the CPU that the thread was last seen on. It is out of range at first.
    static RECENT_CPU: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// How many CPUs have slots, in every pool: a power of two.
fn places() -> usize {
    static PLACES: unmodelled::OnceLock<usize> = unmodelled::OnceLock::new();
    *PLACES.get_or_init(|| cpu::count().min(MOST_CPUS).next_power_of_two())
}

/// Notes the place of the thread's CPU, and returns it.
#[cold]
fn check_cpu() -> usize {
    let place = cpu::current() as usize & (places() - 1);
    let _ = RECENT_CPU.try_with(|recent| recent.set(place));
    place
}

#[cfg(all(target_os = "linux", not(loom), not(miri)))]
mod cpu {
    /// Counts CPUs outside the process's affinity too, since their numbers leave gaps.
    pub(super) fn count() -> usize {
        #[cfg(nearside_lines)]
        if let Some(model) = nearside_sync::lines::observer() {
            return model.cpus();
        }
        // SAFETY: `sysconf` has no preconditions.
        let configured = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) };
        usize::try_from(configured).unwrap_or(1)
    }

    pub(super) fn current() -> u32 {
        #[cfg(nearside_lines)]
        if let Some(model) = nearside_sync::lines::observer() {
            return model.cpu() as u32;
        }
        // SAFETY: `sched_getcpu` has no preconditions.
        u32::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0)
    }
}

/// Where a thread cannot ask for its CPU, threads are dealt over more places than there are CPUs.
/// A model has one place, so that its readers meet both free and taken slots.
#[cfg(not(all(target_os = "linux", not(loom), not(miri))))]
mod cpu {
    pub(super) fn count() -> usize {
        match cfg!(loom) {
            true => 1,
            false => 4 * nearside_sync::host::cpus(),
        }
    }

    pub(super) fn current() -> u32 {
        let thread = super::super::park::this_thread() as u64;
        (thread.wrapping_mul(crate::hash::GOLDEN) >> 48) as u32
    }
}
