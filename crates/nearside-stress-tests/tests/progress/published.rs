//! `Rcu`, `ReplicatedRcu` and reclaiming.

use std::hint::black_box;

use nearside::rcu::{Rcu, ReplicatedRcu, defer_drop, flush, pending, reclaim};
use nearside_stress_tests::subjects::Published;
use nearside_stress_tests::{Machine, Rng, Value, alone};
use nearside_testkit::Census;

use crate::{Renewed, finishes};

fn any_call(cell: &impl Published, rng: &mut Rng) {
    match rng.u8(..32) {
        0 => _ = black_box((reclaim(), pending())),
        1 => defer_drop(Value::new(0)),
        2..12 => _ = black_box(cell.read(rng)),
        _ => _ = cell.write(rng.u64(1..), rng),
    }
}

fn trial<P: Published + Send + 'static>(machine: Machine, witness: fn(&P, &mut Rng)) {
    let cell = Renewed::new(machine, P::empty);
    let victim = |rng: &mut Rng| {
        cell.age(1_000, rng);
        if rng.u8(..) == 0 {
            flush().unwrap();
        }
        any_call(&*cell.get(), rng);
    };
    finishes(machine, &victim, &|rng| witness(&cell.get(), rng));
}

#[test]
#[cfg_attr(nearside_seize, ignore = "seize takes a lock to reclaim")]
fn rcu_and_reclaiming_are_lock_free() {
    let _alone = alone();
    trial::<Rcu<Value>>(Machine::Real, any_call);
}

#[test]
fn stopped_threads_hold_back_few_of_an_rcus_values() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let step = |rng: &mut Rng| match rng.u8(..4) {
        0 => rcu.store(census.value(1)),
        1 => rcu.update(|old| census.value(old.get())),
        2 => _ = black_box(rcu.load().clone().get()),
        _ => _ = black_box(rcu.load().get()),
    };
    let step_and_count = |rng: &mut Rng| {
        (0..20).for_each(|_| step(rng));
        // Each of the four threads may also have a value that it is about to store.
        assert!(census.alive() < 1 + 4 + 8 + 2 * 4);
    };
    finishes(Machine::Real, &step, &step_and_count);
}

#[test]
#[cfg_attr(
    nearside_seize,
    ignore = "a reader may reclaim, and seize takes a lock for that"
)]
fn replicated_rcu_readers_wait_for_nobody() {
    let _alone = alone();
    trial::<ReplicatedRcu<Value>>(Machine::SEVERAL, |cell, rng| _ = black_box(cell.read(rng)));
}
