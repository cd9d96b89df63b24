//! Locks that nobody else wants.

use nearside_sync::{Mutex, RwLock};

use crate::{Group, time};

pub fn run(group: &mut Group) {
    let (mutex, rwlock) = (Mutex::new(0u64), RwLock::new(0u64));
    time(group, "Mutex/lock", || mutex.lock());
    time(group, "RwLock/read", || rwlock.read());
}
