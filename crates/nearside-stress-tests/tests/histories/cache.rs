//! The cache is linearizable, loads a key once at a time, and never gives a stale answer. A
//! replicated one is held to the same.
//!
//! A load is two events: its beginning, before the loader runs, and its end, after. A write or an
//! invalidation between them supersedes it. Its answer may then be neither stored nor shared with a
//! caller who comes later.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use nearside::cache::{Builder, Cache, LoadError, Lookup, ManualClock};
use nearside::numa::{PerNode, Topology, pin_to_node};
use nearside_stress_tests::history::{
    Event, Evidence, History, Recorder, Spec, Violation, holds, rejects,
};
use nearside_stress_tests::{Machine, Rng, Value, doze};

use crate::NO_ORDER;

/// A value, or `None` for a negative entry.
type Answer = Option<u64>;
/// What a loader comes to. Each error is a number of its own.
type Outcome = Result<Answer, u64>;

#[derive(Clone, Copy, Debug)]
enum Op {
    /// `None` is a miss.
    Get(Option<Answer>),
    /// An insertion, which leaves this. If it was refused, that is nothing.
    Put(Option<Answer>),
    /// An insertion of a value that may not be evicted.
    Pin(u64),
    /// The clock moves on by a whole time to live.
    Expire,
    /// A removal, and the value that it returned.
    Take(Option<u64>),
    /// An atomic change from the value that it saw, and what it leaves.
    Swap(Option<u64>, u64),
    /// An invalidation, and whether it found an entry if it says so.
    Forget(Option<bool>),
    Begin(Load),
    End(Load),
    /// A loading call whose own loader did not run.
    Shared(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Load {
    id: u64,
    outcome: Outcome,
    /// A write overlaps it. One that has to make room, or that sweeps the cache, supersedes loads
    /// more than once, so another load may then begin at any time.
    is_contested: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct State {
    entry: Option<Answer>,
    /// The load that is under way and has not been superseded.
    load: Option<Load>,
    is_pinned: bool,
}

/// If `EVICTS`, an entry may go at any time. That is taken to happen just before it is missed.
struct Promises<const EVICTS: bool>;

impl<const EVICTS: bool> Spec for Promises<EVICTS> {
    type State = State;
    type Op = Op;

    fn step(
        &State {
            entry,
            load,
            is_pinned,
        }: &State,
        op: &Op,
    ) -> Option<State> {
        let (may_miss, before) = (EVICTS && !is_pinned || entry.is_none(), entry);
        let sees = |value: Option<u64>| value == entry.flatten() || value.is_none() && may_miss;
        let (is_possible, entry, load) = match *op {
            Op::Get(None) => (may_miss, None, load),
            Op::Get(seen) => (seen == entry, entry, load),
            Op::Put(new) => (true, new, None),
            Op::Pin(new) => (true, Some(Some(new)), None),
            Op::Expire => (true, None, load),
            Op::Take(old) => (sees(old), None, None),
            Op::Swap(old, new) => (sees(old), Some(Some(new)), None),
            Op::Forget(Some(true)) => (entry.is_some(), None, None),
            Op::Forget(found) => (found.is_none() || may_miss, None, None),
            Op::Begin(new) => {
                let is_free = load.is_none_or(|load| load.is_contested);
                (may_miss && is_free, None, Some(new))
            }
            Op::End(ended) if load.is_some_and(|load| load.id == ended.id) => {
                (true, ended.outcome.ok(), None)
            }
            Op::End(_) => (true, entry, load),
            Op::Shared(outcome) => {
                let is_hit = outcome.is_ok() && entry == outcome.ok();
                let has_joined = load.is_some_and(|load| load.outcome == outcome);
                (is_hit || has_joined, entry, load)
            }
        };
        let is_pinned = matches!(op, Op::Pin(_)) || is_pinned && entry == before;
        is_possible.then_some(State {
            entry,
            load,
            is_pinned,
        })
    }

    fn reveals(op: &Op) -> Option<State> {
        match *op {
            Op::Put(entry) => Some(State {
                entry,
                ..State::default()
            }),
            Op::Forget(_) => Some(State::default()),
            _ => None,
        }
    }
}

type Real = Cache<u64, Value>;
type Loader<'a> = &'a dyn Fn() -> Result<Option<Value>, u64>;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn known(lookup: Lookup<u64>) -> Option<Answer> {
    (!lookup.is_unknown()).then(|| lookup.found())
}

trait Subject: Sync {
    /// The cache that the calling thread reads.
    fn cache(&self) -> &Real;

    /// Makes a change, and returns what it came to.
    fn change<R>(&self, change: impl Fn(&Real) -> R) -> R {
        change(self.cache())
    }

    fn load(&self, key: u64, loader: Loader, rng: &mut Rng) -> Outcome {
        let cache = self.cache();
        let loaded = match rng.u8(..4) {
            0 => block_on(cache.get_or_load_async(&key, || async { loader() })),
            1 => cache.request(&key).load(loader),
            _ => cache.get_or_load(&key, loader),
        };
        match loaded {
            Ok(answer) => Ok(answer.map(|value| value.get())),
            Err(LoadError::Failed(error)) => Err(*error),
            Err(error) => panic!("{error}"),
        }
    }
}

impl Subject for Real {
    fn cache(&self) -> &Real {
        self
    }
}

/// An error has no tags, so it may be shared across `invalidate_tag`: those rounds have none.
fn load(
    subject: &impl Subject,
    key: u64,
    log: &mut Recorder<Op>,
    may_fail: bool,
) -> Result<(), Violation> {
    let (start, mut rng, ran) = (log.now(), log.rng.fork(), Cell::new(None));
    let outcome = match rng.u8(..8) {
        0 if may_fail => Err(start),
        1 => Ok(None),
        _ => Ok(Some(start)),
    };
    let is_slow = rng.u8(..8) == 0;
    let loader = || {
        let entered = log.now();
        if is_slow {
            doze();
        }
        ran.set(Some((entered, log.now())));
        outcome.map(|answer| answer.map(Value::new))
    };
    let (got, end) = (subject.load(key, &loader, &mut rng), log.now());
    let Some((entered, left)) = ran.get() else {
        log.push(key, start..end, Op::Shared(got));
        if got.is_err() {
            log.note("errors shared");
        }
        return Ok(());
    };
    let load = Load {
        id: start,
        outcome,
        is_contested: false,
    };
    log.push(key, start..entered, Op::Begin(load));
    log.push(key, left..end, Op::End(load));
    Violation::unless(got == outcome, format_args!("{load:?} returned {got:?}"))
}

const KEYS: u64 = 6;

fn forget_many(subject: &impl Subject, log: &mut Recorder<Op>) {
    let (step, start) = (log.rng.u64(1..4), log.now());
    match step {
        1 => subject.change(Real::invalidate_all),
        _ => _ = subject.change(|cache| cache.invalidate_if(|key| key % step == 0)),
    }
    let time = start..log.now();
    for key in (0..KEYS).filter(|key| key % step == 0) {
        log.push(key, time.clone(), Op::Forget(None));
    }
    log.note("sweeps");
}

fn get(cache: &Real, key: u64) -> Op {
    Op::Get(known(cache.get(&key).map(|value| value.get())))
}

fn put(cache: &Real, key: u64, answer: Answer) -> Op {
    let admission = match answer {
        Some(new) => cache.insert(key, Value::new(new)),
        None => cache.insert_absent(key),
    };
    Op::Put(admission.is_kept().then_some(answer))
}

fn call(subject: &impl Subject, key: u64, new: u64, rng: &mut Rng) -> Op {
    let put = |answer| subject.change(|cache| put(cache, key, answer));
    match rng.u8(..12) {
        0 => put(None),
        1 | 2 => put(Some(new)),
        3..6 => Op::Forget(Some(subject.change(|cache| cache.invalidate(&key)))),
        6 => Op::Get(known(subject.cache().peek(&key).map(|value| value.get()))),
        _ => get(subject.cache(), key),
    }
}

/// Reads every key on each node in turn, which is what catches nodes that disagree.
fn tour(subject: &impl Subject, log: &mut Recorder<Op>) {
    for node in Topology::current().nodes().iter().rev() {
        pin_to_node(node.id()).unwrap();
        for key in 0..KEYS {
            log.call(key, |_, _| get(subject.cache(), key));
        }
    }
}

fn mark_contested_loads(events: &mut [Event<Op>]) {
    let (mut writes, mut ends) = (Vec::new(), BTreeMap::new());
    for Event { time, op, .. } in &*events {
        match op {
            Op::Put(_) | Op::Pin(_) | Op::Forget(_) | Op::Take(_) | Op::Swap(..) => {
                writes.push(time.clone())
            }
            Op::End(load) => _ = ends.insert(load.id, time.end),
            _ => {}
        }
    }
    for Event { time, op, .. } in events {
        if let Op::Begin(load) = op {
            let (start, end) = (time.start, ends[&load.id]);
            load.is_contested = writes.iter().any(|it| it.start < end && start < it.end);
        }
    }
}

/// `invalidate_if` may remove more than once, so only a cache that evicts is given it.
fn round<const EVICTS: bool, S: Subject>(
    machine: Machine,
    build: impl Fn(usize) -> S,
) -> Result<Evidence, Violation> {
    let _seat = machine.enter(0);
    let (subject, mut history) = (build(if EVICTS { 3 } else { 1_000 }), History::new(machine));
    history.record(|log| {
        for _ in 0..200 {
            log.wander();
            let key = log.rng.u64(..KEYS);
            match log.rng.u8(..100) {
                0 if EVICTS => forget_many(&subject, log),
                1..9 if machine != Machine::Real => tour(&subject, log),
                0..40 => load(&subject, key, log, true)?,
                _ => log.call(key, |new, rng| call(&subject, key, new, rng)),
            }
        }
        Ok(())
    })?;
    if EVICTS {
        history.keys_mut().for_each(mark_contested_loads);
    }
    let stats = subject.cache().stats();
    history.note("evictions", stats.evictions);
    history.note("loads superseded", stats.superseded_loads);
    history.check::<Promises<EVICTS>>()
}

fn plain(room: usize) -> Real {
    let builder = Real::builder().max_entries(room).max_negative_entries(room);
    builder.shards(2).build().unwrap()
}

/// An entry is charged once for each node.
fn replicated(room: usize) -> Real {
    let room = room * Machine::NODES as usize;
    let builder = Real::builder().max_entries(room).max_negative_entries(room);
    let cache = builder.replicated().build().unwrap();
    assert_eq!(cache.homes().nodes().count(), Machine::NODES as usize);
    cache
}

/// Makes the usual calls on a cache with these settings, and one in eight times an `extra` one.
fn round_with<const EVICTS: bool>(
    builder: Builder<u64, Value>,
    extra: impl Fn(&Real, u64, &mut Recorder<Op>) + Sync,
) -> Result<Evidence, Violation> {
    let (cache, mut history) = (
        builder.shards(2).build().unwrap(),
        History::new(Machine::Real),
    );
    history.record(|log| {
        for _ in 0..200 {
            log.wander();
            let key = log.rng.u64(..KEYS);
            match log.rng.u8(..8) {
                0 => extra(&cache, key, log),
                1..4 => load(&cache, key, log, false)?,
                _ => log.call(key, |new, rng| call(&cache, key, new, rng)),
            }
        }
        Ok(())
    })?;
    history.keys_mut().for_each(mark_contested_loads);
    let stats = cache.stats();
    history.note("evictions", stats.evictions);
    history.note("expirations", stats.expirations);
    history.note("loads superseded", stats.superseded_loads);
    history.check::<Promises<EVICTS>>()
}

/// Records one call as `op` on each of the keys that it `affects`.
fn on_keys(log: &mut Recorder<Op>, affects: impl Fn(&u64) -> bool, op: Op, call: impl FnOnce()) {
    let start = log.now();
    call();
    let time = start..log.now();
    (0..KEYS)
        .filter(affects)
        .for_each(|key| log.push(key, time.clone(), op));
}

fn quota_and(name: &'static str, count: u64) -> Vec<(&'static str, u64)> {
    [&QUOTA[..3], &[(name, count)]].concat()
}

#[test]
fn nothing_is_served_after_it_has_expired() {
    const LIFE: Duration = Duration::from_secs(1);
    holds(&quota_and("expirations", 500), || {
        let clock = ManualClock::new();
        let builder = Real::builder().max_entries(4).time_to_live(LIFE);
        round_with::<true>(builder.clock(clock.clone()), |cache, key, log| match key {
            0 => cache.upkeep(),
            _ => on_keys(log, |_| true, Op::Expire, || clock.advance(LIFE)),
        })
    });
}

#[test]
fn pins_hold_while_the_budget_changes() {
    holds(&quota_and("evictions", 500), || {
        round_with::<true>(Real::builder().max_entries(3), |cache, key, log| {
            if log.rng.bool() {
                _ = cache.set_max_entries(log.rng.usize(1..5));
                return cache.upkeep();
            }
            log.call(key, |new, _| {
                match cache.insert_pinned(key, Value::new(new)).is_kept() {
                    true => Op::Pin(new),
                    false => Op::Put(None),
                }
            });
            assert!(cache.stats().entries <= 4);
        })
    });
}

#[test]
fn a_tag_or_a_guard_invalidates_each_of_its_keys() {
    holds(&QUOTA[..3], || {
        let builder = Real::builder().max_entries(1_000).tags(|key, _| [key % 2]);
        round_with::<true>(builder, |cache, key, log| {
            let forget = Op::Forget(None);
            match log.rng.bool() {
                true => on_keys(
                    log,
                    |it| it % 2 == key % 2,
                    forget,
                    || _ = cache.invalidate_tag(key % 2),
                ),
                false => on_keys(log, |&it| it == key, forget, || _ = cache.withhold(&key)),
            }
        })
    });
}

#[test]
fn removals_and_upserts_are_atomic() {
    holds(&QUOTA[..3], || {
        round_with::<false>(Real::builder().max_entries(1_000), |cache, key, log| {
            log.call(key, |new, rng| {
                if rng.bool() {
                    return Op::Take(cache.remove(&key).map(|value| value.get()));
                }
                let mut seen = None;
                cache.upsert(key, |old| {
                    seen = old.map(Value::get);
                    Value::new(new)
                });
                Op::Swap(seen, new)
            });
        })
    });
}

const QUOTA: &[(&str, u64)] = &[
    ("calls", 15_000),
    ("overlaps", 1_000),
    ("loads superseded", 30),
    ("errors shared", 3),
];

fn small_quota() -> Vec<(&'static str, u64)> {
    [QUOTA, &[("evictions", 500), ("sweeps", 100)]].concat()
}

#[test]
fn a_roomy_cache_is_exact() {
    holds(QUOTA, || round::<false, _>(Machine::Real, plain));
}

#[test]
fn a_small_cache_is_never_stale() {
    holds(&small_quota(), || round::<true, _>(Machine::Real, plain));
}

#[test]
fn a_roomy_replicated_cache_is_exact() {
    holds(QUOTA, || round::<false, _>(Machine::SEVERAL, replicated));
}

#[test]
fn a_small_replicated_cache_is_never_stale() {
    holds(&small_quota(), || {
        round::<true, _>(Machine::SEVERAL, replicated)
    });
}

/// Loads by a `get` from `nearest`, and an `insert` into each of `all`.
fn load_by_hand<'a>(
    nearest: &Real,
    all: impl IntoIterator<Item = &'a Real>,
    key: u64,
    loader: Loader,
) -> Outcome {
    if let Some(answer) = known(nearest.get(&key).map(|value| value.get())) {
        return Ok(answer);
    }
    let answer = loader()?.map(|value| value.get());
    all.into_iter()
        .for_each(|cache| _ = put(cache, key, answer));
    Ok(answer)
}

/// Loads one key at a time, but stores an answer even if an invalidation has overtaken it.
struct Overtaken(Real, Mutex<()>);

impl Subject for Overtaken {
    fn cache(&self) -> &Real {
        &self.0
    }

    fn load(&self, key: u64, loader: Loader, _: &mut Rng) -> Outcome {
        let _turn = self.1.lock().unwrap();
        load_by_hand(&self.0, [&self.0], key, loader)
    }
}

#[test]
fn rejects_a_stale_load() {
    let build = |room| Overtaken(plain(room), Mutex::new(()));
    rejects(NO_ORDER, || round::<true, _>(Machine::Real, build));
}

/// Runs every caller's loader. It stores none of their answers, so nothing is stale.
struct Stampede(Real);

impl Subject for Stampede {
    fn cache(&self) -> &Real {
        &self.0
    }

    fn load(&self, _: u64, loader: Loader, _: &mut Rng) -> Outcome {
        Ok(loader()?.map(|value| value.get()))
    }
}

#[test]
fn rejects_two_loads_of_a_key_at_once() {
    rejects(NO_ORDER, || {
        round::<true, _>(Machine::Real, |room| Stampede(plain(room)))
    });
}

/// A cache on each node. Writers and loaders take turns, but change the nodes one after another.
struct NodeByNode {
    caches: PerNode<Real>,
    turn: Mutex<()>,
}

impl Subject for NodeByNode {
    fn cache(&self) -> &Real {
        self.caches.local()
    }

    fn change<R>(&self, change: impl Fn(&Real) -> R) -> R {
        let _turn = self.turn.lock().unwrap();
        let results = self.caches.values().map(change).inspect(|_| doze());
        results.reduce(|_, last| last).unwrap()
    }

    fn load(&self, key: u64, loader: Loader, _: &mut Rng) -> Outcome {
        let _turn = self.turn.lock().unwrap();
        load_by_hand(self.cache(), self.caches.values(), key, loader)
    }
}

#[test]
fn rejects_nodes_that_disagree() {
    let build = |room| NodeByNode {
        caches: PerNode::new(|_| plain(room)),
        turn: Mutex::new(()),
    };
    rejects(NO_ORDER, || round::<false, _>(Machine::SEVERAL, build));
}
