//! Every workload, by area.

mod caches;
mod commit_logs;
mod lock_maps;
mod maps;
mod numa;
mod pools;
mod replicated;
mod transactions;
mod values;

use super::case::{Setup, Suite};

/// Describes every case. Nothing is built until it has been selected.
pub fn all(setup: &Setup) -> Suite {
    let mut suite = Suite::default();
    values::add(&mut suite);
    maps::add(&mut suite, setup);
    lock_maps::add(&mut suite, setup);
    caches::add(&mut suite, setup);
    pools::add(&mut suite, setup);
    transactions::add(&mut suite, setup);
    commit_logs::add(&mut suite);
    replicated::add(&mut suite, setup);
    numa::add(&mut suite, setup);
    suite
}
