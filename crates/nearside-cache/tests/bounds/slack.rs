use std::sync::mpsc::channel;
use std::thread;

use nearside_cache::{Admission, Cache};

use crate::support::{Census, entries, ok, on_threads};
use crate::{MIB, alone, bytes};

/// Runs `work` while another thread sits inside a guard.
fn with_stalled_reader(work: impl FnOnce()) {
    let ((pinned, is_pinned), (release, released)) = (channel(), channel::<()>());
    let reader = thread::spawn(move || {
        let _guard = nearside_rcu::pin();
        pinned.send(()).unwrap();
        _ = released.recv();
    });
    is_pinned.recv().unwrap();
    work();
    drop(release);
    reader.join().unwrap();
}

#[test]
fn a_stalled_reader_stops_caching_but_not_answering() {
    let _alone = alone();
    for (budget, shards, slack) in [
        (100, 1, 4_096),
        (20_000, 32, 5_000),
        (20_000, 64, 5_000),
        (20_000, 128, 5_000),
    ] {
        let builder = Cache::builder().max_entries(budget).shards(shards);
        let (cache, census) = (builder.build().unwrap(), Census::default());
        with_stalled_reader(|| {
            for key in 0..30_000 {
                let answer = cache.get_or_load(&key, || ok(census.token(1)));
                assert!(answer.unwrap().is_some());
            }
            assert_eq!(cache.insert(!0, census.token(1)), Admission::Stalled);
            assert_eq!(cache.len(), budget);
        });
        assert!((budget + slack / 2..=budget + slack + 1).contains(&census.peak()));
        assert_eq!(
            cache.stats().refused_stalled as usize,
            30_001 - census.alive()
        );
        assert!(cache.insert(!0, census.token(1)).is_kept());
    }
}

#[test]
fn the_slack_of_a_byte_budget_is_a_quarter_whatever_the_sizes() {
    let _alone = alone();
    for largest in [1_000, 100_000, 2 * MIB - 1_000] {
        let (cache, census) = (bytes(8 * MIB), Census::default());
        let mut random = fastrand::Rng::with_seed(1);
        let mut churn = || {
            for _ in 0..(40 * MIB / largest).min(25_000) {
                let size = random.usize(..largest);
                cache.insert(random.u64(..), census.token(size));
                assert!(census.alive() <= 10 * MIB);
            }
        };
        churn();
        assert_eq!(cache.stats().refused_stalled, 0);
        with_stalled_reader(churn);
        let resident: usize = cache.iter().map(|it| it.value().unwrap().weight).sum();
        assert!(cache.stats().refused_stalled > 0);
        assert!(census.alive() - resident <= 2 * MIB);
    }
}

#[test]
fn replacing_and_invalidating_cannot_outrun_a_stalled_reader() {
    let _alone = alone();
    let (cache, census) = (entries(1_000, 0), Census::default());
    with_stalled_reader(|| {
        for round in 0..20_000 {
            let kept = cache.insert(round % 10, census.token(1)).is_kept();
            assert_eq!(cache.peek(&(round % 10)).is_found(), kept);
            if round % 3 == 0 {
                cache.invalidate(&(round % 10));
            }
        }
    });
    assert!(census.peak() <= 4_096 + 11, "{}", census.peak());
}

#[test]
fn values_that_callers_hold_do_not_use_up_the_slack() {
    let _alone = alone();
    let (cache, census) = (bytes(MIB), Census::default());
    let load = |key| cache.get_or_load(&key, || ok(census.token(MIB / 4)));
    let held: Vec<_> = (0..50).map(load).collect();
    assert_eq!((cache.stats().refused_stalled, cache.len()), (0, 3));
    drop(held);
    cache.flush().unwrap();
    assert_eq!(census.alive(), 3 * MIB / 4);
}

#[test]
fn a_value_removed_by_a_thread_that_has_gone_idle_is_dropped_by_flush() {
    let _alone = alone();
    let (cache, census) = (entries(10, 0), Census::default());
    let step = std::sync::Barrier::new(2);
    let alive = on_threads(2, |thread| {
        if thread == 0 {
            cache.insert(1, census.token(1));
            cache.invalidate(&1);
        }
        step.wait();
        let flushed = (thread == 1).then(|| (cache.flush().is_ok(), census.alive()));
        step.wait();
        flushed
    });
    assert_eq!(alive[1], Some((true, 0)));
}
