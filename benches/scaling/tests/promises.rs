//! What the libraries promise about shared lines, checked in the model: `cargo scaling-test`.

#![cfg(nearside_lines)]

use nearside_scaling::{Conditions, Measurement, Promise, THREADS, Workload, measure, workloads};

fn measured(workload: &Workload, threads: usize) -> Measurement {
    measured_under(workload, Conditions::of(threads))
}

fn measured_under(workload: &Workload, conditions: Conditions) -> Measurement {
    let threads = conditions.threads;
    let program = std::env::var_os("CARGO_BIN_EXE_nearside-scaling").unwrap();
    let it = measure(program.as_ref(), workload, conditions).unwrap();
    let (name, json) = (workload.name(), serde_json::to_string(&it).unwrap());
    println!("{name} at {threads} threads: {json}");
    it
}

fn named(name: &str) -> Workload {
    workloads().find(|it| it.name() == name).unwrap()
}

fn writes_nothing(it: &Measurement) -> bool {
    it.shared_writes == 0
}

/// The share is of the shared writes alone, so private ones cannot dilute it.
fn spreads(it: &Measurement) -> bool {
    (it.hottest.first()).is_some_and(|line| it.share(line.writes) <= 0.02)
}

/// Checks every workload of `structures` that makes `promise`, on both machines.
fn check(structures: &[&str], promise: Promise, holds: fn(&Measurement) -> bool) {
    let mut broken = String::new();
    for structure in structures {
        let is_wanted = |it: &Workload| it.promise == promise && it.structure == *structure;
        assert!(workloads().any(|it| is_wanted(&it)), "no {structure}");
        for workload in workloads().filter(is_wanted) {
            for threads in THREADS {
                let it = measured(&workload, threads);
                assert!(it.accesses >= it.operations && it.operations > 0, "{it:?}");
                if !holds(&it) {
                    broken += &format!("{} at {threads} threads\n", workload.name());
                }
            }
        }
    }
    assert!(broken.is_empty(), "{broken}");
}

#[test]
fn a_warm_read_writes_no_shared_line() {
    let structures = [
        "Rcu",
        "ReplicatedRcu",
        "HashMap",
        "HashSet",
        "WordMap",
        "LockMap",
        "ReplicatedMap",
        "Cache",
        "Pool",
        "WordPool",
        "CommitLog",
        "Transactions",
    ];
    check(&structures, Promise::WritesNothing, writes_nothing);
}

#[test]
fn no_line_takes_more_than_2_percent_of_a_maps_writes() {
    let structures = ["HashMap", "HashSet", "WordMap", "LockMap", "ReplicatedMap"];
    check(&structures, Promise::Spreads, spreads);
}

#[test]
fn no_line_takes_more_than_2_percent_of_a_caches_writes() {
    check(&["Cache"], Promise::Spreads, spreads);
}

#[test]
fn the_controls_break_both_promises_with_a_line_for_each_operation() {
    check(&["control"], Promise::Contends, |it| {
        let is_named = it.hottest[0].file.ends_with("controls.rs");
        let is_one = (0.95..=1.0).contains(&it.each(it.shared_lines));
        !writes_nothing(it) && !spreads(it) && is_one && is_named
    });
}

#[test]
fn writes_to_lines_of_a_threads_own_are_not_flagged() {
    check(&["control"], Promise::WritesNothing, writes_nothing);
}

/// They write one word when it is 20 ms old. Each thread here hits once a millisecond.
#[test]
fn hits_that_can_expire_write_only_as_time_passes() {
    for threads in THREADS {
        let it = measured(&named("Cache hit with time to idle"), threads);
        assert!(it.each(it.shared_writes) < 0.01, "{it:#?}");
        assert!(
            it.hottest
                .iter()
                .all(|line| line.file.ends_with("expiry.rs")),
            "{it:#?}"
        );
    }
}

/// Committers that retried at once would move it about once for every two threads.
#[test]
fn a_commit_moves_the_clock_only_a_few_times() {
    for threads in THREADS {
        let it = measured(&named("Transactions begin and commit"), threads);
        assert!(it.each(it.hottest[0].writes) < 10.0, "{it:#?}");
    }
}

/// What four times the threads gain, at the far end of the curve.
fn last_gain(name: &str) -> f64 {
    let rate = |threads| measured_under(&named(name), Conditions::back_to_back(threads)).rate;
    rate(256) / rate(64)
}

#[test]
fn throughput_still_rises_at_256_threads() {
    let names = [
        "Rcu load",
        "HashMap get, skewed",
        "HashMap 10% writes",
        "Cache hit",
        "Pool read_at",
    ];
    for name in names {
        let gain = last_gain(name);
        assert!(gain > 2.0, "{name}: {gain}");
    }
}

#[test]
fn a_shared_count_and_a_hot_shards_lock_stop_rising() {
    for name in ["control Arc clone", "sharded locks get, skewed"] {
        let gain = last_gain(name);
        assert!(gain < 1.2, "{name}: {gain}");
    }
}

#[test]
fn a_run_repeats_exactly() {
    for name in ["HashMap grow", "Pool evicting read"] {
        let workload = named(name);
        assert_eq!(measured(&workload, 16), measured(&workload, 16), "{name}");
    }
}
