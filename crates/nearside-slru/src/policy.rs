//! Segmented replacement, for the frames of one shard.
//!
//! A new page starts in a short *probation* queue. It moves to the *protected* queue if it is used
//! again before it reaches the front, or if it comes back soon after its eviction. Protected pages
//! leave only to make room for such pages, so a scan passes through probation and flushes nothing.
//! Prefetched pages wait in a third queue until their first use, and then start on probation.
//!
//! A hit only raises a small counter in the frame, and writes nothing once that is full. Frames
//! move between queues when a victim is needed, under the shard's lock.

use std::cell::Cell;

use nearside_numa::raw::prefetch;
use nearside_sync::atomic::Ordering;

use crate::frames::{Frame, FrameId, Frames, Standing};
use crate::queue::Queue;

/// How many turns of the protected queue a page can earn.
const MOST_USES: u8 = 2;
/// In place of the uses: the page was prefetched and has not been used.
const UNUSED: u8 = u8::MAX;
/// Probation's part of the frames, as a divisor.
const PROBATION_DIVISOR: usize = 50;
/// How many used pages one search spares, which bounds the time under the shard's lock.
const MOST_REPRIEVES: u32 = 1024;
/// The clock of evictions ticks about this often while a shard's worth of pages is evicted.
const TICKS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Segment {
    Probation,
    Protected,
    Prefetched,
}

use Segment::{Prefetched, Probation, Protected};

/// What a call says about the future of its page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Ordinary,
    /// It will not be used again.
    Once,
    /// It is not used yet, but soon will be.
    Ahead,
}

nearside_sync::thread_local! {
    /// The last frame whose uses this thread set or raised.
    static LAST_USED: Cell<usize> = const { Cell::new(0) };
}

/// Records a use.
#[inline]
pub(crate) fn touch(frame: &Frame, usage: Use) {
    let standing = &frame.standing;
    let uses = standing.uses();
    if uses != MOST_USES
        && (uses == UNUSED || (usage == Use::Ordinary && !standing.repeats_last_use()))
    {
        standing.set_uses(uses.wrapping_add(1));
    }
}

impl Standing {
    #[inline]
    fn repeats_last_use(&self) -> bool {
        let this = std::ptr::from_ref(self).addr();
        LAST_USED.try_with(|last| last.replace(this)).ok() == Some(this)
    }

    #[inline]
    fn uses(&self) -> u8 {
        self.uses.load(Ordering::Relaxed)
    }

    #[inline]
    fn set_uses(&self, uses: u8) {
        self.uses.store(uses, Ordering::Relaxed);
    }

    #[inline]
    fn segment(&self) -> Segment {
        [Probation, Protected, Prefetched][usize::from(self.segment.load(Ordering::Relaxed))]
    }
}

/// How a page came to be wanted.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) usage: Use,
    /// Whether its frame was free.
    pub(crate) in_free_frame: bool,
    /// The time of its last eviction, if that is remembered.
    pub(crate) evicted: Option<u16>,
}

pub(crate) struct Policy {
    queues: [Queue; 3],
    /// The shard's fair part of the frames.
    share: usize,
    /// How many pages probation keeps before it gives up victims.
    probation: usize,
    /// The clock ticks once in `2^tick_bits` evictions.
    tick_bits: u32,
    pub(crate) admissions: u64,
    pub(crate) evictions: u64,
}

impl Policy {
    pub(crate) fn new(share: usize) -> Self {
        Self {
            queues: Default::default(),
            share,
            probation: (share / PROBATION_DIVISOR).max(1),
            tick_bits: (share / TICKS).max(1).ilog2(),
            admissions: 0,
            evictions: 0,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.queues.iter().map(|queue| queue.len()).sum()
    }

    /// Whether the shard has clearly fewer frames than its share.
    #[inline]
    pub(crate) fn is_poor(&self) -> bool {
        self.len() < self.share - self.share / 8
    }

    pub(crate) fn is_rich(&self) -> bool {
        self.len() > self.share
    }

    #[inline]
    fn queue(&self, segment: Segment) -> &Queue {
        &self.queues[segment as usize]
    }

    #[inline]
    fn now(&self) -> u16 {
        (self.evictions >> self.tick_bits) as u16
    }

    /// Whether a page evicted at the time `then` would be protected if it came back now.
    #[inline]
    pub(crate) fn is_recent(&self, then: u16) -> bool {
        u64::from(self.now().wrapping_sub(then)) << self.tick_bits <= self.share as u64
    }

    #[inline]
    pub(crate) fn admit(&mut self, frames: &Frames, id: FrameId, arrival: Arrival) {
        self.admissions += 1;
        let standing = &frames[id].standing;
        if arrival.usage == Use::Ahead {
            standing.set_uses(UNUSED);
            let admitted = (self.admissions >> self.tick_bits) as u16;
            standing.admitted.store(admitted, Ordering::Relaxed);
            return self.push(frames, id, Prefetched);
        }
        standing.set_uses(0);
        standing.repeats_last_use();
        let came_back = arrival.evicted.is_some_and(|then| self.is_recent(then));
        // While the pool fills there is nothing to protect from, and the first pages are as good
        // a guess as any.
        let has_room =
            arrival.in_free_frame && self.queue(Protected).len() + self.probation < self.share;
        let segment = if came_back || has_room {
            Protected
        } else {
            Probation
        };
        self.push(frames, id, segment);
    }

    /// Takes out a frame whose page is being dropped.
    #[inline]
    pub(crate) fn remove(&mut self, frames: &Frames, id: FrameId) {
        self.queues[frames[id].standing.segment() as usize].remove(frames, id);
    }

    /// Takes out a victim. Returns the time, if the eviction is worth remembering.
    #[inline]
    pub(crate) fn evict(&mut self, frames: &Frames, id: FrameId) -> Option<u16> {
        self.remove(frames, id);
        self.evictions += 1;
        (frames[id].standing.segment() == Probation).then(|| self.now())
    }

    #[inline]
    fn push(&mut self, frames: &Frames, id: FrameId, segment: Segment) {
        let standing = &frames[id].standing;
        standing.segment.store(segment as u8, Ordering::Relaxed);
        self.queues[segment as usize].push(frames, id);
    }

    fn requeue(&mut self, frames: &Frames, id: FrameId, segment: Segment) {
        self.remove(frames, id);
        self.push(frames, id, segment);
    }

    /// Sends a frame to the back of its queue, so that the next search tries others first.
    pub(crate) fn pass_over(&mut self, frames: &Frames, id: FrameId) {
        let segment = match frames[id].standing.segment() {
            // It would fill a place on probation for as long as it is kept.
            Probation if frames[id].state().is_stuck() => Protected,
            segment => segment,
        };
        self.requeue(frames, id, segment);
    }

    /// Offers frames to `claim`, best victims first, until it takes one. Every frame is offered
    /// before the search fails. The frame stays in its queue.
    pub(crate) fn choose<T>(
        &mut self,
        frames: &Frames,
        mut claim: impl FnMut(FrameId) -> Option<T>,
    ) -> Option<T> {
        if let Some(victim) = self.review_prefetched(frames).and_then(&mut claim) {
            return Some(victim);
        }
        let mut reprieves = MOST_REPRIEVES;
        // Frames of each queue that `claim` has refused.
        let mut refused = [0; 3];
        loop {
            let untried = |segment| self.queue(segment).len() > refused[segment as usize];
            let order = if self.queue(Probation).len() >= self.probation {
                [Probation, Protected, Prefetched]
            } else {
                [Protected, Probation, Prefetched]
            };
            let Some(segment) = order.into_iter().find(|&segment| untried(segment)) else {
                // Reprieves reorder the queues, so some frames may have been refused twice and
                // others never offered.
                return self
                    .queues
                    .iter()
                    .flat_map(|q| q.iter(frames))
                    .find_map(claim);
            };
            let id = self.queue(segment).front()?;
            let standing = &frames[id].standing;
            let uses = standing.uses();
            if segment != Prefetched && (1..=MOST_USES).contains(&uses) && reprieves > 0 {
                reprieves -= 1;
                standing.set_uses(uses - 1);
                self.requeue(frames, id, Protected);
            } else if let Some(victim) = claim(id) {
                return Some(victim);
            } else {
                refused[segment as usize] += 1;
                self.pass_over(frames, id);
            }
        }
    }

    /// Moves prefetched pages that have been used to probation. Returns an unused one if it has
    /// waited too long, or if they take more than half the frames.
    #[inline]
    fn review_prefetched(&mut self, frames: &Frames) -> Option<FrameId> {
        loop {
            let id = self.queue(Prefetched).front()?;
            let standing = &frames[id].standing;
            if standing.uses() != UNUSED {
                self.requeue(frames, id, Probation);
                continue;
            }
            let age = ((self.admissions >> self.tick_bits) as u16)
                .wrapping_sub(standing.admitted.load(Ordering::Relaxed));
            let crowded = self.queue(Prefetched).len() > self.len() / 2;
            // It must not hold up the used pages behind it.
            self.requeue(frames, id, Prefetched);
            return (crowded || usize::from(age) << self.tick_bits > self.share).then_some(id);
        }
    }

    /// Returns the page that is likely to be the next victim, and starts fetching the line of the
    /// frame behind it.
    #[inline]
    pub(crate) fn look_ahead(&self, frames: &Frames) -> Option<u64> {
        let next = &frames[self.queue(Probation).front()?];
        if let Some(behind) = self.queue(Probation).iter(frames).nth(1) {
            prefetch(&frames[behind]);
        }
        Some(next.page())
    }

    /// Frames that are likely to be evicted soon, at most `each` from each segment.
    pub(crate) fn next_victims<'a>(
        &self,
        frames: &'a Frames,
        each: usize,
    ) -> impl Iterator<Item = FrameId> + use<'a> {
        let front = |segment| self.queue(segment).iter(frames).take(each);
        front(Probation)
            .chain(front(Protected))
            .filter(|&id| frames[id].standing.uses() == 0)
    }
}
