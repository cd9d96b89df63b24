//! The modelled machine: one thread on each CPU, and the time that passes as they run.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use nearside_sync::lines::{self, Access, Locals, Observer, Site};

use super::conditions::{
    BARRIER_NANOS, BARRIER_NANOS_PER_CPU, Conditions, INTERRUPT_NANOS, PREEMPTED_EVERY_NANOS,
    PREEMPTED_FOR_NANOS, WAKE_NANOS,
};
use super::ledger::{Ledger, lines_of};
use super::schedule::Schedule;
use super::tally::Tally;

/// A lower address is a dangling pointer, whose prefetch does nothing.
const FIRST_MAPPED: usize = 4096;

/// A shorter pause is a spin, which keeps the CPU.
const SLEEP_FROM_NANOS: u64 = 10_000;

#[derive(Default)]
struct Thread {
    locals: Locals,
    /// How many barriers it has paid for, or slept through.
    barriers_seen: Cell<u64>,
    next_preemption: Cell<u64>,
    /// The part of a nanosecond that its accesses have taken, and its clock does not show yet.
    picos: Cell<u64>,
}

pub(crate) struct Machine {
    pub(crate) schedule: Schedule,
    pub(crate) tally: RefCell<Tally>,
    pub(crate) ledger: RefCell<Ledger>,
    conditions: Conditions,
    threads: Box<[Thread]>,
    /// How many threads are on their CPUs.
    running: Cell<u64>,
    barriers: Cell<u64>,
    /// When the kernel's mutex will have served every `membarrier` that waits for it.
    barriers_end: Cell<u64>,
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
    pub(crate) fn new(conditions: Conditions) -> &'static Self {
        Box::leak(Box::new(Self {
            schedule: Schedule::default(),
            tally: RefCell::new(Tally::new(conditions.threads)),
            ledger: RefCell::new(Ledger::new(conditions)),
            conditions,
            threads: (0..conditions.threads).map(|_| Thread::default()).collect(),
            running: Cell::new(0),
            barriers: Cell::new(0),
            barriers_end: Cell::new(0),
            began: Instant::now(),
        }))
    }

    /// Runs `body` on the first `threads` CPUs. Thread-locals last from one call to the next.
    pub(crate) fn run(&'static self, threads: usize, body: impl Fn(usize) + Clone + 'static) {
        RUNNING.set(Some(self));
        lines::observe(Some(self));
        self.running.set(threads as u64);
        for (nth, thread) in (1..).zip(&self.threads) {
            thread.barriers_seen.set(self.barriers.get());
            let first = self.after(nth * PREEMPTED_EVERY_NANOS / threads as u64);
            thread.next_preemption.set(if self.conditions.is_preempted {
                first
            } else {
                u64::MAX
            });
        }
        self.schedule.run(threads, move |cpu| {
            body(cpu);
            self.running.update(|running| running - 1);
        });
        lines::observe(None);
        RUNNING.set(None);
    }

    fn after(&self, nanos: u64) -> u64 {
        self.schedule.now().saturating_add(nanos)
    }

    fn thread(&self) -> &Thread {
        &self.threads[self.cpu()]
    }

    /// The thread works for this long, and meanwhile may be interrupted or preempted.
    pub(crate) fn spend(&self, nanos: u64) {
        let (thread, barriers) = (self.thread(), self.barriers.get());
        let interrupts = barriers - thread.barriers_seen.replace(barriers);
        self.schedule
            .advance_to(self.after(nanos + interrupts * INTERRUPT_NANOS));
        if self.schedule.now() >= thread.next_preemption.get() {
            thread
                .next_preemption
                .set(self.after(PREEMPTED_EVERY_NANOS));
            self.sleep_until(self.after(PREEMPTED_FOR_NANOS));
        }
    }

    fn sleep_until(&self, time: u64) {
        self.off_the_cpu(|| self.schedule.advance_to(time));
    }

    /// A thread that is not running is not interrupted.
    fn off_the_cpu<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.running.update(|running| running - 1);
        let result = wait();
        self.running.update(|running| running + 1);
        self.thread().barriers_seen.set(self.barriers.get());
        result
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
            let picos = self.thread().picos.get() + self.conditions.access_picos;
            self.thread().picos.set(picos % 1000);
            self.spend(picos / 1000);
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
        match nanos(time) {
            spin @ ..SLEEP_FROM_NANOS => self.spend(spin),
            sleep => self.sleep_until(self.after(sleep)),
        }
    }

    fn fence_all_cpus(&self) {
        self.tally.borrow_mut().count_fence(self.cpu());
        let start = self.barriers_end.get().max(self.schedule.now());
        let end = start + BARRIER_NANOS + (self.running.get() - 1) * BARRIER_NANOS_PER_CPU;
        self.barriers_end.set(end);
        self.off_the_cpu(|| {
            self.schedule.advance_to(start);
            self.barriers.update(|barriers| barriers + 1);
            self.schedule.advance_to(end);
        });
    }

    fn wait(&self, address: usize, limit: Option<Duration>) -> bool {
        let deadline = limit.map(|limit| self.after(nanos(limit)));
        self.off_the_cpu(|| self.schedule.wait(address, deadline))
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
        self.threads.len()
    }

    fn cpu(&self) -> usize {
        self.schedule.current()
    }

    fn locals(&self) -> &Locals {
        &self.thread().locals
    }
}

#[cfg(test)]
mod tests {
    use std::sync as std_sync;

    use nearside_sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::Relaxed};
    use nearside_sync::{Arc, Condvar, Mutex, RwLock, time};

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
        Machine::new(Conditions::of(64)).run(64, move |_| {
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
        Machine::new(Conditions::of(256)).run(256, |thread| {
            let before = time::Instant::now();
            MINE.with(|mine| mine.set(thread));
            time::sleep(Duration::from_secs(3600));
            assert_eq!(MINE.with(Cell::get), thread);
            assert_eq!(time::Instant::now() - before, Duration::from_secs(3600));
            assert_eq!(nearside::numa::raw::cpu_count(), 256);
        });
    }

    /// When each thread has done `work`.
    fn ends(conditions: Conditions, work: fn(&Machine, usize)) -> Vec<u64> {
        let machine = Machine::new(conditions);
        let ends = &*Box::leak(Box::new(RefCell::new(vec![0; conditions.threads])));
        machine.run(conditions.threads, move |cpu| {
            work(machine, cpu);
            ends.borrow_mut()[cpu] = machine.schedule.now();
        });
        ends.take()
    }

    #[test]
    fn barriers_queue_and_interrupt_every_thread_that_runs() {
        let ends = ends(Conditions::of(4), |machine, cpu| match cpu {
            0 => machine.pause(Duration::from_micros(50)),
            1 => (0..50).for_each(|_| machine.spend(1000)),
            _ => machine.fence_all_cpus(),
        });
        let [first, second] = [2, 1].map(|cpus| BARRIER_NANOS + cpus * BARRIER_NANOS_PER_CPU);
        assert_eq!(
            ends,
            [50_000, 50_000 + 2 * INTERRUPT_NANOS, first, first + second]
        );
    }

    #[test]
    fn a_thread_that_is_preempted_under_a_lock_stops_the_others() {
        static LOCK: Mutex<()> = Mutex::new(());
        let conditions = Conditions {
            is_preempted: true,
            ..Conditions::of(4)
        };
        let alone = ends(conditions, |machine, _| {
            (0..950).for_each(|_| machine.spend(10_000))
        });
        assert!(
            alone
                .iter()
                .all(|end| (10_400_000..=10_600_000).contains(end)),
            "{alone:?}"
        );
        let locked = ends(conditions, |machine, _| {
            for _ in 0..250 {
                let _held = LOCK.lock();
                machine.spend(10_000);
            }
        });
        assert!(locked.iter().any(|&end| end > 11_000_000), "{locked:?}");
    }

    #[test]
    fn a_condition_variable_waits_in_the_model() {
        static TURN: (Mutex<usize>, Condvar) = (Mutex::new(7), Condvar::new());
        Machine::new(Conditions::of(8)).run(8, |thread| {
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
