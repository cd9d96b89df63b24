//! The grid of sizes and write shares, and the read-only yardsticks beside it.

use std::hint::black_box;
use std::sync::Arc;

use nearside_bench::keys::Keys;
use nearside_bench::rounds::{Options, Outcome, Race, Target, geometric_mean};
use nearside_bench::subjects::maps::{
    Dashmap, Hasher, Map, Ours, PEERS, Papaya, SccIndex, SccMap, ShardedDashmap, Words,
};
use nearside_bench::table::{self, Table};

use crate::THREADS;

const SIZES: [(&str, usize); 3] = [("1k", 1_000), ("100k", 100_000), ("4M", 4_000_000)];
const WRITE_PERCENTS: [u32; 4] = [0, 2, 10, 50];

/// Marks a key in a stream as a write.
const WRITE: u64 = 1 << 63;

pub const BATCH: usize = 1024;

pub fn with_writes(keys: &Keys, percent: u32) -> Keys {
    let mut rng = fastrand::Rng::with_seed(percent.into());
    let mark = |key: &u64| {
        if rng.u32(..100) < percent {
            key | WRITE
        } else {
            *key
        }
    };
    keys.as_slice().iter().map(mark).collect()
}

/// Adds a contender that runs `operate` on each key of the stream, and whether it is a write.
pub fn add_stream<'a>(
    race: &mut Race<'a>,
    name: &str,
    stream: &'a Keys,
    operate: impl Fn(u64, bool) -> Option<u64> + Clone + Sync + 'a,
) {
    race.add_batched(name, move |thread| {
        let (mut keys, operate) = (stream.cursor(thread), operate.clone());
        move || {
            let (batch, mut sum) = (keys.next_batch(BATCH), 0u64);
            for &key in batch {
                sum = sum.wrapping_add(operate(key & !WRITE, key & WRITE != 0).unwrap_or(0));
            }
            black_box(sum);
            batch.len() as u64
        }
    });
}

pub fn add_mixed<'a, M: Map<u64> + 'a>(race: &mut Race<'a>, map: &Arc<M>, stream: &'a Keys) {
    let map = map.clone();
    add_stream(
        race,
        M::NAME,
        stream,
        #[inline(always)]
        move |key, is_write| {
            if is_write {
                map.put(key, key);
                None
            } else {
                map.get(&key)
            }
        },
    );
}

/// Adds a contender that looks up whole batches of a stream without writes.
fn add_reads<'a>(
    race: &mut Race<'a>,
    name: &str,
    stream: &'a Keys,
    sum: impl Fn(&[u64]) -> u64 + Copy + Sync + 'a,
) {
    race.add_batched(name, move |thread| {
        let mut keys = stream.cursor(thread);
        move || {
            let batch = keys.next_batch(BATCH);
            black_box(sum(batch));
            batch.len() as u64
        }
    });
}

#[inline(always)]
fn sum_each(keys: &[u64], get: impl Fn(&u64) -> Option<u64>) -> u64 {
    let mut sum = 0u64;
    for key in keys {
        sum = sum.wrapping_add(get(key).unwrap_or(0));
    }
    sum
}

fn filled<M: Map<u64>>(size: usize) -> Arc<M> {
    Arc::new(M::filled((0..size).map(|key| key as u64)))
}

/// Reads of our maps, one by one and batched, beside maps that allow one writer or none.
fn yardsticks(
    size: usize,
    ours: &Ours<u64>,
    words: &Words,
    keys: &Keys,
    options: &Options,
) -> Outcome {
    let hashbrown: &hashbrown::HashMap<u64, u64, Hasher> =
        &(0..size as u64).map(|key| (key, 1)).collect();
    let mut horde = horde::SyncTable::new_with(Hasher::default(), size);
    let mut writer = horde.write();
    (0..size as u64).for_each(|key| _ = writer.insert(key, 1u64, None));
    let horde = &horde;

    let mut race = Race::new(THREADS, options);
    add_reads(&mut race, "HashMap", keys, |keys| {
        sum_each(
            keys,
            #[inline(always)]
            |key| Map::get(ours, key),
        )
    });
    add_reads(&mut race, "WordMap", keys, |keys| {
        sum_each(
            keys,
            #[inline(always)]
            |key| Map::get(words, key),
        )
    });
    add_reads(&mut race, "hashbrown", keys, |keys| {
        sum_each(
            keys,
            #[inline(always)]
            |key| hashbrown.get(key).copied(),
        )
    });
    add_reads(&mut race, "horde", keys, |keys| {
        sum_each(
            keys,
            #[inline(always)]
            |key| horde::collect::pin(|pin| horde.read(pin).get(key, None).map(|it| *it.1)),
        )
    });
    add_reads(&mut race, "HashMap many", keys, |keys| {
        ours.pin()
            .get_many(keys)
            .fold(0, |sum, value| sum.wrapping_add(*value.unwrap_or(&0)))
    });
    add_reads(&mut race, "WordMap many", keys, |keys| {
        words
            .get_many(keys.iter().copied())
            .fold(0, |sum, value| sum.wrapping_add(value.unwrap_or(0)))
    });
    race.run()
}

fn report_yardsticks(report: &mut Table, cell: &str, is_largest: bool, outcome: &Outcome) {
    let many = is_largest.then_some(2.0);
    for (name, against, target) in [
        (
            "WordMap",
            "hashbrown",
            Some(if is_largest { 1.0 } else { 0.7 }),
        ),
        ("HashMap", "hashbrown", None),
        ("horde", "hashbrown", None),
        ("WordMap many", "WordMap", many),
        ("HashMap many", "HashMap", many),
    ] {
        let ratio = outcome.ratio(name, against);
        let verdict = target.map_or(String::new(), |it| {
            Target::AtLeast(it).verdict(ratio.median)
        });
        report.row([
            cell,
            name,
            against,
            &table::rate(outcome.rate(name)),
            &ratio.to_string(),
            &verdict,
        ]);
    }
}

pub fn run(options: &Options) {
    let mut grid =
        Table::new(["cell", "best peer", "its rate", "HashMap", "WordMap"]).left_aligned(2);
    let mut reads =
        Table::new(["cell", "map", "against", "rate", "ratio", "target"]).left_aligned(3);
    let mut ratios = [Vec::new(), Vec::new()];
    for (label, size) in SIZES {
        let cells = WRITE_PERCENTS.map(|percent| (format!("grid/{label}/{percent}%"), percent));
        let cells = Vec::from_iter(cells.into_iter().filter(|(cell, _)| options.selects(cell)));
        let reads_cell = format!("reads/{label}");
        if cells.is_empty() && !options.selects(&reads_cell) {
            continue;
        }
        let keys = Keys::uniform(size as u64, (2 * size).max(1 << 18), 1);
        let (ours, words) = (filled::<Ours<u64>>(size), filled::<Words>(size));
        if options.selects(&reads_cell) {
            let outcome = yardsticks(size, &ours, &words, &keys, options);
            report_yardsticks(&mut reads, &reads_cell, size == SIZES[2].1, &outcome);
        }
        if cells.is_empty() {
            continue;
        }
        let (papaya, dashmap) = (filled::<Papaya<u64>>(size), filled::<Dashmap<u64>>(size));
        let (scc_map, scc_index) = (filled::<SccMap<u64>>(size), filled::<SccIndex<u64>>(size));
        let sharded = filled::<ShardedDashmap<u64>>(size);
        for (cell, percent) in cells {
            let stream = with_writes(&keys, percent);
            let mut race = Race::new(THREADS, options);
            add_mixed(&mut race, &ours, &stream);
            add_mixed(&mut race, &words, &stream);
            add_mixed(&mut race, &papaya, &stream);
            add_mixed(&mut race, &dashmap, &stream);
            add_mixed(&mut race, &sharded, &stream);
            add_mixed(&mut race, &scc_map, &stream);
            add_mixed(&mut race, &scc_index, &stream);
            let outcome = race.run();
            let best = outcome.best(PEERS);
            let [of_ours, of_words] = ["HashMap", "WordMap"].map(|name| outcome.ratio(name, best));
            ratios[0].push(of_ours.median);
            ratios[1].push(of_words.median);
            grid.row([
                &cell,
                best,
                &table::rate(outcome.rate(best)),
                &of_ours.to_string(),
                &of_words.to_string(),
            ]);
        }
    }
    if !grid.is_empty() {
        let judged = |figure: f64, target| {
            format!("{figure:.2} {}", Target::AtLeast(target).verdict(figure))
        };
        let [means, lowest] = [
            ratios
                .each_ref()
                .map(|cells| geometric_mean(cells.iter().copied())),
            ratios
                .each_ref()
                .map(|cells| cells.iter().copied().fold(f64::INFINITY, f64::min)),
        ];
        grid.gap();
        grid.row([
            "geometric mean",
            "",
            "",
            &judged(means[0], 1.25),
            &judged(means[1], 2.5),
        ]);
        grid.row([
            "lowest cell",
            "",
            "",
            &judged(lowest[0], 0.75),
            &judged(lowest[1], 1.5),
        ]);
        grid.print();
    }
    if !reads.is_empty() {
        reads.print();
    }
}
