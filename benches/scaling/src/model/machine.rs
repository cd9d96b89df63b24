//! The modelled machine: one thread on each CPU, and what each thing that it does costs.
//!
//! The costs only decide how threads interleave. No result is a time.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use nearside_sync::lines::{self, Access, Locals, Observer, Site};

use crate::ledger::{Ledger, lines_of};
use crate::schedule::Schedule;
use crate::tally::Tally;

/// A lower address is a dangling pointer, whose prefetch does nothing.
const FIRST_MAPPED: usize = 4096;

const HIT_NANOS: u64 = 2;
/// From the release of a lock until a waiter tries again.
const WAKE_NANOS: u64 = 200;
/// What `membarrier` costs its caller.
const FENCE_NANOS: u64 = 15_000;

pub(crate) struct Machine {
    pub(crate) schedule: Schedule,
    pub(crate) tally: RefCell<Tally>,
    ledger: RefCell<Ledger>,
    locals: Box<[Locals]>,
    began: Instant,
}

thread_local! {
    static RUNNING: Cell<Option<&'static Machine>> = const { Cell::new(None) };
}

/// Ends the history of a block that is being freed.
pub(crate) fn forget(address: usize, bytes: usize) {
    // While the ledger is borrowed, the block is one of its own.
    if let Some(Ok(mut ledger)) = RUNNING.get().map(|it| it.ledger.try_borrow_mut()) {
        lines_of(address, bytes).for_each(|number| ledger.forget(number));
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Machine {
    /// It is never dropped, since its threads' locals point into the libraries' statics.
    pub(crate) fn new(cpus: usize) -> &'static Self {
        Box::leak(Box::new(Self {
            schedule: Schedule::default(),
            tally: RefCell::new(Tally::new(cpus)),
            ledger: RefCell::default(),
            locals: (0..cpus).map(|_| Locals::default()).collect(),
            began: Instant::now(),
        }))
    }

    /// Runs `body` on the first `threads` CPUs. Thread-locals last from one call to the next.
    pub(crate) fn run(&'static self, threads: usize, body: impl Fn(usize) + Clone + 'static) {
        RUNNING.set(Some(self));
        lines::observe(Some(self));
        self.schedule.run(threads, body);
        lines::observe(None);
        RUNNING.set(None);
    }

    fn after(&self, nanos: u64) -> u64 {
        self.schedule.now().saturating_add(nanos)
    }

    pub(crate) fn spend(&self, nanos: u64) {
        self.schedule.advance_to(self.after(nanos));
    }
}

impl Observer for Machine {
    fn access(&self, access: Access, address: usize, bytes: usize, site: Site) {
        if address < FIRST_MAPPED {
            return;
        }
        let cpu = self.cpu();
        self.tally.borrow_mut().count_access(cpu);
        for number in lines_of(address, bytes) {
            self.spend(HIT_NANOS);
            let mut ledger = self.ledger.borrow_mut();
            let line = ledger.id(number);
            let Some(arrival) = ledger.ask(line, cpu, access, self.schedule.now()) else {
                continue;
            };
            drop(ledger);
            self.schedule.advance_to(arrival);
            if self.ledger.borrow_mut().receive(line, cpu, access) {
                self.tally.borrow_mut().count_shared_write(cpu, line, site);
            }
        }
    }

    fn pause(&self, time: Duration) {
        self.spend(nanos(time));
    }

    fn fence_all_cpus(&self) {
        self.tally.borrow_mut().count_fence(self.cpu());
        self.spend(FENCE_NANOS);
    }

    fn wait(&self, address: usize, limit: Option<Duration>) -> bool {
        let deadline = limit.map(|limit| self.after(nanos(limit)));
        self.schedule.wait(address, deadline)
    }

    fn wake(&self, address: usize, most: usize) {
        self.schedule.wake(address, most, self.after(WAKE_NANOS));
    }

    fn began(&self) -> Instant {
        self.began
    }

    fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.schedule.now())
    }

    fn cpus(&self) -> usize {
        self.locals.len()
    }

    fn cpu(&self) -> usize {
        self.schedule.current()
    }

    fn locals(&self) -> &Locals {
        &self.locals[self.cpu()]
    }
}

#[cfg(test)]
mod tests {
    use std::sync as std_sync;

    use nearside_sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::Relaxed};
    use nearside_sync::{Arc, Condvar, Mutex, RwLock, host};

    use super::*;

    #[test]
    fn the_wrappers_have_the_layouts_of_std() {
        fn same<Ours, Std>() {
            use std::alloc::Layout;
            assert_eq!(Layout::new::<Ours>(), Layout::new::<Std>());
            assert_eq!(Layout::new::<Option<Ours>>(), Layout::new::<Option<Std>>());
        }
        same::<AtomicBool, std_sync::atomic::AtomicBool>();
        same::<AtomicU64, std_sync::atomic::AtomicU64>();
        same::<AtomicPtr<u8>, std_sync::atomic::AtomicPtr<u8>>();
        same::<nearside_sync::cell::Cell<Instant>, Cell<Instant>>();
        same::<Arc<u8>, std_sync::Arc<u8>>();
        same::<Mutex<[u8; 3]>, std_sync::Mutex<[u8; 3]>>();
        same::<RwLock<u64>, std_sync::RwLock<u64>>();
        same::<Condvar, std_sync::Condvar>();
    }

    /// Contention-adaptive code reacts to just this.
    #[test]
    fn threads_race_between_two_accesses_unless_they_lock() {
        static RACY: AtomicU64 = AtomicU64::new(0);
        static LOCKED: Mutex<AtomicU64> = Mutex::new(AtomicU64::new(0));
        let bump = |count: &AtomicU64| count.store(count.load(Relaxed) + 1, Relaxed);
        Machine::new(64).run(64, move |_| {
            bump(&RACY);
            bump(&LOCKED.lock());
        });
        assert!(RACY.load(Relaxed) < 8);
        assert_eq!(LOCKED.lock().load(Relaxed), 64);
    }

    #[test]
    fn each_thread_has_its_own_locals_and_the_models_clock() {
        nearside_sync::thread_local! {
            static MINE: Cell<usize> = const { Cell::new(0) };
        }
        Machine::new(256).run(256, |thread| {
            let before = host::now();
            MINE.with(|mine| mine.set(thread));
            host::sleep(Duration::from_secs(3600));
            assert_eq!(MINE.with(Cell::get), thread);
            assert_eq!(host::now() - before, Duration::from_secs(3600));
            assert_eq!(host::cpus(), 256);
        });
    }

    #[test]
    fn a_condition_variable_waits_in_the_model() {
        static TURN: (Mutex<usize>, Condvar) = (Mutex::new(7), Condvar::new());
        Machine::new(8).run(8, |thread| {
            let mut turn = TURN.0.lock();
            while *turn != thread {
                turn = TURN.1.wait(turn);
            }
            *turn = thread.wrapping_sub(1);
            TURN.1.notify_all();
        });
        assert_eq!(*TURN.0.lock(), usize::MAX);
    }
}
