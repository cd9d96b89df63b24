//! Grace periods under `--cfg nearside_seize`.
//!
//! Seize does not run under loom, so these models run our side on its own, over a stand-in for it.

use std::cell::Cell;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;
use nearside_loom_tests::{Plain, both, model, three};
use nearside_rcu::raw::model::seize::{Periods, Reader};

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
        (self.reader).enter(&self.periods, self.exit == Exit::BeforeTheGuard);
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
        self.stamp.set(self.periods.next());
        self.stamp.get()
    }

    fn start(&self, stamp: u64) {
        self.periods.start(stamp, || {}, || 1);
    }

    /// Frees the object if its period has ended, and says whether it has.
    fn try_free(&self) -> bool {
        let ended = self.periods.ended(|visit| visit(&self.reader));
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
            let stamp = world.periods.next();
            both(|| world.start(stamp), || ());
        };
        three(|| world.read(), free, start_later);
    });
}
