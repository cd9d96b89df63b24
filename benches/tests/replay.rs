//! A wrong cache fails a replay, and a right one passes it however its connections interleave.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use nearside_bench::replay::{
    Answer, Budget, Comparison, Entrant, Error, Settings, Subject, caches, compare,
};
use nearside_bench::trace::Trace;

const SETTINGS: Settings = Settings {
    threads: 2,
    connections: 5,
    entries: 1000,
    rounds: 2,
    turn: Duration::from_millis(1),
};

fn replay(text: &str, lineup: &[Entrant], settings: Settings) -> Result<Comparison, Error> {
    let trace = Trace::read("t", text.as_bytes(), None).unwrap();
    compare(&trace, lineup, &settings, &|_, _| ())
}

const NO_FAULT: u8 = 0;
const IGNORES_INVALIDATIONS: u8 = 1;
const CONFUSES_NEIGHBOURS: u8 = 2;
const TRUNCATES_ROWS: u8 = 3;
const CONFUSES_CONNECTIONS: u8 = 4;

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

    fn get(&self, (): &(), key: u64) -> Option<Answer> {
        self.0
            .lock()
            .unwrap()
            .get(&Self::slot(key))
            .map(|row| Answer::of(row.as_deref()))
    }

    fn insert(&self, (): &mut (), key: u64, row: Option<&[u8]>) {
        let lost = usize::from(FAULT == TRUNCATES_ROWS);
        let row = row.map(|row| row[..row.len() - lost].to_vec());
        self.0.lock().unwrap().insert(Self::slot(key), row);
    }

    fn invalidate(&self, (): &mut (), key: u64) {
        if FAULT != IGNORES_INVALIDATIONS {
            self.0.lock().unwrap().remove(&Self::slot(key));
        }
    }
}

/// The error that `FAULT` causes on a trace that passes without it.
fn failure<const FAULT: u8>(text: &str) -> String {
    replay(text, &[Entrant::of::<Planted<NO_FAULT>>()], SETTINGS).unwrap();
    replay(text, &[Entrant::of::<Planted<FAULT>>()], SETTINGS)
        .unwrap_err()
        .to_string()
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
fn a_damaged_row_fails() {
    assert!(failure::<TRUNCATES_ROWS>("G 1 20\nG 1 20\n").contains("19 bytes instead of"));
}

#[test]
fn a_fault_that_needs_several_connections_fails() {
    let text = format!("I 1\n{}", "G 1 20\n".repeat(500));
    assert!(failure::<CONFUSES_CONNECTIONS>(&text).contains("(key 1)"));
}

#[test]
fn every_cache_passes_under_invalidations_and_eviction() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sizes: Vec<u32> = (0..200).collect();
    let mut text = String::new();
    for _ in 0..2000 {
        let key = rng.usize(..sizes.len());
        text += &if key < 100 && rng.bool() {
            sizes[key] = rng.u32(..4);
            format!("I {key}\n")
        } else if sizes[key].is_multiple_of(4) {
            format!("N {key}\n")
        } else {
            format!("G {key} {}\n", sizes[key])
        };
    }
    let settings = Settings {
        entries: 64,
        ..SETTINGS
    };
    let comparison = replay(&text, &caches::lineup(), settings).unwrap();
    assert_eq!(
        comparison.budget,
        Budget {
            entries: 64,
            negative: 16
        }
    );
    let [ours, private, ..] = comparison.caches[..] else {
        panic!("{comparison:?}");
    };
    assert!(
        0.0 < ours.cold_hits && ours.cold_hits < private.cold_hits,
        "{comparison:?}"
    );
}

#[test]
fn hit_ratios_count_lookups_and_not_invalidations() {
    let text = "G 1 9\nG 1 9\nN 2\nN 2\nN 2\nI 3\n";
    let comparison = replay(text, &caches::lineup(), SETTINGS).unwrap();
    assert_eq!(
        (comparison.events, comparison.keys, comparison.caches.len()),
        (6, 3, 4)
    );
    for cache in comparison.caches {
        assert_eq!(
            (cache.cold_hits, cache.warm_hits),
            (0.6, 1.0),
            "{}",
            cache.name
        );
    }
}

#[test]
fn caches_that_could_exhaust_memory_do_not_run() {
    let rows = |count| String::from_iter((0..count).map(|key| format!("G {key} 1048576\n")));
    let settings = Settings {
        entries: 5000,
        ..SETTINGS
    };
    let refused = replay(&rows(5000), &caches::lineup(), settings).unwrap_err();
    assert!(
        refused.to_string().ends_with("lower --entries"),
        "{refused}"
    );

    let settings = Settings {
        connections: 3000,
        ..SETTINGS
    };
    let comparison = replay(&rows(1), &caches::lineup(), settings).unwrap();
    assert_eq!(comparison.left_out, ["private"]);
}
