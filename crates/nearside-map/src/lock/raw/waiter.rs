//! How a thread waits for an entry: it spins briefly, and then parks, in rounds that double.
//!
//! The end of a round is when it looks up: to see whether it waits for itself, and, if it is a
//! writer, to start or stop keeping new readers out.

use std::time::Duration;

use nearside_sync::time::Deadline;
use nearside_sync::{WaitQueue, spin_loop};

/// Each spin is twice as long as the one before. Together they take a few microseconds. The first is
/// long enough for the holder of a hot key to get some work done before it loses the cache line.
const SPINS: u32 = if cfg!(loom) { 0 } else { 4 };
const FIRST_SPIN: u32 = 16;
const FIRST_ROUND: Duration = Duration::from_millis(1);

/// How long a thread waits for a lock that it took itself. It cannot give up at once, because
/// guards are `Send`: another thread may be about to drop this one.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// How long a call may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Patience {
    /// Not at all.
    Try,
    /// For the spins.
    Spin,
    /// Until it has the lock.
    Park,
}

/// The patience has run out.
pub(super) struct Busy;

/// Where the waiters of all maps park, each under the address of what it waits for. So a guard
/// needs no pointer to its map.
#[cfg(not(loom))]
pub(super) fn queue(address: usize) -> &'static WaitQueue {
    use nearside_sync::OnceBox;

    const QUEUES: usize = 64;

    /// One process's queues. A `fork` may leave their mutexes locked, so a child appends its own.
    struct Parking {
        process: u32,
        queues: [WaitQueue; QUEUES],
        next: OnceBox<Parking>,
    }

    static PARKING: OnceBox<Parking> = OnceBox::new();

    // Only Unix forks, and asking for the id traps on wasm32.
    let process = if cfg!(unix) { std::process::id() } else { 0 };
    let mut link = &PARKING;
    loop {
        let parking = link.get_or_init(|| Parking {
            process,
            queues: [const { WaitQueue::new() }; QUEUES],
            next: OnceBox::new(),
        });
        // Only the last can be ours: an ancestor that has ended may have had the same id.
        if parking.process == process && parking.next.get().is_none() {
            return &parking.queues
                [nearside_sync::hash::spread(address as u64) as usize & (QUEUES - 1)];
        }
        link = &parking.next;
    }
}

/// A model has one process, and one queue.
#[cfg(loom)]
pub(super) fn queue(_address: usize) -> &'static WaitQueue {
    nearside_sync::global! {
        static PARKING: WaitQueue = WaitQueue::new();
    }
    &PARKING
}

/// No thread parks for good, because a guard that is dropped in another copy of the crate wakes that
/// copy's queues.
pub(super) fn end_of_round(length: Duration) -> Deadline {
    match cfg!(loom) {
        // A model's executions must repeat, so its one round never ends.
        true => Deadline::NEVER,
        false => Deadline::after(length),
    }
}

/// Parks until `is_ready` or the deadline. Before it says no, `is_ready` arranges to be woken.
pub(super) fn park(address: usize, until: Deadline, mut is_ready: impl FnMut() -> bool) {
    queue(address).wait(address as u64, until, || is_ready().then_some(()));
}

#[cold]
pub(super) fn wake(address: usize) {
    queue(address).wake(address as u64);
}

/// One call's waiting, across all of its attempts.
pub(super) struct Waiter {
    patience: Patience,
    spins: u32,
    /// The sum of the rounds that have ended.
    waited: Duration,
    round: Option<Deadline>,
}

impl Waiter {
    pub(super) fn new(patience: Patience) -> Self {
        Self {
            patience,
            spins: 0,
            waited: Duration::ZERO,
            round: None,
        }
    }

    /// Spins, or [`park`]s. Returns whether a round has ended.
    pub(super) fn pause(
        &mut self,
        address: usize,
        is_ready: impl FnMut() -> bool,
    ) -> Result<bool, Busy> {
        if self.patience != Patience::Try && self.spins != SPINS {
            (0..FIRST_SPIN << self.spins).for_each(|_| spin_loop());
            self.spins += 1;
            return Ok(false);
        }
        if self.patience != Patience::Park {
            return Err(Busy);
        }
        let length = (self.waited + FIRST_ROUND).min(GRACE);
        let end = *self.round.get_or_insert_with(|| end_of_round(length));
        park(address, end, is_ready);
        if !end.has_passed() {
            return Ok(false);
        }
        self.round = None;
        self.waited += length;
        Ok(true)
    }

    pub(super) fn is_past_grace(&self) -> bool {
        self.waited >= GRACE
    }
}
