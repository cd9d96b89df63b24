//! Guards and published values.

use nearside_rcu::{Rcu, ReplicatedRcu};

use crate::{Group, time};

pub fn run(group: &mut Group) {
    time(group, "pin", nearside_rcu::pin);
    let (plain, replicated) = (Rcu::new(1u64), ReplicatedRcu::new(1u64));
    time(group, "Rcu/load", || *plain.load());
    time(group, "Rcu/load_owned", || plain.load_owned());
    time(group, "Rcu/store", || plain.store(2));
    time(group, "ReplicatedRcu/load", || *replicated.load());
    time(group, "ReplicatedRcu/store", || replicated.store(2));
}
