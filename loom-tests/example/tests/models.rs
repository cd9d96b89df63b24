#![cfg(loom)]

use std::sync::Arc;

use price_list::PriceList;

// Executions repeat only if freed addresses are not reused at random.
#[global_allocator]
static ALLOCATOR: nearside::rcu::Quarantine = nearside::rcu::Quarantine;

const ITEM: u32 = 7;

/// Runs `a` beside `b` in every way that takes up to two preemptions, and checks the final price.
fn check(a: fn(&PriceList), b: fn(&PriceList), expected: u64) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.max_branches = 20_000;
    // Loom can miss a race from one start that it finds from the other.
    for (ours, theirs) in [(a, b), (b, a)] {
        builder.check(move || {
            let list = Arc::new(PriceList::new([(ITEM, 100)].into()));
            let shared = list.clone();
            let thread = loom::thread::spawn(move || theirs(&shared));
            ours(&list);
            thread.join().unwrap();
            assert_eq!(list.price(ITEM), Some(expected), "wrong price");
        });
    }
}

fn read(list: &PriceList) {
    assert!(matches!(list.price(ITEM), Some(100 | 120)));
}

#[test]
fn a_new_price_is_never_hidden_by_the_old() {
    check(read, |list| list.set_price(ITEM, 120), 120);
}

#[test]
#[should_panic = "wrong price"]
fn the_model_finds_the_stale_price() {
    check(read, |list| list.set_price_with_bug(ITEM, 120), 120);
}

#[test]
fn discounts_add_up() {
    check(|list| list.add_discount(1), |list| list.add_discount(2), 97);
}

#[test]
#[should_panic = "wrong price"]
fn the_model_finds_the_lost_discount() {
    let faulty = |list: &PriceList| list.add_discount_with_bug(1);
    check(faulty, |list| list.add_discount(2), 97);
}
