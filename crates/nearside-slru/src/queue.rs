//! Queues of frames, linked through their descriptors.

use nearside_sync::atomic::{AtomicU32, Ordering};

use crate::frames::{FrameId, Frames};

#[inline]
fn get(link: &AtomicU32) -> Option<FrameId> {
    (link.load(Ordering::Relaxed) as FrameId).checked_sub(1)
}

#[inline]
fn set(link: &AtomicU32, id: Option<FrameId>) {
    link.store(id.map_or(0, |id| id as u32 + 1), Ordering::Relaxed);
}

/// A doubly linked list through the frames.
#[derive(Default)]
pub(crate) struct Queue {
    front: Option<FrameId>,
    back: Option<FrameId>,
    len: usize,
}

impl Queue {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<FrameId> {
        self.front
    }

    /// The frame behind the front, whose descriptor this does not read.
    #[inline]
    pub(crate) fn second(&self, frames: &Frames) -> Option<FrameId> {
        get(&frames[self.front?].standing.next)
    }

    #[inline]
    pub(crate) fn push(&mut self, frames: &Frames, id: FrameId) {
        set(&frames[id].standing.previous, self.back);
        set(&frames[id].standing.next, None);
        match self.back.replace(id) {
            Some(back) => set(&frames[back].standing.next, Some(id)),
            None => self.front = Some(id),
        }
        self.len += 1;
    }

    pub(crate) fn pop(&mut self, frames: &Frames) -> Option<FrameId> {
        self.front.inspect(|&id| self.remove(frames, id))
    }

    #[inline]
    pub(crate) fn remove(&mut self, frames: &Frames, id: FrameId) {
        let standing = &frames[id].standing;
        let (previous, next) = (get(&standing.previous), get(&standing.next));
        match previous {
            Some(previous) => set(&frames[previous].standing.next, next),
            None => self.front = next,
        }
        match next {
            Some(next) => set(&frames[next].standing.previous, previous),
            None => self.back = previous,
        }
        self.len -= 1;
    }

    pub(crate) fn iter<'a>(&self, frames: &'a Frames) -> impl Iterator<Item = FrameId> + use<'a> {
        std::iter::successors(self.front, |&id| get(&frames[id].standing.next))
    }
}
