//! Memory and eviction. The allocator counts every thread, so these tests run one at a time.

mod budgets;
mod garbage;
mod heap;
mod policy;
#[path = "../support/mod.rs"]
mod support;

use std::sync::{Mutex, MutexGuard, PoisonError};

use nearside_cache::Cache;
use nearside_testkit::Counted;

const MIB: usize = 1 << 20;

fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn bytes(budget: usize) -> Cache<u64, Counted> {
    let builder = Cache::builder().max_bytes(budget).shards(8);
    builder
        .weigher(|_, token: &Counted| token.get() as usize)
        .build()
        .unwrap()
}
