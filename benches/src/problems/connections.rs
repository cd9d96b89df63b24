//! Problem 4: a store that serves up to 100,000 connections, each of them a tokio task.
//!
//! Each thread has a runtime of its own, which serves its connections strictly in turn. On tokio's
//! work-stealing runtime, all but a few hundred ready tasks wait in one queue under one lock, and
//! the run would measure that.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use super::servers::{Example, OneLock, PAIRS, Server, pause};
use super::{Error, Findings, Plan};
use crate::memory::Meter;
use crate::replay::Progress;
use crate::rounds::{Length, Race, on_threads};
use crate::table::{self, count};

const PROBLEM: &str = "4 store";
const CONNECTIONS: [usize; 3] = [1_000, 10_000, 100_000];
/// One request in this many is a transfer.
const TRANSFER_EVERY: u32 = 10;
/// One request in this many is followed by a vacuum, which is on the clock.
const VACUUM_EVERY: u32 = 50_000;
/// A turn here is this many times longer than elsewhere, so that every connection has several
/// requests in it.
const LONGER: u32 = 4;

/// A runtime polls this many tasks before the clock is looked at.
const BATCH: usize = 256;

fn name(design: &str, connections: usize) -> String {
    format!("{design}/{connections}")
}

pub(super) fn run(plan: &Plan, findings: &mut Findings, progress: Progress) -> Result<(), Error> {
    let connections = CONNECTIONS.map(|size| if plan.quick { size / 10 } else { size });
    let mut loads = Vec::new();
    for size in connections {
        progress("connecting", loads.len() as f64 / connections.len() as f64);
        let ours = Load::<Example>::start(size, plan.threads)?;
        loads.push((ours, Load::<OneLock>::start(size, plan.threads)?));
    }
    let mut race = Race::new(plan.threads);
    race.rounds(plan.rounds)
        .length(Length::Time(plan.turn * LONGER));
    for (ours, baseline) in &loads {
        ours.enter(&mut race);
        baseline.enter(&mut race);
    }
    let outcome = race.run_with_progress(|share| progress("timing", share));
    drop(race);

    for (size, (ours, baseline)) in connections.into_iter().zip(loads) {
        let rows = [(Example::NAME, ours.bytes), (OneLock::NAME, baseline.bytes)];
        ours.finish()?;
        baseline.finish()?;
        for (design, bytes) in rows {
            let [ours, own] = [Example::NAME, design].map(|design| name(design, size));
            findings.design(
                (PROBLEM, size),
                design,
                &outcome,
                [&ours, &own],
                Some(bytes),
            );
        }
    }
    findings.note(format!(
        "{PROBLEM}: transactions of the example store, a tenth of them transfers. Each connection \
         is a tokio task on one thread's runtime, and a reader keeps its snapshot while the others run. `one lock` is a \
         hash map under a `RwLock`, with no snapshots, versions or catalog."
    ));
    let [.., fewer, most] = connections;
    let kept = outcome.ratio(&name(Example::NAME, most), &name(Example::NAME, fewer));
    let (most, fewer) = (count(most), count(fewer));
    let kept = table::percent(kept.median);
    findings.note(format!(
        "{PROBLEM}: at {most} connections the store has {kept} of its throughput at {fewer}."
    ));
    Ok(())
}

/// What the connections of one thread have in common. Only that thread touches the atomics.
struct Desk<S> {
    server: Arc<CachePadded<S>>,
    served: AtomicU64,
    is_closed: AtomicBool,
}

/// One thread's connections. They run only inside its methods.
struct Crew<S> {
    runtime: Runtime,
    desk: Arc<CachePadded<Desk<S>>>,
    /// Each ends with the number of its transfers.
    tasks: Mutex<Vec<JoinHandle<Result<i64, String>>>>,
}

impl<S: Server> Crew<S> {
    fn connect(server: &Arc<CachePadded<S>>, numbers: impl Iterator<Item = usize>) -> Self {
        let runtime = Builder::new_current_thread()
            .event_interval(BATCH as u32)
            .build();
        let runtime = runtime.expect("a runtime without drivers asks nothing of the system");
        let desk = Arc::new(CachePadded::new(Desk {
            server: Arc::clone(server),
            served: AtomicU64::new(0),
            is_closed: AtomicBool::new(false),
        }));
        let spawn = |number| tokio::spawn(connection(Arc::clone(&desk), number as u64));
        let tasks: Vec<_> = runtime.block_on(async { numbers.map(spawn).collect() });
        // The first poll of a task starts its first request, and the second ends it.
        for _ in 0..(2 * tasks.len()).div_ceil(BATCH) {
            runtime.block_on(pause());
        }
        let tasks = Mutex::new(tasks);
        Self {
            runtime,
            desk,
            tasks,
        }
    }

    /// Runs a batch of tasks, and returns how many requests they completed.
    fn serve(&self) -> u64 {
        self.desk.served.store(0, Relaxed);
        self.runtime.block_on(pause());
        self.desk.served.load(Relaxed)
    }

    /// Ends the connections, and returns how many transfers they made.
    fn close(&self) -> Result<i64, String> {
        self.desk.is_closed.store(true, Relaxed);
        let tasks = std::mem::take(&mut *self.tasks.lock().expect("nothing panics under it"));
        self.runtime.block_on(async {
            let mut transfers = 0;
            for task in tasks {
                transfers += task.await.map_err(|error| error.to_string())??;
            }
            Ok(transfers)
        })
    }
}

/// A server and its connections.
struct Load<S> {
    connections: usize,
    crews: Vec<Crew<S>>,
    /// The memory of both, once each connection had been served.
    bytes: usize,
}

impl<S: Server> Load<S> {
    fn start(connections: usize, threads: usize) -> Result<Self, Error> {
        // An earlier server's garbage, freed under the meter, would hide this one's growth.
        nearside_rcu::flush().expect("no guard is open");
        let (meter, threads) = (Meter::start(), threads.min(connections));
        let server = S::open().map_err(|error| Self::blame(connections, error.to_string()))?;
        let server = Arc::new(CachePadded::new(server));
        let connect = |thread| Crew::connect(&server, (thread..connections).step_by(threads));
        let crews = on_threads(threads, connect);
        let bytes = meter.bytes();
        Ok(Self {
            connections,
            crews,
            bytes,
        })
    }

    fn enter<'a>(&'a self, race: &mut Race<'a>) {
        let name = name(S::NAME, self.connections);
        race.threads(self.crews.len());
        race.add_batched(&name, move |thread| move || self.crews[thread].serve());
    }

    /// Ends the connections, and checks that the server has every transfer that they made.
    fn finish(self) -> Result<(), Error> {
        let closed = on_threads(self.crews.len(), |thread| self.crews[thread].close());
        let Crew { runtime, desk, .. } = &self.crews[0];
        let checked = runtime.block_on(async {
            let (made, mut moved) = (closed.into_iter().sum::<Result<i64, _>>()?, 0);
            for pair in 0..PAIRS {
                moved += audit(&**desk.server, pair).await?;
            }
            let lost = || format!("{made} transfers committed, but the balances show {moved}");
            (made == moved).then_some(()).ok_or_else(lost)
        });
        checked.map_err(|fault| Self::blame(self.connections, fault))
    }

    fn blame(connections: usize, fault: String) -> Error {
        let design = S::NAME;
        Error::Wrong {
            design,
            connections,
            fault,
        }
    }
}

async fn connection<S: Server>(desk: Arc<CachePadded<Desk<S>>>, seed: u64) -> Result<i64, String> {
    let (server, mut random, mut transfers) = (&**desk.server, fastrand::Rng::with_seed(seed), 0);
    while !desk.is_closed.load(Relaxed) {
        let pair = random.u64(..PAIRS);
        if random.u32(..TRANSFER_EVERY) == 0 {
            server.transfer(pair).await.map_err(|it| it.to_string())?;
            transfers += 1;
        } else {
            audit(server, pair).await?;
        }
        if random.u32(..VACUUM_EVERY) == 0 {
            server.vacuum().map_err(|it| it.to_string())?;
        }
        desk.served.store(desk.served.load(Relaxed) + 1, Relaxed);
    }
    Ok(transfers)
}

/// Checks that a pair's balances cancel out, and returns how much has moved between them.
async fn audit(server: &impl Server, pair: u64) -> Result<i64, String> {
    match server.balances(pair).await.map_err(|it| it.to_string())? {
        [Some(first), Some(second)] if first + second == 0 => Ok(second),
        found => Err(format!(
            "a reader found balances of {found:?}, which should add up to 0"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::super::kv_store::error::Error;
    use super::*;

    /// Reads each balance at a moment of its own, or else forgets the transfers of one pair in two.
    struct Faulty<const TEARS: bool>(OneLock);

    impl<const TEARS: bool> Server for Faulty<TEARS> {
        const NAME: &'static str = "faulty";

        fn open() -> Result<Self, Error> {
            OneLock::open().map(Self)
        }

        async fn balances(&self, pair: u64) -> Result<[Option<i64>; 2], Error> {
            let early = self.0.balances(pair).await?;
            if !TEARS {
                return Ok(early);
            }
            self.0.transfer(pair).await?;
            Ok([early[0], self.0.balances(pair).await?[1]])
        }

        async fn transfer(&self, pair: u64) -> Result<(), Error> {
            match TEARS || pair.is_multiple_of(2) {
                true => self.0.transfer(pair).await,
                false => Ok(()),
            }
        }
    }

    fn fault<S: Server>() -> Option<String> {
        let finished = Load::<S>::start(500, 2).and_then(Load::finish);
        finished.err().map(|error| error.to_string())
    }

    #[test]
    fn a_torn_read_and_a_lost_transfer_fail() {
        assert_eq!(fault::<Example>(), None);
        assert!(
            fault::<Faulty<true>>()
                .unwrap()
                .contains("should add up to 0")
        );
        assert!(
            fault::<Faulty<false>>()
                .unwrap()
                .contains("but the balances show")
        );
    }

    #[test]
    fn a_batch_completes_a_request_for_each_poll() {
        let load = Load::<OneLock>::start(1000, 1).unwrap();
        assert_eq!(load.crews[0].serve(), BATCH as u64);
    }
}
