//! What the engine keeps for each thread, and the list of those records.
//!
//! # Invariants
//! - R1: a record has at most one owner, and only the owner touches its cells.
//! - R2: records are never unlinked or freed. A new thread takes over one that has no owner,
//!   with its garbage and with whatever hazard slots are still filled.
//! - R3: a thread that has garbage in hand, outside a flush, shows it in `work`.
//!
//! Progress: lock-free. Model: `a_record_is_reused_with_its_garbage`.

use std::{iter, ptr};

use nearside_sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering};
use nearside_sync::cell::Cell;
use nearside_sync::const_unless_loom;

use crate::garbage::{Ring, Shelf};
use crate::grace::Reader;
use crate::hazard::Slots;
use crate::pace::Pace;

/// The fields that a read touches come first, on one cache line.
#[repr(C, align(128))]
pub(crate) struct Record {
    pub(crate) reader: Reader,
    /// What closing a guard must do besides leaving. See `guard`.
    pub(crate) duties: Cell<usize>,
    /// The record's position in the list, counted from the oldest.
    pub(crate) index: usize,
    pub(crate) slots: Slots,

    older: *const Record,
    owned: AtomicBool,
    /// Odd while the owner has garbage in hand (R3).
    work: AtomicUsize,
    /// The stamp of the owner's latest pass.
    pub(crate) last_pass: AtomicU64,
    /// How many objects its owners have dropped, wrapping.
    pub(crate) dropped: AtomicUsize,
    /// The owner is in a pass or a flush, and perhaps in a destructor.
    pub(crate) reclaiming: Cell<bool>,
    pub(crate) pace: Pace,
    pub(crate) shelf: Shelf,
    pub(crate) ring: Ring,
}

impl Record {
    fn new() -> Self {
        Self {
            reader: Reader::new(),
            duties: Cell::new(0),
            index: 0,
            slots: Slots::new(),
            older: ptr::null(),
            owned: AtomicBool::new(true),
            work: AtomicUsize::new(0),
            last_pass: AtomicU64::new(0),
            dropped: AtomicUsize::new(0),
            reclaiming: Cell::new(false),
            pace: Pace::new(),
            shelf: Shelf::new(),
            ring: Ring::new(),
        }
    }

    pub(crate) fn is_owned(&self) -> bool {
        self.owned.load(Ordering::Relaxed)
    }

    fn try_own(&self) -> bool {
        // ORDERING: Acquire pairs with the Release in `disown`, handing over the cells (R1).
        !self.is_owned() && !self.owned.swap(true, Ordering::Acquire)
    }

    /// Gives the record up. The owner must not touch its cells afterwards.
    pub(crate) fn disown(&self) {
        // ORDERING: Release pairs with the Acquire in `try_own`.
        self.owned.store(false, Ordering::Release);
    }

    /// Runs `job`, which takes garbage in hand, so that a flush can wait for it (R3).
    pub(crate) fn at_work(&self, job: impl FnOnce()) {
        let before = self.work.load(Ordering::Relaxed);
        if !before.is_multiple_of(2) {
            return job();
        }
        // ORDERING: Release pairs with the Acquire in `work`, which may see this store and miss
        // the end of the previous job.
        self.work.store(before.wrapping_add(1), Ordering::Release);
        job();
        // ORDERING: Release pairs with the Acquire in `work`: the flush sees what the job
        // dropped or shelved.
        self.work.store(before.wrapping_add(2), Ordering::Release);
    }

    /// Identifies the job that the owner is at, if any.
    pub(crate) fn work(&self) -> Option<usize> {
        // ORDERING: Acquire pairs with the Releases in `at_work`.
        Some(self.work.load(Ordering::Acquire)).filter(|work| !work.is_multiple_of(2))
    }
}

/// Every record there is.
pub(crate) struct Records {
    newest: AtomicPtr<Record>,
}

impl Records {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self { newest: AtomicPtr::new(ptr::null_mut()) }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Record> {
        // ORDERING: Acquire pairs with the exchange in `own`.
        let newest = self.newest.load(Ordering::Acquire);
        // SAFETY: published records live as long as the list (R2).
        let record = |record: *const Record| unsafe { record.as_ref() };
        iter::successors(record(newest), move |it| record(it.older))
    }

    pub(crate) fn count(&self) -> usize {
        self.iter().next().map_or(0, |newest| newest.index + 1)
    }

    /// Makes the caller the owner of a record.
    pub(crate) fn own(&self) -> &Record {
        if let Some(record) = self.iter().find(|record| record.try_own()) {
            return record;
        }
        let record = Box::into_raw(Box::new(Record::new()));
        loop {
            // ORDERING: Acquire pairs with the exchange below, so that we may read the index.
            // UNCAUGHT(Acquire): the index is plain memory, in which loom sees no race.
            let older = self.newest.load(Ordering::Acquire);
            // SAFETY: `record` is not shared yet, and `older` is published (R2).
            unsafe {
                (*record).older = older;
                (*record).index = older.as_ref().map_or(0, |older| older.index + 1);
            }
            // ORDERING: Release pairs with the Acquires above and in `iter`.
            let push =
                self.newest
                    .compare_exchange(older, record, Ordering::Release, Ordering::Relaxed);
            if push.is_ok() {
                // SAFETY: it is published now (R2).
                return unsafe { &*record };
            }
        }
    }
}

/// Each execution of a model has a list of its own, and ends by dropping what is left.
#[cfg(loom)]
impl Drop for Records {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let mut garbage = crate::garbage::Garbage::default();
        let mut next = self.newest.load(Ordering::Relaxed);
        while !next.is_null() {
            // SAFETY: `own` boxed it, and every thread that had a record has ended.
            let record = unsafe { Box::from_raw(next) };
            record.ring.take(&mut garbage);
            record.shelf.take(&mut garbage);
            next = record.older.cast_mut();
        }
        garbage.stamp(0);
        // SAFETY: no reader is left.
        unsafe { crate::garbage::destroy(garbage.take_ready(u64::MAX, Vec::new)) };
    }
}
