//! Slots in which readers say which frame they are in, so that they need not write the frame's
//! own line. The idea is that of the BRAVO lock (Dice and Kogan, USENIX ATC 2019).
//!
//! Slots belong to CPUs, not threads. A thread that has been moved, or whose slot is taken, costs
//! only speed: slots are claimed by compare-and-swap, and a reader without one is counted instead.

use std::cell::Cell;

use nearside_numa::raw::{cpu_count, current_cpu};
use nearside_sync::atomic::{AtomicU64, Ordering, fence};
use nearside_sync::{CachePadded, unmodelled};

use super::FrameId;
use super::holders::{Holder, Thread};

/// Slots for each CPU. A frame can be announced in only one of them, so a writer reads just that.
const SLOTS: usize = if cfg!(loom) { 4 } else { 16 };
const MOST_CPUS: usize = 1024;
/// Asking for the CPU is slow on some platforms, so it is not done for every hit.
const HITS_BETWEEN_CHECKS: u64 = 128;

#[derive(Default)]
pub(super) struct Slot {
    /// The announced [`Holder`], or 0.
    holder: AtomicU64,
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
        self.holder.store(0, Ordering::Release);
    }

    /// Keeps the announcement of `id`, as that of no thread.
    pub(super) fn disown(&self, id: FrameId) {
        // ORDERING: Release passes the last holder's `withdraw` on to `Announcements::contains`.
        // UNMODELLED: it takes two readers, one of another frame, and a writer.
        self.holder
            .store(Holder::new(Thread::NONE, id).0, Ordering::Release);
    }

    fn frame(&self) -> Option<FrameId> {
        // ORDERING: Acquire pairs with `withdraw`: we see what a reader that has left did. A later
        // holder's compare-and-swap continues that release.
        Holder(self.holder.load(Ordering::Acquire)).frame()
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

    /// The calling thread's number, and the slots of its CPU.
    #[inline]
    fn here(&self) -> (Thread, &Local) {
        let Here { thread, place } = HERE.try_with(Cell::get).unwrap_or(Here::UNKNOWN);
        match self.0.get(place as usize) {
            Some(local) => (thread, local),
            None => self.here_slowly(),
        }
    }

    #[cold]
    #[inline(never)]
    fn here_slowly(&self) -> (Thread, &Local) {
        let Here { thread, place } = check_cpu();
        (thread, &self.0[place as usize & (self.0.len() - 1)])
    }

    #[inline]
    pub(super) fn local(&self) -> &Local {
        self.here().1
    }

    /// Announces a reader of `id`, unless the slot is taken. The caller must then check the
    /// frame's state with a `SeqCst` load.
    #[inline]
    pub(super) fn announce(&self, id: FrameId) -> Option<&Slot> {
        let (thread, local) = self.here();
        let (slot, holder) = (&local.slots[id % SLOTS], Holder::new(thread, id));
        // ORDERING: SeqCst, with the caller's load, pairs with the fence in `contains`: either
        // the writer sees this announcement or the reader sees the writer's flag.
        slot.holder
            .compare_exchange(0, holder.0, Ordering::SeqCst, Ordering::Relaxed)
            .inspect_err(|_| _ = check_cpu())
            .ok()?;
        Some(slot)
    }

    fn slots_for(&self, id: FrameId) -> impl Iterator<Item = &Slot> {
        self.0.iter().map(move |local| &local.slots[id % SLOTS])
    }

    /// Whether a reader may be announced in `id`. The caller has set a `WRITER` flag on it.
    pub(super) fn contains(&self, id: FrameId) -> bool {
        // ORDERING: pairs with the compare-and-swap in `announce` and the load after it.
        fence(Ordering::SeqCst);
        self.slots_for(id).any(|slot| slot.frame() == Some(id))
    }

    /// Whether `holder`, which names the calling thread and `id`, is announced.
    pub(super) fn has_holder(&self, id: FrameId, holder: Holder) -> bool {
        (self.slots_for(id)).any(|slot| slot.holder.load(Ordering::Relaxed) == holder.0)
    }

    /// The frames in which a reader is announced, some perhaps twice.
    pub(super) fn frames(&self) -> impl Iterator<Item = FrameId> {
        let slots = self.0.iter().flat_map(|local| &local.slots);
        slots.filter_map(Slot::frame)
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

/// A thread's number, and the place of the CPU that it was last seen on.
#[derive(Clone, Copy)]
struct Here {
    thread: Thread,
    place: u32,
}

impl Here {
    const UNKNOWN: Self = Self {
        thread: Thread::NONE,
        place: u32::MAX,
    };
}

nearside_sync::thread_local! {
    static HERE: Cell<Here> = const { Cell::new(Here::UNKNOWN) };
}

/// How many CPUs have slots: a power of two. A model has one, so that its readers meet both free
/// and taken slots.
fn places() -> usize {
    match cfg!(loom) {
        true => 1,
        false => cpu_count().min(MOST_CPUS).next_power_of_two(),
    }
}

/// Notes the place of the thread's CPU, and gives the thread a number if it has none.
#[cold]
fn check_cpu() -> Here {
    static THREADS: unmodelled::AtomicU32 = unmodelled::AtomicU32::new(0);
    let thread = match HERE
        .try_with(Cell::get)
        .map_or(Thread::NONE, |here| here.thread)
    {
        Thread::NONE => Thread::new(THREADS.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1),
        thread => thread,
    };
    let place = (current_cpu() & (places() - 1)) as u32;
    let here = Here { thread, place };
    let _ = HERE.try_with(|cell| cell.set(here));
    here
}

/// The calling thread, which is not `Thread::NONE`.
#[inline]
pub(super) fn this_thread() -> Thread {
    match HERE
        .try_with(Cell::get)
        .map_or(Thread::NONE, |here| here.thread)
    {
        Thread::NONE => check_cpu().thread,
        thread => thread,
    }
}
