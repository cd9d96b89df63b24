//! One container's revocable bias towards its readers, after BRAVO (Dice and Kogan, 2019).
//!
//! While a container is *biased*, its readers skip the fence and its writers run barriers. When it is
//! *fenced*, both sides run a fence and nobody is interrupted. A writer revokes the bias when the
//! container, or the process, asks for barriers too often. Readers grant it again once that is over.
//!
//! ```text
//! fenced ──► granting ──fence──► biased ──► revoking ──revoke slots, barrier──► fenced
//! ```
//!
//! A reader compares the state with its slot's flags *after* it has stored its announcement. The two
//! are equal only if both show the token of an open generation and there is nothing else to do. A
//! reader that announces several objects compares them once, beforehand. After each store it then checks
//! only that its slot has not been revoked since.
//!
//! # Invariants
//! - Fenced means visible: in the fenced state, whatever a reader announced without a fence is
//!   visible, and that reader will fence when it lets go.
//! - Lanes cover readers: in the fenced state, every slot of a thread record that protects something
//!   of this container has its bit in `lanes`. So a scan leaves the other threads' lines alone.
//! - Unique transitions: granting and revoking carry a serial number, so a thread that was stopped in
//!   one cannot finish a later one.
//!
//! Progress: a reader is wait-free. A writer is lock-free: any can finish a revocation.
//! Models: `rcu_engine::bias`.

use std::ptr;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use nearside_sync::atomic::{AtomicU64, among_fences::fence};
use nearside_sync::{cold, one_step, thread_local, unmodelled};

use super::barrier::{self, Ticket};
use super::membarrier::light;
use crate::pace::{self, HAS_CLOCK, MS, Pace, Sampler};
use crate::slot::Slot;
use crate::threads::{records, this_copy};

// The low bits of the state. A slot's flags and the generation's word never have them.
const FENCED: u64 = 4;
const GRANTING: u64 = 8;
const REVOKING: u64 = 16;
const NOT_BIASED: u64 = FENCED | GRANTING | REVOKING;
/// Beside any state: there is garbage that later calls must drop.
const BACKLOG: u64 = 32;
/// Beside a backlog: it is a busy container's, so readers need not fence as they let go.
const BUSY: u64 = 64;
const CHORES: u64 = BACKLOG | BUSY;

/// What one barrier adds to a container's demand, so that a thousand a second can be kept up.
const DEMAND: u64 = MS;
/// A writer that finds more demand than this revokes the bias.
const TOLERATED_DEMAND: u64 = 12 * MS;
/// The demand stops here, which is how long a container stays fenced after a burst.
const HIGHEST_DEMAND: u64 = 24 * MS;
/// About one fenced read in this many looks whether the container has calmed down.
const READS_PER_LOOK: u32 = 128;
/// About one call in this many on a container with a backlog helps with that.
const CALLS_PER_HELP: u32 = 12;

thread_local! {
    static CALLS: Sampler = const { Sampler::new() };
    static FENCED_READS: Sampler = const { Sampler::new() };
}

pub struct Bias {
    state: AtomicU64,
    /// Which thread records, by index modulo 64, have read while the container was fenced.
    lanes: AtomicU64,
    /// The barriers that the container has needed, or would have if it were biased.
    demand: Pace,
    copy: &'static unmodelled::AtomicU8,
}

fn serial_number() -> u64 {
    static SERIAL: unmodelled::AtomicU32 = unmodelled::AtomicU32::new(0);
    u64::from(SERIAL.fetch_add(1, Relaxed)) << 32
}

impl Bias {
    nearside_sync::const_unless_loom! {
        pub(crate) fn new() -> Self {
            let bias = Self {
                state: AtomicU64::new(FENCED),
                lanes: AtomicU64::new(0),
                demand: Pace::new(),
                copy: this_copy(),
            };
            #[cfg(loom)]
            if crate::model::starts_biased() {
                bias.grant();
            }
            bias
        }
    }

    /// Whether the copy of this crate that made the container is `copy`.
    #[inline]
    pub(crate) fn belongs_to(&self, copy: &unmodelled::AtomicU8) -> bool {
        ptr::eq(self.copy, copy)
    }

    #[inline(always)]
    fn load(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `replace`: we follow the fence of a grant, or
        // the barrier of a revocation.
        one_step(|| self.state.load(Acquire))
    }

    /// Changes the state, whatever the backlog's bits do meanwhile.
    fn replace(&self, from: u64, to: u64) -> bool {
        let change = |state| (state & !CHORES == from).then_some(state & CHORES | to);
        // ORDERING: Release pairs with the Acquire in `load`.
        self.state.fetch_update(Release, Relaxed, change).is_ok()
    }

    /// The reader's fence after a store to `slot`, if a light one will do and there is no more to
    /// attend to. Otherwise the caller goes on with [`announce_slowly`](Self::announce_slowly).
    #[inline(always)]
    pub(crate) fn announce(&self, slot: &Slot) -> bool {
        light();
        slot.flags() == self.load()
    }

    /// Whether `slot` may rely on the bias until it is revoked, and it is not this call's turn to help.
    #[inline(always)]
    pub(crate) fn favours(&self, slot: &Slot) -> bool {
        let (flags, state) = (slot.flags(), self.load());
        flags == state || {
            cold();
            flags == state & !CHORES && (!HAS_CLOCK || CALLS.with(Sampler::skips))
        }
    }

    /// Finishes the reader's fence. With `validates` false, the reader has another reason to know
    /// that its object is not retired yet, so it need only be found.
    ///
    /// Returns true if the holder's later stores need a [`fence`](Self::fence) even though the slot is
    /// not flagged as revoked.
    #[inline]
    pub(crate) fn announce_slowly(&self, slot: &Slot, validates: bool) -> bool {
        let state = self.load() & !CHORES;
        let Some(lane) = slot.lane() else {
            // Every scan visits the container's overflow slots, whose flag is never cleared.
            if validates {
                self.fence_unless(state);
            }
            return false;
        };
        if state == slot.token() {
            return false;
        }
        one_step(|| {
            if self.lanes.load(Relaxed) & lane == 0 {
                self.lanes.fetch_or(lane, Relaxed);
            }
        });
        let is_admitted = state & NOT_BIASED == 0 && self.admit(slot, state);
        if validates {
            self.fence();
        } else {
            self.note_fenced_read();
        }
        !is_admitted
    }

    /// Lets `slot` rely on the bias that `token` stands for, unless that has ended.
    #[cold]
    fn admit(&self, slot: &Slot, token: u64) -> bool {
        // ORDERING: pairs with the fence in `barrier::revoke_slots`.
        fence(SeqCst);
        barrier::admit(slot, token);
        // That may have wiped out the flag of a thread that is revoking this container's bias.
        self.load() & !CHORES == slot.token()
    }

    /// The reader's fence after a store that is to no slot, or that empties one.
    #[inline]
    pub(crate) fn reader_fence(&self) {
        light();
        self.fence_unless(self.load() & !CHORES);
    }

    #[inline]
    fn fence_unless(&self, state: u64) {
        if state != barrier::generation() {
            cold();
            self.fence();
        }
    }

    /// The fence of a reader that does not rely on the bias.
    #[inline(always)]
    pub(crate) fn fence(&self) {
        // ORDERING: pairs with the fences in `writer_fence`, `ticket` and `for_any_container`.
        fence(SeqCst);
        self.note_fenced_read();
    }

    #[inline]
    fn note_fenced_read(&self) {
        if HAS_CLOCK && FENCED_READS.with(|reads| reads.picks(READS_PER_LOOK)) {
            self.grant_if_calm();
        }
    }

    #[cold]
    fn grant_if_calm(&self) {
        if self.demand.debt(pace::now()) == 0 && self.belongs_to(this_copy()) {
            self.grant();
        }
    }

    /// Makes the container biased, if the process can afford it.
    pub(crate) fn grant(&self) {
        // The state comes first, so that the token is never older than one that it replaces.
        let state = self.load() & !CHORES;
        let Some(token) = barrier::grant() else {
            return;
        };
        if state == token || state & (GRANTING | REVOKING) != 0 {
            return;
        }
        let granting = serial_number() | GRANTING;
        if self.replace(state, granting) {
            // ORDERING: pairs with the fence of a writer that still found the container fenced, or
            // the generation closed. Readers that rely on the bias see what it had unlinked.
            fence(SeqCst);
            self.replace(granting, token);
        }
    }

    /// The writer's fence. Afterwards a scan sees what a reader announced, or else that reader sees
    /// all that the caller did before.
    #[inline]
    pub(crate) fn writer_fence(&self) {
        // ORDERING: pairs with the fences in `Bias::fence` and `grant`.
        fence(SeqCst);
        let demand = self.add_demand(DEMAND);
        let state = self.load() & !CHORES;
        if state != FENCED {
            self.barrier_or_revoke(state, demand);
        }
    }

    #[cold]
    fn barrier_or_revoke(&self, mut state: u64, demand: u64) {
        let is_live = state & NOT_BIASED == 0 && !barrier::has_closed(state);
        if is_live && demand <= TOLERATED_DEMAND && barrier::try_run() {
            return;
        }
        let mut has_lapsed = false;
        if state & REVOKING == 0 {
            let revoking = serial_number() | REVOKING;
            if !self.replace(state, revoking) {
                // Another thread is changing the state. We need only that our readers are visible.
                return barrier::for_any_container();
            }
            has_lapsed = state & NOT_BIASED == 0 && barrier::has_closed(state);
            state = revoking;
        }
        if !has_lapsed {
            barrier::revoke();
        }
        // Readers that relied on the bias have not said that they are ours, so any may be.
        let mut lanes = 0;
        records().each_active(u64::MAX, |record| {
            lanes |= u64::from(!record.is_unused()) << (record.index % 64);
        });
        self.lanes.fetch_or(lanes, Relaxed);
        self.replace(state, FENCED);
    }

    /// Begins a writer's fence that may be finished by another thread's barrier.
    pub fn ticket(&self) -> Ticket {
        // ORDERING: as in `writer_fence`.
        fence(SeqCst);
        match self.is_fenced() {
            true => Ticket::SERVED,
            false => Ticket::take(),
        }
    }

    /// Notes a batch that was `part` of `whole`, where each whole would take one barrier.
    pub(crate) fn note_batch(&self, part: usize, whole: usize) {
        self.add_demand(DEMAND * part.min(whole) as u64 / whole.max(1) as u64);
    }

    #[inline]
    fn add_demand(&self, demand: u64) -> u64 {
        match HAS_CLOCK {
            true => self.demand.charge(pace::now(), demand, HIGHEST_DEMAND),
            false => 0,
        }
    }

    #[inline]
    pub(crate) fn is_fenced(&self) -> bool {
        self.load() & FENCED != 0
    }

    /// Whether a writer's fence now would cost the container nothing later.
    pub(crate) fn can_spare_a_fence(&self) -> bool {
        self.is_fenced() || self.demand.debt(pace::now()) == 0 && barrier::is_ample()
    }

    /// The thread records that a scan must visit, for `Records::each_active`.
    #[inline]
    pub fn lanes(&self) -> u64 {
        match self.is_fenced() {
            true => self.lanes.load(Relaxed),
            false => u64::MAX,
        }
    }

    #[inline]
    pub(crate) fn has_backlog(&self) -> bool {
        one_step(|| self.state.load(Relaxed)) & BACKLOG != 0
    }

    /// Whether there is a backlog, and this call should help with it.
    #[inline]
    pub(crate) fn needs_help(&self) -> bool {
        self.has_backlog() && HAS_CLOCK && CALLS.with(|calls| calls.picks(CALLS_PER_HELP))
    }

    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        one_step(|| self.state.load(Relaxed)) & BUSY != 0
    }

    /// Has readers help now and then. Call it after storing the garbage.
    #[inline]
    pub(crate) fn set_backlog(&self) {
        self.set(BACKLOG);
    }

    /// Like [`set_backlog`](Self::set_backlog), for a container that is losing many values.
    #[inline]
    pub(crate) fn set_busy(&self) {
        self.set(BACKLOG | BUSY);
    }

    #[inline]
    fn set(&self, chores: u64) {
        // ORDERING: pairs with the fence in `clear_backlog`: we see the bits cleared, or the sweep
        // sees our garbage.
        fence(SeqCst);
        if self.state.load(Relaxed) & chores != chores {
            self.state.fetch_or(chores, Relaxed);
        }
    }

    /// Call it before looking for the garbage.
    pub(crate) fn clear_backlog(&self) {
        if self.has_backlog() {
            self.state.fetch_and(!CHORES, Relaxed);
            // ORDERING: pairs with the fence in `set_backlog`.
            fence(SeqCst);
        }
    }
}
