//! 64 threads use all structures together. Memory stays flat, every value is dropped exactly once,
//! and no update is lost.
//!
//! Nothing calls `flush` until the end, so it is the routine reclaiming that keeps memory flat.

#![cfg(target_os = "linux")]

mod memory;
mod world;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use nearside::map::HashMap;
use nearside::rcu::{flush, pending};
use nearside_stress_tests::{Census, Machine, Rng, Value, alone, length, rng};

use self::memory::Readings;
use self::world::World;

const THREADS: usize = 64;
const MACHINE: Machine = Machine::SEVERAL;
const STEPS_IN_A_BATCH: u64 = 100;

/// Ends the soak when it is dropped, so that one thread's panic ends it too.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs at least `quota` steps, for at least `length`, and reads the memory meanwhile.
fn soak(quota: u64, length: Duration, step: impl Fn(&mut Rng) + Sync) -> Readings {
    let (began, is_over) = (Instant::now(), AtomicBool::new(false));
    let readings = Readings::new();
    let shift = |nth| {
        let (_seat, mut rng) = (MACHINE.enter(nth), rng());
        // Threads come and go, and leave their garbage and their caches of free memory behind.
        while rng.u16(..500) != 0 && !is_over.load(Relaxed) {
            MACHINE.wander(&mut rng);
            (0..STEPS_IN_A_BATCH).for_each(|_| step(&mut rng));
            let done = readings.count_batch() * STEPS_IN_A_BATCH;
            if done >= quota && began.elapsed() >= length {
                is_over.store(true, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        for nth in 0..THREADS {
            let (shift, is_over) = (&shift, &is_over);
            scope.spawn(move || {
                let _ending = Ending(is_over);
                while !is_over.load(Relaxed) {
                    scope.spawn(move || shift(nth)).join().unwrap();
                }
            });
        }
    });
    let steps = readings.batches() * STEPS_IN_A_BATCH;
    println!("{steps} steps in {:.0?}", began.elapsed());
    readings
}

#[test]
fn all_structures_together() {
    let (_alone, _seat) = (alone(), MACHINE.enter(0));
    flush().unwrap();
    let (before, world) = (Census::now(), World::new());
    let readings = soak(400_000, length(), |rng| world.step(rng));
    world.finish();
    flush().unwrap();

    let census = before.elapsed();
    println!(
        "{} values made and {} dropped\n{readings}",
        census.made, census.dropped
    );
    assert!(census.is_settled());
    assert_eq!(pending(), 0);
    // The sanitizers keep freed memory, to see whether it is used.
    assert!(readings.are_flat() || cfg!(nearside_sanitize));
}

#[test]
fn finds_a_value_that_is_never_dropped() {
    let _alone = alone();
    flush().unwrap();
    let (before, map, is_first) = (Census::now(), HashMap::new(), AtomicBool::new(true));
    soak(10_000, Duration::ZERO, |rng| {
        let (key, value) = (rng.u8(..), Value::new(0));
        match key == 0 && is_first.swap(false, Relaxed) {
            true => mem::forget(value),
            false => _ = map.insert(key, value),
        }
    });
    drop(map);
    flush().unwrap();
    let census = before.elapsed();
    assert!(!census.is_settled());
    assert_eq!(census.made, census.dropped + 1);
}

#[test]
fn finds_a_second_drop_that_makes_up_for_a_leak() {
    let _alone = alone();
    flush().unwrap();
    let (before, mut values) = (Census::now(), [0, 0].map(Value::new));
    let [first, second] = &mut values;
    // SAFETY: both are valid, and a `Value` owns no memory, so dropping a copy frees none twice.
    unsafe { ptr::copy(first, second, 1) };
    drop(values);
    let census = before.elapsed();
    assert_eq!(census.made, census.dropped);
    assert!(!census.is_settled());
}

#[test]
#[cfg_attr(nearside_sanitize, ignore = "the sanitizers keep freed memory")]
fn finds_garbage_that_piles_up() {
    let (_alone, map) = (alone(), HashMap::new());
    let stalled = map.pin();
    let readings = soak(100_000, Duration::ZERO, |rng| {
        map.insert(rng.u8(..), [1_u8; 2_000]);
    });
    drop(stalled);
    flush().unwrap();
    println!("{readings}");
    assert!(!readings.are_flat());
}
