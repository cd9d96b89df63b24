//! The process's barriers: their budget, and the revocation of every bias at once.
//!
//! A bias is granted in a *generation*, whose token the container and the reader's slot must both
//! show. When the budget runs out, one last barrier closes the generation. That ends every bias, so
//! no writer needs another barrier, and none is granted again until the budget has recovered.
//!
//! ```text
//! closed(n) ──grant──► open(n + 1) ──► closing(n + 1) ──revoke slots, barrier──► closed(n + 1)
//! ```
//!
//! # Invariant
//! - Closed means fenced: once a generation is closed, whatever was announced on the strength of its
//!   token is visible, and every slot that still shows the token is flagged as revoked.
//!
//! Progress: lock-free. Any thread can finish closing a generation.
//! Models: `rcu_engine::bias`.

use std::ptr;
use std::time::Duration;

use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use nearside_sync::atomic::{AtomicU64, among_fences::fence};
use nearside_sync::time::{Instant, sleep};
use nearside_sync::{CachePadded, const_unless_loom, global, unmodelled};

use super::membarrier::{self, uses_membarrier};
use crate::pace::{self, MS, Pace};
use crate::slot::Slot;
use crate::threads::{records, this_copy};

/// A token fills the high half of the generation's word, and its phase the low.
const NEXT_TOKEN: u64 = 1 << 32;
const OPEN: u64 = 0;
const CLOSING: u64 = 1;
const CLOSED: u64 = 3;
const PHASE: u64 = 3;

/// What a barrier adds to the budget's debt, so that 1,600 a second can be kept up.
const COST: u64 = MS * 5 / 8;
/// Up to this debt a container may run a barrier and keep its bias, or be granted one.
const AMPLE: u64 = 32 * MS;
/// Up to this one it may run a barrier to end its own bias.
const LOW: u64 = 64 * MS;
/// Barriers that take longer than this, as under gVisor, cost a multiple of their time, up to a limit.
const SLOW: u64 = MS / 2;
const SLOWDOWN: u64 = 200;
const HIGHEST_COST: u64 = 4000 * MS;

/// How long a store may take to become visible, for when a barrier is owed and the kernel refuses.
/// Processors take microseconds, and the scheduler's tick fences each busy core twice in this time.
const STORES_DRAIN: Duration = Duration::from_millis(20);

struct Barriers {
    generation: CachePadded<AtomicU64>,
    /// The latest ticket that was given out, and the latest that a barrier has followed.
    issued: AtomicU64,
    served: AtomicU64,
    budget: Pace,
    last_duration: unmodelled::AtomicU64,
}

impl Barriers {
    const_unless_loom! {
        fn new() -> Self {
            Self {
                generation: CachePadded::new(AtomicU64::new(CLOSED)),
                issued: AtomicU64::new(0),
                served: AtomicU64::new(0),
                budget: Pace::new(),
                last_duration: unmodelled::AtomicU64::new(u64::MAX),
            }
        }
    }
}

global! { static BARRIERS: Barriers = Barriers::new(); }

/// The token of the open generation, or else a word that no container shows.
#[inline]
pub fn generation() -> u64 {
    // ORDERING: Acquire pairs with the Release in `close`, whose barrier we then follow, and with
    // that in `grant`.
    BARRIERS.generation.load(Acquire)
}

/// Whether the generation of `token` has been closed.
pub(super) fn has_closed(token: u64) -> bool {
    ![token | OPEN, token | CLOSING].contains(&generation())
}

fn debt() -> u64 {
    #[cfg(loom)]
    return [0, LOW, u64::MAX][crate::model::budget() as usize];
    #[cfg(not(loom))]
    BARRIERS.budget.debt(pace::now())
}

pub(super) fn is_ample() -> bool {
    debt() <= AMPLE
}

/// A token under which a container may become biased, if the process can afford that.
pub(super) fn grant() -> Option<u64> {
    if !(uses_membarrier() && (cfg!(loom) || is_ample())) {
        return None;
    }
    let seen = generation();
    if seen & PHASE != CLOSED {
        return (seen & PHASE == OPEN).then_some(seen);
    }
    let token = match seen & !PHASE {
        // Another copy of the crate must not take our containers' tokens for its own.
        0 => {
            let copy = ptr::from_ref(this_copy()).addr() as u64;
            copy.wrapping_mul(0x9E37_79B9_7F4A_7C15) & !(NEXT_TOKEN - 1)
        }
        token => token.wrapping_add(NEXT_TOKEN),
    };
    // A read-modify-write passes on the Release of `close`.
    let opened = (BARRIERS.generation).compare_exchange(seen, token, Relaxed, Relaxed);
    opened.is_ok().then_some(token)
}

/// Lets `slot`, which the caller holds, rely on the generation of `token` if that is open.
pub(super) fn admit(slot: &Slot, token: u64) {
    if generation() == token {
        slot.set_token(token);
        // We may have wiped out the flag of a thread that is closing the generation.
        if generation() != token {
            slot.revoke();
        }
    }
}

/// A place in the order of barriers, so that a writer can use one that another thread runs.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

impl Ticket {
    /// For a writer that needs no barrier.
    pub(super) const SERVED: Self = Self(0);

    pub fn take() -> Self {
        // ORDERING: Release pairs with the Acquire of a later ticket, whose barrier then follows
        // what we have unlinked.
        Self(BARRIERS.issued.fetch_add(1, AcqRel) + 1)
    }

    /// Whether a barrier has run since the ticket was taken.
    pub fn is_served(self) -> bool {
        // ORDERING: Acquire pairs with the Release in `run`.
        self.0 == 0 || BARRIERS.served.load(Acquire) >= self.0
    }
}

/// Runs a barrier and charges it to the budget. False if the kernel refuses.
fn run() -> bool {
    BARRIERS.budget.charge_exactly(pace::now(), COST);
    membarrier::prepare();
    let (ticket, began) = (Ticket::take(), Instant::now());
    if !membarrier::run() {
        return false;
    }
    // One slow call may only have been preempted.
    let took = began.elapsed().as_nanos() as u64;
    let took = took.min(BARRIERS.last_duration.swap(took, Relaxed));
    if took > SLOW {
        let cost = took.saturating_mul(SLOWDOWN).min(HIGHEST_COST);
        BARRIERS.budget.charge_exactly(pace::now(), cost);
    }
    // ORDERING: Release pairs with the Acquire in `is_served`.
    BARRIERS.served.fetch_max(ticket.0, Release);
    true
}

/// Runs a barrier that ends no bias, if the budget is ample.
pub(super) fn try_run() -> bool {
    is_ample() && run()
}

/// Makes whoever holds a slot now fence when it lets go.
fn revoke_slots() {
    // ORDERING: pairs with the fence that a new thread runs in `Bias::admit` before it has
    // its slot admitted: we find its record, or it finds what we have revoked.
    fence(SeqCst);
    records().each_active(u64::MAX, |record| {
        record.slots.iter().for_each(Slot::revoke)
    });
}

/// Waits out the readers of a container whose bias the caller has just withdrawn.
pub(super) fn revoke() {
    let seen = generation();
    if seen & PHASE == OPEN && debt() <= LOW {
        revoke_slots();
        if run() {
            return;
        }
    }
    close(seen);
}

/// Closes the generation that was `seen`, unless that has been done.
fn close(seen: u64) {
    let token = seen & !PHASE;
    let step = |from, to| {
        // ORDERING: Release pairs with the Acquire in `generation`.
        _ = (BARRIERS.generation).compare_exchange(token | from, token | to, Release, Relaxed);
    };
    if seen & PHASE == OPEN {
        step(OPEN, CLOSING);
    }
    if has_closed(token) {
        return;
    }
    revoke_slots();
    if !run() {
        sleep(STORES_DRAIN);
    }
    step(CLOSING, CLOSED);
}

/// The writer's fence for a thread that cannot see its container's bias, as in `flush`.
pub fn for_any_container() {
    // ORDERING: pairs with the readers' fences, and with that in `Bias::grant`.
    fence(SeqCst);
    let seen = generation();
    if !(seen & PHASE == OPEN && try_run()) {
        close(seen);
    }
}

#[cfg(loom)]
pub(crate) fn make_statics() {
    _ = &*BARRIERS;
    membarrier::make_statics();
}

/// Makes this process use ordinary fences, and never call `membarrier` from now on.
///
/// nearside does that by itself where the call is missing or is refused with an error. Ask for it if
/// a seccomp filter will *kill* the process for the call, or if some cores must not be interrupted.
/// `NEARSIDE_MEMBARRIER=off` in the environment does the same from the start.
///
/// Under `--cfg nearside_seize` neither has any say over seize, which calls `membarrier` if any crate
/// in the build turns on its `fast-barrier` feature.
///
/// # Errors
///
/// Reports that it came too late to prevent every call. Fences are used from now on all the same.
pub fn use_fences() -> Result<(), UseFencesError> {
    let has_been_run = membarrier::forbid();
    close(generation());
    match has_been_run {
        false => Ok(()),
        true => Err(UseFencesError),
    }
}

/// The error of [`use_fences`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("membarrier has been used already; call use_fences before any other use of nearside")]
#[non_exhaustive]
pub struct UseFencesError;
