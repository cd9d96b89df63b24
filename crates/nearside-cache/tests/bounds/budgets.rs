use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use nearside_cache::{Cache, Lookup, ManualClock};
use nearside_testkit::{Census, Counted};

use crate::support::{entries, ok, on_threads, seen};
use crate::{MIB, alone, bytes};

#[test]
fn absent_keys_never_displace_values() {
    let _alone = alone();
    let cache = entries(500, 1_000);
    for key in 0..500 {
        _ = cache.insert(key, key);
    }
    for key in 1_000..101_000 {
        for _ in 0..3 {
            assert!(
                cache
                    .get_or_load(&key, || Ok::<_, ()>(None))
                    .unwrap()
                    .is_none()
            );
        }
    }
    assert!((0..500).all(|key| seen(&cache, key) == Lookup::Found(key)));
    assert!((200_000..220_000).all(|key| seen(&cache, key).is_unknown()));
    let stats = cache.stats();
    assert_eq!((stats.negative_entries, stats.loads), (1_000, 100_000));
}

#[test]
fn nothing_is_evicted_while_any_shard_has_room() {
    let _alone = alone();
    let cache = entries(40_000, 0);
    (0..40_000).for_each(|key| _ = cache.insert(key, key));
    assert_eq!((cache.len(), cache.stats().evictions), (40_000, 0));
}

#[test]
fn a_large_item_is_kept_in_a_full_cache_and_stays_while_it_is_used() {
    let _alone = alone();
    for size in [2 * MIB, 7 * MIB] {
        let (cache, census) = (bytes(8 * MIB), Census::default());
        (1..10_000).for_each(|key| _ = cache.insert(key, census.value(1_000)));
        for round in 1..4 {
            assert!(cache.insert(0, census.value(size as u64)).is_kept());
            for key in round * 10_000..round * 10_000 + 5_000 {
                assert!(cache.get(&0).is_found());
                assert!(cache.insert(key, census.value(1_000)).is_kept());
            }
            assert!((7 * MIB + MIB / 2..=8 * MIB).contains(&(cache.stats().used as usize)));
        }
    }
}

#[test]
fn items_of_a_quarter_of_the_budget_take_turns() {
    let _alone = alone();
    let (cache, census) = (bytes(8 * MIB), Census::default());
    for key in 0..100 {
        assert!(cache.insert(key, census.value(2 * MIB as u64)).is_kept());
        assert!(cache.peek(&key).is_found() && census.alive() <= 3 + 8);
    }
    assert_eq!(cache.len(), 3);
}

#[test]
fn the_budget_can_be_halved_and_raised_under_traffic() {
    let _alone = alone();
    let (cache, done) = (entries(8_000, 10), AtomicBool::new(false));
    let fill_to = |len| while cache.len() < len {};
    on_threads(3, |thread| {
        if thread == 0 {
            let _stop = Raise(&done);
            fill_to(8_000);
            cache.set_max_entries(4_000).unwrap();
            cache.flush().unwrap();
            assert!((0..2_000).all(|_| cache.len() <= 4_000));
            cache.set_max_entries(12_000).unwrap();
            fill_to(12_000);
        }
        for key in (thread << 32..).take_while(|_| !done.load(SeqCst)) {
            cache.get_or_load(&key, || ok(key)).unwrap();
        }
    });
    assert!(cache.len() <= 12_000);
}

struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn a_lowered_budget_that_still_has_room_evicts_nothing() {
    let _alone = alone();
    for limit in [1_000_000, usize::MAX] {
        let cache = entries(limit, 0);
        (0..1_000).for_each(|key| _ = cache.insert(key, key));
        cache.set_max_entries(2_000).unwrap();
        (1_000..2_000).for_each(|key| _ = cache.insert(key, key));
        assert_eq!((cache.len(), cache.stats().evictions), (2_000, 0));
    }
}

#[test]
fn writes_alone_work_off_a_lowered_budget() {
    let _alone = alone();
    let cache = entries(4_000, 0);
    (0..4_000).for_each(|key| _ = cache.insert(key, key));
    cache.set_max_entries(1_000).unwrap();
    (4_000..6_000).for_each(|key| _ = cache.insert(key, key));
    assert_eq!(cache.len(), 1_000);
}

#[test]
fn every_operation_at_once_keeps_the_bound_and_drops_each_value_once() {
    let _alone = alone();
    let (census, clock) = (Census::default(), ManualClock::new());
    let cache = Cache::<u64, Counted>::builder()
        .max_bytes(20_000)
        .weigher(|_, token| token.get() as usize)
        .max_negative_entries(3)
        .time_to_idle(Duration::from_secs(20))
        .clock(clock.clone())
        .shards(4)
        .build()
        .unwrap();
    on_threads(4, |thread| {
        let mut random = fastrand::Rng::with_seed(thread);
        for _ in 0..5_000 {
            let key = random.u64(..40);
            // A token's weight tells whose it is.
            let token = || census.value(key * key);
            let check = |token: &Counted| assert_eq!(token.get(), key * key);
            match random.u8(..12) {
                0 | 1 => _ = cache.insert(key, token()),
                2 => _ = cache.insert_with_ttl(key, token(), Duration::from_secs(key % 5)),
                3 => _ = cache.insert_pinned(key, token()),
                4 => _ = cache.insert_absent(key),
                5 => _ = cache.invalidate(&key),
                6 => clock.advance(Duration::from_millis(300)),
                7 => assert!(cache.stats().used <= 20_000),
                8 => _ = cache.get(&key).map(|token| check(&token)),
                _ => {
                    _ = cache
                        .get_or_load(&key, || ok(token()))
                        .unwrap()
                        .map(|it| check(&it))
                }
            }
        }
    });
    cache.invalidate_all();
    cache.flush().unwrap();
    assert_eq!((census.alive(), cache.stats().used), (0, 0));
    // No room has leaked.
    assert!(cache.insert(0, census.value(19_750)).is_kept());
}
