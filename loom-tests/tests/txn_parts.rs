//! The slots of snapshots, and the reserving of ids.
//!
//! The models compile each source on its own, so that the locks and fences around it cannot stand
//! in for its orderings.

#![cfg(loom)]
#![allow(dead_code, reason = "the models use a part of each source")]

#[path = "../../crates/nearside-txn/src/ids.rs"]
mod ids;
#[path = "../../crates/nearside-txn/src/holds/slots.rs"]
mod slots;

use std::convert::Infallible as Error;

use ids::Ids;
use nearside_loom_tests::{Plain, both, model};
use nearside_rcu::pin;
use slots::{Slot, Slots};

mod log {
    use super::{Error, Plain};

    pub const IDS_PER_PAGE: u64 = 4;

    /// Stands for the log's first page.
    #[derive(Default)]
    pub struct CommitLog(pub Plain);

    impl CommitLog {
        pub fn reserve(&self, _end: u64, _block: u64) -> Result<bool, Error> {
            Ok(true)
        }

        pub fn extend_over(&self, _ids: std::ops::Range<u64>) -> Result<(), Error> {
            self.0.write();
            Ok(())
        }
    }
}

#[test]
fn an_id_that_is_ready_has_its_page() {
    model(3, || {
        let (ids, log) = (Ids::new(0), log::CommitLog::default());
        let begin = || {
            let Ok(()) = ids.prepare(&log, 1);
            log.0.read();
        };
        both(begin, begin);
    });
}

#[test]
fn a_scan_that_misses_a_mark_follows_its_holder() {
    model(3, || {
        let (slot, held) = (Slot::default(), Plain::default());
        slot.fill(1);
        let move_on = || {
            held.read();
            slot.empty();
            slot.fill(2);
        };
        both(move_on, || (slot.mark() != Some(1)).then(|| held.write()));
    });
}

#[test]
fn threads_that_outgrow_the_front_block_get_slots_of_their_own() {
    model(2, || {
        let slots = Slots::new();
        let hold_three = |first| {
            let guard = pin();
            (first..first + 3).for_each(|mark| slots.vacant(&guard).fill(mark));
        };
        both(|| hold_three(1), || hold_three(4));
        let mut marks = Vec::from_iter(slots.marks().0);
        marks.sort_unstable();
        assert_eq!(marks, [1, 2, 3, 4, 5, 6]);
    });
}
