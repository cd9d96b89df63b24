//! `HashMap`, `WordMap` and `ReplicatedMap`, beside papaya, dashmap and scc.

/// A contender for each peer. `$build::<M>` gets the site and then the arguments.
macro_rules! peers {
    ($build:ident::<$datum:ty>($($argument:expr),*)) => {
        peers!($build::<$datum>($($argument),*) for Papaya, Dashmap, ShardedDashmap, SccMap, SccIndex)
    };
    ($build:ident::<$datum:ty> $arguments:tt for $($map:ident),*) => {
        [$(contender!(peer, $build::<$crate::subjects::maps::$map<$datum>> $arguments)),*]
    };
}

/// A contender that has its map's name.
macro_rules! contender {
    ($side:ident, $build:ident::<$map:ty>($($argument:expr),*)) => {
        $crate::sweep::case::Contender::$side(<$map>::NAME, move |site| {
            $build::<$map>(site, $($argument),*)
        })
    };
}

mod memory;
mod reads;
pub mod steady;
mod turnover;

use crate::sweep::case::{Setup, Suite};

pub fn add(suite: &mut Suite, setup: &Setup) {
    steady::add(suite, setup);
    turnover::add(suite, setup);
    reads::add(suite, setup);
    memory::add(suite);
}
