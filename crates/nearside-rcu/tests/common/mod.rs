//! What the test programs share.

#![allow(dead_code, unused_imports, reason = "each test program uses a part")]

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use nearside_testkit::*;

/// Guards, `flush`, `pending` and `Reclaimer` reach the whole process, so a test that says when
/// something is dropped runs alone, and starts with no garbage.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    nearside_rcu::flush().unwrap();
    turn
}
