//! Traits and functions that break their contracts. Answers may be wrong, but the books must
//! balance and each value be dropped once.

use std::hash::{BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::time::Duration;

use nearside_cache::{Admission, Builder, Cache, Clock};
use nearside_testkit::{Census, Counted};

use crate::audit;
use crate::support::{entries, ok, on_threads};

/// It hashes in one of a few ways, and equals what it pleases.
#[derive(Clone)]
struct Fickle;

impl Hash for Fickle {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        fastrand::u8(..3).hash(hasher);
    }
}

impl PartialEq for Fickle {
    fn eq(&self, _: &Self) -> bool {
        fastrand::u8(..8) == 0
    }
}

impl Eq for Fickle {}

fn churn<K>(builder: Builder<K, Counted>, key: impl Fn() -> K + Sync)
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
{
    let (cache, census) = (builder.shards(2).build().unwrap(), Census::default());
    on_threads(2, |seed| {
        fastrand::seed(seed);
        for _ in 0..1500 {
            match fastrand::u8(..32) {
                0 => _ = cache.invalidate_if(|_| fastrand::u8(..8) == 0),
                1 => cache.iter().for_each(drop),
                16 => _ = cache.invalidate_tag(fastrand::u64(..4)),
                17 => drop(cache.withhold(&key())),
                18 => drop(cache.upsert(key(), |_| census.value(1))),
                2..4 => _ = cache.invalidate(&key()),
                4..8 => _ = cache.insert_absent(key()),
                8..16 => _ = cache.insert(key(), census.value(1)),
                _ => drop(cache.get_or_load(&key(), || ok(census.value(1)))),
            }
        }
    });
    let stats = cache.stats();
    assert!(stats.loads > 0 && stats.entries <= 32, "{stats:?}");
    cache.flush().unwrap();
    assert_eq!(census.alive(), cache.len());
    audit(&cache);
    cache.flush().unwrap();
    assert_eq!(census.alive(), 0);
}

#[test]
fn keys_that_hash_and_compare_at_random() {
    churn(Cache::builder().max_entries(32), || Fickle);
}

/// Many of the hashes share a tag and a bucket. If one took another's place, it could be lost there.
#[test]
fn keys_that_are_equal_and_hash_differently() {
    #[derive(Clone)]
    struct Sloppy(u16);
    impl Hash for Sloppy {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            self.0.hash(hasher);
        }
    }
    impl PartialEq for Sloppy {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }
    impl Eq for Sloppy {}
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let cache = Cache::builder().max_entries(9000).hasher(hasher);
    let cache = cache.build().unwrap();
    for number in 0..3000 {
        match number % 2 {
            0 => _ = cache.insert(Sloppy(number), number),
            _ => _ = cache.upsert(Sloppy(number), |_| number),
        }
    }
    assert_eq!(cache.len(), 3000);
    audit(&cache);
}

#[test]
fn a_clock_that_jumps_both_ways() {
    struct Jumpy;
    impl Clock for Jumpy {
        fn now(&self) -> Duration {
            [Duration::ZERO, Duration::from_secs(9), Duration::MAX][fastrand::usize(..3)]
        }
    }
    for life in [Duration::from_secs(5), Duration::MAX] {
        let builder = Cache::builder().max_entries(32).clock(Jumpy);
        let builder = builder.time_to_live(life).time_to_idle(life);
        churn(builder, || fastrand::u8(..64));
    }
}

#[test]
fn rules_that_answer_at_random() {
    let weights = [0, 1, 1000, 1 << 31, usize::MAX / 2, usize::MAX];
    let builder = (Cache::builder().max_bytes(5000))
        .weigher(move |_, _| weights[fastrand::usize(..weights.len())])
        .negative_weigher(move |_| weights[fastrand::usize(..weights.len())])
        .tags(|_, _| [fastrand::u64(..4), fastrand::u64(..4)])
        .pin_if(|_, _| fastrand::u8(..8) == 0);
    churn(builder, || fastrand::u8(..64));
}

#[test]
fn the_largest_weights_and_budgets_do_not_overflow() {
    let builder = Cache::<usize, ()>::builder().max_bytes(usize::MAX);
    let cache = builder.weigher(|weight, ()| *weight).build().unwrap();
    assert_eq!(cache.insert(usize::MAX, ()), Admission::TooLarge);
    assert_eq!(
        cache.insert_pinned(usize::MAX - 99, ()),
        Admission::TooLarge
    );
    for nth in 0..2000 {
        assert_ne!(
            cache.insert(usize::MAX / 16384 + nth, ()),
            Admission::TooLarge
        );
    }
    cache.set_max_bytes(0).unwrap();
    cache.flush().unwrap();
    assert!(cache.is_empty());

    let cache = entries(usize::MAX, usize::MAX);
    assert!(cache.insert_with_ttl(1, (), Duration::MAX).is_kept());
    audit(&cache);
}
