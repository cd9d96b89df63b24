//! Caches of `u64` with the default number of shards. Keys are uniform unless they are called skewed.

use std::convert::Infallible;
use std::time::Duration;

use foldhash::fast::FixedState;
use nearside::cache::{Builder, Cache, Lookup};

use super::Promise::{Reported, Spreads, WritesNothing};
use super::{HASHER, Length, Operation, Row, SHORT, length, on};

const ENTRIES: u64 = 1 << 16;
const HOT_KEYS: u64 = 1 << 8;
/// A cache has its garbage freed whenever it has turned over a quarter, which is many times in this.
const WRITING: Length = length(256, 512);

type Words = Cache<u64, u64, FixedState>;

fn bounded(entries: u64) -> Builder<u64, u64, FixedState> {
    let builder = Cache::builder().hasher(HASHER);
    builder.max_entries(entries as usize)
}

fn filled(builder: Builder<u64, u64, FixedState>, keys: u64) -> Words {
    let cache = builder.build().expect("the settings are valid");
    (0..keys).for_each(|key| assert!(cache.insert(key, key).is_kept()));
    cache
}

fn load(cache: &Words, key: u64, answer: Option<u64>) {
    let loaded = cache.get_or_load(&key, || Ok::<_, Infallible>(answer));
    assert_eq!(loaded.expect("it cannot fail").map(|it| *it), answer);
}

fn hits(builder: Builder<u64, u64, FixedState>) -> Operation {
    on(filled(builder, HOT_KEYS), |cache, caller| {
        let key = caller.below(HOT_KEYS);
        load(cache, key, Some(key));
        assert!(matches!(cache.get(&key), Lookup::Found(value) if *value == key));
    })
}

/// Nearly every key is new, and the cache is full.
fn evicting_misses(builder: Builder<u64, u64, FixedState>, keys: u64) -> Operation {
    on(filled(builder, keys), |cache, caller| {
        let key = caller.below(u64::MAX);
        load(cache, key, Some(key));
    })
}

fn negative_misses(builder: Builder<u64, u64, FixedState>) -> Operation {
    let cache = filled(builder, 0);
    (0..ENTRIES).for_each(|key| assert!(cache.insert_absent(key).is_kept()));
    on(cache, |cache, caller| {
        load(cache, caller.below(u64::MAX), None);
    })
}

const WARM: Length = length(512, 256);
/// The run lasts most of a second, which is still a small part of the time to idle.
const IDLING: Length = Length {
    pause: Duration::from_millis(1),
    ..WARM
};
/// Long enough for each node to have copied each key and used the copy. A hit that finds its shard
/// locked makes no copy, so 256 threads that start together need about 600 operations each.
const COPIED: Length = length(2048, 256);

pub(super) const CACHE: &[Row] = &[
    ("hit", WritesNothing, WARM, || hits(bounded(ENTRIES))),
    ("replicated hit", WritesNothing, COPIED, || {
        hits(bounded(ENTRIES).replicated())
    }),
    ("hit with time to idle", Reported, IDLING, || {
        hits(bounded(ENTRIES).time_to_idle(Duration::from_secs(3600)))
    }),
    ("negative hit", WritesNothing, WARM, || {
        let cache = filled(bounded(ENTRIES), 0);
        (0..HOT_KEYS).for_each(|key| assert!(cache.insert_absent(key).is_kept()));
        on(cache, |cache, caller| {
            assert!(matches!(cache.get(&caller.below(HOT_KEYS)), Lookup::Absent));
        })
    }),
    ("miss", WritesNothing, SHORT, || {
        on(filled(bounded(ENTRIES), HOT_KEYS), |cache, caller| {
            let key = HOT_KEYS + caller.fresh();
            assert!(matches!(cache.get(&key), Lookup::Unknown));
        })
    }),
    ("fill", Spreads, length(0, 512), || {
        on(filled(bounded(8 * ENTRIES), 0), |cache, caller| {
            assert!(cache.insert(caller.fresh(), 0).is_kept());
        })
    }),
    ("overwrite", Spreads, WRITING, || {
        on(filled(bounded(ENTRIES), ENTRIES), |cache, caller| {
            assert!(cache.insert(caller.below(ENTRIES), 0).is_kept());
        })
    }),
    ("insert or invalidate", Spreads, WRITING, || {
        on(filled(bounded(ENTRIES), ENTRIES / 2), |cache, caller| {
            let key = caller.below(ENTRIES);
            assert!(cache.invalidate(&key) || cache.insert(key, 0).is_kept());
        })
    }),
    (
        "insert or invalidate, full",
        Spreads,
        length(256, 256),
        || {
            on(filled(bounded(ENTRIES), ENTRIES), |cache, caller| {
                let key = caller.below(4 * ENTRIES);
                assert!(cache.invalidate(&key) || cache.insert(key, 0).is_kept());
            })
        },
    ),
    ("evicting load", Spreads, WRITING, || {
        evicting_misses(bounded(ENTRIES), ENTRIES)
    }),
    (
        "load, skewed, a 16th fits",
        Reported,
        length(1024, 512),
        || {
            on(filled(bounded(ENTRIES), ENTRIES), |cache, caller| {
                let key = caller.skewed(16 * ENTRIES);
                load(cache, key, Some(key));
            })
        },
    ),
    ("evicting load, 8 MiB", Spreads, WRITING, || {
        let builder = Cache::builder().hasher(HASHER);
        evicting_misses(builder.max_bytes(8 << 20), ENTRIES)
    }),
    // The default negative budget is an eighth of the other, with as many shards.
    ("evicting negative load", Spreads, length(256, 256), || {
        negative_misses(bounded(ENTRIES))
    }),
    (
        "evicting negative load, equal budget",
        Spreads,
        length(256, 256),
        || negative_misses(bounded(ENTRIES).max_negative_entries(ENTRIES as usize)),
    ),
];
