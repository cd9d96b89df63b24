//! A cache and the connections that use it, spread over the threads.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use super::connection::{Connection, Storage, TURN, Tally, WrongAnswer};
use super::script::Script;
use super::{Scope, Settings, Subject};
use crate::memory::Meter;
use crate::rounds::{self, Race};

/// One thread's connections, on cache lines of their own.
#[repr(align(128))]
struct Crew<S: Subject> {
    connections: Vec<Connection<S>>,
    next: usize,
    storage: Storage,
    tally: Tally,
}

/// A [`Fleet`] of any kind of cache.
pub(super) trait Warmed {
    /// The memory that the cache held once it was warm.
    fn bytes(&self) -> usize;
    /// Enters the connections in `race`, to carry on from where they are.
    fn enter<'a>(&'a self, race: &mut Race<'a>);
    /// The lookups since warming ended, or the first wrong answer.
    fn tally(&self) -> Result<Tally, WrongAnswer>;
}

pub(super) struct Fleet<'s, S: Subject> {
    script: &'s Script<'s>,
    cache: S,
    crews: Vec<Mutex<Crew<S>>>,
    wrong: OnceLock<WrongAnswer>,
    bytes: usize,
}

impl<'s, S: Subject> Fleet<'s, S> {
    /// Builds a cache, and has each connection replay one lap from its own starting place.
    ///
    /// That stops after as long as the timing will take, once the connections have covered the
    /// trace between them. Private caches would then be far from full, so they are filled first.
    pub(super) fn warm(script: &'s Script, settings: &Settings) -> Self {
        let (threads, connections) = (settings.threads, settings.connections);
        let lap = script.steps.len();
        let start = |number: usize| (number as u64 * lap as u64 / connections as u64) as usize;
        // Each thread allocates its own crew, which puts it on that thread's node.
        let crews = rounds::on_threads(threads, |thread| {
            let numbers = (thread..connections).step_by(threads);
            Mutex::new(Crew {
                connections: numbers
                    .map(|n| Connection::new(n as u32, start(n)))
                    .collect(),
                next: 0,
                storage: Storage::new(script),
                tally: Tally::default(),
            })
        });

        // An earlier cache's garbage, freed under the meter, would hide this one's growth.
        nearside_rcu::flush().expect("no guard is open");
        let meter = Meter::start();
        let cache = S::new(settings.budget);
        let mut fleet = Self {
            script,
            cache,
            crews,
            wrong: OnceLock::new(),
            bytes: 0,
        };
        rounds::on_threads(threads, |thread| {
            let mut crew = fleet.crew(thread);
            if S::SCOPE != Scope::Shared {
                let Crew {
                    connections,
                    storage,
                    ..
                } = &mut *crew;
                for connection in connections {
                    connection.fill(script, &fleet.cache, storage);
                }
            }
            let deadline = Instant::now() + settings.turn * settings.rounds as u32;
            // The turn that meets the end of the script is cut short, so a lap takes one more.
            for replayed in (0..lap + TURN).step_by(TURN) {
                if replayed > lap / connections + TURN && Instant::now() > deadline {
                    break;
                }
                for _ in 0..crew.connections.len() {
                    fleet.take_turn(&mut crew);
                }
            }
            crew.tally = Tally::default();
        });
        fleet.cache.settle();
        fleet.bytes = meter.bytes();
        fleet
    }

    fn crew(&self, thread: usize) -> MutexGuard<'_, Crew<S>> {
        self.crews[thread]
            .lock()
            .expect("a panic in a cache ends the run")
    }

    /// Gives the crew's next connection its turn, and returns the number of lookups.
    #[inline]
    fn take_turn(&self, crew: &mut Crew<S>) -> u64 {
        if crew.next == crew.connections.len() {
            crew.next = 0;
        }
        let connection = &mut crew.connections[crew.next];
        crew.next += 1;
        match connection.advance(TURN, self.script, &self.cache, &mut crew.storage) {
            Ok(tally) => {
                crew.tally += tally;
                tally.lookups
            }
            Err(wrong) => {
                self.wrong.get_or_init(|| wrong);
                0
            }
        }
    }
}

impl<S: Subject> Warmed for Fleet<'_, S> {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn enter<'a>(&'a self, race: &mut Race<'a>) {
        race.add_batched(S::NAME, move |thread| {
            let mut crew = self.crew(thread);
            move || self.take_turn(&mut crew)
        });
    }

    fn tally(&self) -> Result<Tally, WrongAnswer> {
        let mut total = Tally::default();
        for thread in 0..self.crews.len() {
            total += self.crew(thread).tally;
        }
        self.wrong.get().map_or(Ok(total), |&wrong| Err(wrong))
    }
}
