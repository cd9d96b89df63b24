//! The state that all threads share. There is one domain, so any guard is good for any structure.

#[cfg(loom)]
use std::mem::ManuallyDrop;

#[cfg(loom)]
use nearside_sync::Arc;
use nearside_sync::atomic::AtomicUsize;
use nearside_sync::{const_unless_loom, global};

use crate::flush::Flushes;
use crate::grace::Periods;
use crate::record::Records;

pub(crate) struct Domain {
    pub(crate) periods: Periods,
    pub(crate) records: Records,
    pub(crate) flushes: Flushes,
    /// How many `Reclaimer`s exist.
    pub(crate) reclaimers: AtomicUsize,
    #[cfg(loom)]
    pub(crate) membarrier: nearside_sync::modelled::AsymmetricFence,
}

impl Domain {
    const_unless_loom! {
        fn new() -> Self {
            Self {
                periods: Periods::new(),
                records: Records::new(),
                flushes: Flushes::new(),
                reclaimers: AtomicUsize::new(0),
                #[cfg(loom)]
                membarrier: Default::default(),
            }
        }
    }

    /// Starts the grace period of `stamp`, unless that has been done.
    pub(crate) fn start(&self, stamp: u64) -> std::io::Result<()> {
        if self.periods.is_started(stamp) {
            return Ok(());
        }
        self.periods.start(stamp, self.records.count())
    }

    /// The latest stamp whose grace period has ended.
    pub(crate) fn ended(&self) -> u64 {
        self.periods
            .ended(|| self.records.iter().map(|record| &record.reader))
    }

    /// The addresses that `Ref`s hold, sorted.
    pub(crate) fn hazards(&self) -> Vec<usize> {
        let mut held = Vec::new();
        self.records
            .iter()
            .for_each(|record| record.slots.scan(&mut held));
        held.sort_unstable();
        held
    }
}

#[cfg(not(loom))]
global! { static DOMAIN: Domain = Domain::new(); }
#[cfg(loom)]
global! { static DOMAIN: KeepAlive = KeepAlive(ManuallyDrop::new(Arc::new(Domain::new()))); }

#[inline(always)]
pub(crate) fn domain() -> &'static Domain {
    #[cfg(loom)]
    return &DOMAIN.0;
    #[cfg(not(loom))]
    &DOMAIN
}

/// Keeps the domain for a thread's exit hook, which loom runs after it has dropped its statics.
pub(crate) struct KeepAlive(#[cfg(loom)] ManuallyDrop<Arc<Domain>>);

impl KeepAlive {
    pub(crate) fn new() -> Self {
        Self(
            #[cfg(loom)]
            DOMAIN.0.clone(),
        )
    }
}

/// A failed model drops its threads and statics when loom's `Arc` can no longer be used. A second
/// panic there would abort the process, and lose the model's message.
#[cfg(loom)]
impl Drop for KeepAlive {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this is the field's last use.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
