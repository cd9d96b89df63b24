//! What the documentation calls lock-free or wait-free finishes while other threads are stopped at
//! random instructions. The `blocks_` tests show that what takes a lock does not.
//!
//! The tests take turns, because a stopped thread holds up every `flush`.
//! With seize, reclaiming takes a lock, so the tests whose witnesses write are left out.

#![cfg(target_os = "linux")]

mod cache;
mod maps;
mod pools;
mod published;
mod transactions;

use std::time::Duration;

use nearside::rcu::{Rcu, Ref};
use nearside_stress_tests::progress::{Step, Trial};
use nearside_stress_tests::{Machine, Rng, Uninterrupted};

#[global_allocator]
static ALLOCATOR: Uninterrupted = Uninterrupted;

const TRIAL: Trial = Trial {
    machine: Machine::Real,
    races: true,
    stops: 2_000,
    patience: Duration::from_secs(30),
};

#[track_caller]
fn finishes(machine: Machine, victim: Step, witness: Step) {
    passes(Trial { machine, ..TRIAL }, victim, witness);
}

#[track_caller]
fn passes(trial: Trial, victim: Step, witness: Step) {
    let finished = trial.run(victim, witness).unwrap();
    println!("{finished:?}");
    assert!(finished.addresses >= 20, "the stops are not spread out");
}

#[track_caller]
fn blocks(machine: Machine, step: Step) {
    let trial = Trial {
        machine,
        stops: 200_000,
        patience: Duration::from_millis(500),
        ..TRIAL
    };
    println!(
        "blocked after {} stops",
        trial.run(step, step).unwrap_err().stops
    );
}

/// A structure that is replaced now and then, so that its first steps are met again and again.
struct Renewed<T> {
    current: Rcu<T>,
    make: fn() -> T,
}

impl<T: Send + Sync + 'static> Renewed<T> {
    fn new(machine: Machine, make: fn() -> T) -> Self {
        let _seat = machine.enter(0);
        let current = Rcu::new(make());
        Self { current, make }
    }

    fn get(&self) -> Ref<'_, T> {
        self.current.load()
    }

    fn renew(&self) {
        self.current.store((self.make)());
    }

    /// Renews it once in about so many calls.
    fn age(&self, calls: u32, rng: &mut Rng) {
        if rng.u32(..calls) == 0 {
            self.renew();
        }
    }
}
