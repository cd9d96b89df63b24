//! Running a model of two parties with each of them first.
//!
//! Loom remembers only the latest access to an atomic. A read that comes first is hidden by the
//! other thread's own read before its write, and the two are then never tried the other way round.

use loom::thread;
use nearside_loom_tests::model;

pub struct Race {
    swapped: bool,
}

pub fn each_way(preemptions: usize, body: impl Fn(Race) + Copy + Send + Sync + 'static) {
    for swapped in [false, true] {
        model(preemptions, move || body(Race { swapped }));
    }
}

impl Race {
    pub fn run<A: 'static, B: 'static>(
        self,
        a: impl FnOnce() -> A + 'static,
        b: impl FnOnce() -> B + 'static,
    ) -> (A, B) {
        if self.swapped {
            let (b, a) = Self { swapped: false }.run(b, a);
            return (a, b);
        }
        let other = thread::spawn(b);
        (a(), other.join().unwrap())
    }
}
