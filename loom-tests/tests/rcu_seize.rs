//! Grace periods under `--cfg nearside_seize`.
//!
//! Seize does not run under loom, so these models compile our side on its own, over a stand-in for
//! one reader. It has no fence of its own. It promises that retiring happens before reclaiming,
//! that a guard which it has seen open holds back what is retired, and that a guard which it has seen
//! closed has finished. Unlike seize it never keeps a batch back, so the padding in `start`, which
//! is for progress alone, is not checked.

#![cfg(loom)]
#![allow(dead_code, reason = "the models use a part")]

extern crate self as seize;

#[path = "../../crates/nearside-rcu/src/grace/seize.rs"]
mod grace;

use std::cell::{Cell, RefCell};

use grace::{Periods, Reader};
use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use nearside_loom_tests::{Plain, both, model, three};
use stand_in::{Collector, Guard, LocalGuard};

mod stand_in {
    use super::*;

    type Batch = Vec<Box<dyn FnOnce()>>;

    loom::lazy_static! {
        static ref IS_OPEN: AtomicBool = AtomicBool::new(false);
    }

    std::thread_local! {
        /// What the open guard holds back. A model's threads share this.
        static HELD: RefCell<Batch> = RefCell::default();
    }

    fn reclaim(batch: Batch) {
        batch.into_iter().for_each(|it| it());
    }

    pub struct Collector;

    impl Collector {
        pub fn new() -> Self {
            Self
        }

        pub fn enter(&self) -> LocalGuard<'_> {
            IS_OPEN.store(true, Relaxed);
            LocalGuard(self)
        }

        pub fn enter_owned(&self) -> impl Guard {
            RefCell::new(Batch::new())
        }
    }

    pub struct LocalGuard<'c>(&'c Collector);

    impl Drop for LocalGuard<'_> {
        fn drop(&mut self) {
            IS_OPEN.swap(false, AcqRel);
            reclaim(HELD.take());
        }
    }

    pub trait Guard {
        unsafe fn defer_retire<T: 'static>(&self, it: *mut T, free: unsafe fn(*mut T, &Collector));
        fn flush(&self);
    }

    impl Guard for RefCell<Batch> {
        unsafe fn defer_retire<T: 'static>(&self, it: *mut T, free: unsafe fn(*mut T, &Collector)) {
            // SAFETY: the caller's promise, and it runs once.
            let free = move || unsafe { free(it, &Collector) };
            self.borrow_mut().push(Box::new(free));
        }

        fn flush(&self) {
            let hand_over = || IS_OPEN.compare_exchange(true, true, Release, Acquire);
            if IS_OPEN.load(Acquire) && hand_over().is_ok() {
                HELD.with_borrow_mut(|held| held.extend(self.take()));
            } else {
                reclaim(self.take());
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Fenced,
    Exiting,
}

/// When the reader's thread begins to destroy its thread-locals.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Never,
    BeforeTheGuard,
    InsideTheGuard,
}

struct World {
    periods: Periods,
    reader: Reader,
    exit: Exit,
    object: Plain,
    is_unlinked: AtomicBool,
    stamp: Cell<u64>,
}

impl World {
    fn read(&self) {
        let entry = match self.exit {
            Exit::BeforeTheGuard => Entry::Exiting,
            _ => Entry::Fenced,
        };
        self.reader.enter(&self.periods, entry);
        let has_reached_it = !self.is_unlinked.load(Relaxed);
        if self.exit == Exit::InsideTheGuard {
            self.reader.thread_exits();
        }
        if has_reached_it {
            self.object.read();
        }
        self.reader.leave();
    }

    fn unlink(&self) -> u64 {
        self.is_unlinked.store(true, Relaxed);
        self.stamp.set(self.periods.stamp());
        self.stamp.get()
    }

    fn start(&self, stamp: u64) {
        self.periods.start(stamp, 1).unwrap();
    }

    /// Frees the object if its period has ended, and says whether it has.
    fn try_free(&self) -> bool {
        let ended = self.periods.ended(|| std::iter::once(&self.reader));
        (ended >= self.stamp.get())
            .then(|| self.object.write())
            .is_some()
    }
}

fn model_of_each_exit(preemptions: usize, body: fn(&World)) {
    for exit in [Exit::Never, Exit::BeforeTheGuard, Exit::InsideTheGuard] {
        model(preemptions, move || {
            let world = World {
                periods: Periods::new(),
                reader: Reader::new(),
                exit,
                object: Plain::default(),
                is_unlinked: AtomicBool::new(false),
                stamp: Cell::new(u64::MAX),
            };
            // These two make the statics, which during the race would order it.
            assert!(Reader::thread_starts() && !world.try_free());
            body(&world);
        });
    }
}

#[test]
fn a_period_ends_after_the_guards_that_could_reach_its_garbage() {
    model_of_each_exit(3, |world| {
        let free = || {
            world.start(world.unlink());
            world.try_free();
        };
        both(|| world.read(), free);
        assert!(world.try_free());
    });
}

#[test]
fn one_marker_serves_every_earlier_stamp() {
    model_of_each_exit(2, |world| {
        let free = || {
            world.unlink();
            world.try_free();
        };
        // Garbage changes hands, so a period may be started by a thread that took no stamp.
        let start_later = || {
            let stamp = world.periods.stamp();
            both(|| world.start(stamp), || ());
        };
        three(|| world.read(), free, start_later);
    });
}
