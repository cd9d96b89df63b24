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

// Tags on the pointer to the slot. Each sends the release down the slow path.
/// The slot was not announced under a bias, or is an overflow slot, or is to help with a backlog.
const SLOW: usize = 1;
/// The holder has unlinked the value, and retires it on release. The table word has its destructor.
const RETIRES: usize = 2;
/// The holder runs a full fence after each store, and has told the domain that it reads.
const FENCES: usize = 4;
const TAGS: usize = SLOW | RETIRES | FENCES;

/// A slot with its tags, in one word so that slow paths can return it in a register.
#[derive(Clone, Copy)]
pub(crate) struct Tagged<'d>(NonNull<Slot>, PhantomData<&'d Slot>);

impl<'d> Tagged<'d> {
    #[inline(always)]
    fn new(slot: &'d Slot) -> Self {
        Self(NonNull::from(slot), PhantomData)
    }

    #[inline(always)]
    fn with(self, tag: usize) -> Self {
        Self(self.0.map_addr(|address| address | tag), PhantomData)
    }

    #[inline(always)]
    fn tags(self) -> usize {
        self.0.addr().get() & TAGS
    }

    #[inline(always)]
    fn get(self) -> &'d Slot {
        // SAFETY: without its tags, it is the reference that this was made from.
        unsafe { &*self.0.as_ptr().map_addr(|address| address & !TAGS) }
    }
}

pub(crate) struct Claim<'d> {
    slot: Tagged<'d>,
    /// Not a reference, because another thread may free the domain as soon as `withdraw` has stored.
    domain: NonNull<Domain>,
}

// SAFETY: it stands for two shared references to `Sync` types, and any thread may release a slot.
unsafe impl Send for Claim<'_> {}
// SAFETY: as above, and cloning does not change the slot but through its atomic count.
unsafe impl Sync for Claim<'_> {}

impl<'d> Claim<'d> {
    #[inline(always)]
    fn of(slot: Tagged<'d>, domain: &'d Domain) -> Self {
        let domain = NonNull::from(domain);
        Self { slot, domain }
    }

    /// Claims a slot by storing `value`, which is not 0, in it.
    #[inline(always)]
    pub(crate) fn new(domain: &'d Domain, value: u64) -> Self {
        let slot = match first_slot() {
            Some(slot) => fill(slot, value),
            None => claim_another(domain, value),
        };
        Self::of(slot, domain)
    }

    /// Claims the thread's first slot with what `value` returns, if it is empty.
    #[inline(always)]
    pub(crate) fn first(domain: &'d Domain, value: impl FnOnce() -> u64) -> Option<Self> {
        let slot = fill(first_slot()?, value());
        Some(Self::of(slot, domain))
    }

    /// Claims a slot with both its words, and announces them.
    #[inline(always)]
    pub(crate) fn showing(domain: &'d Domain, table: u64, value: u64) -> Self {
        #[cold]
        #[inline(never)]
        fn elsewhere(domain: &Domain, table: u64, value: u64) -> Tagged<'_> {
            let slot = claim_another(domain, CLAIMED);
            slot.get().set_table(table);
            slot.get().set_value(value);
            let mut claim = Claim::of(slot, domain);
            claim.announce(true);
            claim.suspend()
        }
        let Some(slot) = first_slot() else {
            return Self::of(elsewhere(domain, table, value), domain);
        };
        slot.set_table(table);
        let mut claim = Self::of(fill(slot, value), domain);
        claim.announce(true);
        claim
    }

    /// Claims the thread's first slot, if it is empty and may rely on the bias. It is [`prepared`].
    ///
    /// [`prepared`]: Self::prepared
    #[inline(always)]
    pub(crate) fn favoured(domain: &'d Domain, value: u64) -> Option<Self> {
        let slot = first_slot().filter(|slot| domain.bias.favours(slot))?;
        Some(Self::of(fill(slot, value), domain))
    }

    /// Settles which fence [`announce_again`](Self::announce_again) runs.
    #[inline(always)]
    pub(crate) fn prepared(mut self) -> Self {
        if !self.domain().bias.favours(self.slot()) {
            self.slot = announce_slowly(self.domain(), self.slot, false);
        }
        self
    }

    #[inline(always)]
    pub(crate) fn domain(&self) -> &'d Domain {
        // SAFETY: it was borrowed for as long as the slot.
        unsafe { self.domain.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> &'d Slot {
        self.slot.get()
    }

    /// The reader's fence after a store to the slot, if a light one is enough.
    #[inline(always)]
    pub(crate) fn announce_lightly(&self) -> bool {
        self.domain().bias.announce(self.slot())
    }

    /// The reader's fence after a store to the slot. With `validates` false, the caller knows by other
    /// means that the object is not retired yet.
    #[inline(always)]
    pub(crate) fn announce(&mut self, validates: bool) {
        fence::light();
        if !self.domain().bias.favours(self.slot()) {
            self.slot = announce_slowly(self.domain(), self.slot, validates);
        }
    }

    /// The reader's fence after a store to a prepared slot, if a light one is enough.
    #[inline(always)]
    pub(crate) fn announce_again_lightly(&self) -> bool {
        fence::light();
        self.slot.tags() & FENCES == 0 && self.slot().is_undisturbed()
    }

    /// The reader's fence after a store to a prepared slot.
    #[inline(always)]
    pub(crate) fn announce_again(&mut self) {
        if self.slot.tags() & FENCES != 0 {
            self.domain().bias.fence();
            if self.slot().is_marked() {
                left_garbage_behind(self.domain());
            }
        } else if !self.announce_again_lightly() {
            self.slot = announce_slowly(self.domain(), self.slot, true);
        }
    }

    /// Has the release retire the value that the slot shows.
    ///
    /// # Safety
    /// The slot shows the key of `value`, and retiring that is up to the caller.
    #[inline]
    pub(crate) unsafe fn retire_on_release(&mut self, value: NonNull<()>, destructor: Destructor) {
        value.expose_provenance();
        self.slot()
            .set_table((destructor as *const ()).expose_provenance() as u64);
        self.slot = self.slot.with(RETIRES);
    }

    /// Keeps the slot claimed, for [`resume`](Self::resume).
    #[inline(always)]
    pub(crate) fn suspend(self) -> Tagged<'d> {
        ManuallyDrop::new(self).slot
    }

    /// # Safety
    /// `slot` came from suspending a claim of `domain`, and is resumed once.
    #[inline(always)]
    pub(crate) unsafe fn resume(domain: &'d Domain, slot: Tagged<'d>) -> Self {
        Self::of(slot, domain)
    }

    /// Empties the slot, which is not shared, and does nothing else.
    #[inline]
    pub(crate) fn withdraw(self) {
        self.suspend().get().empty();
    }
}

#[inline(always)]
fn fill(slot: &Slot, value: u64) -> Tagged<'_> {
    slot.set_value(value);
    Tagged::new(slot)
}

#[cold]
fn claim_another(domain: &Domain, value: u64) -> Tagged<'_> {
    let thread = current();
    match thread.record().slots.iter().find(|slot| slot.is_empty()) {
        Some(slot) => fill(slot, value),
        None => fill(domain.store().claim_overflow_slot(&thread), value).with(SLOW),
    }
}

#[cold]
#[inline(never)]
fn announce_slowly<'d>(domain: &Domain, slot: Tagged<'d>, validates: bool) -> Tagged<'d> {
    domain.check_copy();
    let fences = domain.bias.announce_slowly(slot.get(), validates);
    if slot.get().is_marked() {
        left_garbage_behind(domain);
    }
    slot.with(if fences { SLOW | FENCES } else { SLOW })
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
        let (domain, original) = (self.domain(), self.slot());
        let slot = if original.lane().is_none() {
            original.share();
            original
        } else {
            // Scans reach overflow slots last, so one that misses the original finds this.
            let slot = domain.store().claim_overflow_slot(&current());
            slot.set_table(original.table());
            slot.set_value(original.value());
            slot
        };
        let slot = Tagged::new(slot).with(SLOW);
        Self::of(slot, domain)
    }
}

impl Drop for Claim<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if is_failed_model() {
            return;
        }
        if self.slot.tags() == 0 {
            // SAFETY: it has no tags to strip.
            let slot = unsafe { self.slot.0.as_ref() };
            slot.empty();
            fence::light();
            if !slot.is_undisturbed() {
                after_release(self.domain(), slot);
            }
        } else {
            release_slowly(self.domain(), self.slot);
        }
    }
}

#[cold]
#[inline(never)]
fn release_slowly(domain: &Domain, slot: Tagged<'_>) {
    if slot.tags() & RETIRES != 0 {
        return release_and_retire(domain, slot.get());
    }
    let slot = slot.get();
    if slot.lane().is_some() || slot.unshare() {
        slot.empty();
        attend(domain, slot);
    }
}

#[inline(never)]
fn release_and_retire(domain: &Domain, slot: &Slot) {
    let (value, table) = (slot.value(), slot.table());
    if slot.lane().is_some() || slot.unshare() {
        slot.empty();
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

#[cold]
#[inline(never)]
fn after_release(domain: &Domain, slot: &Slot) {
    attend(domain, slot);
}

/// Drops what was waiting for the slot, and helps with a backlog.
#[inline]
fn attend(domain: &Domain, slot: &Slot) {
    // If plain memory or a busy container's value misses its last holder, a later sweep finds it.
    if domain.contents.has_destructors() && !domain.bias.is_busy() {
        domain.bias.reader_fence();
    }
    if slot.is_marked() {
        revisit(domain, slot);
    }
    if domain.bias.needs_help() {
        help(domain);
    }
}

#[cold]
#[inline(never)]
pub(crate) fn help(domain: &Domain) {
    with_collector(domain, |collector| collector.help(&domain.bias));
}

#[cold]
#[inline(never)]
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
