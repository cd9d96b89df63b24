//! Stops threads at random instructions, and sees whether others can still finish their work.
//!
//! Two *victims* work until a signal stops each. Two *witnesses* then do a batch of steps, and the
//! victims go on only when both have finished. With two victims, one is sometimes stopped while it
//! helps the other. The program's global allocator must be [`Uninterrupted`](crate::Uninterrupted).

use std::array::from_fn;
use std::collections::HashSet;
use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::sync::WaitGroup;
use nearside::numa::Entered;

use crate::interrupt::{doze, interrupted};
use crate::{Machine, Rng, length, rng};

const VICTIMS: usize = 2;
const WITNESSES: usize = 2;
const STEPS_IN_A_BATCH: usize = 12;

/// About as long as the later of two victims runs.
const RACE: Duration = Duration::from_micros(300);

/// A thread's first calls register destructors, under locks of the C library's.
const WARM_UP_STEPS: usize = 200;

/// Waiting is counted in ticks, so that a pause of the whole process costs one.
const TICK: Duration = Duration::from_millis(50);

/// How hard to try.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// What the threads run on.
    pub machine: Machine,
    /// Whether the witnesses also work beside the victims, so that a stop can find them in the
    /// middle of a call.
    pub races: bool,
    /// The fewest stops to make.
    pub stops: usize,
    /// How long a batch may take before its witness counts as blocked.
    pub patience: Duration,
}

/// The witnesses finished every batch.
#[derive(Debug)]
pub struct Finished {
    /// How many stops there were.
    pub stops: usize,
    /// How many different instructions they were at.
    pub addresses: usize,
}

/// A witness could not finish until the victims went on.
#[derive(Debug)]
pub struct Blocked {
    /// How many stops there had been.
    pub stops: usize,
    /// The instructions that the victims were at.
    pub addresses: [usize; VICTIMS],
}

/// The controller's end of a victim. Pipes are what a signal handler can wait on.
struct Victim {
    stopped: PipeReader,
    resume: PipeWriter,
}

impl Victim {
    fn await_stop(&self) -> usize {
        let mut address = [0; size_of::<usize>()];
        let stopped = (&self.stopped).read_exact(&mut address);
        stopped.expect("a victim has panicked");
        usize::from_ne_bytes(address)
    }
}

/// The controller's end of a witness.
struct Witness {
    orders: Sender<Order>,
    finished: Receiver<()>,
}

#[derive(Clone, Copy)]
enum Order {
    /// Work for a while beside the victims.
    Race,
    /// Do a batch, and say so.
    Finish,
}

/// One step of a thread's work.
pub type Step<'a> = &'a (dyn Fn(&mut Rng) + Sync);

impl Trial {
    /// Runs the trial.
    ///
    /// # Errors
    /// If a witness was blocked.
    pub fn run(self, victim: Step<'_>, witness: Step<'_>) -> Result<Finished, Blocked> {
        let (is_over, warm) = (&AtomicBool::new(false), WaitGroup::new());
        // However this ends, dropping the pipes and channels lets every thread end.
        thread::scope(|scope| {
            let victims = from_fn(|nth| {
                let ((stopped, report), (resumed, resume)) = (pipe().unwrap(), pipe().unwrap());
                let worker = Worker::prepare(self.machine, nth, victim, &warm);
                scope.spawn(move || worker().suffer(&report, &resumed, is_over));
                Victim { stopped, resume }
            });
            let witnesses = from_fn(|nth| {
                let ((orders, ordered), (finish, finished)) = (channel(), channel());
                let worker = Worker::prepare(self.machine, VICTIMS + nth, witness, &warm);
                scope.spawn(move || worker().witness(ordered, &finish));
                Witness { orders, finished }
            });
            warm.wait();
            self.control(&victims, &witnesses)
        })
    }

    fn control(
        self,
        victims: &[Victim; VICTIMS],
        witnesses: &[Witness; WITNESSES],
    ) -> Result<Finished, Blocked> {
        let (began, mut stops, mut seen) = (Instant::now(), 0, HashSet::new());
        let order = |order| (witnesses.iter()).for_each(|it| it.orders.send(order).unwrap());
        while stops < self.stops || began.elapsed() < length() {
            let addresses = victims.each_ref().map(Victim::await_stop);
            stops += VICTIMS;
            seen.extend(addresses);
            order(Order::Finish);
            if !witnesses.iter().all(|witness| self.finishes(witness)) {
                return Err(Blocked { stops, addresses });
            }
            if self.races {
                order(Order::Race);
            }
            for victim in victims {
                (&victim.resume).write_all(&[0]).unwrap();
            }
        }
        let addresses = seen.len();
        Ok(Finished { stops, addresses })
    }

    fn finishes(self, witness: &Witness) -> bool {
        let ticks = self.patience.as_millis() / TICK.as_millis();
        (0..ticks).any(|_| match witness.finished.recv_timeout(TICK) {
            Err(RecvTimeoutError::Disconnected) => panic!("a witness has panicked"),
            result => result.is_ok(),
        })
    }
}

/// A victim or a witness, on its own thread.
struct Worker<'a> {
    machine: Machine,
    step: Step<'a>,
    rng: Rng,
    _seat: Option<Entered>,
}

impl<'a> Worker<'a> {
    /// Returns what the thread calls to take its seat. That waits until all have warmed up.
    fn prepare(
        machine: Machine,
        nth: usize,
        step: Step<'a>,
        warm: &WaitGroup,
    ) -> impl FnOnce() -> Self + use<'a> {
        let warm = warm.clone();
        move || {
            let mut worker = Self {
                machine,
                step,
                rng: rng(),
                _seat: machine.enter(nth),
            };
            (0..WARM_UP_STEPS).for_each(|_| worker.step());
            warm.wait();
            worker
        }
    }

    fn step(&mut self) {
        self.machine.wander(&mut self.rng);
        (self.step)(&mut self.rng);
    }

    fn step_until(&mut self, action: &dyn Fn(usize), is_done: impl Fn() -> bool) {
        interrupted(action, || {
            while !is_done() {
                self.step();
            }
        });
    }

    fn suffer(mut self, report: &PipeWriter, resumed: &PipeReader, is_over: &AtomicBool) {
        let stop = |address: usize| {
            let reported = { report }.write_all(&address.to_ne_bytes());
            if reported.and({ resumed }.read_exact(&mut [0])).is_err() {
                is_over.store(true, Ordering::Relaxed);
            }
        };
        self.step_until(&stop, || is_over.load(Ordering::Relaxed));
    }

    fn witness(mut self, orders: Receiver<Order>, finish: &Sender<()>) {
        for order in orders {
            match order {
                Order::Race => {
                    let began = Instant::now();
                    self.step_until(&|_| doze(), || began.elapsed() > RACE);
                }
                Order::Finish => {
                    (0..STEPS_IN_A_BATCH).for_each(|_| self.step());
                    _ = finish.send(());
                }
            }
        }
    }
}
