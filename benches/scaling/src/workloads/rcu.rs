//! One value that every thread uses.

use nearside::rcu::{Rcu, ReplicatedRcu, pin};

use super::Promise::{Reported, WritesNothing};
use super::{Row, SHORT, length, on};

pub(super) const PLAIN: &[Row] = &[
    ("load", WritesNothing, SHORT, || {
        on(Rcu::new(7), |rcu, _| assert_eq!(*rcu.load(), 7))
    }),
    ("get", WritesNothing, SHORT, || {
        on(Rcu::new(7), |rcu, _| assert_eq!(*rcu.get(&pin()), 7))
    }),
    ("load_owned", Reported, SHORT, || {
        on(Rcu::new(7), |rcu, _| assert_eq!(*rcu.load_owned(), 7))
    }),
    ("store", Reported, SHORT, || {
        on(Rcu::new(7), |rcu, _| rcu.store(7))
    }),
];

pub(super) const REPLICATED: &[Row] = &[
    ("load", WritesNothing, SHORT, || {
        on(ReplicatedRcu::new(7), |rcu, _| assert_eq!(*rcu.load(), 7))
    }),
    ("store", Reported, length(32, 64), || {
        on(ReplicatedRcu::new(7), |rcu, _| rcu.store(7))
    }),
];
