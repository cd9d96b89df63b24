//! The keys and the writes that a thread makes up.

use nearside_bench::sweep::{Popularity, Traffic};

const DRAWS: usize = 100_000;

fn draws(popularity: Popularity, writes: f64, keys: u64, batch: usize) -> Vec<(u64, bool)> {
    let mut drawn = Vec::new();
    let mut run = Traffic { popularity, writes }.drive(keys, 7, |key, is_write| {
        drawn.push((key, is_write));
        0
    });
    (0..DRAWS / batch).for_each(|_| run(batch as u64));
    drop(run);
    drawn
}

fn share(drawn: &[(u64, bool)], is: impl Fn(u64, bool) -> bool) -> f64 {
    drawn.iter().filter(|it| is(it.0, it.1)).count() as f64 / DRAWS as f64
}

#[test]
fn uniform_keys_are_even_whatever_the_batches_and_writes_take_their_share() {
    let drawn = draws(Popularity::Uniform, 0.1, 10, 1000);
    assert_eq!(drawn, draws(Popularity::Uniform, 0.1, 10, 1));
    for wanted in 0..10 {
        assert!((share(&drawn, |key, _| key == wanted) - 0.1).abs() < 0.005);
        assert!((share(&drawn, |key, write| key == wanted && write) - 0.01).abs() < 0.002);
    }
    for writes in [0.0, 1.0] {
        let drawn = draws(Popularity::OneKey, writes, 10, 1000);
        assert_eq!(share(&drawn, |key, write| key != 0 || write), writes);
    }
}

#[test]
fn skewed_keys_follow_zipfs_law() {
    const KEYS: u64 = 1_000_000;
    let drawn = draws(Popularity::Skewed, 0.0, KEYS, 1000);
    let harmonic = |keys| (1..=keys).map(|rank| 1.0 / rank as f64).sum::<f64>();
    for hottest in [1, 10, 1_000, 100_000, KEYS] {
        let (found, zipf) = (share(&drawn, |key, _| key < hottest), harmonic(hottest));
        assert!((found - zipf / harmonic(KEYS)).abs() < 0.07, "{hottest}");
    }
    assert!(drawn.iter().all(|&(key, _)| key < KEYS));
}
