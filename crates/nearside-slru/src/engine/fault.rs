//! Finding a frame for a page that is not resident.
//!
//! The frame is entered in the table, latched, before the page is read. Other threads that want
//! the page find it there and wait on the latch, so many misses cause one read.
//!
//! Models: `loom_two_misses_read_once`, `loom_failed_read_caches_nothing`.

use nearside_sync::atomic::{AtomicUsize, Ordering};
use nearside_sync::{Backoff, Mutex};

use super::Engine;
use crate::frames::{Claim, Exclusive, FrameId, Frames, Saving, Shared, Wait};
use crate::memory::{Buffer, Memory};
use crate::patience::Patience;
use crate::policy::{Arrival, Policy, Queue};
use crate::{Error, PageStore};

/// After this many victims could not be written, a miss looks only for clean ones.
const MOST_FAILED_WRITES: usize = 3;

/// The frames that hold no page.
pub(super) struct FreeList {
    /// How many there are. It changes under the lock, and spares a full pool from taking it.
    len: AtomicUsize,
    /// The frames that were given back. The others were never used: they are the last ones.
    returned: Mutex<Queue>,
}

impl FreeList {
    pub(super) fn new(frames: usize) -> Self {
        Self {
            len: AtomicUsize::new(frames),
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
        let unused = frames.len() - len;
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
        if let Some(latch) = self.latch.take() {
            self.engine.discard(latch);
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
    has_begged: bool,
    /// Whether a frame was busy with I/O, which ends without any caller's help.
    saw_io: bool,
}

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// Gives `page` a frame, unless it has one.
    pub(super) fn fault(
        &self,
        page: u64,
        prefetched: bool,
        wait: &mut Wait,
    ) -> Result<Fault<'_, S, M>, Error> {
        let home = self.shard_index(page);
        let mut search = Search::default();
        let (mut patience, mut backoff) = (Patience::default(), Backoff::new());
        loop {
            let may_save = wait.is_allowed() && search.unwritable.len() < MOST_FAILED_WRITES;
            let mut policy = self.shards[home].lock();
            self.check_not_truncated(page)?;
            if let Some(id) = self.table.find(&self.frames, page) {
                return Ok(Fault::Resident(id));
            }
            let free = self.free.take(&self.frames);
            let in_free_frame = free.is_some();
            // Shards get their frames as the pool fills, which may have been unevenly.
            let begs = !in_free_frame && !search.has_begged && policy.is_poor();
            let claim = match free {
                Some(latch) => Claim::Clean(latch),
                None if begs => Claim::Busy,
                None => self.evict(home, &mut policy, may_save, &mut search),
            };
            let claim = match claim {
                Claim::Clean(mut latch) => {
                    latch.assign(page);
                    self.table.insert(&self.frames, latch.id());
                    let arrival = Arrival {
                        prefetched,
                        in_free_frame,
                        evicted: self.table.take_ghost(page),
                    };
                    policy.admit(&self.frames, latch.id(), arrival);
                    // What the next eviction needs can arrive while this page is being read.
                    if let Some(next_victim) = policy.look_ahead(&self.frames) {
                        self.table.prefetch_line(next_victim);
                    }
                    return Ok(Fault::Vacant(Loading {
                        engine: self,
                        latch: Some(latch),
                    }));
                }
                Claim::Dirty(saving, latch) => {
                    drop(policy);
                    Claim::Dirty(saving, latch)
                }
                Claim::Busy => {
                    drop(policy);
                    self.evict_elsewhere(home, begs, may_save, &mut search)
                }
            };
            match claim {
                Claim::Clean(latch) => self.free.put(&self.frames, latch),
                Claim::Dirty(saving, latch) => self.save_victim(saving, latch, &mut search),
                Claim::Busy if begs => search.has_begged = true,
                Claim::Busy => {
                    wait.for_io(page)?;
                    self.keep_looking(page, &mut search, &mut patience)?;
                    backoff.wait();
                }
            }
        }
    }

    /// Looks for a victim in one shard. A clean one is taken out of the shard.
    fn evict(
        &self,
        shard: usize,
        policy: &mut Policy,
        may_save: bool,
        search: &mut Search,
    ) -> Claim<'_> {
        // The victim that we wrote went to the back of its queue, so that others left it alone.
        let saved = search
            .saved
            .take_if(|&mut (_, page)| self.shard_index(page) == shard)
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
                if let Some(now) = policy.evict(&self.frames, latch.id()) {
                    let is_recent = |then| policy.is_recent(then);
                    self.table.leave_ghost(latch.frame().page(), now, is_recent);
                }
            }
            Claim::Dirty(_, latch) => policy.pass_over(&self.frames, latch.id()),
            Claim::Busy => {}
        }
        claim
    }

    /// Looks for a victim in the shards other than `home`.
    #[cold]
    fn evict_elsewhere(
        &self,
        home: usize,
        only_from_rich: bool,
        may_save: bool,
        search: &mut Search,
    ) -> Claim<'_> {
        for shard in (home + 1..self.shards.len()).chain(0..home) {
            let mut policy = self.shards[shard].lock();
            if !only_from_rich || policy.is_rich() {
                match self.evict(shard, &mut policy, may_save, search) {
                    Claim::Busy => {}
                    claim => return claim,
                }
            }
        }
        Claim::Busy
    }

    fn save_victim(&self, saving: Saving<'_>, latch: Shared<'_>, search: &mut Search) {
        let victim = (latch.id(), latch.frame().page());
        match self.write_out(saving, latch, &mut Buffer::new(self.page_size)) {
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
    pub(super) fn discard(&self, latch: Exclusive<'_>) {
        let mut policy = self.lock_shard(latch.frame().page());
        self.table.remove(&self.frames, latch.id());
        policy.remove(&self.frames, latch.id());
        self.free.put(&self.frames, latch);
    }
}
