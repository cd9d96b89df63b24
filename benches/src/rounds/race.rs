//! The schedule of a race, and the threads that run it.

use std::marker::PhantomData;
use std::sync::RwLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{fmt, thread};

use super::contender::{Contender, Fresh, Lap, Repeated};
use super::gate::{Abandoned, Gate};
use super::sampled::Sampled;
use super::{Batch, Latencies, Layout, Outcome, workers};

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

/// The race's line to one worker.
struct Post {
    /// Takes the index of the contender whose turn it is.
    turns: Sender<usize>,
    laps: Receiver<Result<Lap, Abandoned>>,
}

/// Contenders to be timed against each other.
///
/// A contender's rate is the operations of all its threads over the time from their common start
/// to the last one's finish, or for a sampled one over the length of the turn.
pub struct Race<'a> {
    threads: usize,
    cpus: Vec<u32>,
    rounds: usize,
    length: Length,
    is_timed: fn(usize) -> bool,
    entries: Vec<Entry<'a>>,
}

impl<'a> Race<'a> {
    /// A race on `threads` threads, of 15 rounds with turns of 10 ms.
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
            cpus: Layout::current().packed(),
            rounds: 15,
            length: Length::Time(Duration::from_millis(10)),
            is_timed: |_| true,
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

    /// Sets the CPU of each thread, in place of [`Layout::packed`]. If there are too few, no thread
    /// is pinned.
    pub fn cpus(&mut self, cpus: &[u32]) -> &mut Self {
        self.cpus = cpus.to_vec();
        self
    }

    /// Says which threads count, for the [sampled](Self::add_sampled) contenders that are added from
    /// here on. The others run only to disturb them.
    pub fn timing(&mut self, is_timed: fn(usize) -> bool) -> &mut Self {
        self.is_timed = is_timed;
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

    /// Like [`add`](Self::add), and also times single operations, which go into `latencies` when
    /// the race ends. Its turn takes [`Latencies::TURN`] times the race's [`Length::Time`].
    pub fn add_sampled(
        &mut self,
        name: &str,
        latencies: &'a Latencies,
        make: impl Fn(usize) -> Batch<'a> + Sync + 'a,
    ) -> &mut Self {
        let sampled = Sampled {
            make: Box::new(make),
            latencies,
            is_timed: self.is_timed,
        };
        self.enter(name, Box::new(sampled))
    }

    /// Adds a contender that needs a fresh subject for each turn, such as a map to grow.
    ///
    /// `build` runs off the clock, on the thread that runs the race.
    /// Then every thread calls `work` once, with its index, and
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
        self.run_with_progress(|_| ())
    }

    /// Like [`run`](Self::run), and between rounds tells `progress` what share of them is done.
    pub fn run_with_progress(&self, mut progress: impl FnMut(f64)) -> Outcome {
        self.run_rounds(&mut progress, &mut || true)
    }

    /// Like [`run`](Self::run), but asks before each turn whether to go on. The outcome has the
    /// rounds that every contender finished, which may be none.
    pub fn run_while(&self, mut go_on: impl FnMut() -> bool) -> Outcome {
        self.run_rounds(&mut |_| (), &mut go_on)
    }

    fn run_rounds(
        &self,
        progress: &mut dyn FnMut(f64),
        go_on: &mut dyn FnMut() -> bool,
    ) -> Outcome {
        assert!(self.rounds > 0, "a race needs at least one round");
        let threads = self.entries.iter().map(|entry| entry.threads).max();
        let threads = threads.expect("a race needs at least one contender");
        let gates: Vec<_> = self
            .entries
            .iter()
            .map(|entry| Gate::new(entry.threads))
            .collect();

        let mut rates = vec![Vec::new(); self.entries.len()];
        thread::scope(|scope| {
            // If this thread unwinds, dropping the posts sends the workers home.
            let mut posts = Vec::new();
            let workers = workers::spawn(scope, threads, &self.cpus, |thread| {
                let ((turns, inbox), (outbox, laps)) = (mpsc::channel(), mpsc::channel());
                posts.push(Post { turns, laps });
                let gates = &gates;
                move || self.work(thread, gates, inbox, outbox)
            });
            'race: for round in 0..=self.rounds {
                for index in order(round, self.entries.len()) {
                    let Entry {
                        contender, threads, ..
                    } = &self.entries[index];
                    if !go_on() {
                        break 'race;
                    }
                    contender.set_up();
                    let Ok(laps) = turn(&posts[..*threads], index) else {
                        break 'race;
                    };
                    contender.tear_down();
                    rates[index].extend((round > 0).then(|| rate(&laps)));
                }
                progress((round + 1) as f64 / (self.rounds + 1) as f64);
            }
            drop(posts);
            workers::join(workers);
        });
        let finished = rates.iter().map(Vec::len).min().unwrap_or(0);
        rates.iter_mut().for_each(|rates| rates.truncate(finished));
        let names = self.entries.iter().map(|entry| entry.name.clone());
        Outcome::new(names.zip(rates).collect())
    }

    /// Takes part in turns, on one worker thread, until the race is over.
    fn work(
        &self,
        thread: usize,
        gates: &[Gate],
        turns: Receiver<usize>,
        laps: Sender<Result<Lap, Abandoned>>,
    ) {
        let _watches: Vec<_> = gates.iter().map(Gate::abandon_on_panic).collect();
        let mut runners: Vec<_> = self
            .entries
            .iter()
            .map(|entry| (thread < entry.threads).then(|| entry.contender.runner(thread)))
            .collect();
        for index in turns {
            let runner = runners[index]
                .as_mut()
                .expect("only its own threads are called");
            _ = laps.send(runner(&gates[index], self.length));
        }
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

/// Has these workers run one contender's turn. The caller and the other workers sleep meanwhile.
fn turn(posts: &[Post], contender: usize) -> Result<Vec<Lap>, Abandoned> {
    for post in posts {
        post.turns.send(contender).map_err(|_| Abandoned)?;
    }
    posts
        .iter()
        .map(|post| post.laps.recv().map_err(|_| Abandoned)?)
        .collect()
}

fn rate(laps: &[Lap]) -> f64 {
    let (mut operations, mut elapsed) = (0.0, Duration::from_nanos(1));
    for lap in laps {
        operations += lap.operations;
        elapsed = elapsed.max(lap.elapsed);
    }
    operations / elapsed.as_secs_f64()
}
