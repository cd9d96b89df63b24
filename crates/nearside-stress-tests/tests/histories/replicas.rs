//! Replicas disagree only during a write, on a made-up machine among whose nodes the threads move.

use std::sync::Mutex;

use nearside::map::ReplicatedMap;
use nearside::numa::{PerNode, current_node};
use nearside::rcu::{Rcu, ReplicatedRcu};
use nearside_stress_tests::history::{
    Access, Content, Evidence, History, Violation, holds, rejects,
};
use nearside_stress_tests::subjects::{Map, Published};
use nearside_stress_tests::{Machine, Rng, Value};

use crate::{NO_ORDER, maps, published};

fn round<P: Published>() -> Result<Evidence, Violation> {
    published::round_on::<P>(Machine::SEVERAL, History::check_replicas)
}

#[test]
fn replicated_map_keeps_its_promises() {
    let round = maps::round_on::<ReplicatedMap<u64, Value>>;
    holds(maps::QUOTA, || {
        round(Machine::SEVERAL, History::check_replicas)
    });
}

/// A map without resizes, so that interruptions fall between one write's swaps far more often.
struct OneKey(ReplicatedMap<u64, Value>);

impl Published for OneKey {
    fn empty() -> Self {
        Self(ReplicatedMap::new())
    }

    fn read(&self, rng: &mut Rng) -> Access {
        self.0.read(0, rng)
    }

    fn write(&self, new: u64, rng: &mut Rng) -> Access {
        self.0.write(0, new, rng)
    }
}

#[test]
fn replicated_map_keeps_its_promises_for_a_hot_key() {
    holds(published::QUOTA, round::<OneKey>);
}

#[test]
fn replicated_rcu_keeps_its_promises() {
    holds(published::QUOTA, round::<ReplicatedRcu<Value>>);
}

/// So there really are replicas, and the tests above get between their swaps.
#[test]
fn nodes_do_disagree_during_a_write() {
    let round = published::round_on::<ReplicatedRcu<Value>>;
    rejects(NO_ORDER, || {
        round(Machine::SEVERAL, History::check::<Access>)
    });
}

/// Writers do not take turns. Each node on its own is still linearizable.
const NO_LOCK: u8 = 0;
/// A write that changes nothing returns without waiting for the one that it saw.
const HASTY_REFUSAL: u8 = 1;
/// The last node hears of a remote write only at the next.
const LAGGING_NODE: u8 = 2;

struct Faulty<const FAULT: u8> {
    copies: PerNode<Rcu<Content>>,
    latest: Mutex<Content>,
}

impl<const FAULT: u8> Published for Faulty<FAULT> {
    fn empty() -> Self {
        Self {
            copies: PerNode::new(|_| Rcu::new(None)),
            latest: Mutex::new(None),
        }
    }

    fn read(&self, _: &mut Rng) -> Access {
        Access::Read(*self.copies.local().load())
    }

    fn write(&self, new: u64, rng: &mut Rng) -> Access {
        if FAULT == HASTY_REFUSAL && rng.bool() {
            return Access::Left(*self.copies.local().load());
        }
        let mut latest = (FAULT != NO_LOCK).then(|| self.latest.lock().unwrap());
        let previous = latest.as_mut().and_then(|latest| latest.replace(new));
        for (node, copy) in self.copies.iter() {
            let lags = FAULT == LAGGING_NODE && node == Machine::NODES - 1;
            copy.store(if lags && node != current_node() {
                previous
            } else {
                Some(new)
            });
        }
        Access::Store(Some(new))
    }
}

#[test]
fn rejects_nodes_that_order_writes_differently() {
    rejects(NO_ORDER, round::<Faulty<NO_LOCK>>);
}

#[test]
fn rejects_a_refusal_that_is_ahead_of_a_node() {
    rejects(NO_ORDER, round::<Faulty<HASTY_REFUSAL>>);
}

#[test]
fn rejects_a_node_that_lags() {
    rejects(NO_ORDER, round::<Faulty<LAGGING_NODE>>);
}

/// The three faults above are all that is wrong with their structure.
#[test]
fn accepts_the_same_structure_without_a_fault() {
    holds(published::QUOTA, round::<Faulty<{ u8::MAX }>>);
}
