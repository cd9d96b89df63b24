//! A container's handle on the engine, and the writers' side of it.
//!
//! # Invariant
//! - A container owns its garbage: a destructor runs only in a call on its own domain, as a hazard of
//!   that domain is released, or for a visitor of the registry. Dropping the domain drops the rest.

use std::fmt;
use std::mem::needs_drop;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::{self, NonNull};

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use nearside_sync::atomic::{AtomicPtr, fence};
use nearside_sync::{const_unless_loom, one_step};

use crate::delegation::is_delegated;
use crate::fence::Bias;
use crate::garbage::{self, Collector, Contents, Destructor, Registered, Retired, Revisit, Store};
use crate::lasting::is_failed_model;
use crate::threads::{Current, current, this_copy};
use crate::{pace, slot};

/// The hazard pointers and the garbage of one container, which keeps this inline.
///
/// It allocates nothing until it is first needed for more than a plain read.
#[repr(C, align(8))]
pub struct Domain {
    pub(crate) bias: Bias,
    store: AtomicPtr<Registered>,
    pub(crate) contents: Contents,
}

impl UnwindSafe for Domain {}
impl RefUnwindSafe for Domain {}

const fn saturated(bytes: usize) -> u32 {
    if bytes > u32::MAX as usize {
        u32::MAX
    } else {
        bytes as u32
    }
}

impl Domain {
    const_unless_loom! {
        pub(crate) fn new(contents: Contents) -> Self {
            Self { bias: Bias::new(), store: AtomicPtr::new(ptr::null_mut()), contents }
        }
    }

    const_unless_loom! {
        /// For entries of type `T`. They are dropped promptly if that has a destructor.
        pub fn for_values<T>() -> Self {
            match needs_drop::<T>() {
                true => Self::new(Contents::Values(saturated(size_of::<T>()))),
                false => Self::for_memory(size_of::<T>()),
            }
        }
    }

    const_unless_loom! {
        /// For entries that are only memory, of about this size. They are freed in larger batches.
        pub fn for_memory(bytes_each: usize) -> Self {
            Self::new(Contents::Memory(saturated(bytes_each)))
        }
    }

    /// Panics if the container was made by another copy of this crate, whose writers do not look at
    /// our hazard slots. Protecting and retiring check that by themselves.
    #[inline]
    #[track_caller]
    pub fn check_copy(&self) {
        if !self.is_of_this_copy() {
            wrong_copy();
        }
    }

    /// Whether [`check_copy`](Self::check_copy) would pass.
    #[inline]
    pub fn is_of_this_copy(&self) -> bool {
        self.bias.belongs_to(this_copy())
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    #[inline]
    pub(crate) fn existing_store(&self) -> Option<&Store> {
        // ORDERING: Acquire pairs with the Release in `make_store`.
        // SAFETY: the store lives until the domain is dropped.
        unsafe { self.store.load(Acquire).as_ref() }.map(|registered| &registered.store)
    }

    #[inline]
    pub(crate) fn store(&self) -> &Store {
        self.check_copy();
        one_step(|| self.existing_store().unwrap_or_else(|| self.make_store()))
    }

    #[cold]
    pub(crate) fn make_store(&self) -> &Store {
        self.check_copy();
        let ours = Registered::open(self.contents);
        // ORDERING: Release pairs with the Acquire in `existing_store`, and with a loser's here.
        let set = (self.store).compare_exchange(ptr::null_mut(), ours.as_ptr(), Release, Acquire);
        // SAFETY: a loser's store has had no reader, and the winner's lives as long as the domain.
        unsafe {
            let winner = set.err().inspect(|_| Registered::close(ours));
            &(*winner.unwrap_or(ours.as_ptr())).store
        }
    }

    #[inline]
    pub(crate) fn collector<'c>(&'c self, thread: &'c Current) -> Collector<'c> {
        let store = self.store();
        store.set_container(self.address());
        Collector::new(store, Some(&self.bias), thread)
    }

    /// Has `destructor(value)` called once no reader can reach the value. `weight` is 1 for an ordinary
    /// entry, or `n` for one that is as heavy as `n` of them.
    ///
    /// It may run this domain's destructors, so call it under no lock. Release your own hazard first.
    ///
    /// # Safety
    /// The address is a multiple of 4. A reader that validates from now on cannot reach the value, and
    /// the call is sound once, on any thread, at any later time. If one address is retired several
    /// times, as for a reference count, any one call that is still to come keeps the value alive.
    #[inline]
    pub unsafe fn retire(&self, value: NonNull<()>, destructor: Destructor, weight: usize) {
        let (piece, thread) = (Retired::value(value, destructor), current());
        match self.contents {
            Contents::Memory(_) => self.collector(&thread).push_memory(piece, weight),
            Contents::Values(_) => self.retire_value(piece, weight, &thread),
            Contents::Published => self.retire_promptly(piece, &thread),
        }
    }

    /// Like [`retire`](Self::retire), for memory that readers protect with
    /// [`Hazard::protect_table`](crate::raw::Hazard::protect_table).
    ///
    /// # Safety
    /// As for [`retire`](Self::retire).
    pub unsafe fn retire_table(&self, table: NonNull<()>, destructor: Destructor, bytes: usize) {
        let weight = bytes.div_ceil(self.contents.bytes_each());
        (self.collector(&current())).push_memory(Retired::table(table, destructor), weight);
    }

    /// Retires several values and collects them at once, with one fence.
    ///
    /// # Safety
    /// As for [`retire`](Self::retire).
    pub(crate) unsafe fn retire_together(
        &self,
        values: impl Iterator<Item = NonNull<()>>,
        destructor: Destructor,
    ) {
        let mut pieces = values.map(|value| Retired::value(value, destructor));
        let thread = current();
        if let Some(last) = pieces.next() {
            // These leave a backlog, which the last one takes along.
            pieces.for_each(|piece| self.collector(&thread).put_off(piece));
            self.retire_promptly(last, &thread);
        }
    }

    fn retire_value(&self, piece: Retired, weight: usize, thread: &Current) {
        let (collector, now) = (self.collector(thread), pace::now());
        match collector.is_busy(now) {
            true => collector.push_value(piece, weight, now),
            false => self.retire_promptly(piece, thread),
        }
    }

    fn retire_promptly(&self, piece: Retired, thread: &Current) {
        self.check_copy();
        if self.bias.has_backlog() || thread.depth.get() != 0 || is_delegated() {
            let collector = self.collector(thread);
            collector.put_off(piece);
            return collector.work(Collector::mop_up);
        }
        // This usual case needs no store, so that an `Rcu` seldom has one.
        thread.at_work(|| {
            self.bias.writer_fence();
            let store = || self.existing_store();
            if store().is_some_and(|store| store.is_viewed() || store.is_lender())
                || garbage::is_held(
                    slot::key(self.address(), piece.address()),
                    &self.bias,
                    store,
                )
            {
                let collector = self.collector(thread);
                collector.revisit_in_time(Revisit::Assured);
                collector.collect_one(piece);
            } else {
                // SAFETY: the scan followed the fence, and there are no views or guards to wait for.
                unsafe { piece.destroy() };
            }
            if thread.has_put_off.get() {
                self.collector(thread).catch_up();
            }
        });
    }

    /// Drops all garbage that nobody holds, without waiting.
    pub fn collect(&self) {
        if self.existing_store().is_some() {
            self.collector(&current()).work(Collector::sweep_fully);
        }
    }

    /// Counts entries that the container has gained or lost. Its garbage is limited by their number.
    #[inline]
    pub fn add_len(&self, change: isize) {
        let thread = current();
        self.store().add_len(&thread, change);
    }

    /// The sum of [`add_len`](Self::add_len), which is exact when no write is under way.
    #[expect(
        clippy::len_without_is_empty,
        reason = "the entries are the container's"
    )]
    pub fn len(&self) -> usize {
        one_step(|| self.existing_store().map_or(0, Store::len))
    }

    /// How many objects have been retired here and not dropped.
    pub fn pending(&self) -> usize {
        self.existing_store().map_or(0, Store::pending)
    }

    /// The reader's half of a fence, for a container that has announcements of its own. It is free
    /// while the domain is biased. It serves releases, so it works in another copy of the crate too.
    #[inline]
    pub fn reader_fence(&self) {
        match self.is_of_this_copy() {
            true => self.bias.reader_fence(),
            // ORDERING: pairs with the writer's fence, which is a full one at least.
            // UNMODELLED: a model has one copy of the crate.
            false => fence(SeqCst),
        }
    }

    /// The writer's half: afterwards the caller sees what a reader stored before its half, or else that
    /// reader sees what the caller did before this.
    pub fn writer_fence(&self) {
        self.check_copy();
        self.bias.writer_fence();
    }

    /// Grants the bias now, if `membarrier` can be used and afforded, as reads otherwise would soon.
    pub fn grant_bias(&self) {
        self.check_copy();
        self.bias.grant();
    }
}

#[cold]
#[track_caller]
pub(crate) fn wrong_copy() -> ! {
    panic!(
        "this structure was made by another copy of nearside, as when a plugin and its host each \
         link one; use it only through the copy that made it"
    )
}

impl Drop for Domain {
    fn drop(&mut self) {
        if !is_failed_model()
            && let Some(registered) = NonNull::new(self.store.load(Relaxed))
        {
            // SAFETY: `make_store` opened it, and every reader borrows the domain.
            unsafe { Registered::close(registered) };
        }
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Domain").field("pending", &self.pending())).finish_non_exhaustive()
    }
}
