//! Holding a hazard slot for a domain: what `Ref`s, hazards, views and announcements have in common.
//!
//! The usual claim is the thread's first slot in a biased domain. Taking it is a load and a store,
//! announcing is a comparison, and releasing is a store and a test. All else is out of line.
//!
//! Progress: wait-free, given the allocator and, for a release, the destructors.
//! Models: `rcu_engine::refs`, `rcu_engine::bias`.

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr::{self, NonNull};

use crate::domain::Domain;
use crate::fence;
use crate::garbage::{Collector, Destructor};
use crate::lasting::is_failed_model;
use crate::slot::{self, CLAIMED, Slot};
use crate::threads::{current, first_slot, this_copy};

// Tags on the pointer to the domain. Each sends the release down the slow path.
/// The slot was not announced under a bias, or is an overflow slot, or the domain had a backlog.
const SLOW: usize = 1;
/// The holder has unlinked the value, and retires it on release. The table word has its destructor.
const RETIRES: usize = 2;
const TAGS: usize = SLOW | RETIRES;

pub(crate) struct Claim<'d> {
    slot: &'d Slot,
    domain: NonNull<Domain>,
    borrows: PhantomData<&'d Domain>,
}

// SAFETY: it stands for two shared references to `Sync` types, and any thread may release a slot.
unsafe impl Send for Claim<'_> {}
// SAFETY: as above, and cloning does not change the slot but through its atomic count.
unsafe impl Sync for Claim<'_> {}

fn tagged(domain: NonNull<Domain>, tags: usize) -> NonNull<Domain> {
    domain.map_addr(|address| address | tags)
}

impl<'d> Claim<'d> {
    /// Claims a slot by storing `value`, which is not 0, in it.
    #[inline(always)]
    pub(crate) fn new(domain: &'d Domain, value: u64) -> Self {
        match first_slot() {
            Some(slot) => Self::of(domain, slot, value, 0),
            None => Self::another(domain, value),
        }
    }

    /// Claims the thread's first slot with what `value` returns, if it is empty.
    #[inline(always)]
    pub(crate) fn first(domain: &'d Domain, value: impl FnOnce() -> u64) -> Option<Self> {
        first_slot().map(|slot| Self::of(domain, slot, value(), 0))
    }

    #[inline(always)]
    fn of(domain: &'d Domain, slot: &'d Slot, value: u64, tags: usize) -> Self {
        slot.set_value(value);
        Self {
            slot,
            domain: tagged(NonNull::from(domain), tags),
            borrows: PhantomData,
        }
    }

    #[cold]
    fn another(domain: &'d Domain, value: u64) -> Self {
        let thread = current();
        match thread.record().slots.iter().find(|slot| slot.is_empty()) {
            Some(slot) => Self::of(domain, slot, value, 0),
            None => Self::of(
                domain,
                domain.store().claim_overflow_slot(&thread),
                value,
                SLOW,
            ),
        }
    }

    #[inline(always)]
    pub(crate) fn domain(&self) -> &'d Domain {
        // SAFETY: without its tags, it is the reference that the claim was made from.
        unsafe { &*self.domain.as_ptr().map_addr(|address| address & !TAGS) }
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> &'d Slot {
        self.slot
    }

    /// The reader's fence after a store to the slot, if a light one is enough.
    #[inline(always)]
    pub(crate) fn announce_lightly(&self, domain: &Domain) -> bool {
        domain.bias.announce(self.slot)
    }

    /// The reader's fence after a store to the slot. With `validates` false, the caller knows by other
    /// means that the object is not retired yet.
    #[inline(always)]
    pub(crate) fn announce(&mut self, domain: &Domain, validates: bool) {
        if !self.announce_lightly(domain) {
            announce_slowly(domain, self.slot, validates);
            self.domain = tagged(self.domain, SLOW);
        }
    }

    /// Has the release retire the value that the slot shows.
    ///
    /// # Safety
    /// The slot shows the key of `value`, and retiring that is up to the caller.
    #[inline]
    pub(crate) unsafe fn retire_on_release(&mut self, value: NonNull<()>, destructor: Destructor) {
        value.expose_provenance();
        (self.slot).set_table((destructor as *const ()).expose_provenance() as u64);
        self.domain = tagged(self.domain, RETIRES);
    }

    /// Keeps the slot claimed, for a slow path to [`resume`](Self::resume).
    #[inline(always)]
    pub(crate) fn into_slot(self) -> &'d Slot {
        ManuallyDrop::new(self).slot
    }

    /// Takes up a slot of a thread record again, after [`into_slot`](Self::into_slot).
    pub(crate) fn resume(domain: &'d Domain, slot: &'d Slot) -> Self {
        Self::of(domain, slot, CLAIMED, 0)
    }
}

#[inline(never)]
fn announce_slowly(domain: &Domain, slot: &Slot, validates: bool) {
    domain.check_copy();
    domain.bias.announce_slowly(slot, validates);
    if slot.is_marked() {
        left_garbage_behind(domain);
    }
}

/// The holder has moved on from something that may be waiting for it, and may run no destructor here.
#[cold]
fn left_garbage_behind(domain: &Domain) {
    let store = domain.existing_store();
    if domain.contents.has_destructors() && store.is_some_and(|it| it.has_waiting_garbage()) {
        domain.bias.set_backlog();
    }
}

impl Clone for Claim<'_> {
    fn clone(&self) -> Self {
        let domain = self.domain();
        let slot = if self.slot.lane().is_none() {
            self.slot.share();
            self.slot
        } else {
            // Scans reach overflow slots last, so one that misses the original finds this.
            let slot = domain.store().claim_overflow_slot(&current());
            slot.set_table(self.slot.table());
            slot.set_value(self.slot.value());
            slot
        };
        Self {
            slot,
            domain: tagged(NonNull::from(domain), SLOW),
            borrows: PhantomData,
        }
    }
}

impl Drop for Claim<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if is_failed_model() {
            return;
        }
        let tags = self.domain.addr().get() & TAGS;
        if tags == 0 {
            self.slot.empty();
            fence::light();
            if self.slot.flags() as u32 != 0 {
                after_release(self.domain(), self.slot);
            }
        } else {
            release_slowly(self.domain(), self.slot, tags);
        }
    }
}

#[inline(never)]
fn release_slowly(domain: &Domain, slot: &Slot, tags: usize) {
    let (value, table) = (slot.value(), slot.table());
    if slot.lane().is_some() || slot.unshare() {
        slot.empty();
    } else if tags & RETIRES == 0 {
        return;
    }
    if tags & RETIRES == 0 {
        return after_release(domain, slot);
    }
    let object = ptr::with_exposed_provenance_mut::<()>(slot::address_of(domain.address(), value));
    let destructor = ptr::with_exposed_provenance::<()>(table as usize);
    // SAFETY: `retire_on_release` was given these two, and only the claim that it tagged gets here.
    unsafe {
        let destructor = mem::transmute::<*const (), Destructor>(destructor);
        domain.retire(NonNull::new_unchecked(object), destructor, 1);
    }
    if slot.is_marked() {
        revisit(domain, slot);
    }
}

/// Drops what was waiting for the slot, and helps with a backlog.
#[inline(never)]
fn after_release(domain: &Domain, slot: &Slot) {
    // If plain memory misses its last holder, the next batch takes it along.
    if domain.contents.has_destructors() {
        domain.bias.reader_fence();
    }
    if slot.is_marked() {
        revisit(domain, slot);
    }
    if domain.bias.has_backlog() && Collector::is_turn_to_help() {
        with_collector(domain, |collector| collector.help(&domain.bias));
    }
}

#[cold]
fn revisit(domain: &Domain, slot: &Slot) {
    let revisit = |collector: &Collector<'_>| collector.revisit_soon(slot.marks());
    with_collector(domain, |collector| {
        collector.work(|it| it.after_release(revisit))
    });
}

/// A release must not panic, so in another copy of the crate it leaves the work to later calls.
#[cold]
fn with_collector(domain: &Domain, job: impl FnOnce(&Collector<'_>)) {
    if !domain.bias.belongs_to(this_copy()) {
        left_garbage_behind(domain);
    } else if domain.existing_store().is_some() {
        job(&domain.collector(&current()));
    }
}
