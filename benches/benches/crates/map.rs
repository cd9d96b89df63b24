//! Maps of 100,000 entries.

use nearside_bench::subjects::maps::{Map, Ours, Replicated, Words};

use crate::{Group, time, time_keys};

const KEYS: u64 = 100_000;

fn calls<M: Map<u64>>(group: &mut Group) {
    let name = |call| format!("{}/{call}", M::NAME);
    let map = M::filled((0..KEYS as u32).map(u64::from));
    time_keys(group, &name("get"), KEYS, |key| map.get(&key));
    time_keys(group, &name("get-absent"), KEYS, |key| {
        map.get(&(key + KEYS))
    });
    time_keys(group, &name("overwrite"), KEYS, |key| map.put(key, key));
    let mut oldest = 0;
    time(group, &name("insert-and-remove"), || {
        map.put(oldest + KEYS, oldest);
        map.remove(&oldest);
        oldest += 1;
    });
}

pub fn run(group: &mut Group) {
    calls::<Ours<u64>>(group);
    calls::<Words>(group);
    calls::<Replicated<u64>>(group);
}
