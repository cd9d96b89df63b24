//! The terms in which cases are written.
//!
//! A [`Family`] is a list of [`Contender`]s that are built once, and the [`Case`]s that they are all
//! put through. A [`Study`] is a case that fills a table of its own, such as one of hit ratios.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use nearside_numa::{Placement, Topology};
use tempfile::TempDir;

use super::stop::Stop;
use super::traffic::{Popularity, Traffic};
use crate::report::Section;
use crate::rounds::{Batch, Layout, on_cpus};
use crate::trace::Trace;

/// The default of `--keys`, at which every case has the size that its name gives.
pub const FULL_KEYS: u64 = 1_000_000;

/// What the command line says about sizes and files.
#[derive(Clone)]
pub struct Setup {
    pub keys: u64,
    /// The size of a pool that the processor's caches cannot hold.
    pub pool_bytes: usize,
    pub directory: PathBuf,
    pub temp_tables: Option<Arc<Trace>>,
}

impl Setup {
    /// A size that is part of a case's definition. It shrinks with `--keys`, and never grows.
    pub fn size(&self, full: u64) -> u64 {
        (full * self.keys.min(FULL_KEYS) / FULL_KEYS).max(full.min(64))
    }

    /// A new directory for a contender's files, which is removed when it is dropped.
    pub fn scratch(&self) -> std::io::Result<TempDir> {
        TempDir::with_prefix_in("nearside-bench-", &self.directory)
    }
}

/// Cases, in the order of the report.
#[derive(Default)]
pub struct Suite {
    pub families: Vec<Family>,
    pub studies: Vec<Study>,
}

impl Suite {
    /// Adds a family, and returns it for its other fields to be set.
    pub fn family(
        &mut self,
        cases: impl IntoIterator<Item = Case>,
        contenders: impl IntoIterator<Item = Contender>,
    ) -> &mut Family {
        self.families.push(Family {
            cases: cases.into_iter().collect(),
            contenders: contenders.into_iter().collect(),
            ..Family::default()
        });
        self.families.last_mut().expect("it was just added")
    }

    /// Adds a study. `run` gets an empty table, and gives it columns and rows.
    pub fn study(
        &mut self,
        name: &str,
        about: impl Into<String>,
        run: impl Fn(&Setup, Section) -> Studied + 'static,
    ) {
        let (case, run) = (Case::new(name, about).extra(), Box::new(run));
        self.studies.push(Study { case, run });
    }

    /// The timed cases, and then the studies.
    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        let timed = self.families.iter().flat_map(|family| &family.cases);
        timed.chain(self.studies.iter().map(|study| &study.case))
    }
}

#[derive(Default)]
pub struct Family {
    pub cases: Vec<Case>,
    pub contenders: Vec<Contender>,
    /// Roughly what the contenders take together, without replicas.
    pub bytes: usize,
    /// Roughly what their replicas take on each node.
    pub replica_bytes: usize,
    /// A synthetic topology to build and run under. Entering one slows `current_node` for the rest
    /// of the process's life, so such families are timed after all others.
    pub topology: Option<Topology>,
}

/// A synthetic topology. It shows the work that several nodes add, but no remote memory.
pub fn four_nodes() -> Topology {
    let nodes = (0..4).fold(Topology::builder(), |nodes, id| nodes.node(id, [id]));
    nodes.build().expect("each node has a CPU")
}

pub type Studied = Result<Section, Box<dyn Error>>;
type Run = Box<dyn Fn(&Setup, Section) -> Studied>;

pub struct Study {
    pub case: Case,
    pub run: Run,
}

/// One workload. It must work on any number of threads.
pub struct Case {
    /// It starts with the area, and is the id of the case's table in the JSON.
    pub name: String,
    pub about: String,
    pub(super) alias: Option<String>,
    pub(super) is_extra: bool,
    pub(super) traffic: Traffic,
    pub(super) threads: Threads,
    pub(super) roles: Roles,
    pub(super) most_rounds: usize,
    /// Its turns last this many times longer than others.
    pub(super) stretch: u32,
}

/// The numbers of threads at which a case is timed.
#[derive(Clone, Copy)]
pub(super) enum Threads {
    Swept,
    /// These, unless `--threads` gives others.
    Own(&'static [usize]),
    Crowded,
}

/// Which threads run the workload. The others compute, and touch no memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Roles {
    /// All do.
    Alike,
    /// The first does, and only it is timed.
    BesideBusyThreads,
    /// The second does, and all the others are timed.
    Bystanders,
}

impl Case {
    /// A case of the default sweep, with uniform keys and no writes, at every point.
    pub fn new(name: impl Into<String>, about: impl Into<String>) -> Self {
        let (popularity, writes) = (Popularity::Uniform, 0.0);
        Self {
            name: name.into(),
            about: about.into(),
            alias: None,
            is_extra: false,
            traffic: Traffic { popularity, writes },
            threads: Threads::Swept,
            roles: Roles::Alike,
            most_rounds: usize::MAX,
            stretch: 1,
        }
    }

    pub fn keys(mut self, popularity: Popularity) -> Self {
        self.traffic.popularity = popularity;
        self
    }

    /// Sets the share of operations that write.
    pub fn writes(mut self, share: f64) -> Self {
        self.traffic.writes = share;
        self
    }

    /// Leaves it out of the default sweep.
    pub fn extra(mut self) -> Self {
        self.is_extra = true;
        self
    }

    /// Gives it a second name, which the filters of the comparison targets also match.
    pub fn alias(mut self, name: impl Into<String>) -> Self {
        self.alias = Some(name.into());
        self
    }

    /// Times it at these numbers of threads, unless `--threads` gives others.
    pub fn threads(mut self, counts: &'static [usize]) -> Self {
        self.threads = Threads::Own(counts);
        self
    }

    /// Times it with four threads on each CPU, in turns that span several time slices.
    pub fn crowded(mut self) -> Self {
        self.about += ", four threads on each CPU";
        self.threads = Threads::Crowded;
        self.longer(4)
    }

    pub fn roles(mut self, roles: Roles) -> Self {
        self.roles = roles;
        self
    }

    /// Limits the rounds of a case in which each takes long.
    pub fn most_rounds(mut self, rounds: usize) -> Self {
        self.most_rounds = rounds;
        self
    }

    /// Multiplies the length of its turns.
    pub fn longer(mut self, times: u32) -> Self {
        self.stretch = times;
        self
    }

    pub(super) fn title(&self) -> String {
        format!("{}: {}", self.name, self.about)
    }
}

/// One of the threads that run a workload.
#[derive(Clone, Copy)]
pub struct Thread {
    pub index: usize,
    /// How many there are.
    pub count: usize,
    /// Its own, and new in each race. Every contender gets the same.
    pub seed: u64,
    pub traffic: Traffic,
}

impl Thread {
    /// This thread's loop over the case's traffic: see [`Traffic::drive`].
    pub fn drive<'a>(self, keys: u64, operate: impl FnMut(u64, bool) -> u64 + 'a) -> Batch<'a> {
        self.traffic.drive(keys, self.seed, operate)
    }

    /// This thread's share of the numbers below `end`.
    pub fn share(self, end: u64) -> impl Iterator<Item = u64> {
        (self.index as u64..end).step_by(self.count)
    }
}

/// A contender that is ready to be timed. [`looping`] and [`once`] make one.
pub enum Subject {
    Looping(Box<dyn Looping>),
    Once(Box<dyn Fn() -> Job + Sync>),
}

pub trait Looping: Sync {
    /// One thread's loop. It is made on that thread, and dropped there when the race is over.
    fn batch(&self, thread: Thread) -> Batch<'_>;
}

/// Does one thread's part of a turn, and returns how many operations that was.
pub type Job = Box<dyn Fn(Thread) -> u64 + Send + Sync>;

pub type Built = Result<Subject, Box<dyn Error>>;

/// A subject on which each thread repeats an operation until the turn is up. `state` lasts through
/// several races, with different numbers of threads.
pub fn looping<S: Sync + 'static>(state: S, batch: fn(&S, Thread) -> Batch<'_>) -> Built {
    struct Loops<S>(S, fn(&S, Thread) -> Batch<'_>);
    impl<S: Sync> Looping for Loops<S> {
        fn batch(&self, thread: Thread) -> Batch<'_> {
            (self.1)(&self.0, thread)
        }
    }
    Ok(Subject::Looping(Box::new(Loops(state, batch))))
}

/// A subject that a turn uses up, such as a map to grow. `prepare` runs before each turn, off the
/// clock. Every thread then calls its result once, which returns how many operations it performed.
pub fn once<J>(prepare: impl Fn() -> J + Sync + 'static) -> Built
where
    J: Fn(Thread) -> u64 + Send + Sync + 'static,
{
    Ok(Subject::Once(Box::new(move || Box::new(prepare()))))
}

type Build = Box<dyn Fn(&Site) -> Built>;

pub struct Contender {
    pub name: String,
    pub(super) side: Side,
    pub(super) build: Build,
}

#[derive(Clone, PartialEq)]
pub(super) enum Side {
    /// It is compared with the contender of this name, or else with the fastest peer.
    Ours(Option<String>),
    Peer,
    Yardstick,
}

impl Contender {
    fn new(name: &str, side: Side, build: Build) -> Self {
        let name = name.to_owned();
        Self { name, side, build }
    }

    /// One of nearside's structures, which is compared with the fastest peer.
    pub fn ours(name: &str, build: impl Fn(&Site) -> Built + 'static) -> Self {
        Self::new(name, Side::Ours(None), Box::new(build))
    }

    /// Another library, or a baseline.
    pub fn peer(name: &str, build: impl Fn(&Site) -> Built + 'static) -> Self {
        Self::new(name, Side::Peer, Box::new(build))
    }

    /// Something that cannot do the job, but shows what the machine allows. It is never the peer.
    pub fn yardstick(name: &str, build: impl Fn(&Site) -> Built + 'static) -> Self {
        Self::new(name, Side::Yardstick, Box::new(build))
    }

    /// Makes it one of ours, which is compared with the contender named `other`.
    pub fn against(mut self, other: &str) -> Self {
        self.side = Side::Ours(Some(other.to_owned()));
        self
    }

    /// One of nearside's structures, in both placements.
    pub fn placed(
        name: &str,
        build: impl Fn(&Site, Placement) -> Built + Copy + 'static,
    ) -> [Self; 2] {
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
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub setup: &'a Setup,
    pub layout: &'a Layout,
    /// The most threads that any case of the family has.
    pub threads: usize,
    pub stop: &'a Stop,
}

impl Site<'_> {
    /// Calls `insert` with each key below `keys`, in scattered order so that popular keys are not
    /// neighbours in memory. One thread on each node takes a share, which spreads the memory of
    /// structures that leave its place to the kernel. It gives up if the sweep is to stop.
    pub fn fill(&self, keys: u64, insert: &(dyn Fn(u64) + Sync)) {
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
