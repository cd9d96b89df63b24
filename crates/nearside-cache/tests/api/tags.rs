use std::future::{pending, ready};
use std::sync::{Arc, Weak};

use nearside_cache::Cache;
use nearside_cache::Lookup::{Found, Unknown};

use crate::loading_async::{Call, paused};
use crate::support::{entries, ok, seen};

/// A value is its own tag, and a negative entry has its key's.
pub fn tagged(shards: usize) -> Cache<u64, u64> {
    let builder = Cache::builder().max_entries(1_000).shards(shards);
    builder
        .tags(|&key, value| [*value.unwrap_or(&key)])
        .build()
        .unwrap()
}

#[test]
fn a_tag_takes_exactly_the_entries_that_have_it_now() {
    let builder = Cache::<u64, u64>::builder().max_entries(300).shards(4);
    let bits = |&key: &u64, value: Option<&u64>| {
        let bits = *value.unwrap_or(&key);
        // Each tag is given twice.
        (0..12)
            .map(|bit| bit / 2)
            .filter(move |bit| bits >> bit & 1 == 1)
    };
    let (cache, mut random) = (
        builder.tags(bits).build().unwrap(),
        fastrand::Rng::with_seed(1),
    );
    let contents = || {
        Vec::from_iter(
            cache
                .iter()
                .map(|it| (*it.key(), *it.value().unwrap_or(it.key()))),
        )
    };
    for _ in 0..30 {
        for _ in 0..500 {
            match (random.u64(..600), random.u64(..80)) {
                (key, 64..72) => _ = cache.insert_absent(key),
                (key, 72..) => _ = cache.invalidate(&key),
                (key, value) => _ = cache.insert(key, value),
            }
        }
        let (tag, mut expected) = (random.u64(..6), contents());
        let doomed = expected
            .extract_if(.., |(_, bits)| *bits >> tag & 1 == 1)
            .count();
        assert_eq!((cache.invalidate_tag(tag), contents()), (doomed, expected));
    }
    assert_eq!(entries::<u64>(1, 1).invalidate_tag(1), 0);
}

#[test]
fn a_load_is_not_stored_if_its_answer_turns_out_to_have_an_invalidated_tag() {
    for (answer, left) in [(Some(1), Unknown), (None, Unknown), (Some(2), Found(2))] {
        let cache = tagged(4);
        let (mut leader, resume) = paused::<()>(&cache, 1);
        cache.invalidate_tag(1);
        (3..5_000).for_each(|tag| _ = cache.invalidate_tag(tag));
        resume(Ok(answer));
        assert_eq!((leader.run(), seen(&cache, 1)), (Some(Ok(answer)), left));
        cache.invalidate(&1);
        assert_eq!(
            (*cache.get_or_insert_with(&1, || 1), seen(&cache, 1)),
            (1, Found(1))
        );
    }
}

#[test]
fn callers_who_come_after_the_invalidation_share_a_new_load() {
    let cache = tagged(1);
    let (mut leader, resume) = paused(&cache, 1);
    cache.invalidate_tag(7);
    let mut late = [ok(8), ok(9)].map(|answer| Call::start(&cache, 1, ready(answer)));
    resume(ok(7));
    assert_eq!(leader.run(), Some(Ok(Some(7))));
    assert_eq!(
        late.each_mut().map(Call::run),
        [Some(Ok(Some(8))), Some(Ok(Some(8)))]
    );
}

#[test]
fn a_waiter_is_answered_by_its_second_flight_however_often_the_tag_is_invalidated() {
    let cache = tagged(1);
    let (mut first, resume) = paused::<()>(&cache, 1);
    let mut waiter = Call::<()>::start(&cache, 1, pending());
    cache.invalidate_tag(7);
    resume(Ok(Some(7)));
    assert!(first.run().is_some());
    let (mut second, resume) = paused::<()>(&cache, 1);
    assert_eq!(waiter.run(), None);
    cache.invalidate_tag(7);
    resume(Ok(Some(7)));
    assert_eq!(
        [second.run(), waiter.run()],
        [Some(Ok(Some(7))), Some(Ok(Some(7)))]
    );
}

#[test]
fn a_load_that_outlasts_the_memory_of_tags_is_not_stored() {
    let cache = tagged(1);
    let (mut leader, resume) = paused(&cache, 1);
    (7..200_000).for_each(|tag| _ = cache.invalidate_tag(tag));
    let (mut next, resume_next) = paused(&cache, 2);
    resume(ok(7));
    resume_next(ok(7));
    assert!(leader.run().is_some() && next.run().is_some());
    assert_eq!([seen(&cache, 1), seen(&cache, 2)], [Unknown, Found(7)]);
}

#[test]
fn an_answer_made_from_entries_that_were_still_to_go_is_not_stored() {
    let cache = Arc::new_cyclic(|cache: &Weak<Cache<u64, u64>>| {
        let cache = cache.clone();
        let copy = move |&key: &u64, _: &u64, _| {
            let cache = cache.upgrade().unwrap();
            cache.get_or_insert_with(&(key + 100), || if cache.is_empty() { 0 } else { 7 });
        };
        let builder = Cache::builder().max_entries(1_000).shards(8);
        builder
            .tags(|_, value| value.copied())
            .removal_listener(copy)
            .build()
            .unwrap()
    });
    (0..50).for_each(|key| _ = cache.insert(key, 7));
    assert!(cache.invalidate_tag(7) >= 50);
    assert!(cache.iter().all(|entry| entry.value() == Some(&0)));
}
