//! The buffer pools, beside PostgreSQL's SLRU, `page-db` and bare system calls.

mod files;
mod hits;
mod replacement;

use crate::sweep::case::{Setup, Suite};

pub fn add(suite: &mut Suite, setup: &Setup) {
    hits::add(suite, setup);
    files::add(suite, setup);
    replacement::add(suite);
}
