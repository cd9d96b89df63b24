//! Other traffic than the grid's: string keys, skew, absent keys, growth and churn.

use std::sync::Arc;
use std::time::Instant;

use nearside_bench::keys::Keys;
use nearside_bench::rounds::{Options, Outcome, Race, Ratio, Target, geometric_mean};
use nearside_bench::subjects::maps::{self, Dashmap, Map, Ours, PEERS, Words};
use nearside_bench::table::{self, Table};

use crate::THREADS;
use crate::grid::{BATCH, add_mixed, add_stream, with_writes};

const KEYS: u32 = 100_000;
const STREAM: usize = 1 << 20;
const GROWN_KEYS: u64 = 1_000_000;
const CHURN_RESIDENTS: u64 = 10_000;

/// Calls the generic function `$add` for `HashMap` and each peer.
macro_rules! for_each_map {
    ($add:ident::<$key:ty>($($argument:expr),*)) => {
        $add::<maps::Ours<$key>>($($argument),*);
        $add::<maps::Papaya<$key>>($($argument),*);
        $add::<maps::Dashmap<$key>>($($argument),*);
        $add::<maps::ShardedDashmap<$key>>($($argument),*);
        $add::<maps::SccMap<$key>>($($argument),*);
        $add::<maps::SccIndex<$key>>($($argument),*);
    };
}

fn add_strings<'a, M: Map<String> + 'a>(
    race: &mut Race<'a>,
    names: &'a [String],
    stream: &'a Keys,
) {
    let map = Arc::new(M::filled(names.iter().cloned()));
    add_stream(race, M::NAME, stream, move |key, is_write| {
        let name = &names[key as usize];
        if is_write {
            map.put(name.clone(), key);
            None
        } else {
            map.get(name)
        }
    });
}

fn add_numbers<'a, M: Map<u64> + 'a>(race: &mut Race<'a>, stream: &'a Keys) {
    add_mixed(race, &Arc::new(M::filled((0..KEYS).map(u64::from))), stream);
}

fn add_growth<'a, M: Map<u64> + 'a>(race: &mut Race<'a>) {
    race.add_fresh(
        M::NAME,
        || M::with_capacity(0),
        |map, thread| {
            (thread as u64..GROWN_KEYS)
                .step_by(THREADS)
                .for_each(|key| map.put(key, key));
            GROWN_KEYS / THREADS as u64
        },
    );
}

/// Each thread inserts a key that is new, and removes its oldest.
fn add_churn<'a, M: Map<u64> + 'a>(race: &mut Race<'a>) {
    let map = Arc::new(M::filled(
        (0..CHURN_RESIDENTS as usize).map(|key| key as u64),
    ));
    race.add_batched(M::NAME, move |thread| {
        let (map, mut oldest) = (map.clone(), thread as u64);
        move || {
            for _ in 0..BATCH / 2 {
                map.put(oldest + CHURN_RESIDENTS, oldest);
                map.remove(&oldest);
                oldest += THREADS as u64;
            }
            BATCH as u64
        }
    });
}

fn race(cell: &str, options: &Options) -> Outcome {
    let stream = match cell {
        "zipf" => with_writes(&Keys::zipf(KEYS.into(), 0.99, STREAM, 2), 10),
        "strings" => with_writes(&Keys::uniform(KEYS.into(), STREAM, 3), 10),
        _ => Keys::uniform(1 << 40, STREAM, 4)
            .as_slice()
            .iter()
            .map(|key| key + u64::from(KEYS))
            .collect(),
    };
    let names = Vec::from_iter((0..KEYS).map(|key| format!("public.table_{key:08}")));
    let mut race = Race::new(THREADS, options);
    match cell {
        "strings" => {
            for_each_map!(add_strings::<String>(&mut race, &names, &stream));
        }
        "growth" => {
            for_each_map!(add_growth::<u64>(&mut race));
            add_growth::<Words>(&mut race);
            race.rounds((options.rounds as usize).div_ceil(2));
        }
        "churn" => {
            for_each_map!(add_churn::<u64>(&mut race));
            add_churn::<Words>(&mut race);
        }
        _ => {
            for_each_map!(add_numbers::<u64>(&mut race, &stream));
            add_numbers::<Words>(&mut race, &stream);
        }
    }
    race.run()
}

/// In seconds, while one thread grows a map from empty to ten million keys.
fn slowest_insert<M: Map<u64>>() -> f64 {
    let map = M::with_capacity(0);
    let mut before = Instant::now();
    let time_insert = |key| {
        map.put(key, key);
        let began = std::mem::replace(&mut before, Instant::now());
        before - began
    };
    (0..10_000_000)
        .map(time_insert)
        .max()
        .unwrap()
        .as_secs_f64()
}

fn pauses(options: &Options) {
    let round = |_| {
        [
            slowest_insert::<Ours<u64>>(),
            slowest_insert::<Words>(),
            slowest_insert::<Dashmap<u64>>(),
        ]
    };
    let rounds = Vec::from_iter((0..options.rounds.div_ceil(3)).map(round));
    let mut report = Table::new(["slowest insert", "time", "of dashmap's", "target"]);
    for (index, name) in ["HashMap", "WordMap", "dashmap"].into_iter().enumerate() {
        let time = Ratio::of(rounds.iter().map(|round| round[index])).median;
        let share = Ratio::of(rounds.iter().map(|round| round[index] / round[2]));
        let verdict = if index < 2 {
            Target::AtMost(0.1).verdict(share.median)
        } else {
            String::new()
        };
        report.row([
            name,
            &format!("{:.2} ms", time * 1e3),
            &share.to_string(),
            &verdict,
        ]);
    }
    report.print();
}

pub fn run(options: &Options) {
    let mut report = Table::new([
        "cell",
        "best peer",
        "its rate",
        "HashMap",
        "target",
        "WordMap",
    ])
    .left_aligned(2);
    let mut ratios = Vec::new();
    for cell in ["strings", "zipf", "absent", "growth", "churn"] {
        if options.selects(&format!("workload/{cell}")) {
            let outcome = race(cell, options);
            let best = outcome.best(PEERS);
            let ratio = outcome.ratio("HashMap", best);
            let words = outcome.names().find(|&name| name == "WordMap");
            ratios.push(ratio.median);
            report.row([
                format!("workload/{cell}"),
                best.to_owned(),
                table::rate(outcome.rate(best)),
                ratio.to_string(),
                Target::AtLeast(0.9).verdict(ratio.median),
                words.map_or(String::new(), |words| {
                    outcome.ratio(words, best).to_string()
                }),
            ]);
        }
    }
    if !report.is_empty() {
        let mean = geometric_mean(ratios);
        report.gap();
        report.row([
            "geometric mean",
            "",
            "",
            &format!("{mean:.2}"),
            &Target::AtLeast(1.2).verdict(mean),
            "",
        ]);
        report.print();
    }
    if options.selects("pause") {
        pauses(options);
    }
}
