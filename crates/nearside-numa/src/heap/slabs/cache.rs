//! A thread's magazines: an open one for each home and class, and a depot of full ones.
//!
//! The depot absorbs a burst of frees, and hands the objects out again with one atomic operation
//! for each magazine. It holds at most 512 KiB, and `trim` can take that from an idle thread.
//!
//! # Invariants
//! - Labelled magazines: the magazine at, or parked under, `rack(home, class)` is of `class`. That its objects are
//!   on `home` matters only for placement: they always go back to their own segments.

use std::ptr::NonNull;

use super::magazine::Magazine;
use crate::heap::class::{CLASSES, Class};
use crate::heap::depot::{Depots, Keeper};
use crate::machine::Machine;

const SLOTS: usize = 128;
/// A thread that parks this many magazines without opening one is only freeing. Its depot would
/// keep a few objects of every segment from draining, so it does without.
const ONLY_FREEING: usize = 2 * SLOTS;

/// A rack that is filled this often without overflowing is growing. It then takes `SPARES` more
/// magazines each time, so that threads meet less often on a segment's cache lines.
const GROWING: u8 = 16;
const SPARES: usize = 7;

static DEPOTS: Depots<Magazine, SLOTS> = Depots::new();

/// Frees the objects in every thread's depot.
pub(super) fn rob_all() {
    DEPOTS.steal(drop);
}

/// The place of an open magazine, which is made on first use.
pub(super) type Rack = Option<Box<Magazine>>;

#[inline]
pub(super) const fn rack(home: usize, class: Class) -> usize {
    home * CLASSES + class.index()
}

/// Dropping it frees all its objects in their segments.
pub(super) struct Cache {
    /// `CLASSES` for each home.
    pub racks: Vec<Rack>,
    /// For each rack, how often it was filled since it last overflowed.
    fills: Vec<u8>,
    /// A thread has no depot until it has a magazine to park.
    keeper: Option<Keeper<'static, Magazine, SLOTS>>,
    #[expect(clippy::vec_box, reason = "the boxes move to racks and to the depot")]
    empties: Vec<Box<Magazine>>,
    parked_in_a_row: usize,
}

impl Cache {
    pub fn new() -> Self {
        Self {
            racks: Vec::new(),
            fills: Vec::new(),
            keeper: None,
            empties: Vec::new(),
            parked_in_a_row: 0,
        }
    }

    /// Takes the open magazine out of its rack.
    fn open(&mut self, home: usize, class: Class) -> Box<Magazine> {
        if self.racks.len() <= rack(home, class) {
            let homes = Machine::real().homes.len().max(home + 1);
            self.racks.resize_with(homes * CLASSES, || None);
            self.fills.resize(homes * CLASSES, 0);
        }
        let open = self.racks[rack(home, class)].take();
        open.unwrap_or_else(|| self.empty(class))
    }

    fn empty(&mut self, class: Class) -> Box<Magazine> {
        let Some(mut magazine) = self.empties.pop() else {
            return Box::new(Magazine::new(class));
        };
        magazine.reset(class);
        magazine
    }

    /// Allocates when the open magazine is missing or empty.
    pub fn alloc(&mut self, class: Class, home: usize) -> Option<NonNull<u8>> {
        self.parked_in_a_row = 0;
        let mut open = self.open(home, class);
        let label = rack(home, class) as u32;
        if let Some(full) = self.keeper.as_mut().and_then(|it| it.fetch(label)) {
            self.empties.push(std::mem::replace(&mut open, full));
        } else {
            self.fill(&mut open, home, class);
        }
        self.racks[rack(home, class)].insert(open).pop()
    }

    fn fill(&mut self, open: &mut Magazine, home: usize, class: Class) {
        open.fill(home);
        open.warm_up();
        if self.fills[rack(home, class)] < GROWING {
            self.fills[rack(home, class)] += 1;
            return;
        }
        let mut spares = [(); SPARES].map(|()| self.empty(class));
        spares.iter_mut().for_each(|spare| spare.fill(home));
        let mut above = open;
        for spare in &mut spares {
            above.stack_on(spare);
            above = spare;
        }
        for spare in spares.into_iter().rev().filter(|spare| !spare.is_empty()) {
            self.park(spare, home, class);
        }
    }

    fn park(&mut self, magazine: Box<Magazine>, home: usize, class: Class) {
        let keeper = self.keeper.get_or_insert_with(|| DEPOTS.keep());
        if let Some(mut oldest) = keeper.park(rack(home, class) as u32, magazine) {
            oldest.unload();
            self.empties.push(oldest);
        }
    }

    /// Frees when the open magazine is missing or full.
    ///
    /// # Safety
    /// The caller owns the object, which is of `class`, and does not use it again.
    pub unsafe fn free(&mut self, object: NonNull<u8>, class: Class, home: usize) {
        let mut open = self.open(home, class);
        // SAFETY: the object and this rack's magazines are of `class`. The caller gives it up, and
        // only the push that succeeds takes it.
        while !unsafe { open.push(object) } {
            open = self.put_away(open, home, class);
        }
        self.racks[rack(home, class)] = Some(open);
    }

    /// Exchanges a full magazine for an empty one.
    fn put_away(&mut self, mut full: Box<Magazine>, home: usize, class: Class) -> Box<Magazine> {
        self.fills[rack(home, class)] = 0;
        if self.parked_in_a_row == ONLY_FREEING {
            self.empty_depot();
            full.unload();
            return full;
        }
        self.parked_in_a_row += 1;
        let mut next = self.empty(class);
        next.stack_on(&full);
        self.park(full, home, class);
        next
    }

    fn empty_depot(&mut self) {
        while self.keeper.as_mut().and_then(Keeper::fetch_any).is_some() {}
        self.empties.clear();
    }

    /// Frees all the objects in their segments.
    pub fn give_back(&mut self) {
        self.fills.fill(0);
        self.empty_depot();
        self.racks
            .iter_mut()
            .flatten()
            .for_each(|open| open.unload());
    }
}
