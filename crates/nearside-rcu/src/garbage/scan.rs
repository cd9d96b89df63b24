//! Reading the hazard slots, after a writer's fence.
//!
//! # Invariant
//! - Scan order: protection may be handed on without a fence only to where a scan looks later. A scan
//!   reads the process-wide guards, then all views, then the records' slots, then the overflow slots.
//!   So a `Ref` may be made under a view, and a clone takes an overflow slot.
//!
//! Models: `a_ref_that_is_made_under_a_view_outlives_it`, `a_clone_outlives_its_original`.

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::time::Instant;

use super::bag::Stamp;
use super::retired::Retired;
use super::store::Store;
use super::waiting::{Holder, Shown};
use crate::fence::Bias;
use crate::periods;
use crate::slot::{self, CLAIMED, Kind, Slot};
use crate::threads::records;

/// Visits each slot in use that may be the container's, with its thread's index and its value, and
/// returns how many threads it looked at. Without its `bias`, the container may be read by any.
#[inline]
pub(crate) fn each_slot<'s>(
    bias: Option<&Bias>,
    store: impl FnOnce() -> Option<&'s Store>,
    mut visit: impl FnMut(usize, &'s Slot, u64),
) -> usize {
    let mut threads = 0;
    records().each_active(bias.map_or(u64::MAX, Bias::lanes), |record| {
        threads += 1;
        for slot in &record.slots {
            match slot.value() {
                0 => {}
                value => visit(record.index, slot, value),
            }
        }
    });
    // A clone may have made the store since we began.
    if let Some(store) = store() {
        store.each_active_bag(|index, bag| {
            (bag.overflow).each_in_use(|slot, value| visit(index, slot, value));
        });
    }
    threads
}

/// Whether a hazard pointer, as opposed to a view, shows `key`.
#[inline]
pub(crate) fn is_held<'s>(key: u64, bias: &Bias, store: impl Fn() -> Option<&'s Store>) -> bool {
    let mut is_held = false;
    each_slot(Some(bias), store, |_, _, value| is_held |= value == key);
    is_held
}

/// Why garbage cannot be dropped yet.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    Guard,
    Slot(Holder),
}

/// What the readers of one container were using.
pub(super) struct Scan {
    ended_period: u64,
    oldest_view: Option<(u64, Holder)>,
    /// By key or address. A key is never the address of a table.
    hazards: Vec<(u64, Holder)>,
    /// One bit for each hazard, which spares most pieces the search.
    filter: u64,
    container: usize,
    /// When it became clear that the scan is long.
    long_since: Option<Instant>,
}

/// The number of hazards from which a scan is timed.
const LONG: usize = 1024;

#[inline]
fn filter_bit(shown: u64) -> u64 {
    1 << (shown.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58)
}

impl Scan {
    /// The caller has already taken the garbage that it will ask about, or noted where it ends.
    pub(super) fn new(store: &Store, bias: Option<&Bias>) -> Self {
        let mut scan = Self {
            ended_period: if store.is_lender() {
                periods::ended()
            } else {
                0
            },
            oldest_view: None,
            hazards: Vec::new(),
            filter: 0,
            container: store.container(),
            long_since: None,
        };
        if store.is_viewed() {
            each_slot(
                bias,
                || Some(store),
                |_, slot, value| scan.note_view(store, slot, value),
            );
        }
        let threads = each_slot(
            bias,
            || Some(store),
            |_, slot, value| scan.note_hazard(slot, value),
        );
        scan.hazards.sort_by_key(|hazard| hazard.0);

        let (cost, known) = (threads + scan.hazards.len() / 4, &store.schedule.scan_cost);
        if cost.abs_diff(known.load(Relaxed)) > cost / 4 {
            known.store(cost, Relaxed);
        }
        let took = (scan.long_since).map_or(0, |since| since.elapsed().as_nanos() as u64);
        if store.schedule.long_scan.load(Relaxed) != took {
            store.schedule.long_scan.store(took, Relaxed);
        }
        scan
    }

    fn note_view(&mut self, store: &Store, slot: &Slot, value: u64) {
        // If the two words are of different holders, the first has left and the second came too late
        // to matter. Counting the slot all the same only delays a drop until it is released.
        if let Some((_, epoch)) = Kind::of(value)
            && slot.table() == store.id
            && self.oldest_view.is_none_or(|oldest| epoch < oldest.0)
        {
            self.oldest_view = Some((
                epoch,
                Holder::new(
                    slot,
                    Shown::View {
                        value,
                        id: store.id,
                    },
                ),
            ));
        }
    }

    fn note_hazard(&mut self, slot: &Slot, value: u64) {
        if Kind::of(value).is_some() {
            return;
        }
        if self.hazards.len() >= LONG {
            self.long_since.get_or_insert_with(Instant::now);
        }
        let mut note = |shown, how: fn(u64) -> Shown| {
            self.filter |= filter_bit(shown);
            self.hazards.push((shown, Holder::new(slot, how(shown))));
        };
        if value != CLAIMED {
            note(value, Shown::Value);
        }
        match slot.table() {
            0 => {}
            table => note(table, Shown::Table),
        }
    }

    /// A guard or view that may have seen garbage with this stamp.
    pub(super) fn obstacle_to(&self, stamp: Stamp) -> Option<Obstacle> {
        if stamp.period > self.ended_period {
            return Some(Obstacle::Guard);
        }
        let view = self.oldest_view.filter(|view| view.0 <= stamp.epoch)?;
        Some(Obstacle::Slot(view.1))
    }

    /// A hazard pointer to `piece`.
    #[inline]
    pub(super) fn holder_of(&self, piece: &Retired) -> Option<Holder> {
        let shown = match piece.is_table() {
            true => piece.address() as u64,
            false => slot::key(self.container, piece.address()),
        };
        if self.filter & filter_bit(shown) == 0 {
            return None;
        }
        // The first in the scan's order, whatever the other addresses are.
        let at = self.hazards.partition_point(|hazard| hazard.0 < shown);
        let (found, holder) = *self.hazards.get(at)?;
        (found == shown).then_some(holder)
    }
}
