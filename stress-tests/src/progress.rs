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
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crossbeam_utils::sync::WaitGroup;

use crate::interrupt::interrupted;
use crate::{Machine, Rng, length, rng};

const VICTIMS: usize = 2;
const WITNESSES: usize = 2;
const STEPS_IN_A_BATCH: usize = 12;

/// A thread's first calls register destructors, under locks of the C library's.
const WARM_UP_STEPS: usize = 200;

/// Waiting is counted in ticks, so that a pause of the whole process costs one.
const TICK: Duration = Duration::from_millis(50);

/// How hard to try.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// What the threads run on.
    pub machine: Machine,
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
    start: Sender<()>,
    finished: Receiver<()>,
}

/// One step of a thread's work.
pub type Step<'a> = &'a (dyn Fn(&mut Rng) + Sync);

impl Trial {
    /// Runs the trial.
    ///
    /// # Errors
    /// If a witness was blocked.
    pub fn run(self, victim: Step<'_>, witness: Step<'_>) -> Result<Finished, Blocked> {
        let (over, warm) = (AtomicBool::new(false), WaitGroup::new());
        // However this ends, dropping the pipes and channels lets every thread end.
        thread::scope(|scope| {
            let victims = from_fn(|nth| self.spawn_victim(scope, nth, victim, warm.clone(), &over));
            let witnesses = from_fn(|nth| self.spawn_witness(scope, nth, witness, warm.clone()));
            drop(warm);
            self.control(&victims, &witnesses)
        })
    }

    fn control(
        self,
        victims: &[Victim; VICTIMS],
        witnesses: &[Witness; WITNESSES],
    ) -> Result<Finished, Blocked> {
        let (deadline, mut stops, mut seen) = (Instant::now() + length(), 0, HashSet::new());
        while stops < self.stops || Instant::now() < deadline {
            let addresses = victims.each_ref().map(Victim::await_stop);
            stops += VICTIMS;
            seen.extend(addresses);
            witnesses.iter().for_each(|it| it.start.send(()).unwrap());
            if !witnesses.iter().all(|witness| self.finishes(witness)) {
                return Err(Blocked { stops, addresses });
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

    fn steps(self, count: usize, step: Step<'_>, rng: &mut Rng) {
        for _ in 0..count {
            self.machine.wander(rng);
            step(rng);
        }
    }

    fn spawn_victim<'s>(
        self,
        scope: &'s Scope<'s, '_>,
        nth: usize,
        step: Step<'s>,
        warm: WaitGroup,
        over: &'s AtomicBool,
    ) -> Victim {
        let ((stopped, report), (resumed, resume)) = (pipe().unwrap(), pipe().unwrap());
        scope.spawn(move || {
            let (_seat, mut rng) = (self.machine.enter(nth), rng());
            self.steps(WARM_UP_STEPS, step, &mut rng);
            warm.wait();
            let stop = |address: usize| {
                let reported = (&report).write_all(&address.to_ne_bytes());
                if reported.and((&resumed).read_exact(&mut [0])).is_err() {
                    over.store(true, Ordering::Relaxed);
                }
            };
            interrupted(&stop, || {
                while !over.load(Ordering::Relaxed) {
                    self.steps(1, step, &mut rng);
                }
            });
        });
        Victim { stopped, resume }
    }

    fn spawn_witness<'s>(
        self,
        scope: &'s Scope<'s, '_>,
        nth: usize,
        step: Step<'s>,
        warm: WaitGroup,
    ) -> Witness {
        let ((start, started), (finish, finished)) = (channel(), channel());
        scope.spawn(move || {
            let (_seat, mut rng) = (self.machine.enter(VICTIMS + nth), rng());
            self.steps(WARM_UP_STEPS, step, &mut rng);
            drop(warm);
            for () in started {
                self.steps(STEPS_IN_A_BATCH, step, &mut rng);
                _ = finish.send(());
            }
        });
        Witness { start, finished }
    }
}
