//! Segmented replacement, for the frames of one shard.
//!
//! It is S3-FIFO (Yang et al., SOSP 2023) with 2Q's correlated reference period (Johnson and
//! Shasha, VLDB 1994) and one more step on the way up. Each segment is a FIFO queue:
//!
//! | Segment | Part of the frames | A page leaves it |
//! |---|---|---|
//! | Window | 1% | for the segment that its ghost earned, or for probation. Its uses here are forgotten, so those that come close together count once, whatever the thread |
//! | Probation | 2% | for trial if it was used here, or else is evicted and leaves a ghost |
//! | Trial | 20%, and the frames of pages that filled the pool and were never used again | for protection if it was used here, or else is evicted and leaves a strong ghost |
//! | Protected | the rest | when it has no uses left: each turn of the queue takes one (CLOCK) |
//! | Prefetched | half at most | for the window at its first use |
//!
//! So a scan passes through probation, and a second scan that follows it at any distance gets no
//! further than trial. A hit only raises a small counter in the frame, and writes nothing once that
//! is full. Frames move between queues at a miss, under the shard's lock.

use std::cell::Cell;

use nearside_numa::raw::prefetch;
use nearside_sync::atomic::Ordering::Relaxed;

use crate::frames::{Frame, FrameId, Frames};
use crate::queue::Queue;
use crate::table::Ghost;

/// How many turns of the protected queue a page can earn.
const MOST_USES: u8 = 3;
/// In place of the uses: the page was prefetched and has not been used.
const UNUSED: u8 = u8::MAX;
/// How many used pages one search spares, which bounds the time under the shard's lock.
const MOST_REPRIEVES: u32 = 1024;
/// The clocks tick about this often while a shard's worth of pages is replaced.
const TICKS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Segment {
    Window,
    Probation,
    Trial,
    Protected,
    Prefetched,
}

use Segment::{Prefetched, Probation, Protected, Trial, Window};

/// What was known of a page when it came in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// It was to be used once.
    Passing,
    New,
    /// It had a ghost.
    Returned,
    /// It had a strong ghost.
    ReturnedAgain,
    /// The pool was still filling. There was nothing to protect from, and the first pages are as
    /// good a guess as any.
    Early,
}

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
    /// The last frames whose uses this thread set or raised, by their addresses, the newest first.
    static LAST_USED: Cell<[u32; 4]> = const { Cell::new([0; 4]) };
}

/// Records a use.
#[inline]
pub(crate) fn touch(frame: &Frame, usage: Use) {
    let uses = uses(frame);
    // Scans that read each page row by row must not look like reuse in any segment.
    if uses != MOST_USES && ((usage == Use::Ordinary && !is_repeat(frame)) || uses == UNUSED) {
        set_uses(frame, uses.wrapping_add(1));
    }
}

/// Whether `frame` is one of the last few that this thread used. From now on it is.
#[inline]
fn is_repeat(frame: &Frame) -> bool {
    let this = (std::ptr::from_ref(frame).addr() / size_of::<Frame>()) as u32;
    let check = |last: &Cell<[u32; 4]>| {
        let [a, b, c, d] = last.get();
        // Probation leads only to trial, so it can afford to be taken in.
        a == this || ([b, c, d].contains(&this) && segment(frame) != Probation) || {
            last.set([this, a, b, c]);
            false
        }
    };
    LAST_USED.try_with(check).unwrap_or(false)
}

#[inline]
fn uses(frame: &Frame) -> u8 {
    frame.standing.uses.load(Relaxed)
}

#[inline]
fn set_uses(frame: &Frame, uses: u8) {
    frame.standing.uses.store(uses, Relaxed);
}

#[inline]
fn segment(frame: &Frame) -> Segment {
    let all = [Window, Probation, Trial, Protected, Prefetched];
    all[usize::from(frame.standing.segment.load(Relaxed) & 0xF)]
}

#[inline]
fn origin(frame: &Frame) -> Origin {
    use Origin::*;
    let all = [Passing, New, Returned, ReturnedAgain, Early];
    all[usize::from(frame.standing.segment.load(Relaxed) >> 4)]
}

#[inline]
fn label(frame: &Frame, segment: Segment, origin: Origin) {
    let both = (origin as u8) << 4 | segment as u8;
    frame.standing.segment.store(both, Relaxed);
}

/// How a page came to be wanted.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) usage: Use,
    /// Whether its frame was free.
    pub(crate) in_free_frame: bool,
    /// Its last eviction, if that is remembered.
    pub(crate) ghost: Option<Ghost>,
}

pub(crate) struct Policy {
    queues: [Queue; 5],
    /// The shard's fair part of the frames.
    share: usize,
    /// The lengths beyond which these segments give up pages.
    window: usize,
    probation: usize,
    trial: usize,
    /// A clock ticks once in `2^tick_bits` admissions or evictions.
    tick_bits: u32,
    pub(crate) admissions: u64,
    pub(crate) evictions: u64,
}

impl Policy {
    pub(crate) fn new(share: usize) -> Self {
        Self {
            queues: Default::default(),
            share,
            window: (share / 100).max((share * 3 / 8).min(6)),
            probation: share / 50,
            trial: (share / 5).max(1),
            tick_bits: (share / TICKS).max(1).ilog2(),
            admissions: 0,
            evictions: 0,
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.queues.iter().map(Queue::len).sum()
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
    fn tick(&self, count: u64) -> u16 {
        (count >> self.tick_bits) as u16
    }

    /// Whether at most a shard's worth of events fits in this many ticks.
    #[inline]
    fn is_short(&self, ticks: u16) -> bool {
        u64::from(ticks) << self.tick_bits <= self.share as u64
    }

    /// Whether `ghost` would count if its page came back now.
    #[inline]
    pub(crate) fn is_recent(&self, ghost: Ghost) -> bool {
        self.is_short(ghost.age(self.tick(self.evictions)))
    }

    #[inline]
    pub(crate) fn admit(&mut self, frames: &Frames, id: FrameId, arrival: Arrival) {
        self.admissions += 1;
        let frame = &frames[id];
        let origin = match (
            arrival.usage,
            arrival.ghost.filter(|&it| self.is_recent(it)),
        ) {
            (Use::Ahead, _) => {
                set_uses(frame, UNUSED);
                (frame.standing.admitted).store(self.tick(self.admissions), Relaxed);
                label(frame, Prefetched, Origin::New);
                return self.queues[Prefetched as usize].push(frames, id);
            }
            (Use::Once, _) => Origin::Passing,
            (_, Some(ghost)) if ghost.is_strong() => Origin::ReturnedAgain,
            (_, Some(_)) => Origin::Returned,
            _ if arrival.in_free_frame && self.has_room() => Origin::Early,
            _ => Origin::New,
        };
        set_uses(frame, 0);
        is_repeat(frame);
        label(frame, Window, origin);
        self.queues[Window as usize].push(frames, id);
        self.close_window(frames);
    }

    fn has_room(&self) -> bool {
        self.len() + self.window + self.probation + 1 < self.share
    }

    /// Moves on the pages that no longer fit in the window.
    #[inline]
    fn close_window(&mut self, frames: &Frames) {
        // Pages that are read ahead take some of the window's frames before they take others.
        let most = self.window - self.queue(Prefetched).len().min(self.window * 2 / 3);
        while self.queue(Window).len() > most
            && let Some(id) = self.queue(Window).front()
        {
            self.leave_window(frames, id);
        }
    }

    #[inline]
    fn leave_window(&mut self, frames: &Frames, id: FrameId) {
        let (frame, origin) = (&frames[id], origin(&frames[id]));
        if origin == Origin::Passing && uses(frame) != 0 {
            label(frame, Window, Origin::New);
        }
        // A pool that is filling may keep a page here for long.
        let has_waited = origin == Origin::Early && uses(frame) != 0;
        set_uses(
            frame,
            u8::from(origin == Origin::ReturnedAgain || has_waited),
        );
        let next = match origin {
            Origin::Passing | Origin::New => Probation,
            Origin::Returned => Trial,
            Origin::ReturnedAgain | Origin::Early => Protected,
        };
        self.requeue(frames, id, next);
    }

    /// Takes out a frame whose page is being dropped.
    #[inline]
    pub(crate) fn remove(&mut self, frames: &Frames, id: FrameId) {
        self.queues[segment(&frames[id]) as usize].remove(frames, id);
    }

    /// Takes out a victim. Returns its ghost, if the eviction is worth remembering.
    #[inline]
    pub(crate) fn evict(&mut self, frames: &Frames, id: FrameId) -> Option<Ghost> {
        self.remove(frames, id);
        self.evictions += 1;
        let is_strong = match segment(&frames[id]) {
            Window | Probation if origin(&frames[id]) != Origin::Passing => false,
            Trial => true,
            _ => return None,
        };
        Some(Ghost::new(self.tick(self.evictions), is_strong))
    }

    #[inline]
    fn requeue(&mut self, frames: &Frames, id: FrameId, segment: Segment) {
        self.remove(frames, id);
        label(&frames[id], segment, origin(&frames[id]));
        self.queues[segment as usize].push(frames, id);
    }

    /// Sends a frame to the back of its queue, so that the next search tries others first.
    pub(crate) fn pass_over(&mut self, frames: &Frames, id: FrameId) {
        let segment = match segment(&frames[id]) {
            // It would fill a place on probation for as long as it stays.
            Probation if frames[id].state().is_stuck() => Protected,
            segment => segment,
        };
        self.requeue(frames, id, segment);
    }

    /// Puts a page that was kept resident on probation: being kept may be all that protected it.
    pub(crate) fn demote(&mut self, frames: &Frames, id: FrameId) {
        set_uses(&frames[id], 0);
        self.requeue(frames, id, Probation);
    }

    /// The segment whose front is to be looked at next, of those that have `untried` frames.
    #[inline]
    fn next_segment(&self, frames: &Frames, untried: impl Fn(Segment) -> bool) -> Option<Segment> {
        if self.queue(Probation).len() > self.probation && untried(Probation) {
            return Some(Probation);
        }
        let front = |segment| self.queue(segment).front().map(|id| &frames[id]);
        let is_unproven = |frame| uses(frame) == 0 && origin(frame) == Origin::Early;
        let is_overfull =
            || self.queue(Trial).len() > self.trial && !front(Protected).is_some_and(is_unproven);
        if untried(Trial) && (front(Trial).is_some_and(|frame| uses(frame) > 0) || is_overfull()) {
            return Some(Trial);
        }
        let order = [Protected, Trial, Probation, Window, Prefetched];
        order.into_iter().find(|&segment| untried(segment))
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
        let mut refused = [0; 5];
        loop {
            let untried = |segment| self.queue(segment).len() > refused[segment as usize];
            let Some(segment) = self.next_segment(frames, untried) else {
                // Reprieves reorder the queues, so some frames may have been refused twice and
                // others never offered.
                let mut all = self.queues.iter().flat_map(|queue| queue.iter(frames));
                return all.find_map(claim);
            };
            let id = self.queue(segment).front()?;
            let reprieve = match (segment, uses(&frames[id])) {
                (Window | Prefetched, _) | (_, 0 | UNUSED) => None,
                (Probation, _) => Some((Trial, 0)),
                (Trial, uses) => Some((Protected, (uses - 1).max(1))),
                (Protected, uses) => Some((Protected, uses - 1)),
            };
            if let Some((next, uses)) = reprieve.filter(|_| reprieves > 0) {
                reprieves -= 1;
                set_uses(&frames[id], uses);
                label(&frames[id], segment, Origin::New);
                self.requeue(frames, id, next);
            } else if let Some(victim) = claim(id) {
                // Trial may grow into early pages that were never used, so look at another next time.
                if let Some(front) = self.queue(Protected).front().filter(|_| segment == Trial) {
                    self.requeue(frames, front, Protected);
                }
                return Some(victim);
            } else {
                refused[segment as usize] += 1;
                self.pass_over(frames, id);
            }
        }
    }

    /// Moves prefetched pages that have been used to the window. Returns an unused one if it has
    /// waited too long, or if they take more than half the frames.
    #[inline]
    fn review_prefetched(&mut self, frames: &Frames) -> Option<FrameId> {
        loop {
            let id = self.queue(Prefetched).front()?;
            if uses(&frames[id]) != UNUSED {
                self.requeue(frames, id, Window);
                self.close_window(frames);
                continue;
            }
            let admitted = frames[id].standing.admitted.load(Relaxed);
            let is_stale = !self.is_short(self.tick(self.admissions).wrapping_sub(admitted));
            let is_crowded = self.queue(Prefetched).len() > self.len() / 2;
            // It must not hold up the used pages behind it.
            self.requeue(frames, id, Prefetched);
            return (is_crowded || is_stale).then_some(id);
        }
    }

    /// Returns the page that is likely to be the next victim, and starts fetching the lines of the
    /// frames that the next miss will relink.
    #[inline]
    pub(crate) fn look_ahead(&self, frames: &Frames) -> Option<u64> {
        for segment in [Window, Probation] {
            if let Some(second) = self.queue(segment).second(frames) {
                prefetch(&frames[second]);
            }
        }
        Some(frames[self.queue(Probation).front()?].page())
    }

    /// Frames that are likely to be evicted soon, at most `each` from each segment.
    pub(crate) fn next_victims<'a>(
        &self,
        frames: &'a Frames,
        each: usize,
    ) -> impl Iterator<Item = FrameId> + use<'a> {
        let front = |segment| self.queue(segment).iter(frames).take(each);
        let is_unused = |&id: &FrameId| uses(&frames[id]) == 0;
        let older = front(Trial).chain(front(Protected)).filter(is_unused);
        (front(Probation).filter(is_unused))
            .chain(front(Window))
            .chain(older)
    }
}
