//! Memory and eviction. Any thread's guard holds up the whole process's garbage, and the
//! allocator counts every thread, so these tests run one at a time.

mod budgets;
mod heap;
mod policy;
mod slack;
#[path = "../support/mod.rs"]
mod support;

use std::sync::{Mutex, MutexGuard, PoisonError};

use nearside_cache::Cache;

use self::support::Token;

const MIB: usize = 1 << 20;

fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn bytes(budget: usize) -> Cache<u64, Token> {
    let builder = Cache::builder().max_bytes(budget).shards(8);
    builder
        .weigher(|_, token: &Token| token.weight)
        .build()
        .unwrap()
}
