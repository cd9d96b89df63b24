//! Replicas against their plain forms: `cargo bench --bench replicated`.
//!
//! The cells `real/…` use this machine. Those of `four/…` use a made-up one of four nodes, and so
//! show the work that replicas add, but nothing of what remote memory costs or local memory saves.

use std::hint::black_box;

use nearside_bench::keys::Keys;
use nearside_bench::rounds::{Length, Options, Race, Target};
use nearside_bench::table::{self, Table};
use nearside_map::{HashMap, RandomState, ReplicatedMap};
use nearside_numa::{Homes, Topology};
use nearside_rcu::{Rcu, ReplicatedRcu};

const SIZES: [(&str, u64); 3] = [("1k", 1_000), ("100k", 100_000), ("4M", 4_000_000)];
const BATCH: usize = 1024;
/// The shortest stream of keys, which only the smallest map has.
const FITS_CACHE: usize = 1 << 14;

struct Bench {
    options: Options,
    /// `None` for the real one.
    machine: Option<Topology>,
    report: Table,
}

impl Bench {
    fn cell(&self, name: &str) -> Option<String> {
        let machine = self.machine.as_ref().map_or("real", |_| "four");
        Some(format!("{machine}/{name}")).filter(|cell| self.options.selects(cell))
    }

    /// Times two calls on each of `keys`. Reads have two threads, and writes one.
    fn compare(
        &mut self,
        name: &str,
        keys: &Keys,
        replicated: impl Fn(u64) -> u64 + Copy + Sync,
        plain: impl Fn(u64) -> u64 + Copy + Sync,
    ) {
        let Some(cell) = self.cell(name) else { return };
        let is_read = name.starts_with("read/");
        let mut race = Race::new(if is_read { 2 } else { 1 }, &self.options);
        if keys.as_slice().len() > FITS_CACHE {
            // A turn begins by fetching the map again, unless the same contender had the last.
            race.length(Length::Time(10 * self.options.turn()));
        }
        let machine = self.machine.as_ref();
        add(&mut race, "replicated", machine, keys, replicated);
        add(&mut race, "plain", machine, keys, plain);
        let outcome = race.run();
        let ratio = outcome.ratio("replicated", "plain");
        let has_target = is_read && Homes::default().nodes().len() == 1;
        let verdict = has_target.then(|| Target::AtLeast(0.9).verdict(ratio.median));
        self.report.row([
            cell,
            table::rate(outcome.rate("replicated")),
            ratio.to_string(),
            verdict.unwrap_or_default(),
        ]);
    }

    fn values(&mut self) {
        let (ours, plain) = (&ReplicatedRcu::new(1u64), &Rcu::new(1u64));
        let keys = &Keys::uniform(2, BATCH, 1);
        self.compare("read/rcu", keys, |_| *ours.load(), |_| *plain.load());
        self.compare(
            "write/rcu",
            keys,
            |key| (ours.store(key), 0).1,
            |key| (plain.store(key), 0).1,
        );
    }

    fn maps(&mut self, size: &str, len: u64) {
        let names = ["read/pinned", "read/ref", "write/insert", "memory"];
        let names = names.map(|name| format!("{name}/{size}"));
        if names.iter().all(|name| self.cell(name).is_none()) {
            return;
        }
        let hasher = RandomState::new();
        let ours = &ReplicatedMap::with_hasher(hasher.clone());
        let plain = &HashMap::with_hasher(hasher);
        // One after the other, so that neither's entries lie among the other's.
        (0..len).for_each(|key| _ = ours.insert(key, key));
        (0..len).for_each(|key| _ = plain.insert(key, key));
        let keys = &Keys::uniform(len, (4 * len as usize).clamp(FITS_CACHE, 1 << 22), 1);
        let [pinned, held, insert, memory] = &names;
        self.compare(
            pinned,
            keys,
            #[inline(always)]
            |key| ours.pin().get(&key).copied().unwrap_or(0),
            #[inline(always)]
            |key| plain.pin().get(&key).copied().unwrap_or(0),
        );
        self.compare(
            held,
            keys,
            #[inline(always)]
            |key| ours.get(&key).map_or(0, |value| *value),
            #[inline(always)]
            |key| plain.get(&key).map_or(0, |value| *value),
        );
        self.compare(
            insert,
            keys,
            |key| ours.pin().insert(key, key).is_some().into(),
            |key| plain.pin().insert(key, key).is_some().into(),
        );
        if let Some(cell) = self.cell(memory) {
            let bytes = ours.allocated_bytes();
            let ratio = format!("{:.2}", bytes as f64 / plain.allocated_bytes() as f64);
            self.report
                .row([cell, table::bytes(bytes), ratio, String::new()]);
        }
    }
}

fn add<'a>(
    race: &mut Race<'a>,
    name: &str,
    machine: Option<&'a Topology>,
    keys: &'a Keys,
    call: impl Fn(u64) -> u64 + Copy + Sync + 'a,
) {
    race.add_batched(name, move |thread| {
        // The worker ends with the race.
        std::mem::forget(machine.map(|machine| machine.enter(thread as u32).unwrap()));
        let mut keys = keys.cursor(thread);
        move || {
            let (batch, mut sum) = (keys.next_batch(BATCH), 0u64);
            for &key in batch {
                sum = sum.wrapping_add(call(key));
            }
            black_box(sum);
            batch.len() as u64
        }
    });
}

fn main() {
    let mut bench = Bench {
        options: Options::from_args(),
        machine: None,
        report: Table::new(["cell", "replicated", "against plain", "target"]),
    };
    let four = (0..4).fold(Topology::builder(), |four, id| four.node(id, [id]));
    // The real machine comes first, because a made-up one switches off a short cut for good.
    for machine in [None, Some(four.build().unwrap())] {
        let _entered = machine.as_ref().map(|machine| machine.enter(0).unwrap());
        bench.machine = machine;
        bench.values();
        // The heap's first 2 MiB of each size have small pages, which would slow whichever map
        // came first.
        let _ballast: ReplicatedMap<u64, u64> = (0..200_000).map(|key| (key, key)).collect();
        for (size, len) in SIZES {
            bench.maps(size, len);
        }
    }
    bench.report.print();
}
