//! How much garbage may wait, and when it is collected.
//!
//! A container that loses few values collects each at once. A *busy* one pushes them into the writer's
//! ring, up to a *limit* that follows the container's size, and of which each writer has a *share*.
//!
//! - With a large share, a writer looks after its own ring. At each *checkpoint* it collects what it
//!   sealed at the one before. By then another thread's barrier has often served, and short views have
//!   closed.
//! - With a share too small to pay for a scan, the writers count their garbage in one *pool*, and
//!   whoever fills that *sweeps* all rings.
//!
//! Either way, calls on a container with a backlog sweep it every few milliseconds, and when the losses
//! stop. That is how the garbage of a thread that is idle, stalled or gone gets dropped.
//!
//! Nothing here decides whether a drop is safe, only when it is tried.

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::thread_local;

use super::bag::{Bag, Sealed};
use super::collect::{Collector, Revisit, Seal};
use super::retired::Retired;
use super::store::Contents;
use crate::delegation::is_delegated;
use crate::fence::Bias;
use crate::pace::{self, HAS_CLOCK, MS, Sampler};
use crate::periods;

/// What a lost value adds to the pace, and the debt from which a container is busy: over 2,000 a
/// second, after a burst of 64.
const LOSS: u64 = MS / 2;
const BUSY: u64 = 64 * LOSS;
/// How far ahead a busy container is taken to stay busy. It is longer than the clock's tick.
const BUSY_AHEAD: u64 = 12 * MS;

/// The time between sweeps, for values with a destructor and for plain memory.
const SWEEP_VALUES: u64 = 6 * MS;
const SWEEP_MEMORY: u64 = 64 * MS;
/// About one helper in this many checks for quiet.
const LOOKS_PER_WATCH: u32 = 16;

/// Plain memory may always come to this much, so that small maps can stay biased.
const LEAST_MEMORY: usize = 1 << 20;
/// The weight between checkpoints that is worth a scan, and that is worth a barrier.
const WORTH_A_SCAN: usize = 64;
const WORTH_A_BARRIER: usize = 2048;

/// A waiting list of up to this many batches is always revisited.
const SHORT_LIST: usize = 64;
/// A container with very many `Ref`s has long scans and lists. So that they cannot take all of a
/// thread's time, work that could wait is charged at this multiple of what it takes.
const OVERHEAD: u64 = 8;
const LONGEST_PAUSE: u64 = 1000 * MS;

/// Destructors that retire values may nest this deeply. Beyond that, the stack is spared.
pub(crate) const DEEPEST: usize = 8;

thread_local! {
    static LOOKS: Sampler = const { Sampler::new() };
}

/// How much garbage there may be, by weight.
struct Plan {
    limit: usize,
    share: usize,
    writers: usize,
    is_pooled: bool,
}

impl Plan {
    /// What a collector claims at once, and so what it holds back if it stalls.
    fn at_once(&self) -> usize {
        if self.is_pooled { 1 } else { self.share / 8 }
    }
}

impl Collector<'_> {
    fn plan(&self) -> Plan {
        let schedule = &self.store.schedule;
        let size = schedule
            .size
            .load(Relaxed)
            .cast_signed()
            .max(0)
            .cast_unsigned();
        let mut writers = 0;
        (self.store.active).each_word(|_, word| writers += word.count_ones() as usize);
        let writers = writers.max(1);
        let limit = match self.store.contents {
            _ if cfg!(loom) => 2 * writers,
            // The scans of many cores need larger batches to pay for them.
            contents @ Contents::Memory(_) => (size / 4)
                .max(LEAST_MEMORY / contents.bytes_each())
                .max(writers * 16 * nearside_numa::raw::cpu_count()),
            // That is under a quarter of what is left if all of it was removed, with room for what
            // collectors have claimed. Beside a full pool, each thread can have one more in hand.
            _ => (size / 6).max(7 + writers),
        };
        let share = limit / writers;
        let is_small = writers > 1 && share < (writers / 4).max(8);
        let is_pooled = is_small && self.store.contents.has_destructors() && !cfg!(loom);
        let pool_limit = if is_pooled { limit } else { 0 };
        if schedule.pool_limit.load(Relaxed) != pool_limit {
            schedule.pool_limit.store(pool_limit, Relaxed);
        }
        Plan {
            limit,
            share,
            writers,
            is_pooled,
        }
    }

    /// Whether this thread may run the container's destructors now.
    #[inline]
    pub(crate) fn may_collect(&self) -> bool {
        if self.thread.depth.get() >= DEEPEST {
            self.thread.has_put_off.set(true);
            return false;
        }
        !(self.store.contents.has_destructors() && is_delegated())
    }

    /// Runs `job` if this thread may collect, and then what destructors have had to put off.
    #[inline]
    pub(crate) fn work(&self, job: impl FnOnce(&Self)) {
        if !self.may_collect() {
            return self.leave_backlog();
        }
        self.thread.at_work(|| {
            job(self);
            self.catch_up();
        });
    }

    #[inline]
    pub(crate) fn catch_up(&self) {
        while self.thread.has_put_off.replace(false) {
            self.sweep_fully();
        }
    }

    /// Does what a pause has put off.
    pub(crate) fn resume(&self) {
        match self.store.contents.has_destructors() {
            true => self.mop_up(),
            false => self.checkpoint(self.store.bag(self.thread)),
        }
    }

    /// Notes a lost value at `now`, and tells whether they are too many to collect one by one.
    #[inline]
    pub(crate) fn is_busy(&self, now: u64) -> bool {
        #[cfg(loom)]
        if crate::model::batches() {
            return true;
        }
        let losses = &self.store.schedule.losses;
        if !HAS_CLOCK || losses.debt(now) > BUSY {
            return HAS_CLOCK;
        }
        let uncharged = self.store.bag(self.thread).uncharged.take() as u64;
        losses.backdate(uncharged.saturating_mul(LOSS).min(BUSY_AHEAD));
        !losses.try_charge(now, LOSS.max(self.cost_of_a_scan()), BUSY)
    }

    /// Leaves a piece for a later collection.
    pub(crate) fn put_off(&self, piece: Retired) {
        self.push(piece);
        self.leave_backlog();
    }

    /// Adds a piece to the thread's ring, and returns the bag that has that.
    #[inline(always)]
    fn push(&self, piece: Retired) -> &Bag {
        let bag = self.store.bag(self.thread);
        // SAFETY: the thread owns the record of its bag's index.
        unsafe { bag.ring.push(piece) };
        bag
    }

    /// Adds a value with a destructor to a batch.
    #[inline]
    pub(crate) fn push_value(&self, piece: Retired, weight: usize, now: u64) {
        let schedule = &self.store.schedule;
        if schedule.watcher.load(Relaxed) != 0 {
            schedule.watcher.store(0, Relaxed);
        }
        let pool_limit = schedule.pool_limit.load(Relaxed);
        let is_pooled = pool_limit != 0;
        let is_full = is_pooled && self.store.pooled.fetch_add(1, Relaxed) + 1 >= pool_limit;
        let bag = self.push(if is_pooled { piece.pooled() } else { piece });
        bag.uncharged.set(bag.uncharged.get().saturating_add(1));
        self.bias.inspect(|bias| bias.set_busy());

        if self.takes_turn_to_sweep(now, SWEEP_VALUES) {
            self.work(Self::mop_up);
        } else if is_full {
            self.work(|this| this.sweep(Revisit::Likely));
        } else {
            self.add_weight(bag, weight.saturating_sub(is_pooled.into()));
        }
    }

    /// Adds a piece that is only memory to a batch.
    #[inline]
    pub(crate) fn push_memory(&self, piece: Retired, weight: usize) {
        #[cfg(loom)]
        if !crate::model::batches() && self.may_collect() {
            return self.work(|this| {
                this.writer_fence();
                this.collect_one(piece);
            });
        }
        self.add_weight(self.push(piece), weight);
    }

    #[inline]
    fn add_weight(&self, bag: &Bag, weight: usize) {
        bag.unsealed.set(bag.unsealed.get().saturating_add(weight));
        if bag.unsealed.get() >= bag.checkpoint.get() {
            self.checkpoint(bag);
        }
    }

    #[cold]
    fn checkpoint(&self, bag: &Bag) {
        if let Some(bias) = self.bias {
            self.work(|this| this.look_after(bag, bias));
        }
    }

    fn look_after(&self, bag: &Bag, bias: &Bias) {
        let (schedule, unsealed) = (&self.store.schedule, bag.unsealed.get());
        self.store.report(bag);
        let plan = self.plan();
        let half = (plan.share / 2).max(1);
        let step = (8 * schedule.scan_cost.load(Relaxed)).clamp(WORTH_A_SCAN.min(half), half);

        // Idle threads keep what an earlier, larger share allowed them.
        let has_shrunk = plan.share < schedule.share_at_sweep.load(Relaxed) / 4 * 3;
        let is_due = !self.store.contents.has_destructors()
            && plan.writers > 1
            && self.takes_turn_to_sweep(pace::now(), SWEEP_MEMORY);
        if has_shrunk || is_due || unsealed > plan.share || plan.is_pooled {
            bag.unsealed.set(0);
            bag.checkpoint.set(step);
            return self.sweep(Revisit::Likely);
        }
        if plan.share > schedule.share_at_sweep.load(Relaxed) {
            schedule.share_at_sweep.store(plan.share, Relaxed);
        }

        let older = (bag.sealed.get()).filter(|sealed| bag.ring.len_before(sealed.end) != 0);
        let needs_fence = older.is_some_and(|sealed| !sealed.ticket.is_served());
        let can_wait = || unsealed < WORTH_A_BARRIER || !bias.can_spare_a_fence();
        if needs_fence && unsealed + step <= half && can_wait() {
            return bag.checkpoint.set(unsealed + step);
        }
        let (end, ticket) = (bag.ring.end(), bias.ticket());
        let stamp = self.store.stamp();
        bag.sealed.set(Some(Sealed { end, stamp, ticket }));
        bag.unsealed.set(0);
        bag.checkpoint.set(step);
        match needs_fence {
            true => bias.writer_fence(),
            false => bias.note_batch(unsealed, plan.limit / 2),
        }
        if let Some(Sealed { end, stamp, .. }) = older {
            let ring = std::iter::once((bag, end));
            self.collect_rings(ring, stamp, plan.at_once(), Revisit::Likely);
        }
        self.revisit_in_time(Revisit::Likely);
        // SAFETY: the thread owns the record of its bag's index.
        unsafe { bag.ring.shrink(plan.share) };
    }

    /// Whether a sweep is due. Of the threads that find so, one is told.
    #[inline]
    fn takes_turn_to_sweep(&self, now: u64, interval: u64) -> bool {
        let swept_at = &self.store.schedule.swept_at;
        let last = swept_at.load(Relaxed);
        now >= last + interval && (swept_at.compare_exchange(last, now, Relaxed, Relaxed)).is_ok()
    }

    /// Collects every thread's ring.
    fn sweep(&self, revisit: Revisit) {
        let seal = Seal::of(self.store);
        let plan = self.plan();
        self.store
            .schedule
            .share_at_sweep
            .store(plan.share, Relaxed);
        if !seal.is_empty() {
            self.writer_fence();
            self.collect_sealed(&seal, plan.at_once(), revisit);
        }
        if revisit == Revisit::Likely {
            self.revisit_in_time(Revisit::Likely);
        }
    }

    /// Leaves no garbage but what somebody holds, and no backlog unless that is a guard.
    pub(crate) fn sweep_fully(&self) {
        self.sweep_then(|this| this.revisit(Revisit::Assured));
        self.shrink_own_ring();
    }

    /// Like [`sweep_fully`](Self::sweep_fully), but takes its time over a long waiting list.
    pub(crate) fn mop_up(&self) {
        self.sweep_then(|this| this.revisit_soon(1));
        // The interval counts from the end, and is longer for a long scan.
        let pause = self.cost_of_a_scan().saturating_sub(SWEEP_VALUES);
        (self.store.schedule.swept_at).store(pace::now() + pause, Relaxed);
    }

    fn cost_of_a_scan(&self) -> u64 {
        LONGEST_PAUSE.min(OVERHEAD * self.store.schedule.long_scan.load(Relaxed))
    }

    fn sweep_then(&self, revisit: impl FnOnce(&Self)) {
        let was_busy = self.bias.is_some_and(Bias::is_busy);
        self.bias.inspect(|bias| bias.clear_backlog());
        revisit(self);
        self.sweep(Revisit::Assured);
        // A holder that let go while the container was busy ran no fence, and may have missed its mark.
        if was_busy && self.store.has_waiting_garbage() {
            self.leave_backlog();
        }
    }

    pub(crate) fn shrink_own_ring(&self) {
        if let Some(bag) = self.store.bags.get(self.thread.index) {
            // SAFETY: the thread owns the record of its bag's index.
            unsafe { bag.ring.shrink(0) };
        }
    }

    /// Revisits the waiting list once for half as many calls as it has batches, or if a guard has gone.
    pub(crate) fn revisit_in_time(&self, revisit: Revisit) {
        let batches = self.store.waiting.batches();
        if batches != 0 && self.has_skipped_enough(2, batches) {
            self.revisit(revisit);
        }
    }

    /// Revisits the waiting list now, unless it is so long that each of many holders cannot. About
    /// `released` of its batches have lost their holder.
    pub(crate) fn revisit_soon(&self, released: usize) {
        let (batches, revisits) = (self.store.waiting.batches(), &self.store.schedule.revisits);
        if batches <= SHORT_LIST || self.has_skipped_enough(released, batches / 8) {
            self.revisit(Revisit::Assured);
        } else if revisits.try_charge(pace::now(), LOSS, BUSY) {
            let began = pace::now();
            self.revisit(Revisit::Assured);
            let now = pace::now();
            revisits.charge(now, OVERHEAD * (now - began), LONGEST_PAUSE);
        } else {
            self.leave_backlog();
        }
    }

    fn has_skipped_enough(&self, more: usize, enough: usize) -> bool {
        let schedule = &self.store.schedule;
        let awaited = schedule.awaited_period.load(Relaxed);
        schedule.skipped_revisits.fetch_add(more, Relaxed) + more >= enough
            || awaited != u64::MAX && periods::ended() >= awaited
    }

    /// Sweeps if that is due, or if the container has lost nothing for some hundred calls.
    pub(crate) fn help(&self, bias: &Bias) {
        let has_gone_quiet = || {
            let (watcher, us) = (&self.store.schedule.watcher, self.thread.index + 1);
            match watcher.load(Relaxed) {
                0 => watcher.store(us, Relaxed),
                other => return other == us && bias.can_spare_a_fence(),
            }
            false
        };
        if !(self.takes_turn_to_sweep(pace::now(), SWEEP_VALUES)
            || LOOKS.with(|looks| looks.picks(LOOKS_PER_WATCH)) && has_gone_quiet())
        {
            return;
        }
        self.store.schedule.watcher.store(0, Relaxed);
        if !is_delegated() {
            return self.work(Self::mop_up);
        }
        // A `Reclaimer` cannot reach the bit, so readers clear it once that has done its work.
        bias.clear_backlog();
        if self.store.pending() != 0 {
            bias.set_backlog();
        }
    }
}
