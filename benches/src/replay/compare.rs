//! Times a line-up of caches against each other, and meters their memory.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::connection::{Connection, Storage, Tally, WrongAnswer};
use super::fleet::{Fleet, Warmed};
use super::{Budget, Error, Progress, Scope, Script, Subject};
use crate::memory::Meter;
use crate::rounds::{Length, Outcome, Race, Ratio};

/// The conditions of a comparison.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Worker threads.
    pub threads: usize,
    /// Connections, dealt out to the threads. There must be one for each at least.
    pub connections: usize,
    /// What each bounded cache may hold.
    pub budget: Budget,
    /// Timed rounds.
    pub rounds: usize,
    /// How long each cache runs in a round.
    pub turn: Duration,
    /// The most memory that the caches may be expected to take together.
    pub memory: usize,
}

/// A kind of cache in a line-up.
#[derive(Clone, Copy, Debug)]
pub struct Entrant {
    name: &'static str,
    scope: Scope,
    warm: for<'s> fn(&'s Script<'s>, &Settings) -> Box<dyn Warmed + 's>,
    empty: fn(Budget) -> Box<dyn Replayer>,
}

impl Entrant {
    /// The entrant for `S`.
    pub fn of<S: Subject>() -> Self {
        Self {
            name: S::NAME,
            scope: S::SCOPE,
            warm: |script, settings| Box::new(Fleet::<S>::warm(script, settings)),
            empty: |budget| {
                let connection = Connection::new(0, 0).into();
                Box::new(Alone(S::new(budget), connection))
            },
        }
    }

    fn footprint(&self, script: &Script, settings: &Settings) -> usize {
        let (connections, entries) = (settings.connections, settings.budget.entries);
        match self.scope {
            Scope::Shared => script.footprint(connections, entries),
            Scope::Private => script.footprint(1, entries).saturating_mul(connections),
            Scope::Unbounded => script.footprint(1, usize::MAX).saturating_mul(connections),
        }
    }
}

/// One cache's results.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// The cache's name.
    pub name: &'static str,
    /// Its lookups a second, on all threads together.
    pub rate: f64,
    /// How many times faster than this cache the first of the line-up is, unless this is the first.
    pub lead: Option<Ratio>,
    /// The share of lookups that hit.
    pub hit_ratio: f64,
    /// Its memory, for all connections together.
    pub bytes: usize,
}

/// The results for one trace.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// Each cache's results, in the order of the line-up.
    pub caches: Vec<Figures>,
    /// The private caches that did not run, each with the memory that it could have needed.
    pub left_out: Vec<(&'static str, usize)>,
}

/// Has many connections warm each of `lineup`, and then carry on in timed, interleaved rounds.
///
/// # Panics
/// If there are fewer connections than threads, or no cache is left to run.
pub fn compare(
    script: &Script,
    lineup: &[Entrant],
    settings: &Settings,
    progress: Progress,
) -> Result<Comparison, Error> {
    assert!(
        settings.connections >= settings.threads,
        "every thread needs a connection"
    );
    let needs = |entrant: &Entrant| entrant.footprint(script, settings);
    let is_shared = |entrant: &Entrant| entrant.scope == Scope::Shared;
    let mut planned = lineup.iter().filter(|it| is_shared(it)).map(needs).sum();
    script.fit(settings.budget.entries, planned, settings.memory)?;
    let (lineup, left_out): (Vec<&Entrant>, Vec<_>) = lineup.iter().partition(|entrant| {
        let more = if is_shared(entrant) {
            0
        } else {
            needs(entrant)
        };
        let fits = more <= settings.memory - planned;
        planned += if fits { more } else { 0 };
        fits
    });

    let mut fleets = Vec::new();
    for entrant in &lineup {
        progress("warming", fleets.len() as f64 / lineup.len() as f64);
        let fleet = (entrant.warm)(script, settings);
        fleet.tally().map_err(|it| script.blame(entrant.name, it))?;
        fleets.push(fleet);
    }

    progress("timing", 0.0);
    let mut race = Race::new(settings.threads);
    race.rounds(settings.rounds)
        .length(Length::Time(settings.turn));
    fleets.iter().for_each(|fleet| fleet.enter(&mut race));
    let speeds = race.run_with_progress(|share| progress("timing", share));

    let mut caches = Vec::new();
    for (entrant, fleet) in lineup.iter().zip(&fleets) {
        let tally = fleet.tally().map_err(|it| script.blame(entrant.name, it))?;
        caches.push(figures(entrant.name, &speeds, tally, fleet.bytes()));
    }
    let left_out = left_out
        .into_iter()
        .map(|it| (it.name, needs(it)))
        .collect();
    Ok(Comparison { caches, left_out })
}

/// Has one connection replay the script once into each of `lineup`, empty, in each of `rounds`.
///
/// Unlike laps, this shows what keys that never come again do to a cache.
pub fn compare_once(
    script: &Script,
    lineup: &[Entrant],
    budget: Budget,
    rounds: usize,
    progress: Progress,
) -> Result<Comparison, Error> {
    let (mut metered, wrong) = (Vec::new(), OnceLock::new());
    let mut race = Race::new(1);
    for entrant in lineup {
        progress("metering", metered.len() as f64 / lineup.len() as f64);
        let pass = |cache: &dyn Replayer| {
            cache
                .pass(script)
                .map_err(|it| script.blame(entrant.name, it))
        };
        // An earlier cache's garbage, freed under the meter, would hide this one's growth.
        nearside_rcu::flush().expect("no guard is open");
        let (meter, cache) = (Meter::start(), (entrant.empty)(budget));
        let tally = pass(&*cache)?;
        cache.settle();
        metered.push((tally, meter.bytes()));

        let (build, wrong) = (move || (entrant.empty)(budget), &wrong);
        race.add_fresh(entrant.name, build, move |cache, _| {
            let tally = pass(&**cache).map_err(|error| wrong.set(error));
            tally.map_or(0, |tally| tally.lookups)
        });
    }
    let speeds = (race.rounds(rounds)).run_with_progress(|share| progress("timing", share));
    if let Some(error) = wrong.get() {
        return Err(error.clone());
    }
    let caches = lineup.iter().zip(metered);
    let caches = caches.map(|(it, (tally, bytes))| figures(it.name, &speeds, tally, bytes));
    Ok(Comparison {
        caches: caches.collect(),
        left_out: Vec::new(),
    })
}

fn figures(name: &'static str, speeds: &Outcome, tally: Tally, bytes: usize) -> Figures {
    let first = speeds.names().next().filter(|&first| first != name);
    Figures {
        name,
        rate: speeds.rate(name),
        lead: first.map(|first| speeds.ratio(first, name)),
        hit_ratio: tally.hit_ratio(),
        bytes,
    }
}

/// An [`Alone`] of any kind of cache.
trait Replayer: Send + Sync {
    fn pass(&self, script: &Script) -> Result<Tally, WrongAnswer>;
    fn settle(&self);
}

/// A cache and its only connection.
struct Alone<S: Subject>(S, Mutex<Connection<S>>);

impl<S: Subject> Replayer for Alone<S> {
    fn pass(&self, script: &Script) -> Result<Tally, WrongAnswer> {
        let mut connection = self.1.lock().expect("a panic in a cache ends the run");
        let events = script.events().len();
        connection.advance(events, script, &self.0, &mut Storage::new(script))
    }

    fn settle(&self) {
        self.0.settle();
    }
}
