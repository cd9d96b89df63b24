//! A stack of pointers to free objects of one class.
//!
//! Freed objects are usually cold, so pushing does not touch them, and popping prefetches the one
//! that is `AHEAD` places further down.
//!
//! # Invariants
//! - Bounded stack: `len <= limit <= CAPACITY`, and the magazine owns the `len` objects above the hints.
//! - Same class: those objects are of `class`.

use std::mem;
use std::ptr::NonNull;

use super::arena::Arena;
use super::segment;
use crate::heap::class::Class;
use crate::prefetch::prefetch_to_write;

/// An idle thread keeps this many objects of a class from `trim`, each perhaps on its own page.
const CAPACITY: usize = 64;
/// The most that a magazine's objects add up to. Larger objects are not cached at all.
const BYTES: usize = 4096;
const AHEAD: usize = 4;

/// Dropping it frees its objects in their segments.
#[repr(C)]
pub(super) struct Magazine {
    len: usize,
    limit: usize,
    /// `AHEAD` hints, which are only ever prefetched, and then the objects.
    slots: [NonNull<u8>; AHEAD + CAPACITY],
    class: Class,
}

// SAFETY: it owns its objects, and any thread may use or free them.
unsafe impl Send for Magazine {}

impl Magazine {
    /// How many objects of `class` a magazine holds, which may be none.
    #[inline]
    pub const fn limit(class: Class) -> usize {
        match BYTES / class.size() {
            fitting @ ..CAPACITY => fitting,
            _ => CAPACITY,
        }
    }

    pub fn new(class: Class) -> Self {
        Self {
            len: 0,
            limit: Self::limit(class),
            slots: [NonNull::dangling(); _],
            class,
        }
    }

    /// Frees the objects, and makes the magazine one for `class`.
    pub fn reset(&mut self, class: Class) {
        self.unload();
        (self.class, self.limit) = (class, Self::limit(class));
    }

    /// Frees the objects in their segments.
    pub fn unload(&mut self) {
        let objects = &self.slots[AHEAD..][..mem::take(&mut self.len)];
        if !objects.is_empty() {
            // SAFETY: the magazine owned them, they are of its class, and it has just forgotten them.
            unsafe { segment::give(objects, self.class) };
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn pop(&mut self) -> Option<NonNull<u8>> {
        let len = self.len.checked_sub(1)?;
        self.len = len;
        // SAFETY: `len` was at most `CAPACITY`, and is now below it.
        unsafe {
            prefetch_to_write(self.slots.get_unchecked(len).as_ptr());
            Some(*self.slots.get_unchecked(AHEAD + len))
        }
    }

    /// Takes the object unless the magazine is full, and tells whether it did.
    ///
    /// # Safety
    /// The caller owns the object, which is of the magazine's class, and gives it up on success.
    #[inline]
    pub unsafe fn push(&mut self, object: NonNull<u8>) -> bool {
        let len = self.len;
        if len >= self.limit {
            return false;
        }
        // SAFETY: `len` is below `limit`, which is at most `CAPACITY`.
        unsafe { *self.slots.get_unchecked_mut(AHEAD + len) = object };
        self.len = len + 1;
        true
    }

    /// Fills an empty magazine from the home with this index, unless memory has run out.
    pub fn fill(&mut self, home: usize) {
        debug_assert!(self.is_empty());
        let room = &mut self.slots[AHEAD..][..self.limit];
        self.len = Arena::of(home).fill(self.class, room);
        // They come in the order of their addresses, and are to be popped in it.
        room[..self.len].reverse();
    }

    /// Prefetches the first objects to be popped, which no earlier `pop` has.
    pub fn warm_up(&self) {
        let top = self.slots[self.len..][..AHEAD].iter();
        top.rev()
            .for_each(|object| prefetch_to_write(object.as_ptr()));
    }

    /// Lets prefetching run on into `below`, which is likely to be opened when this one is empty.
    pub fn stack_on(&mut self, below: &Magazine) {
        self.slots[..AHEAD].copy_from_slice(&below.slots[below.len..][..AHEAD]);
    }
}

impl Drop for Magazine {
    fn drop(&mut self) {
        self.unload();
    }
}
