//! Values that have left the cache, and readers that could hold them up.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::Barrier;
use std::thread;

use nearside_cache::{Cache, Equivalent};
use nearside_testkit::{Census, Counted, park_after};

use crate::support::{entries, ok, on_threads};
use crate::{MIB, alone, bytes};

/// What may be waiting to be dropped, by the guide's bound.
fn garbage(entries: usize, threads: usize) -> usize {
    (entries / 4).max(8 + 2 * threads)
}

/// Key 0, whose comparison stops the lookup until it is let go.
struct Stall<'a>(&'a Barrier, Cell<bool>);

impl Hash for Stall<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        0_u64.hash(hasher);
    }
}

impl Equivalent<u64> for Stall<'_> {
    fn equivalent(&self, key: &u64) -> bool {
        if !self.1.replace(true) {
            self.0.wait();
            self.0.wait();
        }
        *key == 0
    }
}

#[test]
fn a_reader_that_stalls_in_a_lookup_or_a_guard_holds_back_one_value() {
    let _alone = alone();
    let _guard = park_after(nearside_rcu::pin);
    for (budget, shards) in [(10, 1), (2_000, 32)] {
        let builder = Cache::builder().max_entries(budget).shards(shards);
        let (cache, census) = (builder.build().unwrap(), Census::default());
        _ = cache.insert(0, census.value(0));
        let gate = Barrier::new(2);
        let (all_kept, peak) = thread::scope(|scope| {
            scope.spawn(|| cache.get(&Stall(&gate, false.into())).map(|it| it.get()));
            gate.wait();
            let insert = |key| {
                (
                    cache.insert(key % 5_000, census.value(key)).is_kept(),
                    census.alive(),
                )
            };
            let outcome = (1..30_000)
                .map(insert)
                .fold((true, 0), |a, b| (a.0 && b.0, a.1.max(b.1)));
            gate.wait();
            outcome
        });
        assert!(all_kept && cache.len() == budget);
        assert!(peak <= budget + garbage(budget, 2) + 1, "{peak}");
    }
}

#[test]
fn many_threads_keep_few_more_values_than_the_budget_and_lose_none() {
    let _alone = alone();
    const THREADS: usize = 64;
    for (budget, shards) in [(32, 1), (3, 16), (4_000, 8)] {
        let builder = Cache::builder().max_entries(budget).shards(shards);
        let (cache, census) = (builder.build().unwrap(), Census::default());
        let peaks = on_threads(THREADS as u64, |thread| {
            let insert = |nth| {
                assert!(cache.insert(thread << 32 | nth, census.value(0)).is_kept());
                census.alive()
            };
            (0..500).map(insert).max()
        });
        // Each thread may also have a value in hand, coming or going.
        let (peak, most) = (
            peaks.into_iter().flatten().max(),
            budget + garbage(budget, THREADS) + THREADS,
        );
        assert!(peak <= Some(most), "{peak:?} of {most}");
    }
}

#[test]
fn large_values_that_pass_through_small_ones_do_not_pile_up() {
    let _alone = alone();
    let (cache, small, large) = (bytes(8 * MIB), Census::default(), Census::default());
    (1..20_000).for_each(|key| _ = cache.insert(key, small.value(100)));
    for _ in 0..3_000 {
        _ = cache.insert(0, large.value(MIB as u64));
        assert!(large.alive() <= 1 + 2, "{}", large.alive());
    }
}

#[test]
fn a_predicate_that_stalls_holds_back_few_of_the_entries_loaded_meanwhile() {
    let _alone = alone();
    let builder = Cache::<u64, Counted>::builder()
        .max_entries(1_000)
        .shards(1);
    let (cache, census) = (builder.build().unwrap(), Census::default());
    let load = |key| _ = cache.get_or_load(&key, || ok(census.value(key))).unwrap();
    load(0);
    let (mut calls, mut held) = (0, None);
    cache.invalidate_if(|_| {
        calls += 1;
        if calls == 1 {
            (1..500).for_each(load);
        } else if calls == 100 {
            (0..500).for_each(|key| _ = cache.invalidate(&key));
            nearside_rcu::reclaim();
            held = Some(census.alive());
        }
        false
    });
    assert_eq!(held, Some(1));
}

#[test]
fn a_quiet_cache_drops_a_value_before_its_removal_returns() {
    let _alone = alone();
    let removals: [fn(&Cache<u64, Counted>); 5] = [
        |cache| _ = cache.invalidate(&1),
        |cache| _ = cache.remove(&1),
        |cache| _ = cache.insert_absent(1),
        |cache| _ = cache.invalidate_if(|_| true),
        |cache| _ = cache.withhold(&1),
    ];
    for remove in removals {
        let (cache, census) = (entries(10, 10), Census::default());
        cache.get_or_load(&1, || ok(census.value(1))).unwrap();
        remove(&cache);
        assert_eq!(census.alive(), 0);
    }
}

#[test]
fn wholesale_removals_and_the_caches_drop_leave_nothing() {
    let _alone = alone();
    type End = fn(&mut Option<Cache<u64, Counted>>);
    let ends: [End; 3] = [
        |cache| cache.as_ref().unwrap().invalidate_all(),
        |cache| _ = cache.as_ref().unwrap().invalidate_tag(7),
        |cache| *cache = None,
    ];
    for end in ends {
        let builder = Cache::builder().max_entries(5_000).tags(|_, _| [7]);
        let (cache, census) = (builder.build().unwrap(), Census::default());
        on_threads(3, |_| {
            (0..9_000).for_each(|key| _ = cache.insert(key, census.value(1)))
        });
        let mut cache = Some(cache);
        end(&mut cache);
        assert_eq!(census.alive(), 0);
    }
}

#[test]
fn values_that_callers_hold_take_no_room() {
    let _alone = alone();
    let (cache, census) = (bytes(MIB), Census::default());
    let load = |key| cache.get_or_load(&key, || ok(census.value(MIB as u64 / 4)));
    let held: Vec<_> = (0..50).map(load).collect();
    assert_eq!(
        (cache.contains_key(&49), cache.len(), census.alive()),
        (true, 3, 50)
    );
    drop(held);
    cache.flush().unwrap();
    assert_eq!(census.alive(), 3);
}

#[test]
fn values_removed_by_a_thread_that_has_gone_idle_are_dropped_by_upkeep() {
    let _alone = alone();
    let (cache, census) = (std::sync::Arc::new(entries(1_000, 0)), Census::default());
    let (writer, values) = (cache.clone(), census.clone());
    let _idle =
        park_after(move || (0..5_000).for_each(|key| _ = writer.insert(key, values.value(1))));
    cache.upkeep();
    assert_eq!(census.alive(), 1_000);
}
