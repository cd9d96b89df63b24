//! The models' own tools: each must allow what it should, and find what it should.

#![cfg(loom)]

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::process::Command;
use std::sync::{Arc, Mutex};

use nearside_loom_tests::{Payload, both, model};
use nearside_sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use nearside_sync::atomic::{AtomicU64, fence};
use nearside_sync::modelled::AsymmetricFence;

/// Everything that `body` returns in some execution.
fn outcomes<T: Ord + Debug + Send + 'static>(
    body: impl Fn() -> T + Send + Sync + 'static,
) -> BTreeSet<T> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let shared = seen.clone();
    model(3, move || {
        let outcome = body();
        shared.lock().unwrap().insert(outcome);
    });
    Arc::try_unwrap(seen).unwrap().into_inner().unwrap()
}

/// How one side stores its word, what it does next, and how it loads the other side's.
type Side = (Ordering, fn(&AsymmetricFence), Ordering);

fn can_miss_each_other(a: Side, b: Side) -> bool {
    let outcomes = outcomes(move || {
        let ([x, y], barrier) = ([0; 2].map(AtomicU64::new), AsymmetricFence::default());
        let run = |(store, between, load): Side, own: &AtomicU64, other: &AtomicU64| {
            own.store(1, store);
            between(&barrier);
            other.load(load)
        };
        both(|| run(a, &x, &y), || run(b, &y, &x))
    });
    outcomes.contains(&(0, 0))
}

#[test]
fn a_light_fence_is_ordered_with_a_heavy_one_alone() {
    let light: Side = (Relaxed, |it| it.light(AcqRel), Relaxed);
    let heavy: Side = (Relaxed, AsymmetricFence::heavy, Relaxed);
    assert!(!can_miss_each_other(light, heavy));
    assert!(!can_miss_each_other(heavy, heavy));
    assert!(can_miss_each_other(light, light));
}

#[test]
fn seq_cst_accesses_are_in_one_order_and_weaker_ones_are_not() {
    let in_order: Side = (SeqCst, |_| (), SeqCst);
    let fenced: Side = (Relaxed, |_| fence(SeqCst), Relaxed);
    for other in [in_order, fenced] {
        assert!(!can_miss_each_other(in_order, other));
        assert!(can_miss_each_other((Release, |_| (), SeqCst), other));
        assert!(can_miss_each_other((SeqCst, |_| (), Acquire), other));
    }
}

#[test]
fn a_load_is_tried_on_each_side_of_a_load_and_store() {
    for is_reader_first in [false, true] {
        let seen = outcomes(move || {
            let word = AtomicU64::new(0);
            let read = || word.load(Relaxed);
            let add = || word.store(word.load(Relaxed) + 1, Relaxed);
            match is_reader_first {
                true => both(read, add).0,
                false => both(add, read).1,
            }
        });
        assert_eq!(seen, [0, 1].into());
    }
}

#[test]
#[ignore = "it fails, for `a_failure_names_its_model_and_cause`"]
fn planted_race() {
    model(2, || {
        let payload = Payload::new(0);
        let witness = payload.witness();
        both(|| drop(payload), || witness.is_dropped());
    });
}

#[test]
#[ignore = "it fails, for `a_failure_names_its_model_and_cause`"]
fn planted_use_after_free() {
    model(2, || {
        let freed = Box::into_raw(Box::new(&0_u8));
        // SAFETY: it is not sound. The process is there to crash.
        unsafe {
            drop(Box::from_raw(std::hint::black_box(freed)));
            std::hint::black_box(*freed.read_volatile());
        }
    });
}

#[test]
fn a_failure_names_its_model_and_cause() {
    for (name, cause) in [
        ("planted_race", "Causality violation"),
        ("planted_use_after_free", "a use after free"),
    ] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command.args(["--ignored", name]).output().unwrap();
        let report = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(101), "{report}");
        assert!(
            report.contains(&format!("model `{name}` failed")),
            "{report}"
        );
        assert!(report.contains(cause), "{report}");
    }
}
