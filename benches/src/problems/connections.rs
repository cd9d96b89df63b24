//! Problem 4: a store that serves up to 100,000 connections, each of them a tokio task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_utils::CachePadded;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use super::servers::{Example, OneLock, PAIRS, Server};
use super::{Error, Findings, Plan};
use crate::memory::Meter;
use crate::replay::Progress;
use crate::report::Unit;
use crate::rounds::{Outcome, Target};
use crate::table::count;

const PROBLEM: &str = "4 store";
const CONNECTIONS: [usize; 3] = [1_000, 10_000, 100_000];
/// One request in this many is a transfer.
const TRANSFER_EVERY: u32 = 10;
/// One request in this many is followed by a vacuum, which is on the clock.
const VACUUM_EVERY: u32 = 50_000;
/// A turn here is this many times longer than elsewhere, so that every connection has several
/// requests in it.
const LONGER: u32 = 4;

/// One kind of server, with one number of connections.
struct Contender {
    design: &'static str,
    connections: usize,
    bytes: fn(&Runtime, usize) -> Result<usize, String>,
    rate: fn(&Runtime, usize, Duration) -> Result<f64, String>,
}

impl Contender {
    fn of<S: Server>(connections: usize) -> Self {
        Self {
            design: S::NAME,
            connections,
            bytes: bytes::<S>,
            rate: rate::<S>,
        }
    }

    fn blame(&self, fault: String) -> Error {
        Error::Wrong {
            design: self.design,
            connections: self.connections,
            fault,
        }
    }
}

fn name(design: &str, connections: usize) -> String {
    format!("{design}/{connections}")
}

pub(super) fn run(plan: &Plan, findings: &mut Findings, progress: Progress) -> Result<(), Error> {
    let runtime = runtime(plan.threads).map_err(Error::Runtime)?;
    let connections = CONNECTIONS.map(|size| if plan.quick { size / 10 } else { size });
    let both = |size| {
        [
            Contender::of::<Example>(size),
            Contender::of::<OneLock>(size),
        ]
    };
    let contenders = Vec::from_iter(connections.into_iter().flat_map(both));

    // Metering also warms the runtime and the allocator up.
    let mut sizes = Vec::new();
    for it in &contenders {
        progress("metering", sizes.len() as f64 / contenders.len() as f64);
        sizes.push((it.bytes)(&runtime, it.connections).map_err(|fault| it.blame(fault))?);
    }
    let mut rates = vec![Vec::new(); contenders.len()];
    for round in 0..plan.rounds {
        progress("timing", round as f64 / plan.rounds as f64);
        for index in (0..contenders.len()).map(|turn| (round + turn) % contenders.len()) {
            let it = &contenders[index];
            let rate = (it.rate)(&runtime, it.connections, plan.turn * LONGER);
            rates[index].push(rate.map_err(|fault| it.blame(fault))?);
        }
    }

    let names = contenders.iter().map(|it| name(it.design, it.connections));
    let outcome = Outcome::new(names.zip(rates).collect());
    for (it, bytes) in contenders.iter().zip(sizes) {
        let [ours, own] = [Example::NAME, it.design].map(|design| name(design, it.connections));
        let cell = (PROBLEM, it.connections);
        findings.design(cell, it.design, &outcome, [&ours, &own], Some(bytes));
    }
    findings.note(format!(
        "{PROBLEM}: transactions of the example store, a tenth of them transfers. Each connection \
         is a tokio task, and a reader keeps its snapshot while the others run. `one lock` is a \
         hash map under a `RwLock`, with no snapshots, versions or catalog."
    ));
    let [.., fewer, most] = connections;
    let kept = outcome.ratio(&name(Example::NAME, most), &name(Example::NAME, fewer));
    let (most, fewer) = (count(most), count(fewer));
    let claim = format!("the store's throughput at {most} connections against {fewer}");
    findings.target(&claim, kept.median, Target::AtLeast(0.7), Unit::Share);
    Ok(())
}

/// A runtime on which tasks that yield take turns.
fn runtime(threads: usize) -> io::Result<Runtime> {
    // By default a worker wakes the tasks that have yielded every 61 polls, ahead of those in the
    // global queue. A few hundred connections would then make nearly all the requests.
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(threads)
        .event_interval(u32::MAX)
        .build()
}

/// The memory of a server and its tasks, once each has been served.
fn bytes<S: Server>(runtime: &Runtime, connections: usize) -> Result<usize, String> {
    // An earlier server's garbage, freed under the meter, would hide this one's growth.
    nearside_rcu::flush().expect("no guard is open");
    let meter = Meter::start();
    let load = Load::<S>::start(runtime, connections)?;
    let bytes = meter.bytes();
    drop(meter);
    load.finish(runtime).map(|_| bytes)
}

/// A new server's requests a second, for `time` after each connection has been served.
fn rate<S: Server>(runtime: &Runtime, connections: usize, time: Duration) -> Result<f64, String> {
    let load = Load::<S>::start(runtime, connections)?;
    let start = Instant::now();
    load.shared.is_timed.store(true, Relaxed);
    thread::sleep(time);
    load.shared.is_timed.store(false, Relaxed);
    let elapsed = start.elapsed();
    Ok(load.finish(runtime)?.timed as f64 / elapsed.as_secs_f64())
}

/// The flags order nothing: each task hands its results over when it is joined.
struct Shared<S> {
    server: CachePadded<S>,
    served_once: CachePadded<AtomicUsize>,
    is_timed: AtomicBool,
    is_over: AtomicBool,
}

#[derive(Default)]
struct Requests {
    timed: u64,
    transfers: i64,
}

/// A server and its running connections.
struct Load<S> {
    shared: Arc<Shared<S>>,
    tasks: Vec<JoinHandle<Result<Requests, String>>>,
}

impl<S: Server> Load<S> {
    /// Returns once every connection has been served.
    fn start(runtime: &Runtime, connections: usize) -> Result<Self, String> {
        let shared = Arc::new(Shared {
            server: S::open().map_err(|error| error.to_string())?.into(),
            served_once: CachePadded::default(),
            is_timed: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
        });
        let spawn = |seed| runtime.spawn(connection(Arc::clone(&shared), seed as u64));
        let tasks: Vec<_> = (0..connections).map(spawn).collect();
        // A task that has ended by now has failed, and `finish` will say why.
        while shared.served_once.load(Relaxed) < connections
            && !tasks.iter().any(JoinHandle::is_finished)
        {
            thread::sleep(Duration::from_millis(5));
        }
        Ok(Self { shared, tasks })
    }

    /// Stops the connections, and checks that the server has every transfer that they made.
    fn finish(self, runtime: &Runtime) -> Result<Requests, String> {
        self.shared.is_over.store(true, Relaxed);
        runtime.block_on(async {
            let (mut total, mut moved) = (Requests::default(), 0);
            for task in self.tasks {
                let requests = task.await.map_err(|error| error.to_string())??;
                total.timed += requests.timed;
                total.transfers += requests.transfers;
            }
            for pair in 0..PAIRS {
                moved += audit(&*self.shared.server, pair).await?;
            }
            match total.transfers {
                made if made == moved => Ok(total),
                made => Err(format!(
                    "{made} transfers committed, but the balances show {moved}"
                )),
            }
        })
    }
}

async fn connection<S: Server>(shared: Arc<Shared<S>>, seed: u64) -> Result<Requests, String> {
    let (server, mut random) = (&*shared.server, fastrand::Rng::with_seed(seed));
    let (mut requests, mut is_new) = (Requests::default(), true);
    while !shared.is_over.load(Relaxed) {
        let pair = random.u64(..PAIRS);
        if random.u32(..TRANSFER_EVERY) == 0 {
            server.transfer(pair).await.map_err(|it| it.to_string())?;
            requests.transfers += 1;
        } else {
            audit(server, pair).await?;
        }
        if random.u32(..VACUUM_EVERY) == 0 {
            server.vacuum().map_err(|it| it.to_string())?;
        }
        requests.timed += u64::from(shared.is_timed.load(Relaxed));
        if std::mem::take(&mut is_new) {
            shared.served_once.fetch_add(1, Relaxed);
        }
    }
    Ok(requests)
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

    #[test]
    fn a_torn_read_and_a_lost_transfer_fail() {
        let runtime = runtime(2).unwrap();
        let time = Duration::from_millis(1);
        assert!(rate::<Example>(&runtime, 500, time).is_ok());
        let torn = rate::<Faulty<true>>(&runtime, 500, time).unwrap_err();
        assert!(torn.contains("should add up to 0"), "{torn}");
        let lost = rate::<Faulty<false>>(&runtime, 500, time).unwrap_err();
        assert!(lost.contains("but the balances show"), "{lost}");
    }
}
