//! Dropping the garbage that nobody holds, and leaving the rest to its last holder.
//!
//! A collector that finds a piece held marks the holder's slot, runs the writer's fence, puts the piece
//! on the waiting list, and looks at the slot again. A holder empties its slot, runs the reader's fence,
//! looks for a mark, and then takes the list. So one of the two finds the piece free.
//!
//! # Invariants
//! - List, then drop: a collector puts what is held on the waiting list before it runs a destructor,
//!   which may stall. It keeps no more than a claim's worth meanwhile.
//! - Fence, then scan: a piece is dropped only by a scan that follows a writer's fence, which follows
//!   its unlinking. For a piece on the waiting list, that fence has been run already.
//!
//! Progress: lock-free, given the allocator and the destructors. Models: `rcu_engine::refs`, `rcu_engine::batches`.

use std::cell::Cell;
use std::collections::BTreeSet;

use nearside_sync::Arc;
use nearside_sync::atomic::Ordering::{Relaxed, SeqCst};
use nearside_sync::atomic::among_fences::fence;

use super::bag::{Bag, Stamp};
use super::pile::{CLAIM, Pile};
use super::retired::Retired;
use super::scan::{Obstacle, Scan};
use super::store::{Contents, Store};
use super::waiting::{Batch, Listed, Mark};
use crate::fence::{self as fences, Bias};
use crate::periods;
use crate::threads::Current;

/// How often a collector looks again because holders keep leaving, before it leaves the rest to later.
const ROUNDS: usize = 4;

/// Where each ring of a store ended at some moment.
pub(crate) struct Seal {
    ends: Vec<(usize, u64)>,
}

impl Seal {
    pub(crate) fn of(store: &Store) -> Self {
        let mut ends = Vec::new();
        store.each_active_bag(|index, bag| {
            store.report(bag);
            let end = bag.ring.end();
            match bag.ring.len_before(end) {
                0 => store.deactivate_if_unused(index, bag),
                _ => ends.push((index, end)),
            }
        });
        Self { ends }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }
}

/// Whether a collector makes sure that the holders whom it marks will notice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Revisit {
    /// It does, which in a biased container takes another barrier.
    Assured,
    /// They nearly always do, and a backlog has a later call look again.
    Likely,
}

/// What a scan has found no obstacle to and no holder of, or else another count stays. Until it is
/// dropped, it counts as one batch of the waiting list.
#[derive(Default)]
struct Unheld {
    few: Vec<Retired>,
    piles: Vec<Arc<Pile>>,
}

impl Unheld {
    fn is_empty(&self) -> bool {
        self.few.is_empty() && self.piles.is_empty()
    }
}

/// One thread's work on one store. It is used inside `Record::at_work`.
pub(crate) struct Collector<'c> {
    pub(super) store: &'c Store,
    /// None for a visitor, who cannot see the container.
    pub(super) bias: Option<&'c Bias>,
    pub(super) thread: &'c Current,
    dropped: Cell<usize>,
}

impl<'c> Collector<'c> {
    #[inline]
    pub(crate) fn new(store: &'c Store, bias: Option<&'c Bias>, thread: &'c Current) -> Self {
        Self {
            store,
            bias,
            thread,
            dropped: Cell::new(0),
        }
    }

    /// How many objects this has dropped.
    pub(crate) fn dropped(&self) -> usize {
        self.dropped.get()
    }

    pub(super) fn writer_fence(&self) {
        match self.bias {
            Some(bias) => bias.writer_fence(),
            None => fences::for_any_container(),
        }
    }

    /// Asks later calls on the container to look again.
    pub(super) fn leave_backlog(&self) {
        if let Some(bias) = self.bias.filter(|_| self.store.contents.has_destructors()) {
            bias.set_backlog();
        }
    }

    /// # Safety
    /// A scan that followed the piece's fence has found no obstacle to it and no holder.
    #[inline]
    unsafe fn destroy(&self, piece: Retired) {
        self.dropped.set(self.dropped.get() + 1);
        // SAFETY: so no reader can reach it.
        unsafe { piece.destroy() };
    }

    /// Collects one piece, which a writer's fence has followed.
    pub(crate) fn collect_one(&self, piece: Retired) {
        let batch = Batch {
            pieces: vec![piece],
            stamp: self.store.stamp(),
            mark: None,
            has_told_guards: false,
        };
        let (kept, free) = self.sift(vec![batch]);
        // SAFETY: `sift` has scanned for it.
        (free.into_iter()).for_each(|piece| unsafe { self.destroy(piece) });
        self.list(kept, Revisit::Assured);
    }

    /// Collects what the rings held at `seal`, which a writer's fence has followed.
    pub(crate) fn collect_sealed(&self, seal: &Seal, at_once: usize, revisit: Revisit) {
        let bag = |index| self.store.bags.get(index).expect("a sealed bag exists");
        let rings = seal.ends.iter().map(|&(index, end)| (bag(index), end));
        self.collect_rings(rings, self.store.stamp(), at_once, revisit);
    }

    /// Collects each bag's ring up to a position, which a writer's fence has followed.
    pub(super) fn collect_rings(
        &self,
        rings: impl Iterator<Item = (&'c Bag, u64)>,
        stamp: Stamp,
        at_once: usize,
        revisit: Revisit,
    ) {
        let scan = Scan::new(self.store, self.bias);
        let obstacle = scan.obstacle_to(stamp);
        let (mut seen, mut kept, mut has_listed) = (Vec::new(), Vec::new(), false);
        for (bag, end) in rings {
            bag.ring.drain(end, at_once, |piece| {
                if piece.is_pooled() {
                    self.store.pooled.fetch_sub(1, Relaxed);
                }
                if obstacle.is_some() {
                    seen.push(piece);
                } else if let Some(holder) = scan.holder_of(&piece) {
                    kept.push(waiting(vec![piece], stamp, Obstacle::Slot(holder)));
                } else {
                    if kept.len() >= CLAIM {
                        self.list(std::mem::take(&mut kept), Revisit::Likely);
                        has_listed = true;
                    }
                    // SAFETY: the scan has found neither.
                    unsafe { self.destroy(piece) };
                }
            });
        }
        if let Some(obstacle) = obstacle.filter(|_| !seen.is_empty()) {
            kept.push(waiting(seen, stamp, obstacle));
        }
        self.list(kept, revisit);
        // One fence serves all that was listed on the way.
        if has_listed && revisit == Revisit::Assured {
            self.revisit(revisit);
        }
    }

    /// Adds to the waiting list.
    fn list(&self, batches: Vec<Batch>, revisit: Revisit) {
        if !batches.is_empty() {
            let (piles, mut unheld) = (Vec::new(), Unheld::default());
            let kept = Listed { batches, piles };
            self.store.waiting.count_in(kept.counts());
            self.put_back(kept, &mut unheld, revisit);
            self.drop_unheld(unheld);
        }
    }

    /// Drops what is on the waiting list and no longer held.
    pub(crate) fn revisit(&self, revisit: Revisit) {
        // The second time takes the emptied piles off the list.
        for _ in 0..2 {
            let mut unheld = Unheld::default();
            self.put_back(self.take_and_sift(&mut unheld), &mut unheld, revisit);
            let had_piles = !unheld.piles.is_empty();
            self.drop_unheld(unheld);
            if !had_piles {
                return;
            }
        }
    }

    fn drop_unheld(&self, unheld: Unheld) {
        if unheld.is_empty() {
            return;
        }
        let before = self.dropped();
        // SAFETY: a scan has found these pieces unheld, and a pile gives each to one collector.
        let destroy = |piece| unsafe { self.destroy(piece) };
        unheld.few.into_iter().for_each(destroy);
        unheld.piles.iter().for_each(|pile| pile.drain(destroy));
        self.store.waiting.count_out((self.dropped() - before, 1));
    }

    /// Takes the waiting list, adds to `unheld`, and returns what must go back.
    fn take_and_sift(&self, unheld: &mut Unheld) -> Listed {
        let (list, schedule) = (&self.store.waiting, &self.store.schedule);
        let taken = list.take();
        if taken.is_empty() {
            return taken;
        }
        schedule.skipped_revisits.store(0, Relaxed);
        schedule.awaited_period.store(u64::MAX, Relaxed);
        let (counts, was_empty) = (taken.counts(), unheld.is_empty());
        let ((batches, mut free), mut piles) = (self.sift(taken.batches), taken.piles);
        let freed = free.len();
        piles.retain(|pile| !pile.is_claimed());
        match unheld.few.len() + freed > CLAIM {
            true => piles.push(Arc::new(Pile::new(free))),
            false => unheld.few.append(&mut free),
        }
        unheld.piles.extend(piles.iter().cloned());
        let kept = Listed { batches, piles };
        let (pieces, batches) = kept.counts();
        let is_first = was_empty && !unheld.is_empty();
        list.count_in((pieces + freed, batches + usize::from(is_first)));
        list.count_out(counts);
        kept
    }

    /// Returns what is held, with a holder of each batch marked, and what may be dropped.
    fn sift(&self, mut batches: Vec<Batch>) -> (Vec<Batch>, Vec<Retired>) {
        let is_free = |batch: &mut Batch| {
            !batch
                .mark
                .as_ref()
                .is_some_and(|it| it.holder.still_holds())
        };
        let released = Vec::from_iter(batches.extract_if(.., is_free));
        let mut kept = batches;
        let mut free = Vec::new();
        if let Some(period) = released.iter().map(|batch| batch.stamp.period).max() {
            if period != 0 {
                periods::restart(period);
            }
            let scan = Scan::new(self.store, self.bias);
            for batch in released {
                let Batch {
                    pieces,
                    stamp,
                    has_told_guards,
                    ..
                } = batch;
                if let Some(obstacle) = scan.obstacle_to(stamp) {
                    kept.push(Batch {
                        has_told_guards,
                        ..waiting(pieces, stamp, obstacle)
                    });
                    continue;
                }
                for piece in pieces {
                    match scan.holder_of(&piece) {
                        Some(holder) => {
                            kept.push(waiting(vec![piece], stamp, Obstacle::Slot(holder)))
                        }
                        None => free.push(piece),
                    }
                }
            }
        }
        if self.store.contents == Contents::Published {
            take_surplus_counts(&mut kept, &mut free);
        }
        (kept, free)
    }

    /// Puts what is counted as waiting on the list, so that its holders will find it.
    fn put_back(&self, mut kept: Listed, unheld: &mut Unheld, revisit: Revisit) {
        let is_assured = revisit == Revisit::Assured && self.store.contents.has_destructors();
        for _ in 0..ROUNDS {
            if kept.is_empty() {
                return;
            }
            let batches = &mut kept.batches;
            let mut marks = batches.iter_mut().filter_map(|batch| batch.mark.as_mut());
            if is_assured && let Some(first) = marks.find(|mark| !mark.is_fenced) {
                self.writer_fence();
                first.is_fenced = true;
                marks.for_each(|mark| mark.is_fenced = true);
            }
            let holders = Vec::from_iter(
                batches
                    .iter()
                    .filter_map(|it| Some(it.mark.as_ref()?.holder)),
            );
            let has_piles = !kept.piles.is_empty();
            let is_unsure = batches
                .iter()
                .any(|batch| !batch.mark.as_ref().is_some_and(|it| it.is_fenced));
            let (mut period, mut has_told_guards) = (None, true);
            for batch in batches.iter_mut().filter(|batch| batch.mark.is_none()) {
                period = Some(batch.stamp.period.min(period.unwrap_or(u64::MAX)));
                has_told_guards &= std::mem::replace(&mut batch.has_told_guards, true);
            }
            if !has_told_guards {
                periods::await_guards();
            }
            self.store.waiting.put(kept);

            if let Some(period) = period {
                (self.store.schedule.awaited_period).fetch_min(period, Relaxed);
            }
            // A holder may miss a mark that no fence has followed, and a guard that the container has
            // lent nothing does not come back to it. A pile has no holder.
            if is_unsure || has_piles {
                self.leave_backlog();
            }
            // ORDERING: pairs with the fence in `after_release`: a holder that has left finds the
            // list, or we find that it has left.
            fence(SeqCst);
            let has_ended = period.is_some_and(|period| periods::ended() >= period);
            if !has_ended && holders.iter().all(|holder| holder.still_holds()) {
                return;
            }
            kept = self.take_and_sift(unheld);
        }
        if !kept.is_empty() {
            self.store.waiting.put(kept);
            self.leave_backlog();
        }
    }

    /// The holder's side: call it after releasing a marked slot or an awaited guard.
    pub(crate) fn after_release(&self, revisit: impl FnOnce(&Self)) {
        // ORDERING: pairs with the fence in `put_back`.
        fence(SeqCst);
        revisit(self);
    }
}

fn waiting(pieces: Vec<Retired>, stamp: Stamp, obstacle: Obstacle) -> Batch {
    let mark = match obstacle {
        Obstacle::Guard => None,
        Obstacle::Slot(holder) => Some(Mark::new(holder)),
    };
    Batch {
        pieces,
        stamp,
        mark,
        has_told_guards: false,
    }
}

/// An `Arc` that is stored again and again while a `Ref` holds it is retired as often. One count is
/// enough for the holders, so this moves the others to `surplus`.
fn take_surplus_counts(kept: &mut Vec<Batch>, surplus: &mut Vec<Retired>) {
    // The order of the batches must not depend on addresses, or loom's executions would not repeat.
    let mut seen = BTreeSet::new();
    kept.retain_mut(|batch| match (&batch.pieces[..], &batch.mark) {
        ([piece], Some(mark)) if !mark.holder.is_view() && !seen.insert(piece.address()) => {
            surplus.append(&mut batch.pieces);
            false
        }
        _ => true,
    });
}
