//! Every configuration of every cache, filled so that each lookup hits.

use std::hint::black_box;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use nearside_bench::keys::Keys;
use nearside_bench::rounds::Race;
use nearside_bench::subjects::caches;
use nearside_bench::trace::{Action, Trace};
use nearside_cache::Lookup;

const ENTRIES: usize = 65_536;
/// The part of them that nearside keeps for negative entries.
const NEGATIVE: usize = 16_384;
pub const BATCH: usize = 1024;
pub const FROZEN: &str = "read-only hashbrown";
const MISSED: &str = "every key was inserted and the cache is far from full";

/// What a cache holds for a row.
pub trait Value: Send + Sync + 'static {
    fn new(bytes: u32) -> Self;
    fn read(&self) -> u64;
}

macro_rules! row {
    ($pointer:ty) => {
        impl Value for $pointer {
            fn new(bytes: u32) -> Self {
                vec![1; bytes as usize].into()
            }

            fn read(&self) -> u64 {
                self[0].into()
            }
        }
    };
}
row!(Box<[u8]>);
row!(Arc<[u8]>);

impl Value for u64 {
    fn new(bytes: u32) -> Self {
        bytes.into()
    }

    fn read(&self) -> u64 {
        *self
    }
}

/// nearside lends its values, of type `L`. The peers clone theirs, of type `C`.
pub struct Filled<L: Value, C: Value + Clone> {
    nearside: nearside_cache::Cache<u64, L>,
    /// Never written, so it shows what the machine itself allows.
    frozen: HashMap<u64, Option<L>, RandomState>,
    quick: [(&'static str, caches::Quick<Option<C>>); 3],
    moka: caches::Moka<Option<C>>,
    segmented: caches::Segmented<Option<C>>,
}

impl<L: Value, C: Value + Clone> Filled<L, C> {
    pub fn new(trace: &Trace) -> Self {
        let ours = nearside_cache::Cache::<u64, L>::builder().max_entries(ENTRIES - NEGATIVE);
        let ours = ours.max_negative_entries(NEGATIVE).build();
        let mut filled = Self {
            nearside: ours.expect("it has a budget"),
            frozen: HashMap::default(),
            quick: [
                ("quick_cache", caches::quick(ENTRIES, None)),
                ("quick_cache, 64 shards", caches::quick(ENTRIES, Some(64))),
                (
                    "quick_cache, 1024 shards",
                    caches::quick(ENTRIES, Some(1024)),
                ),
            ],
            moka: caches::moka(ENTRIES),
            segmented: caches::segmented(ENTRIES, 16),
        };
        let answers: HashMap<_, _> = trace
            .events
            .iter()
            .map(|event| (event.key, event.action))
            .collect();
        for (key, answer) in answers {
            let bytes = match answer {
                Action::Row(bytes) => Some(bytes),
                Action::NoRow | Action::Invalidate => None,
            };
            match bytes {
                Some(bytes) => _ = filled.nearside.insert(key, L::new(bytes)),
                None => _ = filled.nearside.insert_absent(key),
            }
            filled.frozen.insert(key, bytes.map(L::new));
            for (_, cache) in &filled.quick {
                cache.insert(key, bytes.map(C::new));
            }
            filled.moka.insert(key, bytes.map(C::new));
            filled.segmented.insert(key, bytes.map(C::new));
        }
        filled.moka.run_pending_tasks();
        filled.segmented.run_pending_tasks();
        filled
    }

    /// Enters each configuration in `race`, with `suffix` after its name.
    pub fn enter<'a>(&'a self, race: &mut Race<'a>, keys: &'a Keys, suffix: &str) {
        let name = |name: &str| format!("{name}{suffix}");
        let read = |hit: Option<Option<C>>| hit.expect(MISSED).as_ref().map_or(0, C::read);
        add(race, &name("nearside"), keys, |key| {
            match self.nearside.get(key) {
                Lookup::Found(value) => L::read(&value),
                Lookup::Absent => 0,
                Lookup::Unknown => panic!("{MISSED}"),
            }
        });
        add(race, &name(FROZEN), keys, |key| {
            self.frozen[key].as_ref().map_or(0, L::read)
        });
        for (label, cache) in &self.quick {
            add(race, &name(label), keys, move |key| read(cache.get(key)));
        }
        add(race, &name("moka"), keys, move |key| {
            read(self.moka.get(key))
        });
        add(race, &name("moka, 16 segments"), keys, move |key| {
            read(self.segmented.get(key))
        });
    }
}

fn add<'a>(
    race: &mut Race<'a>,
    name: &str,
    keys: &'a Keys,
    hit: impl Fn(&u64) -> u64 + Copy + Sync + 'a,
) {
    race.add_batched(name, move |thread| {
        let mut cursor = keys.cursor(thread);
        move || {
            let batch = cursor.next_batch(BATCH);
            black_box(batch.iter().map(hit).sum::<u64>());
            batch.len() as u64
        }
    });
}
