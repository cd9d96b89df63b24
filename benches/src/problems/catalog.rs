//! Problems 1 and 2: PostgreSQL's catalog traffic, through shared caches and private ones.

use hashbrown::HashSet;

use super::{Error, Findings, Plan};
use crate::replay::caches::{self, PrivateLru};
use crate::replay::{self, Budget, Entrant, Progress, Script, Settings, TURN, sections};
use crate::table::count;
use crate::trace::embedded::{EmbeddedTrace, MANY_TABLES, TEMP_TABLES};
use crate::trace::{Event, Trace};

/// How much of a trace a quick run keeps.
const QUICK_EVENTS: usize = 3_000;

const CONNECTIONS: [usize; 3] = [2, 100, 1_000];
/// Room for every key of `many-tables`.
const AMPLE: usize = 65_536;

/// The recording has about 380 temporary tables, so this many copies of it have about 6,000.
const TEMP_COPIES: usize = 16;
/// By this event the first tables have come and gone, so every new key belongs to one table.
const TEMP_START: usize = 2_000;
const TEMP_BUDGET: Budget = Budget {
    entries: 2_000,
    negative: 1_000,
};
/// A round takes a whole pass, and not one turn.
const TEMP_ROUNDS: usize = 3;

const SMALL_BUDGET_CONNECTIONS: usize = 16;

fn load(trace: EmbeddedTrace, plan: &Plan) -> Trace {
    let mut trace = trace.load();
    if plan.quick {
        trace.events.truncate(QUICK_EVENTS);
    }
    trace
}

/// Runs one cell in which connections loop over the script, and adds its rows.
fn laps(
    (problem, connections): (&'static str, usize),
    (script, entries): (&Script, usize),
    lineup: &[Entrant],
    plan: &Plan,
    findings: &mut Findings,
    progress: Progress,
) -> Result<(), Error> {
    let settings = Settings {
        threads: plan.threads.min(connections),
        connections,
        budget: script.budget(entries),
        rounds: plan.rounds,
        turn: plan.turn,
        memory: plan.memory,
    };
    let cell = count(connections);
    let progress = |stage: &str, share| progress(&format!("{cell} connections: {stage}"), share);
    let comparison = replay::compare(script, lineup, &settings, &progress)?;
    findings.caches((problem, connections), &comparison);
    for note in sections::left_out(&comparison, &settings) {
        findings.note(format!("{problem}: {note}"));
    }
    Ok(())
}

pub(super) fn sharing(
    plan: &Plan,
    findings: &mut Findings,
    progress: Progress,
) -> Result<(), Error> {
    const PROBLEM: &str = "1 catalog";
    let trace = load(MANY_TABLES, plan);
    let script = Script::new(&trace);
    findings.note(format!(
        "{PROBLEM}: lookups, recorded from PostgreSQL while it read 10,000 tables. Each connection \
         starts at its own place, and they take turns every {TURN} lookups. `private` is a hash \
         map for each connection, without limit."
    ));
    for connections in CONNECTIONS {
        let (cell, lineup) = ((PROBLEM, connections), caches::lineup());
        laps(cell, (&script, AMPLE), &lineup, plan, findings, progress)?;
    }
    Ok(())
}

/// The recording `copies` times over, each time with other tables.
fn more_temporary_tables(mut trace: Trace, copies: usize) -> Trace {
    let lasting = HashSet::<u64>::from_iter(trace.events[..TEMP_START].iter().map(|it| it.key));
    let recorded = std::mem::take(&mut trace.events);
    for copy in 0..copies as u64 {
        trace
            .events
            .extend(recorded.iter().map(|&Event { key, action }| {
                // A key has a small cache id in its high half, which leaves the top bits free.
                let key = if lasting.contains(&key) {
                    key
                } else {
                    key | copy << 56
                };
                Event { key, action }
            }));
    }
    trace
}

pub(super) fn temporary_tables(
    plan: &Plan,
    findings: &mut Findings,
    progress: Progress,
) -> Result<(), Error> {
    const PROBLEM: &str = "2 temp tables";
    let copies = if plan.quick { 1 } else { TEMP_COPIES };
    let trace = more_temporary_tables(load(TEMP_TABLES, plan), copies);
    let (script, rounds) = (Script::new(&trace), plan.rounds.min(TEMP_ROUNDS));
    let comparison =
        replay::compare_once(&script, &caches::lineup(), TEMP_BUDGET, rounds, progress)?;
    findings.caches((PROBLEM, 1), &comparison);
    findings.note(format!(
        "{PROBLEM}: lookups, among {} events that create and drop temporary tables. Each table \
         leaves five \"no such row\" answers that nothing invalidates. The shared caches have {} \
         entries. A round is one pass, and there are {rounds}.",
        count(trace.events.len()),
        count(TEMP_BUDGET.entries),
    ));
    Ok(())
}

pub(super) fn small_budget(
    plan: &Plan,
    findings: &mut Findings,
    progress: Progress,
) -> Result<(), Error> {
    const PROBLEM: &str = "2 small budget";
    let trace = load(MANY_TABLES, plan);
    let script = Script::new(&trace);
    let entries = script.keys() / 2;
    findings.note(format!(
        "{PROBLEM}: the 10,000 tables again, with room for {} of their {} keys. `private LRU` \
         gives each connection that much; `private` still has no limit.",
        count(entries),
        count(script.keys()),
    ));
    let mut lineup = Vec::from(caches::lineup());
    lineup.insert(2, Entrant::of::<PrivateLru>());
    let cell = (PROBLEM, SMALL_BUDGET_CONNECTIONS);
    laps(cell, (&script, entries), &lineup, plan, findings, progress)
}
