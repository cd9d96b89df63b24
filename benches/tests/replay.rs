//! A wrong cache fails a replay, and a right one passes it however its connections interleave.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use nearside_bench::replay::{
    self, Answer, Budget, Comparison, Entrant, Error, POLICIES, Script, Settings, Subject, caches,
};
use nearside_bench::trace::{Action, Event, Trace};

const SETTINGS: Settings = Settings {
    threads: 2,
    connections: 5,
    budget: Budget {
        entries: 1000,
        negative: 250,
    },
    memory: 1 << 31,
    rounds: 2,
    turn: Duration::from_millis(1),
};

fn read(text: &str) -> Trace {
    Trace::read("t", text.as_bytes(), None).unwrap()
}

fn laps(text: &str, lineup: &[Entrant], settings: Settings) -> Result<Comparison, Error> {
    replay::compare(&Script::new(&read(text)), lineup, &settings, &|_, _| ())
}

fn once(text: &str, lineup: &[Entrant]) -> Result<Comparison, Error> {
    let trace = read(text);
    replay::compare_once(&Script::new(&trace), lineup, SETTINGS.budget, 1, &|_, _| ())
}

/// The hit ratio of each of `POLICIES`, at each size.
fn curve(text: &str, sizes: &[usize]) -> Vec<[f64; POLICIES.len()]> {
    let trace = read(text);
    let curve = replay::hit_ratios(&Script::new(&trace), sizes, 2, 1 << 30, &|_, _| ());
    curve.unwrap().iter().map(|point| point.ratios).collect()
}

const NO_FAULT: u8 = 0;
const IGNORES_INVALIDATIONS: u8 = 1;
const CONFUSES_NEIGHBOURS: u8 = 2;
const TRUNCATES_ROWS: u8 = 3;
const CONFUSES_CONNECTIONS: u8 = 4;
const KEEPS_THE_FIRST_ROW: u8 = 5;

/// A map behind a lock, with one fault planted in it.
struct Planted<const FAULT: u8>(Mutex<HashMap<u64, Option<Vec<u8>>>>);

impl<const FAULT: u8> Planted<FAULT> {
    fn slot(key: u64) -> u64 {
        match FAULT {
            CONFUSES_NEIGHBOURS => key / 2,
            CONFUSES_CONNECTIONS => key % (1 << 32),
            _ => key,
        }
    }
}

impl<const FAULT: u8> Subject for Planted<FAULT> {
    const NAME: &'static str = "planted";
    type Local = ();

    fn new(_: Budget) -> Self {
        Self(Mutex::default())
    }

    fn get(&self, (): &mut (), key: u64) -> Option<Answer> {
        self.0
            .lock()
            .unwrap()
            .get(&Self::slot(key))
            .map(|row| Answer::of(row.as_deref()))
    }

    fn insert(&self, (): &mut (), key: u64, row: Option<&[u8]>) {
        let lost = usize::from(FAULT == TRUNCATES_ROWS);
        let row = row.map(|row| row[..row.len() - lost].to_vec());
        let mut rows = self.0.lock().unwrap();
        if FAULT != KEEPS_THE_FIRST_ROW || !rows.contains_key(&Self::slot(key)) {
            rows.insert(Self::slot(key), row);
        }
    }

    fn invalidate(&self, (): &mut (), key: u64) {
        if FAULT != IGNORES_INVALIDATIONS {
            self.0.lock().unwrap().remove(&Self::slot(key));
        }
    }
}

/// The error that `FAULT` causes in one pass of a trace. Laps fail too, and pass without it.
fn failure<const FAULT: u8>(text: &str) -> String {
    laps(text, &[Entrant::of::<Planted<NO_FAULT>>()], SETTINGS).unwrap();
    let planted = [Entrant::of::<Planted<FAULT>>()];
    laps(text, &planted, SETTINGS).unwrap_err();
    once(text, &planted).unwrap_err().to_string()
}

#[test]
fn a_stale_row_fails_even_at_the_same_size() {
    assert_eq!(
        failure::<IGNORES_INVALIDATIONS>("G 70 20\nI 70\nG 70 20\n"),
        "t: wrong answer from planted at event 3 (key 70): \
         it gave a row of 20 bytes that is stale or belongs to another key"
    );
}

#[test]
fn a_stale_absence_and_a_deleted_row_fail() {
    let created = failure::<IGNORES_INVALIDATIONS>("N 7\nI 7\nG 7 20\n");
    assert!(
        created.ends_with("\"no such row\" instead of a row of 20 bytes"),
        "{created}"
    );
    let deleted = failure::<IGNORES_INVALIDATIONS>("G 7 20\nI 7\nN 7\n");
    assert!(
        deleted.ends_with("a row of 20 bytes instead of \"no such row\""),
        "{deleted}"
    );
}

#[test]
fn another_keys_row_fails_even_in_a_trace_without_sizes() {
    assert!(failure::<CONFUSES_NEIGHBOURS>("10\n11\n").contains("event 2 (key 11)"));
}

#[test]
fn a_lost_write_fails() {
    let lost = failure::<KEEPS_THE_FIRST_ROW>("get 7\nset 7\nget 7\n");
    assert!(
        lost.contains("event 3 (key 7)") && lost.contains("stale"),
        "{lost}"
    );
}

#[test]
fn a_write_fills_the_cache_and_is_no_lookup() {
    let text = "set 1\nget 1\nset 1\nget 1\ndelete 1\nget 1\nset 2\nget 3\n";
    assert_eq!(curve(text, &[10]), [[0.5; 5]]);
    assert_eq!(Script::new(&read(text)).keys(), 2);
    // Writing a key that is cached evicts no other.
    let [.., lru, optimum] = curve("get 1\nget 2\nset 2\nget 1\n", &[2])[0];
    assert_eq!([lru, optimum], [1.0 / 3.0; 2]);
    laps(&random_table(1, 50, 500), &caches::lineup(), SETTINGS).unwrap();
}

#[test]
fn a_damaged_row_fails() {
    assert!(failure::<TRUNCATES_ROWS>("G 1 20\nG 1 20\n").contains("19 bytes instead of"));
}

#[test]
fn a_fault_that_needs_several_connections_fails() {
    let text = format!("I 1\n{}", "G 1 20\n".repeat(500));
    let planted = [Entrant::of::<Planted<CONFUSES_CONNECTIONS>>()];
    once(&text, &planted).unwrap();
    let error = laps(&text, &planted, SETTINGS).unwrap_err();
    assert!(error.to_string().contains("(key 1)"));
}

/// Rows, absences and invalidations of `keys` keys.
fn random_catalog(seed: u64, keys: u32, events: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut sizes: Vec<u32> = (0..keys).collect();
    let mut text = format!("G {keys} 8\n");
    for _ in 0..events {
        let key = rng.usize(..sizes.len());
        text += &if key < sizes.len() / 2 && rng.bool() {
            sizes[key] = rng.u32(..4);
            format!("I {key}\n")
        } else if sizes[key].is_multiple_of(4) {
            format!("N {key}\n")
        } else {
            format!("G {key} {}\n", sizes[key])
        };
    }
    text
}

/// Lookups, writes and deletes of `keys` keys.
fn random_table(seed: u64, keys: u32, events: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let row = |_| {
        let operation = ["get", "get", "get", "set", "delete"][rng.usize(..5)];
        format!("{operation} {}\n", rng.u32(..keys))
    };
    (0..events).map(row).collect()
}

#[test]
fn every_cache_passes_under_invalidations_and_eviction() {
    let budget = Budget {
        entries: 64,
        negative: 16,
    };
    let mut lineup = Vec::from(caches::lineup());
    lineup.push(Entrant::of::<caches::PrivateLru>());
    let settings = Settings { budget, ..SETTINGS };
    let comparison = laps(&random_catalog(1, 200, 2000), &lineup, settings).unwrap();
    let names = comparison.caches.iter().map(|cache| cache.name);
    assert!(names.eq(["nearside", "private", "quick_cache", "moka", "private LRU"]));
    assert!(comparison.caches.iter().all(|cache| cache.rate > 0.0));
}

#[test]
fn hit_ratios_count_lookups_and_not_invalidations() {
    let text = "G 1 9\nG 1 9\nN 2\nN 2\nN 2\nI 3\n";
    let ratios = |all: Comparison| Vec::from_iter(all.caches.iter().map(|it| it.hit_ratio));
    let lineup = caches::lineup();
    assert_eq!(ratios(once(text, &lineup).unwrap()), [0.6; 4]);
    assert_eq!(ratios(laps(text, &lineup, SETTINGS).unwrap()), [1.0; 4]);
    assert_eq!(curve(text, &[10]), [[0.6; 5]]);
}

#[test]
fn a_loop_defeats_lru_and_not_the_optimum() {
    let text = String::from_iter((0..40).map(|step| format!("{}\n", step % 4)));
    let ends = curve(&text, &[3, 4])
        .into_iter()
        .map(|[.., lru, best]| [lru, best]);
    assert_eq!(Vec::from_iter(ends), [[0.0, 27.0 / 40.0], [0.9, 0.9]]);
}

/// The most hits that any sequence of choices gives. `held` has a bit for each key.
fn most_hits(events: &[Event], held: u32, size: u32) -> usize {
    let Some((event, rest)) = events.split_first() else {
        return 0;
    };
    let key = 1 << event.key;
    if event.action == Action::Invalidate {
        return most_hits(rest, held & !key, size);
    } else if held & key != 0 {
        return usize::from(event.action.is_lookup()) + most_hits(rest, held, size);
    } else if held.count_ones() < size {
        return most_hits(rest, held | key, size);
    }
    let victims = (0..32)
        .map(|bit| 1 << bit)
        .filter(|it| (held | key) & it != 0);
    let hits = victims.map(|victim| most_hits(rest, (held | key) & !victim, size));
    hits.max().unwrap()
}

#[test]
fn the_optimum_is_the_best_of_all_choices() {
    let texts = (0..30).flat_map(|seed| [random_catalog(seed, 5, 16), random_table(seed, 5, 16)]);
    for text in texts {
        let trace = read(&text);
        for (size, [.., optimum]) in (1..).zip(curve(&text, &[1, 2, 3])) {
            let best = most_hits(&trace.events, 0, size) as f64;
            assert_eq!(optimum, best / trace.keys().count() as f64, "{text}");
        }
    }
}

#[test]
fn hit_ratios_depend_only_on_which_keys_are_equal() {
    let mut rng = fastrand::Rng::with_seed(1);
    let keys = Vec::from_iter((0..3000).map(|_| rng.u32(..30) * rng.u32(..30)));
    let written = |line: fn(&u32) -> String| String::from_iter(keys.iter().map(line));
    let numbers = curve(&written(|key| format!("{key}\n")), &[20, 100]);
    assert_eq!(
        numbers,
        curve(&written(|key| format!("/page/{key}\n")), &[20, 100])
    );
    for [others @ .., optimum] in numbers {
        assert!(others.iter().all(|&ratio| 0.0 < ratio && ratio < optimum));
    }
}

#[test]
fn sizes_and_budgets_follow_the_trace() {
    let keys = |count| read(&String::from_iter((0..count).map(|key| format!("{key}\n"))));
    let sizes = |count, memory| replay::default_sizes(&Script::new(&keys(count)), memory);
    assert_eq!(sizes(1, 1 << 30), [1]);
    assert_eq!(sizes(10, 1 << 30), [1, 2, 5, 10]);
    assert_eq!(
        sizes(1001, 1 << 30),
        [10, 20, 50, 100, 200, 500, 1000, 2000]
    );
    assert_eq!(sizes(1001, 100_000).last(), Some(&200));

    let negative = |text, entries| Script::new(&read(text)).budget(entries).negative;
    assert_eq!(negative("G 1 8\n", 100), 0);
    assert_eq!(negative("N 1\n", 100), 100);
    assert_eq!(negative("G 1 8\nG 2 8\nG 3 8\nN 4\nN 4\n", 100), 25);
    assert_eq!(negative("G 1 8\nN 2\n", 1), 0);
}

#[test]
fn caches_that_could_exhaust_memory_do_not_run() {
    let rows = |count| String::from_iter((0..count).map(|key| format!("G {key} 1048576\n")));
    let refused = laps(&rows(5000), &caches::lineup(), SETTINGS).unwrap_err();
    assert!(refused.to_string().ends_with("lower --sizes"), "{refused}");

    let trace = read(&rows(5000));
    let refused = replay::hit_ratios(&Script::new(&trace), &[5000], 1, 100_000, &|_, _| ());
    assert!(matches!(refused, Err(Error::TooLarge { .. })));

    let settings = Settings {
        connections: 3000,
        ..SETTINGS
    };
    let comparison = laps(&rows(1), &caches::lineup(), settings).unwrap();
    assert!(matches!(comparison.left_out[..], [("private", _)]));
}
