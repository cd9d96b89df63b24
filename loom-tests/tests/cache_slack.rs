//! The cache's account of garbage: a charge is lifted only after what it is for has been freed.
//!
//! The account is private, so these models compile its source on its own.

#![cfg(loom)]

#[allow(dead_code, reason = "the models use a part")]
#[path = "../../crates/nearside-cache/src/slack.rs"]
mod slack;

use nearside_loom_tests::{Payload, Plain, Witness, both, model};
use nearside_rcu::{Reclaimer, defer_drop, flush, reclaim};
use slack::{Slack, Tab};

const SIZE: u64 = 8;

/// Retires an entry that takes more than the whole slack.
fn evict(slack: &Slack) -> Witness {
    let (entry, mut tab) = (Payload::new(0), Tab::default());
    let witness = entry.witness();
    slack.charge(&mut tab, 2 * SIZE);
    defer_drop(entry);
    slack.settle(&mut tab);
    witness
}

#[test]
fn a_charge_outlasts_its_entry() {
    let ways: [fn(&Slack); 2] = [|it| it.poll(|| ()), |it| it.flush_with(flush).unwrap()];
    for free in ways {
        model(2, move || {
            let slack = Slack::new(SIZE, 1);
            let (entry, ()) = both(|| evict(&slack), || free(&slack));
            assert!(slack.is_exceeded() || entry.is_dropped());
        });
    }
}

#[test]
fn trimming_follows_a_drop_on_another_thread() {
    model(2, || {
        let slack = Slack::new(SIZE, 1);
        let no_pass = Reclaimer::new();
        let entry = evict(&slack);
        slack.poll(|| panic!("nothing has been freed"));
        drop(no_pass);
        both(reclaim, || slack.poll(|| assert!(entry.is_dropped())));
    });
}

#[test]
fn writers_take_turns_at_freeing() {
    model(1, || {
        let (slack, turn) = (Slack::new(SIZE, 1), Plain::default());
        let write = || {
            let entry = evict(&slack);
            slack.poll(|| turn.write());
            entry
        };
        let (a, b) = both(write, write);
        assert!(slack.is_exceeded() || (a.is_dropped() && b.is_dropped()));
    });
}
