//! The harness counts, orders and compares correctly.

use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nearside_bench::keys::Keys;
use nearside_bench::rounds::{
    Batch, Latencies, Length, Outcome, Race, Ratio, available_threads, geometric_mean,
};
use nearside_bench::table;

fn race<'a>(threads: usize, rounds: usize, length: Length) -> Race<'a> {
    let mut race = Race::new(threads);
    race.rounds(rounds).length(length);
    race
}

#[test]
fn each_thread_keeps_its_state_and_makes_the_calls_asked_for() {
    let (made, calls) = (&AtomicU64::new(0), &[const { AtomicU64::new(0) }; 3]);
    let make = |thread: usize| {
        made.fetch_add(1, Relaxed);
        let not_send = Rc::new(thread);
        move || _ = calls[*not_send].fetch_add(1, Relaxed)
    };
    let mut race = race(3, 4, Length::Calls(10));
    let outcome = race.add("three", make).threads(1).add("one", make).run();
    assert_eq!(made.load(Relaxed), 4);
    assert_eq!(
        calls.each_ref().map(|calls| calls.load(Relaxed)),
        [100, 50, 50]
    );
    assert_eq!(outcome.rates("one").len(), 4, "the warm-up is not reported");
}

#[test]
fn turns_rotate_and_reverse() {
    let log = &Mutex::new(String::new());
    let mut race = race(1, 5, Length::Calls(1));
    for name in ["a", "b", "c"] {
        race.add(name, move |_| move || log.lock().unwrap().push_str(name));
    }
    race.run_with_progress(|_| log.lock().unwrap().push(' '));
    assert_eq!(*log.lock().unwrap(), "abc bca cab acb bac cba ");
}

#[test]
fn a_timed_turn_lasts_its_time_and_counts_only_reported_operations() {
    let began = Instant::now();
    let mut race = race(2, 1, Length::Time(Duration::from_millis(5)));
    let outcome = race
        .add_batched("busy", |_| || 3)
        .add_batched("idle", |_| || 0)
        .run();
    assert!(began.elapsed() >= Duration::from_millis(20));
    assert!(outcome.rate("busy") > 0.0);
    assert_eq!(outcome.rate("idle"), 0.0);
}

#[test]
fn every_turn_gets_a_fresh_subject_that_all_threads_share() {
    struct Subject<'a>(AtomicU64, &'a Mutex<Vec<u64>>);
    impl Drop for Subject<'_> {
        fn drop(&mut self) {
            self.1.lock().unwrap().push(*self.0.get_mut());
        }
    }
    let totals = Mutex::new(Vec::new());
    let build = || Subject(AtomicU64::new(0), &totals);
    let work = |subject: &Subject, thread| subject.0.fetch_add(1u64 << thread, Relaxed);
    race(2, 2, Length::Calls(99))
        .add_fresh("fresh", build, work)
        .run();
    assert_eq!(*totals.lock().unwrap(), [3, 3, 3]);
}

#[test]
#[should_panic(expected = "thread 1 failed")]
fn a_panic_on_one_thread_ends_the_race() {
    let make = |thread| move || assert!(thread != 1, "thread 1 failed");
    race(3, 2, Length::Calls(1)).add("faulty", make).run();
}

#[test]
#[should_panic(expected = "no subject")]
fn a_panic_in_set_up_ends_the_race() {
    race(2, 2, Length::Calls(1))
        .add_fresh("faulty", || panic!("no subject"), |(), _| 1)
        .run();
}

#[test]
fn a_fresh_subject_is_built_with_the_whole_machine_in_view() {
    let cpus = available_threads();
    let check = |&seen: &usize, _| {
        assert_eq!(seen, cpus);
        1
    };
    race(1, 1, Length::Calls(1))
        .add_fresh("fresh", available_threads, check)
        .run();
}

#[test]
fn ratios_are_taken_round_by_round() {
    let outcome = Outcome::new(vec![
        ("ours".into(), vec![20.0, 300.0, 4.0]),
        ("slow".into(), vec![1.0, 1.0, 50.0]),
        ("fast".into(), vec![5.0, 100.0, 2.0]),
    ]);
    let expected = Ratio {
        median: 3.0,
        low: 2.5,
        high: 3.5,
    };
    assert_eq!(outcome.best(["slow", "fast"]), "fast");
    assert_eq!(outcome.ratio("ours", "fast"), expected);
    assert!((geometric_mean([2.0, 8.0]) - 4.0).abs() < 1e-12);
}

#[test]
fn zipf_keys_follow_their_law() {
    let mut counts = [0u32; 100];
    for &key in Keys::zipf(100, 1.0, 50_000, 1).as_slice() {
        counts[key as usize] += 1;
    }
    counts.sort_by(|a, b| b.cmp(a));
    let harmonic: f64 = (1..=100).map(|rank| 1.0 / f64::from(rank)).sum();
    for rank in [1, 2, 5] {
        let expected = 50_000.0 / harmonic / rank as f64;
        assert!(
            (f64::from(counts[rank - 1]) / expected - 1.0).abs() < 0.1,
            "rank {rank}"
        );
    }
}

#[test]
fn cursors_start_apart_and_wrap() {
    let keys: Keys = (0..5).collect();
    let mut cursor = keys.cursor(1);
    assert_eq!(cursor.next_batch(4), [3, 4]);
    assert_eq!([cursor.next_key(), cursor.next_key()], [0, 1]);
}

#[test]
fn figures_round_into_the_next_unit() {
    assert_eq!(table::rate(999_700.0), "1.00 M/s");
    assert_eq!(table::bytes((1 << 20) - 1), "1.0 MiB");
    assert_eq!(table::count(1_002_003), "1,002,003");
}

#[test]
fn a_race_that_is_stopped_keeps_only_whole_rounds() {
    let mut race = race(1, 10, Length::Calls(1));
    race.add("a", |_| || ()).add("b", |_| || ());
    // Two turns warm up, and the seventh is half of the third round.
    for (turns, rounds) in [(0, 0), (3, 0), (7, 2), (100, 10)] {
        let mut left = 0..turns;
        let outcome = race.run_while(|| left.next().is_some());
        assert_eq!(["a", "b"].map(|it| outcome.rates(it).len()), [rounds; 2]);
    }
}

#[test]
fn latency_is_that_of_one_operation_and_needs_enough_samples() {
    const PAUSE: Duration = Duration::from_micros(300);
    let latencies = Latencies::default();
    let pause = |count: u64| (0..count).for_each(|_| std::thread::sleep(PAUSE));
    let sleep = |_| Box::new(pause) as Batch;
    let mut race = race(2, 3, Length::Time(Duration::from_millis(5)));
    let outcome = race.add_sampled("sleep", &latencies, sleep).run();
    assert!(outcome.rate("sleep") <= 2.2 / PAUSE.as_secs_f64());
    assert!(latencies.quantile(0.5).unwrap() >= PAUSE.as_nanos() as u64);
    assert_eq!(latencies.quantile(0.99), None);
}

#[test]
fn an_operation_longer_than_a_turn_counts_in_part_and_untimed_threads_not_at_all() {
    const PAUSE: Duration = Duration::from_millis(20);
    let latencies = Latencies::default();
    let pause = |thread| if thread == 0 { PAUSE } else { Duration::ZERO };
    let sleep = |thread| Box::new(move |_| std::thread::sleep(pause(thread))) as Batch;
    let mut race = race(2, 2, Length::Time(Duration::from_millis(1)));
    race.timing(|thread| thread == 0);
    let rate = race
        .add_sampled("sleep", &latencies, sleep)
        .run()
        .rate("sleep");
    assert!(0.0 < rate && rate <= 1.0 / PAUSE.as_secs_f64(), "{rate}");
    assert!(latencies.quantile(0.0).unwrap() >= PAUSE.as_nanos() as u64 / 2);
}

#[test]
fn threads_that_sleep_at_the_gate_are_woken_by_an_arrival_or_a_panic() {
    for panics in [false, true] {
        let mut race = race(3, 1, Length::Calls(1));
        race.add("late", |thread| {
            if thread == 2 {
                std::thread::sleep(Duration::from_millis(50));
                assert!(!panics, "as planned");
            }
            || ()
        });
        let run = std::panic::AssertUnwindSafe(|| race.run());
        assert_eq!(std::panic::catch_unwind(run).is_err(), panics);
    }
}
