//! What a writer leaves until it has unlocked, because it runs the user's code.

use std::mem;

use crate::listener::{Removed, Ticket};
use crate::store::Store;
use crate::table::OldArray;

/// The rarer work.
#[derive(Default)]
struct More {
    entries: Vec<Removed>,
    arrays: Vec<OldArray>,
    tickets: Vec<Ticket>,
    should_trim: bool,
}

/// The work is done when this is dropped, at the latest. No lock may be held then.
pub(crate) struct Deferred<'s> {
    pub(super) store: &'s Store,
    /// As a rule a write removes one entry at most.
    first: Option<Removed>,
    more: Option<Box<More>>,
    /// How many entries have come, less those that have gone.
    pub(super) growth: isize,
    /// Whether to wait for another thread that is telling the listener of the same key.
    may_wait: bool,
}

impl<'s> Deferred<'s> {
    #[inline]
    pub(crate) fn new(store: &'s Store) -> Self {
        Self {
            store,
            first: None,
            more: None,
            growth: 0,
            may_wait: true,
        }
    }

    /// For a caller who must not wait.
    pub(crate) fn hurried(store: &'s Store) -> Self {
        Self {
            store,
            first: None,
            more: None,
            growth: 0,
            may_wait: false,
        }
    }

    fn more(&mut self) -> &mut More {
        self.more.get_or_insert_default()
    }

    /// # Safety
    /// By the time that the shard is unlocked, no table and no flight lists the entry. Nobody else
    /// retires it.
    #[inline]
    pub(crate) unsafe fn retire(&mut self, entry: Removed) {
        match self.first {
            None => self.first = Some(entry),
            Some(_) => self.more().entries.push(entry),
        }
    }

    pub(super) fn retire_array(&mut self, array: Option<OldArray>) {
        self.more().arrays.extend(array);
    }

    /// # Safety
    /// As for `retire`, of the notice's entry.
    pub(super) unsafe fn deliver(&mut self, ticket: Ticket) {
        self.more().tickets.push(ticket);
    }

    pub(super) fn trim(&mut self) {
        self.more().should_trim = true;
    }

    /// Does the work so far.
    #[inline]
    pub(crate) fn run(&mut self) {
        if self.growth != 0 {
            self.store.domain.add_len(mem::take(&mut self.growth));
        }
        if let Some(entry) = self.first.take() {
            // SAFETY: the promise of `retire`.
            unsafe { self.store.retire(entry) };
        }
        if let Some(more) = self.more.take() {
            self.run_more(*more);
        }
    }

    #[inline(never)]
    fn run_more(&self, more: More) {
        let store = self.store;
        // SAFETY: the promises of `retire` and `deliver`. The listener passes on each entry once.
        let retire = |entry| unsafe { store.retire(entry) };
        more.entries.into_iter().for_each(retire);
        more.arrays
            .into_iter()
            .for_each(|array| array.retire(&store.domain));
        if let Some(listener) = store.listener.as_ref().filter(|_| !more.tickets.is_empty()) {
            listener.deliver(more.tickets, self.may_wait, &retire);
        }
        if more.should_trim {
            store.trim();
        }
    }
}

impl Drop for Deferred<'_> {
    #[inline]
    fn drop(&mut self) {
        self.run();
    }
}
