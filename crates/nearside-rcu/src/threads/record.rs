//! Thread records, and the table of them.
//!
//! # Invariants
//! - One owner: a record's owner is whoever holds its index. Only the owner touches its cells, and
//!   its items in every [`PerThread`](super::PerThread).
//! - Records stay: none is freed, so a `Ref` may outlive the thread that made it.
//! - Active when used: a record is in the active set while it has an owner or a slot that is not
//!   empty. Scans visit only that set, so threads that have ended cost nothing.
//!
//! Progress: lock-free. Model: `a_record_passes_from_thread_to_thread`.

use std::array;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicBool, AtomicUsize};
use nearside_sync::cell::Cell;
// The active set and the indices order the table's items, so loom need not see those.
use nearside_sync::unmodelled::OnceBox;
use nearside_sync::{const_unless_loom, global, one_step, unmodelled};

use crate::collections::{IndexSet, Indices, Segments, bits};
use crate::grace::Reader;
use crate::lasting::Lasting;
use crate::slot::{Kind, Slot};

const FAST_SLOTS: usize = if cfg!(loom) { 2 } else { 6 };
const INLINE_RECORDS: usize = if cfg!(loom) { 5 } else { 64 };

/// In `duties`: the thread is running its thread-local destructors, and only borrows the record.
pub(crate) const EXITING: usize = 1;

/// Differs between two copies of this crate in one process.
#[inline]
pub(crate) const fn this_copy() -> &'static unmodelled::AtomicU8 {
    // An atomic, because the linker may merge constants.
    static COPY: unmodelled::AtomicU8 = unmodelled::AtomicU8::new(0);
    &COPY
}

#[repr(C, align(128))]
pub(crate) struct Record {
    pub(crate) slots: [Slot; FAST_SLOTS],
    pub(crate) index: usize,
    pub(crate) copy: &'static unmodelled::AtomicU8,

    // The process-wide guard.
    pub(crate) reader: Reader,
    /// What closing a guard must do besides leaving.
    pub(crate) duties: Cell<usize>,
    /// The ids of the containers that have lent a value to the open guard: the latest, and the rest.
    pub(crate) last_lender: Cell<u64>,
    pub(crate) lenders: std::cell::Cell<Vec<u64>>,
    /// Garbage has been found waiting for a guard.
    pub(crate) is_awaited: AtomicBool,

    // Collecting.
    /// How many collections the owner is in. They nest through destructors.
    pub(crate) depth: Cell<usize>,
    /// A destructor has left garbage behind because collections were nested too deeply.
    pub(crate) has_put_off: Cell<bool>,
    /// Odd while the owner has garbage in hand.
    work: AtomicUsize,

    /// How many calls are borrowing the record of a thread that is exiting.
    pub(super) borrowers: Cell<usize>,
    /// The owner stayed behind in the parent of a `fork`.
    is_lost: unmodelled::AtomicBool,
}

// SAFETY: the cells and the reader's own part are used only by the owner ("One owner").
unsafe impl Sync for Record {}
// SAFETY: ownership passes between threads when no guard is open, so nothing in it is bound to one.
unsafe impl Send for Record {}

impl Record {
    fn new(index: usize) -> Self {
        Self {
            slots: array::from_fn(|_| Slot::in_record(index)),
            index,
            copy: this_copy(),
            reader: Reader::new(),
            duties: Cell::new(0),
            last_lender: Cell::new(0),
            lenders: Default::default(),
            is_awaited: AtomicBool::new(false),
            depth: Cell::new(0),
            has_put_off: Cell::new(false),
            work: AtomicUsize::new(0),
            borrowers: Cell::new(0),
            is_lost: unmodelled::AtomicBool::new(false),
        }
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.slots.iter().all(Slot::is_empty)
    }

    /// Runs `job`, which takes garbage in hand and does not unwind, so that a flush can wait for it.
    #[inline]
    pub(crate) fn at_work<R>(&self, job: impl FnOnce() -> R) -> R {
        let depth = self.depth.get();
        // ORDERING: Release pairs with the Acquire in `work`: a flush that sees either step sees
        // what the jobs before it dropped or put back.
        let step = || (self.work).store(self.work.load(Relaxed).wrapping_add(1), Release);
        if depth == 0 {
            step();
        }
        self.depth.set(depth + 1);
        let result = one_step(job);
        self.depth.set(depth);
        if depth == 0 {
            step();
        }
        result
    }

    /// Identifies the job that the owner is at, if any.
    pub(crate) fn work(&self) -> Option<usize> {
        // ORDERING: Acquire pairs with the Release in `at_work`.
        Some(self.work.load(Acquire)).filter(|work| !work.is_multiple_of(2) && !self.is_lost())
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    pub(super) fn set_lost(&self) {
        self.is_lost.store(true, Relaxed);
    }
}

global! { static RECORDS: Lasting<Records> = Lasting::new(Records::new()); }

#[inline]
pub(crate) fn records() -> &'static Lasting<Records> {
    &RECORDS
}

pub(crate) struct Records {
    indices: Indices,
    active: IndexSet,
    records: Segments<OnceBox<Record>, INLINE_RECORDS>,
}

impl Records {
    const_unless_loom! {
        fn new() -> Self {
            #[cfg(not(loom))]
            let first = [const { OnceBox::new() }; _];
            #[cfg(loom)]
            let first = array::from_fn(|_| OnceBox::new());
            Self { indices: Indices::new(), active: IndexSet::new(), records: Segments::new(first) }
        }
    }

    /// Makes the caller the owner of a record.
    pub(super) fn own(&self) -> &Record {
        let index = self.indices.take();
        let record = (self.records.get_or_grow(index)).get_or_init(|| Record::new(index));
        // Revocations have passed the record by while it was inactive.
        record.slots.iter().for_each(Slot::revoke);
        self.active.insert(index);
        record
    }

    /// Gives up a record that the caller owns, and has no guard open on.
    pub(super) fn disown(&self, record: &Record) {
        for slot in &record.slots {
            // A view that a thread-local keeps must not pass for one of the next owner's.
            if let Some((Kind::Local, epoch)) = Kind::of(slot.value()) {
                slot.set_value(Kind::Owned.show(epoch));
            }
        }
        self.vacate(record);
    }

    fn vacate(&self, record: &Record) {
        if record.is_unused() {
            self.active.remove(record.index);
        }
        self.indices.give_back(record.index);
    }

    /// The record of an index that has had an owner.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> &Record {
        let record = self.records.get(index).and_then(OnceBox::get);
        record.expect("a record is made before its index is used")
    }

    /// Runs `job` as the owner of the record at `index`, unless that has an owner.
    pub(crate) fn if_vacant(&self, index: usize, job: impl FnOnce()) {
        let is_taken = self.indices.word(index / 64 * 64) >> (index % 64) & 1 != 0;
        if !is_taken && self.indices.try_take(index) {
            job();
            self.vacate(self.get(index));
        }
    }

    pub(super) fn each_owned(&self, mut visit: impl FnMut(&Record)) {
        let record = |index| self.records.get(index).and_then(OnceBox::get);
        (self.indices.taken()).for_each(|index| record(index).into_iter().for_each(&mut visit));
    }

    /// Visits the active records whose index, modulo 64, is a bit of `lanes`.
    #[inline]
    pub(crate) fn each_active<'r>(&'r self, lanes: u64, mut visit: impl FnMut(&'r Record)) {
        self.active.each_word(|base, active| {
            bits(base, active & lanes).for_each(|index| visit(self.get(index)));
            if !cfg!(loom) {
                let vacant = active & lanes & !self.indices.word(base);
                bits(base, vacant).for_each(|index| self.deactivate_if_unused(index));
            }
        });
    }

    /// For a record that was left active because a `Ref` outlived its thread.
    #[cold]
    fn deactivate_if_unused(&self, index: usize) {
        if self.get(index).is_unused() {
            self.if_vacant(index, || {});
        }
    }
}
