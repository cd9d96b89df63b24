//! Commits one fault on purpose. `scripts/sanitize` requires a report of each before it trusts a
//! clean run.
//!
//! Each fault is in a map's entry, so a report also shows that the sanitizer sees the library's
//! memory, and that the library's synchronisation hides no race from it.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr, thread};

use nearside::map::HashMap;

struct Unguarded(UnsafeCell<u64>);

// SAFETY: none. This is the planted race.
unsafe impl Sync for Unguarded {}

/// Two threads write one value, each under a guard of its own.
fn race() {
    let map = HashMap::from([(1, Unguarded(UnsafeCell::new(0)))]);
    // Relaxed flags set the order of events without synchronising them.
    let [ready, written, done] = [const { AtomicBool::new(false) }; 3];
    let wait_for = |flag: &AtomicBool| {
        while !flag.load(Relaxed) {
            thread::yield_now();
        }
    };
    // SAFETY: none. This is the planted race.
    let write = || unsafe { *map.pin().get(&1).unwrap().0.get() += 1 };
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_for(&ready);
            write();
            written.store(true, Relaxed);
            wait_for(&done);
        });
        drop(map.pin());
        ready.store(true, Relaxed);
        wait_for(&written);
        write();
        done.store(true, Relaxed);
    });
}

/// Reads a value after its guard has closed and its entry has been freed.
fn use_after_free() {
    let map = HashMap::from([(1, 1_u64)]);
    let value = ptr::from_ref(map.pin().get(&1).unwrap());
    map.remove(&1);
    nearside::rcu::flush().unwrap();
    // SAFETY: none. This is the planted use after free.
    black_box(unsafe { value.read_volatile() });
}

/// Forgets a map, on a thread whose stack is gone by the time of the check.
fn leak() {
    let forget = || mem::forget(HashMap::from([(1, 1_u64)]));
    thread::spawn(forget).join().unwrap();
}

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("race") if cfg!(nearside_sanitize) => race(),
        Some("use-after-free") if cfg!(nearside_sanitize) => use_after_free(),
        Some("leak") if cfg!(nearside_sanitize) => leak(),
        _ => {
            eprintln!("scripts/sanitize runs this, with race, use-after-free or leak");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
