//! The process-wide guard, with fences and with the stand-in for `membarrier`.

use nearside_loom_tests::{Payload, both, model, settle_threads_first, three};
use nearside_rcu::raw::model::{bias_guards, start_biased};
use nearside_rcu::{Rcu, defer_drop, flush, pin};

fn each_way(preemptions: usize, body: fn()) {
    model(preemptions, body);
    model(preemptions, move || {
        bias_guards();
        start_biased();
        body();
    });
}

fn read(rcu: &Rcu<Payload>) {
    assert!(rcu.get(&pin()).get() <= 2);
}

#[test]
fn the_first_loan_races_a_store() {
    each_way(3, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        both(|| read(&rcu), || rcu.store(Payload::new(1)));
    });
}

#[test]
fn a_loan_relies_on_another_threads_first() {
    model(1, || {
        bias_guards();
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        three(|| read(&rcu), || read(&rcu), || rcu.store(Payload::new(1)));
    });
}

#[test]
fn the_store_or_the_guard_drops_the_value() {
    each_way(2, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        let witness = rcu.get(&pin()).witness();
        both(
            || (0..2).for_each(|_| read(&rcu)),
            || rcu.store(Payload::new(1)),
        );
        assert!(witness.is_dropped());
    });
}

#[test]
fn nested_guards_protect_until_the_last_closes() {
    each_way(2, || {
        let rcu = Rcu::new(Payload::new(0));
        let read = || {
            let (outer, inner) = (pin(), pin());
            let value = rcu.get(&inner);
            drop(outer);
            assert!(value.get() <= 1);
        };
        both(read, || rcu.store(Payload::new(1)));
    });
}

#[test]
fn a_period_relies_on_another_threads_fence() {
    model(1, || {
        bias_guards();
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        read(&rcu);
        three(
            || read(&rcu),
            || defer_drop(()),
            || rcu.store(Payload::new(1)),
        );
        flush().unwrap();
    });
}
