//! An `Rcu` is linearizable.

use nearside::rcu::{Rcu, ReplicatedRcu};
use nearside_stress_tests::history::{Access, Evidence, History, Violation, holds, rejects};
use nearside_stress_tests::subjects::Published;
use nearside_stress_tests::{Machine, Rng, Value};

use crate::NO_ORDER;
use crate::maps::Check;

pub const QUOTA: &[(&str, u64)] = &[("calls", 20_000), ("overlaps", 2_000)];

pub fn round_on<P: Published>(machine: Machine, check: Check) -> Result<Evidence, Violation> {
    let _seat = machine.enter(0);
    let (cells, mut history) = ([(); 3].map(|()| P::empty()), History::new(machine));
    history.record(|log| {
        for _ in 0..200 {
            let key = log.rng.usize(..cells.len());
            log.call(key as u64, |new, rng| match rng.bool() {
                true => cells[key].read(rng),
                false => cells[key].write(new, rng),
            });
        }
        Ok(())
    })?;
    check(history)
}

fn round<P: Published>() -> Result<Evidence, Violation> {
    round_on::<P>(Machine::Nodes(1), History::check::<Access>)
}

#[test]
fn rcu_is_linearizable() {
    holds(QUOTA, round::<Rcu<Value>>);
}

#[test]
fn replicated_rcu_on_one_node_is_linearizable() {
    holds(QUOTA, round::<ReplicatedRcu<Value>>);
}

/// Updates by a load and a store.
struct Forgetful(Rcu<Option<u64>>);

impl Published for Forgetful {
    fn empty() -> Self {
        Self(Rcu::new(None))
    }

    fn read(&self, _: &mut Rng) -> Access {
        Access::Read(*self.0.load())
    }

    fn write(&self, new: u64, _: &mut Rng) -> Access {
        let old = *self.0.load();
        self.0.store(Some(new));
        Access::Swap(old, Some(new))
    }
}

#[test]
fn rejects_a_lost_update() {
    rejects(NO_ORDER, round::<Forgetful>);
}
