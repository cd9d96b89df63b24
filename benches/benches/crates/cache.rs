//! Caches of 10,000 entries.

use nearside_bench::subjects::caches::{self, Nearside, Subject};

use crate::{Group, time, time_keys};

const ENTRIES: u64 = 10_000;

pub fn run(group: &mut Group) {
    let room = 2 * ENTRIES as usize;
    let builder = Nearside::builder().max_entries(room);
    let cache = builder.max_negative_entries(room).build().unwrap();
    for key in 0..ENTRIES {
        _ = cache.insert(key, key);
        _ = cache.insert_absent(key + ENTRIES);
    }
    time_keys(group, "get/found", ENTRIES, |key| cache.get(&key));
    time_keys(group, "get/absent", ENTRIES, |key| {
        cache.get(&(key + ENTRIES))
    });
    time_keys(group, "get/unknown", ENTRIES, |key| cache.get(&!key));
    time_keys(group, "get_or_load/hit", ENTRIES, |key| cache.load(key));
    time_keys(group, "invalidate-and-insert", ENTRIES, |key| {
        cache.invalidate(&key);
        cache.insert(key, key)
    });

    let (full, mut fresh) = (caches::nearside(ENTRIES as usize), 0);
    time(group, "get_or_load/evicting-miss", || {
        fresh += 1;
        full.load(fresh)
    });
}
