//! Running a model, and the threads in it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use loom::sync::Notify;
use loom::thread::{self, JoinHandle};
use nearside_rcu::raw::Domain;
use nearside_rcu::raw::model::start_biased;
use nearside_sync::atomic::{Ordering, fence};
use nearside_sync::modelled::{Step, set_coarse};

use crate::{failure, payload};

// All of a model's threads run on one real thread, and share these.
std::thread_local! {
    static HAS_SIDES: Cell<bool> = const { Cell::new(false) };
    static SETTLES: Cell<bool> = const { Cell::new(false) };
    static ADMITS: Cell<bool> = const { Cell::new(false) };
    static IS_SWAPPED: Cell<bool> = const { Cell::new(false) };
}

/// Checks every execution of `body` that has at most `preemptions` preemptions.
///
/// `LOOM_EXTRA_PREEMPTIONS` adds to that bound, and `LOOM_MAX_PREEMPTIONS` replaces it. A failure
/// ends the process.
pub fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let extra = std::env::var("LOOM_EXTRA_PREEMPTIONS").map_or(0, |extra| {
        (extra.parse::<usize>()).expect("LOOM_EXTRA_PREEMPTIONS should be a whole number")
    });
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions + extra);
    builder.max_branches = builder.max_branches.max(20_000);
    let body = Arc::new(body);
    let _watch = failure::Watch::begin();
    for is_swapped in [false, true] {
        IS_SWAPPED.set(is_swapped);
        let body = body.clone();
        builder.check(move || {
            failure::report_crashes();
            payload::forget_all();
            SETTLES.set(false);
            ADMITS.set(false);
            make_statics();
            body();
        });
        if !HAS_SIDES.take() {
            break;
        }
    }
}

/// Checks `body` with containers whose readers fence, and again with ones that are biased.
pub fn fenced_and_biased(preemptions: usize, body: impl Fn() + Clone + Send + Sync + 'static) {
    model(preemptions, body.clone());
    model(preemptions, move || {
        start_biased();
        body();
    });
}

/// Like [`model`], for a structure that stands on the reclamation engine: each collection is one step,
/// as is each hint that is checked afterwards. The engine's own models cover the steps within.
pub fn coarse_once(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    set_coarse(true);
    model(preemptions, body);
    set_coarse(false);
}

/// Checks `body` with [`coarse_once`]. Its readers' fences can hide a missing ordering, so it runs again
/// with biased containers, and one preemption.
pub fn coarse(preemptions: usize, body: impl Fn() + Clone + Send + Sync + 'static) {
    coarse_once(preemptions, body.clone());
    coarse_once(1, move || {
        settle_threads_biased();
        body();
    });
}

/// The bound of a model that takes minutes at `full` preemptions: that if `LOOM_LONG` is set, or else `quick`.
pub fn long(quick: usize, full: usize) -> usize {
    std::env::var_os("LOOM_LONG").map_or(quick, |_| full)
}

/// Checks `body` with [`model`] up to `fine` preemptions, and with [`coarse`] up to `deeper`.
pub fn fine_and_coarse(
    fine: usize,
    deeper: usize,
    body: impl Fn() + Clone + Send + Sync + 'static,
) {
    model(fine, body.clone());
    coarse(deeper, body);
}

/// Loom orders all that a thread has done before it makes a static with every later use of that
/// static. Made during a race, one would hide a missing Release.
fn make_statics() {
    nearside_rcu::raw::model::make_statics();
    fence(Ordering::SeqCst);
}

/// Has the threads of this execution take their records, one by one, before they begin to race.
///
/// A thread's first read takes a record from a table that every scan walks. That race multiplies a
/// model's executions, and `a_record_passes_from_thread_to_thread` covers it.
pub fn settle_threads_first() {
    SETTLES.set(true);
}

/// Like [`settle_threads_first`], with containers that are biased and slots that rely on that already.
pub fn settle_threads_biased() {
    start_biased();
    SETTLES.set(true);
    ADMITS.set(true);
}

/// Runs `a` and `b` on two threads, one of which is this, and returns their results.
///
/// Loom remembers only the last access to an atomic, so it can miss a race between a load and
/// another thread's load and store. [`model`] therefore explores once with each side first.
pub fn both<A, B>(a: impl FnOnce() -> A, b: impl FnOnce() -> B) -> (A, B) {
    let mut results = (None, None);
    race(vec![job(a, &mut results.0), job(b, &mut results.1)]);
    (results.0.unwrap(), results.1.unwrap())
}

/// Like [`both`], for three threads. They start once in this order and once in reverse.
pub fn three<A, B, C>(
    a: impl FnOnce() -> A,
    b: impl FnOnce() -> B,
    c: impl FnOnce() -> C,
) -> (A, B, C) {
    let (mut x, mut y, mut z) = (None, None, None);
    race(vec![job(a, &mut x), job(b, &mut y), job(c, &mut z)]);
    (x.unwrap(), y.unwrap(), z.unwrap())
}

type Job<'a> = Box<dyn FnOnce() + 'a>;

fn job<'a, R>(work: impl FnOnce() -> R + 'a, result: &'a mut Option<R>) -> Job<'a> {
    Box::new(|| *result = Some(work()))
}

fn race(mut jobs: Vec<Job<'_>>) {
    assert!(failure::is_watching(), "call this inside `model`");
    HAS_SIDES.set(true);
    if IS_SWAPPED.get() {
        jobs.reverse();
    }
    let ours = jobs.pop().expect("a race has sides");
    // SAFETY: the threads are joined below. Nothing unwinds past that, since inside `model` a
    // panic ends the process. They run on this real thread, so the jobs need not be `Send`.
    let theirs: Vec<Job<'static>> = unsafe { std::mem::transmute(jobs) };
    let threads = match SETTLES.get() {
        true => spawn_settled(theirs),
        false => theirs.into_iter().map(thread::spawn).collect(),
    };
    ours();
    threads.into_iter().for_each(|it| it.join().unwrap());
}

/// Takes a record and, if asked, admits its slots to the bias.
fn settle() {
    drop(nearside_rcu::pin());
    if ADMITS.get() {
        let domain = Domain::for_memory(8);
        drop([domain.hazard(), domain.hazard()]);
    }
}

/// Returns when each thread has its record, and none has begun its job.
fn spawn_settled(jobs: Vec<Job<'static>>) -> Vec<JoinHandle<()>> {
    let _step = Step::open();
    settle();
    let spawn = |job: Job<'static>| {
        let (settled, go) = (Rc::new(Notify::new()), Rc::new(Notify::new()));
        let theirs = (settled.clone(), go.clone());
        let thread = thread::spawn(move || {
            settle();
            theirs.0.notify();
            theirs.1.wait();
            job();
        });
        settled.wait();
        (thread, go)
    };
    let (threads, gates): (_, Vec<_>) = jobs.into_iter().map(spawn).unzip();
    gates.iter().for_each(|go| go.notify());
    threads
}
