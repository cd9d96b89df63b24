//! The writers' side of the process-wide guard, for the garbage that can be lent under one.

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::{CachePadded, global};

use crate::fence::Bias;
use crate::grace::Periods;
use crate::threads::{Record, records};

global! { static PERIODS: Periods = Periods::new(); }
global! { static BIAS: CachePadded<Bias> = CachePadded::new(Bias::new()); }

/// Opens the outermost guard of the thread that owns `record`.
#[inline(always)]
pub(crate) fn enter(record: &Record, is_exiting: bool) {
    record.reader.enter(&PERIODS, is_exiting);
    reader_fence();
}

#[inline(always)]
pub(crate) fn reader_fence() {
    if !cfg!(nearside_seize) {
        BIAS.reader_fence();
    }
}

/// Begins a period, which ends when the guards that are open now have closed.
pub(crate) fn begin() -> u64 {
    let period = PERIODS.next();
    restart(period);
    period
}

/// Does nothing with our own engine. Seize may need asking again.
pub(crate) fn restart(period: u64) {
    let threads = || {
        let mut threads = 0;
        records().each_active(u64::MAX, |_| threads += 1);
        threads
    };
    PERIODS.start(period, || BIAS.writer_fence(), threads);
}

/// The latest period that has ended.
pub(crate) fn ended() -> u64 {
    PERIODS.ended(|visit| records().each_active(u64::MAX, |record| visit(&record.reader)))
}

/// Has each open guard look, when it closes, for garbage in the containers that have lent it a value.
/// Afterwards a guard either does that, or is no longer counted by `ended`.
pub(crate) fn await_guards() {
    records().each_active(u64::MAX, |record| record.is_awaited.store(true, Relaxed));
    BIAS.writer_fence();
}

#[cfg(loom)]
pub(crate) fn make_statics() {
    _ = (&*PERIODS, &*BIAS);
}

#[cfg(loom)]
pub(crate) fn bias() -> &'static Bias {
    &BIAS
}
