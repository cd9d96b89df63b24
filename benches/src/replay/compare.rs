//! Takes a line-up of caches through the stages of a comparison.

use std::time::Duration;

use super::connection::{Connection, Storage, Tally, WrongAnswer};
use super::fleet::{Fleet, Warmed};
use super::script::Script;
use super::{Budget, Subject};
use crate::rounds::{Length, Options, Outcome, Race};
use crate::table;
use crate::trace::Trace;

/// The most memory that one contender may be expected to take.
const MEMORY_LIMIT: u64 = 2 << 30;
/// One entry in this many goes to a separate negative budget, if the trace has any use for one.
const NEGATIVE_SHARE: usize = 4;
/// The cold pass reports progress after this many events.
const COLD_STRIDE: usize = 1 << 16;

/// The conditions of a comparison.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Worker threads.
    pub threads: usize,
    /// Connections, dealt out to the threads. There must be one for each at least.
    pub connections: usize,
    /// The entries that each shared cache may hold.
    pub entries: usize,
    /// Timed rounds.
    pub rounds: usize,
    /// How long each cache runs in a round.
    pub turn: Duration,
}

/// Is told what a comparison is doing, and what share of that stage is done.
///
/// It is never called while anything is being timed or metered.
pub type Progress<'a> = &'a (dyn Fn(&str, f64) + Sync);

/// A kind of cache in a line-up.
#[derive(Clone, Copy, Debug)]
pub struct Entrant {
    name: &'static str,
    shared: bool,
    cold_pass: fn(&Script, Budget, Progress) -> Result<Tally, WrongAnswer>,
    warm: for<'s> fn(&'s Script, &Settings, Budget) -> Box<dyn Warmed + 's>,
}

impl Entrant {
    /// The entrant for `S`.
    pub fn of<S: Subject>() -> Self {
        Self {
            name: S::NAME,
            shared: S::SHARED,
            cold_pass: cold_pass::<S>,
            warm: |script, settings, budget| Box::new(Fleet::<S>::warm(script, settings, budget)),
        }
    }
}

/// One cache's results, apart from its speed.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// The cache's name.
    pub name: &'static str,
    /// Whether connections share its entries.
    pub shared: bool,
    /// The hit ratio of one connection's single pass, from an empty cache.
    pub cold_hits: f64,
    /// The hit ratio in the timed rounds.
    pub warm_hits: f64,
    /// Its memory once warm, for all connections together.
    pub bytes: usize,
}

/// The results for one trace.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The trace's events.
    pub events: usize,
    /// Its distinct keys.
    pub keys: usize,
    /// The budget that the shared caches had.
    pub budget: Budget,
    /// Each cache's results, in the order of the line-up.
    pub caches: Vec<Figures>,
    /// Each cache's lookups a second.
    pub speeds: Outcome,
    /// The private caches that did not run, because they could have exhausted memory.
    pub left_out: Vec<&'static str>,
}

/// Why a comparison failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A cache disagreed with the trace.
    #[error("{trace}: wrong answer from {cache} at event {} (key {key}): {answer}", .answer.event + 1)]
    Wrong {
        /// The trace's name.
        trace: String,
        /// The cache's name.
        cache: &'static str,
        /// The key, as the trace has it.
        key: u64,
        /// The disagreement.
        answer: WrongAnswer,
    },
    /// The shared caches could exhaust memory.
    #[error(
        "{trace}: each cache could take {}, and the limit is {}; lower --entries",
        table::bytes(*.bytes as usize),
        table::bytes(MEMORY_LIMIT as usize)
    )]
    TooLarge {
        /// The trace's name.
        trace: String,
        /// The estimate for one cache.
        bytes: u64,
    },
}

/// Replays `trace` through each of `lineup`, checking every answer.
///
/// # Panics
/// If there are fewer connections than threads, or no cache is left to run.
pub fn compare(
    trace: &Trace,
    lineup: &[Entrant],
    settings: &Settings,
    progress: Progress,
) -> Result<Comparison, Error> {
    assert!(
        settings.connections >= settings.threads,
        "every thread needs a connection"
    );
    progress("preparing", 0.0);
    let script = Script::new(trace);
    let entries = settings.entries;
    let negative = if script.has_negatives {
        entries / NEGATIVE_SHARE
    } else {
        0
    };
    let budget = Budget { entries, negative };

    let bytes = script.footprint(settings.connections, true, entries);
    if bytes > MEMORY_LIMIT {
        return Err(Error::TooLarge {
            trace: trace.name.clone(),
            bytes,
        });
    }
    let private_fit = script.footprint(settings.connections, false, usize::MAX) <= MEMORY_LIMIT;
    let (lineup, left_out): (Vec<Entrant>, _) = lineup
        .iter()
        .partition(|entrant| entrant.shared || private_fit);
    let blame = |entrant: &Entrant, answer: WrongAnswer| Error::Wrong {
        trace: trace.name.clone(),
        cache: entrant.name,
        key: trace.events[answer.event].key,
        answer,
    };

    let mut cold = Vec::new();
    for entrant in &lineup {
        let tally = (entrant.cold_pass)(&script, budget, progress);
        cold.push(tally.map_err(|answer| blame(entrant, answer))?);
    }

    let mut fleets = Vec::new();
    for entrant in &lineup {
        progress("warming", fleets.len() as f64 / lineup.len() as f64);
        let fleet = (entrant.warm)(&script, settings, budget);
        fleet.tally().map_err(|answer| blame(entrant, answer))?;
        fleets.push(fleet);
    }

    progress("timing", 0.0);
    let mut race = Race::new(settings.threads, &Options::default());
    race.rounds(settings.rounds)
        .length(Length::Time(settings.turn));
    fleets.iter().for_each(|fleet| fleet.enter(&mut race));
    let speeds = race.run_with_progress(|share| progress("timing", share));

    let mut caches = Vec::new();
    for ((entrant, cold), fleet) in lineup.iter().zip(cold).zip(&fleets) {
        let warm = fleet.tally().map_err(|answer| blame(entrant, answer))?;
        caches.push(Figures {
            name: entrant.name,
            shared: entrant.shared,
            cold_hits: cold.hit_ratio(),
            warm_hits: warm.hit_ratio(),
            bytes: fleet.bytes(),
        });
    }
    Ok(Comparison {
        events: trace.events.len(),
        keys: script.distinct_keys(),
        budget,
        caches,
        speeds,
        left_out: left_out.iter().map(|entrant| entrant.name).collect(),
    })
}

/// Replays the trace once, in order, on this thread, into an empty cache.
fn cold_pass<S: Subject>(
    script: &Script,
    budget: Budget,
    progress: Progress,
) -> Result<Tally, WrongAnswer> {
    let stage = format!("checking {}", S::NAME);
    let cache = S::new(budget);
    let mut storage = Storage::new(script);
    let mut connection = Connection::<S>::new(0, 0);
    let mut tally = Tally::default();
    for replayed in (0..script.steps.len()).step_by(COLD_STRIDE) {
        progress(&stage, replayed as f64 / script.steps.len() as f64);
        tally += connection.advance(COLD_STRIDE, script, &cache, &mut storage)?;
    }
    Ok(tally)
}
