//! The schedule of a race, and the threads that run it.

use std::marker::PhantomData;
use std::sync::RwLock;
use std::time::Duration;
use std::{fmt, panic, thread};

use super::contender::{Contender, Fresh, Lap, Repeated};
use super::gate::{Abandoned, Gate};
use super::{Options, Outcome};

/// How many threads this process can run at once.
pub fn available_threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// How long a contender's turn lasts.
#[derive(Clone, Copy, Debug)]
pub enum Length {
    /// Every thread works until this much time has passed, and makes one call at least.
    Time(Duration),
    /// Every thread calls its closure this many times.
    Calls(u64),
}

struct Entry<'a> {
    name: String,
    threads: usize,
    contender: Box<dyn Contender + 'a>,
}

/// Contenders to be timed against each other.
///
/// A contender's rate is the operations of all its threads over the time from their common start
/// to the last one's finish.
pub struct Race<'a> {
    threads: usize,
    rounds: usize,
    length: Length,
    entries: Vec<Entry<'a>>,
}

impl<'a> Race<'a> {
    /// A race on `threads` threads, with the number and length of rounds that `options` gives.
    pub fn new(threads: usize, options: &Options) -> Self {
        Self {
            threads,
            rounds: options.rounds as usize,
            length: Length::Time(options.turn()),
            entries: Vec::new(),
        }
    }

    /// Sets the length of a turn.
    pub fn length(&mut self, length: Length) -> &mut Self {
        self.length = length;
        self
    }

    /// Sets the number of timed rounds.
    pub fn rounds(&mut self, rounds: usize) -> &mut Self {
        self.rounds = rounds;
        self
    }

    /// Sets the number of threads for the contenders added from here on, so that one race can
    /// compare two threads with one.
    pub fn threads(&mut self, threads: usize) -> &mut Self {
        self.threads = threads;
        self
    }

    /// Adds a contender whose closure performs one operation a call.
    ///
    /// `make` runs once on each worker thread, off the clock, and gets that thread's index. The
    /// closure that it returns keeps its state from round to round.
    pub fn add<F>(&mut self, name: &str, make: impl Fn(usize) -> F + Sync + 'a) -> &mut Self
    where
        F: FnMut() + 'a,
    {
        self.add_batched(name, move |thread| {
            let mut operation = make(thread);
            move || {
                operation();
                1
            }
        })
    }

    /// Like [`add`](Self::add), but each call returns how many operations it performed.
    ///
    /// A thread that only disturbs the others, such as a writer among readers, returns 0.
    pub fn add_batched<F>(&mut self, name: &str, make: impl Fn(usize) -> F + Sync + 'a) -> &mut Self
    where
        F: FnMut() -> u64 + 'a,
    {
        let made = PhantomData;
        self.enter(name, Box::new(Repeated { make, made }))
    }

    /// Adds a contender that needs a fresh subject for each turn, such as a map to grow.
    ///
    /// `build` runs off the clock. Then every thread calls `work` once, with its index, and
    /// returns how many operations it performed. The subject is dropped off the clock. The race's
    /// [`Length`] does not apply.
    pub fn add_fresh<S: Send + Sync + 'a>(
        &mut self,
        name: &str,
        build: impl Fn() -> S + Sync + 'a,
        work: impl Fn(&S, usize) -> u64 + Sync + 'a,
    ) -> &mut Self {
        let subject = RwLock::new(None);
        self.enter(
            name,
            Box::new(Fresh {
                subject,
                build,
                work,
            }),
        )
    }

    fn enter(&mut self, name: &str, contender: Box<dyn Contender + 'a>) -> &mut Self {
        assert!(self.threads > 0, "{name} needs at least one thread");
        assert!(
            self.entries.iter().all(|entry| entry.name != name),
            "two contenders are named {name}"
        );
        self.entries.push(Entry {
            name: name.to_owned(),
            threads: self.threads,
            contender,
        });
        self
    }

    /// Runs a warm-up round and the timed rounds. A contender's panic is passed on.
    pub fn run(&self) -> Outcome {
        self.run_with_progress(|| ())
    }

    /// Like [`run`](Self::run), and calls `round_done` off the clock after each round, the
    /// warm-up included.
    pub fn run_with_progress(&self, round_done: impl Fn() + Sync) -> Outcome {
        assert!(self.rounds > 0, "a race needs at least one round");
        let workers = self.entries.iter().map(|entry| entry.threads).max();
        let workers = workers.expect("a race needs at least one contender");
        let everyone = Gate::new(workers);
        let teams: Vec<_> = self
            .entries
            .iter()
            .map(|entry| Gate::new(entry.threads))
            .collect();
        let (everyone, teams, round_done) = (&everyone, &teams[..], &round_done);

        let mut laps = Vec::new();
        thread::scope(|scope| {
            // Workers wait for each other, so they must also give up if a spawn fails.
            let _watch = everyone.abandon_on_panic();
            let spawn =
                |thread| scope.spawn(move || self.work(thread, everyone, teams, round_done));
            for worker in (0..workers).map(spawn).collect::<Vec<_>>() {
                match worker.join() {
                    Ok(result) => laps.extend(result),
                    Err(payload) => panic::resume_unwind(payload),
                }
            }
        });

        let rates = |contender: usize| {
            let turn = |round: usize| laps.iter().map(move |own| own[round][contender]);
            (1..=self.rounds).map(|round| rate(turn(round))).collect()
        };
        let entries = self.entries.iter().enumerate();
        Outcome::new(
            entries
                .map(|(index, entry)| (entry.name.clone(), rates(index)))
                .collect(),
        )
    }

    /// Runs one worker's whole schedule, and returns its laps by round and contender.
    fn work(
        &self,
        thread: usize,
        everyone: &Gate,
        teams: &[Gate],
        round_done: &dyn Fn(),
    ) -> Result<Vec<Vec<Lap>>, Abandoned> {
        let _watches: Vec<_> = teams
            .iter()
            .chain([everyone])
            .map(Gate::abandon_on_panic)
            .collect();
        let mut runners: Vec<_> = self
            .entries
            .iter()
            .map(|entry| (thread < entry.threads).then(|| entry.contender.runner(thread)))
            .collect();
        let mut laps = vec![vec![Lap::default(); runners.len()]; self.rounds + 1];
        for (round, laps) in laps.iter_mut().enumerate() {
            for contender in order(round, runners.len()) {
                everyone.pass()?;
                if let Some(runner) = &mut runners[contender] {
                    laps[contender] = runner(&teams[contender], self.length)?;
                }
            }
            everyone.pass()?;
            if thread == 0 {
                round_done();
            }
        }
        Ok(laps)
    }
}

impl fmt::Debug for Race<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.entries.iter().map(|entry| &entry.name).collect();
        f.debug_struct("Race")
            .field("contenders", &names)
            .finish_non_exhaustive()
    }
}

/// The order of turns. It rotates, and reverses after each full rotation, so that no contender
/// always goes first or always inherits the processor's caches from the same rival.
fn order(round: usize, contenders: usize) -> impl Iterator<Item = usize> {
    let reversed = (round / contenders) % 2 == 1;
    (0..contenders).map(move |turn| {
        let step = if reversed { contenders - turn } else { turn };
        (round + step) % contenders
    })
}

fn rate(laps: impl Iterator<Item = Lap>) -> f64 {
    let (mut operations, mut elapsed) = (0, Duration::from_nanos(1));
    for lap in laps {
        operations += lap.operations;
        elapsed = elapsed.max(lap.elapsed);
    }
    operations as f64 / elapsed.as_secs_f64()
}
