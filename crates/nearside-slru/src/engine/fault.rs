//! Finding a frame for a page that is not resident.
//!
//! The frame is entered in the table, latched, before the page is read. Other threads that want
//! the page find it there and wait on the latch, so many misses cause one read.
//!
//! Models: `loom_two_misses_read_once`, `loom_failed_read_caches_nothing`,
//! `loom_a_miss_takes_a_frame_from_another_shard`.

use std::ops::Range;

use nearside_sync::atomic::{AtomicUsize, Ordering};
use nearside_sync::{Backoff, Mutex};

use super::Engine;
use super::shard::Shard;
use crate::frames::{Claim, Exclusive, FrameId, Frames, Saving, Shared};
use crate::memory::Memory;
use crate::patience::{Patience, Wait};
use crate::policy::{Arrival, Policy, Use};
use crate::queue::Queue;
use crate::{Error, PageStore, model_has_failed};

/// After this many victims could not be written, a miss looks only for clean ones.
const MOST_FAILED_WRITES: usize = 3;

/// The frames of one partition that hold no page.
pub(super) struct FreeList {
    /// How many there are. It changes under the lock, and spares a full pool from taking it.
    len: AtomicUsize,
    /// The frames that were given back. The others were never used: they are the last ones.
    returned: Mutex<Queue>,
    /// The end of the partition.
    end: FrameId,
}

impl FreeList {
    pub(super) fn new(ids: Range<FrameId>) -> Self {
        Self {
            len: AtomicUsize::new(ids.len()),
            end: ids.end,
            returned: Mutex::default(),
        }
    }

    #[inline]
    fn take<'a>(&self, frames: &'a Frames) -> Option<Exclusive<'a>> {
        if self.len.load(Ordering::Relaxed) == 0 {
            return None;
        }
        let mut returned = self.returned.lock();
        let len = self.len.load(Ordering::Relaxed);
        self.len.store(len.checked_sub(1)?, Ordering::Relaxed);
        let unused = self.end - len;
        Some(frames.lock_vacant(returned.pop(frames).unwrap_or(unused)))
    }

    fn put(&self, frames: &Frames, latch: Exclusive<'_>) {
        let id = latch.id();
        latch.vacate();
        let mut returned = self.returned.lock();
        returned.push(frames, id);
        self.len.fetch_add(1, Ordering::Relaxed);
    }
}

/// Why a page wants a frame.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub(super) usage: Use,
    /// Whether to give up, with `WouldBlock`, sooner than wait for one.
    pub(super) is_optional: bool,
}

impl Need {
    pub(super) fn of(usage: Use) -> Self {
        let is_optional = false;
        Self { usage, is_optional }
    }
}

pub(super) enum Fault<'a, S: PageStore, M: Memory> {
    /// The page has a frame after all.
    Resident(FrameId),
    Vacant(Loading<'a, S, M>),
}

/// A frame that is in the table but not filled yet. Dropping it, after an error or a panic, takes
/// it out again.
pub(super) struct Loading<'a, S: PageStore, M: Memory> {
    engine: &'a Engine<S, M>,
    latch: Option<Exclusive<'a>>,
}

impl<'a, S: PageStore, M: Memory> Loading<'a, S, M> {
    pub(super) fn latch(&mut self) -> &mut Exclusive<'a> {
        self.latch.as_mut().expect("only `finish` takes the latch")
    }

    pub(super) fn finish(mut self) -> Exclusive<'a> {
        self.latch().end_refill();
        self.latch.take().expect("only `finish` takes the latch")
    }
}

impl<S: PageStore, M: Memory> Drop for Loading<'_, S, M> {
    fn drop(&mut self) {
        if let Some(latch) = self.latch.take().filter(|_| !model_has_failed()) {
            self.engine.vacate(latch);
        }
    }
}

/// What one miss has tried so far.
#[derive(Default)]
struct Search {
    /// The victim that it has just written, and its page.
    saved: Option<(FrameId, u64)>,
    /// The victims that it could not write.
    unwritable: Vec<FrameId>,
    first_failure: Option<Error>,
    /// Whether the shards with more than their share had no frame to spare.
    has_asked_the_rich: bool,
    /// Whether a frame was busy with I/O, which ends without any caller's help.
    saw_io: bool,
}

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// Gives `page` a frame, unless it has one.
    pub(super) fn fault(
        &self,
        page: u64,
        need: Need,
        wait: &mut Wait,
    ) -> Result<Fault<'_, S, M>, Error> {
        let own = self.shard_index(page);
        let (mut partition, mut partitions_tried) = (self.partitions.local(), 0);
        let mut search = Search::default();
        let (mut patience, mut backoff) = (Patience::default(), Backoff::new());
        loop {
            let may_save = wait.is_allowed() && search.unwritable.len() < MOST_FAILED_WRITES;
            let mut shard = self.shards[own].lock();
            self.check_not_barred(&shard, page)?;
            if let Some(id) = self.table.find(&self.frames, page) {
                return Ok(Fault::Resident(id));
            }
            let policy = &mut shard.policies[partition];
            let free = self.free[partition].take(&self.frames);
            let in_free_frame = free.is_some();
            // Shards get their frames as the pool fills, which may have been unevenly.
            let is_poor = !in_free_frame && !search.has_asked_the_rich && policy.is_poor();
            let claim = match free {
                Some(latch) => Claim::Clean(latch),
                None if is_poor => Claim::Busy,
                None => self.evict((own, partition), policy, may_save, &mut search),
            };
            let claim = match claim {
                Claim::Clean(latch) => {
                    let loading = self.map(page, latch, policy, need.usage, in_free_frame);
                    return Ok(Fault::Vacant(loading));
                }
                Claim::Dirty(saving, latch) => {
                    drop(shard);
                    Claim::Dirty(saving, latch)
                }
                Claim::Busy => {
                    drop(shard);
                    self.evict_elsewhere((own, partition), is_poor, may_save, &mut search)
                }
            };
            match claim {
                Claim::Clean(latch) => self.free[partition].put(&self.frames, latch),
                Claim::Dirty(saving, latch) => self.save_victim(saving, latch, &mut search),
                Claim::Busy if is_poor => search.has_asked_the_rich = true,
                Claim::Busy => {
                    partition = (partition + 1) % self.partitions.len();
                    partitions_tried += 1;
                    if partitions_tried % self.partitions.len() != 0 {
                        continue;
                    } else if need.is_optional {
                        return Err(Error::WouldBlock { page });
                    }
                    wait.for_io(page)?;
                    self.keep_looking(page, &mut search, &mut patience)?;
                    backoff.wait();
                }
            }
        }
    }

    /// Enters a frame that has no page in the table and in `policy`, under `page`.
    #[inline]
    fn map<'a>(
        &'a self,
        page: u64,
        mut latch: Exclusive<'a>,
        policy: &mut Policy,
        usage: Use,
        in_free_frame: bool,
    ) -> Loading<'a, S, M> {
        latch.assign(page);
        self.table.insert(&self.frames, latch.id());
        let arrival = Arrival {
            usage,
            in_free_frame,
            ghost: (usage == Use::Ordinary)
                .then(|| self.table.take_ghost(page))
                .flatten(),
        };
        policy.admit(&self.frames, latch.id(), arrival);
        // What the next eviction needs can arrive while this page is being read. To a model
        // that is only one more place to switch threads.
        if !cfg!(loom)
            && let Some(next_victim) = policy.look_ahead(&self.frames)
        {
            self.table.prefetch_line(next_victim);
        }
        Loading {
            engine: self,
            latch: Some(latch),
        }
    }

    /// Looks for a victim in one shard. A clean one is taken out of the shard.
    fn evict(
        &self,
        (shard, partition): (usize, usize),
        policy: &mut Policy,
        may_save: bool,
        search: &mut Search,
    ) -> Claim<'_> {
        // The victim that we wrote went to the back of its queue, so that others left it alone.
        let saved = search
            .saved
            .take_if(|&mut (id, page)| {
                self.shard_index(page) == shard && self.partitions.of(id) == partition
            })
            .filter(|&(id, page)| self.table.find(&self.frames, page) == Some(id));
        let mut try_claim = |id, may_save| match self.frames.claim(id, may_save) {
            Claim::Busy => {
                search.saw_io |= self.frames[id].state().is_in_io();
                None
            }
            claim => Some(claim),
        };
        let mut claim = saved
            .and_then(|(id, _)| try_claim(id, false))
            .or_else(|| {
                policy.choose(&self.frames, |id| {
                    try_claim(id, may_save && !search.unwritable.contains(&id))
                })
            })
            .unwrap_or(Claim::Busy);
        match &mut claim {
            Claim::Clean(latch) => {
                // Once the lock is released the page can be loaded and changed in another frame.
                latch.begin_refill();
                self.table.remove(&self.frames, latch.id());
                if let Some(ghost) = policy.evict(&self.frames, latch.id()) {
                    let is_recent = |older| policy.is_recent(older);
                    self.table
                        .leave_ghost(latch.frame().page(), ghost, is_recent);
                }
            }
            Claim::Dirty(_, latch) => policy.pass_over(&self.frames, latch.id()),
            Claim::Busy => {}
        }
        claim
    }

    /// Looks for a victim in the shards other than `own`.
    #[cold]
    fn evict_elsewhere(
        &self,
        (own, partition): (usize, usize),
        only_from_rich: bool,
        may_save: bool,
        search: &mut Search,
    ) -> Claim<'_> {
        for shard in (own + 1..self.shards.len()).chain(0..own) {
            let Shard { policies, .. } = &mut *self.shards[shard].lock();
            let policy = &mut policies[partition];
            if !only_from_rich || policy.is_rich() {
                match self.evict((shard, partition), policy, may_save, search) {
                    Claim::Busy => {}
                    claim => return claim,
                }
            }
        }
        Claim::Busy
    }

    fn save_victim(&self, saving: Saving<'_>, latch: Shared<'_>, search: &mut Search) {
        let victim = (latch.id(), latch.frame().page());
        match self.write_victim(saving, latch) {
            Ok(()) => search.saved = Some(victim),
            Err(error) => {
                search.unwritable.push(victim.0);
                search.first_failure.get_or_insert(error);
            }
        }
    }

    /// Decides whether to wait when no frame could be had.
    #[cold]
    fn keep_looking(
        &self,
        page: u64,
        search: &mut Search,
        patience: &mut Patience,
    ) -> Result<(), Error> {
        let limit = if std::mem::take(&mut search.saw_io) {
            self.frame_timeout.max(self.frames.guard_timeout)
        } else if let Some(failure) = search.first_failure.take() {
            return Err(failure);
        } else {
            self.frame_timeout
        };
        if patience.waited() < limit {
            return Ok(());
        }
        let frames = self.frames.len();
        let failure = search.first_failure.take();
        Err(failure.unwrap_or(Error::NoFreeFrame { page, frames }))
    }

    /// Drops a mapped page, changed or not, and frees its frame.
    pub(super) fn vacate(&self, latch: Exclusive<'_>) {
        let mut shard = self.lock_shard(latch.frame().page());
        let partition = self.partitions.of(latch.id());
        self.table.remove(&self.frames, latch.id());
        shard.policies[partition].remove(&self.frames, latch.id());
        self.free[partition].put(&self.frames, latch);
    }
}
