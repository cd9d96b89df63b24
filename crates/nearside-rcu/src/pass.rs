//! One attempt to reclaim, which never waits: gather garbage, drop what is ready, shelve the rest.
//!
//! An object is dropped when its grace period has ended (G1) and a scan made after that finds it
//! in no hazard slot. A slot is filled either inside a guard that could reach the object, whose
//! closing the scan follows, or before a light fence and a second look at the pointer, which the
//! period's heavy fence orders. Either way the scan sees it.
//!
//! Progress: lock-free, apart from the destructors. Models: `rcu_engine`.

use std::ptr;

use nearside_sync::atomic::Ordering;

use crate::domain::domain;
use crate::garbage::{self, Garbage, Retired};
use crate::record::Record;

/// A thread that has made no pass while others made this many each is taken to be idle.
const IDLE_AFTER_PASSES: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    /// Takes the thread's own garbage and that of idle or ended threads. New garbage waits a
    /// round, in the hope that another thread's heavy fence will serve it.
    Routine,
    /// The same garbage, without that wait.
    Prompt,
    /// Every thread's garbage, without that wait.
    Full,
}

/// Makes a pass, unless the program has given that job to a `Reclaimer`.
pub(crate) fn unless_delegated(record: &Record, pass: Pass) {
    if domain().reclaimers.load(Ordering::Relaxed) == 0 {
        run(record, pass);
    } else {
        record.pace.restart();
    }
}

/// Makes a pass on the thread that owns `record`, unless it is inside one. Returns how many
/// objects it dropped.
pub(crate) fn run(record: &Record, pass: Pass) -> usize {
    if record.reclaiming.replace(true) {
        return 0;
    }
    record.pace.restart();
    let mut dropped = 0;
    record.at_work(|| {
        let mut garbage = gather(record, pass);
        let ready = take_ready(record, &mut garbage, pass);
        record.shelf.put(garbage);
        dropped = ready.len();
        // SAFETY: `take_ready` says so.
        unsafe { destroy(record, ready) };
    });
    record.reclaiming.set(false);
    dropped
}

/// Starts a grace period for `garbage` if one is due, and removes the objects that no reader can
/// reach: their period has ended, and a scan after that found no `Ref` to them.
pub(crate) fn take_ready(record: &Record, garbage: &mut Garbage, pass: Pass) -> Vec<Retired> {
    if garbage.is_empty() {
        return Vec::new();
    }
    let domain = domain();
    let earlier = garbage.latest();
    let stamp = domain.periods.stamp();
    record.last_pass.store(stamp, Ordering::Relaxed);
    garbage.stamp(stamp);
    if pass != Pass::Routine || !domain.periods.is_started(earlier) {
        // After a failure the period never ends, and `flush` says why.
        _ = domain.start(garbage.latest());
    }
    garbage.take_ready(domain.ended(), || domain.hazards())
}

fn gather(own: &Record, pass: Pass) -> Garbage {
    let domain = domain();
    let shelves_are_open = !domain.flushes.is_gathering();
    let idle_before = (own.last_pass.load(Ordering::Relaxed))
        .saturating_sub(IDLE_AFTER_PASSES * domain.records.count() as u64);
    let mut garbage = Garbage::default();
    for record in domain.records.iter() {
        if pass == Pass::Full
            || ptr::eq(record, own)
            || !record.is_owned()
            || record.last_pass.load(Ordering::Relaxed) < idle_before
        {
            record.ring.take(&mut garbage);
            if shelves_are_open {
                record.shelf.take(&mut garbage);
            }
        }
    }
    garbage
}

/// Drops `objects` on the thread that owns `record`, and counts them.
///
/// # Safety
/// No reader can reach any of them.
pub(crate) unsafe fn destroy(record: &Record, objects: Vec<Retired>) {
    let count = objects.len();
    // SAFETY: the caller's promise.
    unsafe { garbage::destroy(objects) };
    let dropped = record.dropped.load(Ordering::Relaxed);
    record
        .dropped
        .store(dropped.wrapping_add(count), Ordering::Relaxed);
}
