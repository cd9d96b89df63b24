//! Lookups a second.

use std::hint::black_box;

use foldhash::fast::RandomState;
use nearside_bench::keys::Keys;
use nearside_bench::rounds::{Options, Outcome, Race, Ratio, Target};
use nearside_bench::subjects::caches::{Nearside, Quick, Subject, moka, nearside, quick};
use nearside_bench::table::{self, Table};
use nearside_numa::Homes;

const UNIVERSE: usize = 100_000;
const BATCH: usize = 64;

fn zipf() -> Keys {
    Keys::zipf(UNIVERSE as u64, 0.99, 1 << 21, 1)
}

/// quick_cache with its default shards and with more, which it says contend less.
fn quick_caches(entries: usize) -> [(String, Quick); 3] {
    [None, Some(64), Some(256)].map(|shards| {
        let name = shards.map_or(String::new(), |shards| format!(", {shards} shards"));
        (format!("quick_cache{name}"), quick(entries, shards))
    })
}

fn enter<'a>(
    race: &mut Race<'a>,
    name: &str,
    keys: &'a Keys,
    look_up: impl Fn(u64) -> u64 + Copy + Sync + 'a,
) {
    race.add_batched(name, move |thread| {
        let mut keys = keys.cursor(thread);
        move || {
            let batch = keys.next_batch(BATCH);
            black_box(batch.iter().fold(0, |sum, &key| sum ^ look_up(key)));
            batch.len() as u64
        }
    });
}

/// Prints every contender, and judges nearside against the best of `peers`.
fn report(outcome: &Outcome, peers: &[(String, Quick)], target: Target) {
    let best = outcome.best(peers.iter().map(|(name, _)| name.as_str()));
    let mut report = Table::new(["cache", "lookups/s", "nearside against it", "target"]);
    for name in outcome.names() {
        let ratio = outcome.ratio("nearside", name);
        let only_if = |is_shown, cell| if is_shown { cell } else { String::new() };
        report.row([
            name.to_owned(),
            table::rate(outcome.rate(name)),
            only_if(name != "nearside", ratio.to_string()),
            only_if(name == best, target.verdict(ratio.median)),
        ]);
    }
    report.print();
}

pub fn hits(options: &Options) {
    // With room to spare, no shard of a peer overflows.
    let (keys, room) = (zipf(), 2 * UNIVERSE);
    let (ours, quicks, moka) = (&nearside(room), &quick_caches(room), &moka(room));
    let replicated = Nearside::builder().max_entries(room * Homes::default().nodes().len());
    let replicated = &replicated.replicated().build().expect("it has a budget");
    let quick_subjects = quicks.iter().map(|(_, cache)| cache as &dyn Subject);
    for cache in quick_subjects.chain([ours as &dyn Subject, replicated, moka]) {
        for key in 0..UNIVERSE as u64 {
            cache.insert(key);
            cache.get(key);
        }
    }
    fn hit(cache: &impl Subject) -> impl Fn(u64) -> u64 + Copy {
        |key| cache.get(key).expect("every key is cached")
    }
    // The yardstick: the same two dependent reads of memory, and no synchronisation.
    let boxed = (0..UNIVERSE as u64).map(|key| (key, Box::new([key; 5])));
    let boxed = &hashbrown::HashMap::<_, _, RandomState>::from_iter(boxed);
    let mut race = Race::new(2, options);
    enter(&mut race, "nearside", &keys, hit(ours));
    enter(&mut race, "nearside, replicated", &keys, hit(replicated));
    for (name, cache) in quicks {
        enter(&mut race, name, &keys, hit(cache));
    }
    enter(&mut race, "moka", &keys, hit(moka));
    enter(&mut race, "read-only hashbrown of boxes", &keys, |key| {
        boxed[&key][0]
    });
    report(&race.run(), quicks, Target::AtLeast(3.0));
}

pub fn loads(options: &Options) {
    let (keys, room) = (zipf(), UNIVERSE / 10);
    let (ours, quicks, moka) = (&nearside(room), &quick_caches(room), &moka(room));
    let (our_plain, quick_plain) = (&nearside(room), &quick(room, Some(64)));
    let mut race = Race::new(2, options);
    enter(&mut race, "nearside", &keys, |key| ours.load(key));
    for (name, cache) in quicks {
        enter(&mut race, name, &keys, |key| cache.load(key));
    }
    enter(&mut race, "moka", &keys, |key| moka.load(key));
    // These two may load a key twice at once, and may store a stale answer.
    let name = "nearside, get then insert";
    enter(&mut race, name, &keys, |key| {
        our_plain.get_or_insert(key).into()
    });
    let name = "quick_cache, 64 shards, get then insert";
    enter(&mut race, name, &keys, |key| {
        quick_plain.get_or_insert(key).into()
    });
    report(&race.run(), quicks, Target::AtLeast(1.3));
}

pub fn evictions(options: &Options) {
    const SIZES: [usize; 3] = [10_000, 100_000, 1_000_000];
    fn enter<'a>(race: &mut Race<'a>, name: &str, entries: usize, cache: &'a impl Subject) {
        // Far enough that the ghosts and the table have reached their steady state.
        let filled = 4 * entries as u64;
        (0..filled).for_each(|key| _ = cache.load(key));
        race.add(&format!("{name} {entries}"), move |_| {
            let mut key = filled;
            move || {
                black_box(cache.load(key));
                key += 1;
            }
        });
    }
    let caches = SIZES.map(|entries| (entries, nearside(entries), quick(entries, None)));
    let mut race = Race::new(1, options);
    for (entries, ours, theirs) in &caches {
        enter(&mut race, "nearside", *entries, ours);
        enter(&mut race, "quick_cache", *entries, theirs);
    }
    let outcome = race.run();

    let sizes = SIZES.map(|entries| format!("{} entries", table::count(entries)));
    let mut report = Table::new(
        ["cache".into()]
            .into_iter()
            .chain(sizes)
            .chain(["growth".into()]),
    );
    let [ours, theirs]: [Ratio; 2] = ["nearside", "quick_cache"].map(|name| {
        let names = SIZES.map(|entries| format!("{name} {entries}"));
        let costs = names
            .iter()
            .map(|it| format!("{:.0} ns", 1e9 / outcome.rate(it)));
        let growth = outcome.ratio(&names[0], &names[2]);
        report.row(
            [name.to_owned()]
                .into_iter()
                .chain(costs)
                .chain([growth.to_string()]),
        );
        growth
    });
    report.print();
    let relative = ours.median / theirs.median;
    let verdict = Target::AtMost(1.0).verdict(relative);
    println!("growth against quick_cache's: {relative:.2} ({verdict})");
}
