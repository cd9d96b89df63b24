//! `Cache`, beside quick_cache and moka.

mod catalog;
mod expiry;
mod hit_ratios;
mod lookups;
mod strings;
mod temp_tables;
mod upkeep;

use crate::sweep::case::{Setup, Suite};

pub fn add(suite: &mut Suite, setup: &Setup) {
    lookups::add(suite, setup);
    strings::add(suite, setup);
    expiry::add(suite, setup);
    upkeep::add(suite, setup);
    temp_tables::add(suite);
    hit_ratios::add(suite);
    catalog::add(suite);
}
