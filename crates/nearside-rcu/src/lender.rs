//! The domain of a published value, which may also be lent under a process-wide guard.
//!
//! Only a container that has lent something makes its garbage wait for guards.
//!
//! Model: `the_first_loan_races_a_store`.

use std::ops::Deref;

use nearside_sync::atomic::Ordering::{Acquire, Release, SeqCst};
use nearside_sync::atomic::{AtomicU64, among_fences::fence};
use nearside_sync::const_unless_loom;

use crate::claim::help;
use crate::domain::{Domain, wrong_copy};
use crate::garbage::Contents;
use crate::guard::{Guard, note_lender};

#[repr(C)]
pub(crate) struct Lender {
    domain: Domain,
    /// The id of the domain's store, once all writers know to wait for guards. Until then, 0.
    id: AtomicU64,
}

impl Lender {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self::of(Domain::new(Contents::Published))
        }
    }

    const_unless_loom! {
        pub(crate) fn of(domain: Domain) -> Self {
            Self { domain, id: AtomicU64::new(0) }
        }
    }

    /// Makes what the caller reads next outlive `guard`.
    #[inline]
    pub(crate) fn lend_to(&self, guard: &Guard) {
        if !self.domain.bias.belongs_to(guard.record().copy) {
            wrong_copy();
        }
        note_lender(guard.record(), self.id());
        if self.domain.bias.needs_help() {
            help(&self.domain);
        }
    }

    /// Makes garbage wait for guards from now on, and returns the store's id.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `start_lending`: we follow its fence.
        match self.id.load(Acquire) {
            0 => self.start_lending(),
            id => id,
        }
    }

    #[cold]
    fn start_lending(&self) -> u64 {
        let store = self.domain.store();
        store.start_lending();
        // ORDERING: pairs with the fence in `Bias::writer_fence`: a writer knows that we lend, or we see
        // what it has unlinked.
        fence(SeqCst);
        // ORDERING: Release pairs with the Acquire in `id`.
        self.id.store(store.id, Release);
        store.id
    }
}

impl Deref for Lender {
    type Target = Domain;

    #[inline(always)]
    fn deref(&self) -> &Domain {
        &self.domain
    }
}
