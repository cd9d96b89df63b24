//! What the sweep runs: families of contenders, and the cases that each family is put through.

mod caches;
mod commit_logs;
mod maps;
mod pools;
mod transactions;
mod values;

use std::error::Error;

use nearside_numa::Placement;

use super::stop::Stop;
use super::traffic::{Popularity, Traffic};
use crate::rounds::{Batch, Layout, on_cpus};

/// Every family, in the order of the report, sized for maps of `keys` entries.
pub fn families(keys: u64) -> Vec<Family> {
    vec![
        values::family(),
        maps::family(keys),
        caches::hits(keys / 10),
        caches::loads(keys / 10),
        pools::family(keys / 1000),
        transactions::family(),
        commit_logs::family(),
    ]
}

/// Structures that are built once and compared in several cases.
#[derive(Default)]
pub struct Family {
    pub cases: Vec<Case>,
    pub contenders: Vec<Contender>,
    /// Roughly what the contenders take together, without replicas.
    pub bytes: usize,
    /// Roughly what their replicas take on each node.
    pub replica_bytes: usize,
}

pub struct Case {
    pub name: &'static str,
    pub about: String,
    traffic: Traffic,
}

impl Case {
    fn new(name: &'static str, popularity: Popularity, writes: f64, about: String) -> Self {
        let traffic = Traffic { popularity, writes };
        Self {
            name,
            about,
            traffic,
        }
    }

    /// One thread's work on `subject`. Every contender gets the same keys from the same `seed`.
    pub fn batch<'a>(&self, subject: &'a dyn Subject, thread: usize, seed: u64) -> Batch<'a> {
        let seed = fastrand::Rng::with_seed(seed << 32 | thread as u64).u64(..);
        subject.batch(self.traffic, thread, seed)
    }
}

/// A structure that is ready to be timed.
pub trait Subject: Sync {
    /// One thread's work, made on that thread.
    fn batch(&self, traffic: Traffic, thread: usize, seed: u64) -> Batch<'_>;
}

pub type Built = Result<Box<dyn Subject>, Box<dyn Error>>;
type Build = Box<dyn Fn(&Site) -> Built>;

pub struct Contender {
    pub name: String,
    /// Whether it is nearside's, and not a peer or a baseline.
    pub is_ours: bool,
    pub build: Build,
}

impl Contender {
    fn ours(name: &str, build: impl Fn(&Site) -> Built + 'static) -> Self {
        Self {
            is_ours: true,
            ..Self::peer(name, build)
        }
    }

    fn peer(name: &str, build: impl Fn(&Site) -> Built + 'static) -> Self {
        Self {
            name: name.to_owned(),
            is_ours: false,
            build: Box::new(build),
        }
    }

    /// One of nearside's structures, in both placements.
    fn placed(name: &str, build: impl Fn(&Site, Placement) -> Built + Copy + 'static) -> [Self; 2] {
        [
            Self::ours(&format!("{name}, interleaved"), move |site| {
                build(site, Placement::Interleaved)
            }),
            Self::ours(&format!("{name}, one node"), move |site| {
                build(site, Placement::Node(site.layout.first_node()))
            }),
        ]
    }
}

/// Where structures are built.
pub struct Site<'a> {
    pub layout: &'a Layout,
    /// The most threads that any point has.
    pub threads: usize,
    pub stop: &'a Stop,
}

impl Site<'_> {
    /// Calls `insert` with each key below `keys`, in scattered order so that popular keys are not
    /// neighbours in memory. One thread on each node takes a share, which spreads the memory of
    /// structures that leave its place to the kernel. It gives up if the sweep is to stop.
    fn fill(&self, keys: u64, insert: &(dyn Fn(u64) + Sync)) {
        /// It is above any number of keys, so its multiples take every remainder.
        const PRIME: u64 = 2_654_435_761;
        let cpus = self.layout.one_on_each_node();
        on_cpus(&cpus, |nth| {
            let share = (nth as u64..keys).step_by(cpus.len()).enumerate();
            share
                .take_while(|(done, _)| done % 4096 != 0 || self.stop.reason().is_none())
                .for_each(|(_, index)| insert(index * PRIME % keys));
        });
    }
}
