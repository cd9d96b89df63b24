//! The cache's account of garbage: a charge is lifted only after what it is for has been freed,
//! unless another thread has that in hand.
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

/// Two writers evict and poll, each after `prepare`. The race fails if both trim at once.
fn race_writers(slack: &Slack, prepare: fn()) -> [Witness; 2] {
    let turn = Plain::default();
    let write = || {
        prepare();
        let entry = evict(slack);
        slack.poll(|| turn.write());
        entry
    };
    both(write, write).into()
}

#[test]
fn writers_take_turns_at_freeing() {
    model(1, || {
        let slack = Slack::new(SIZE, 1);
        // A ring holds two objects. So the entry fills it, and is shelved before it is reported.
        let entries = race_writers(&slack, || defer_drop(()));
        assert!(slack.is_exceeded() || entries.iter().all(Witness::is_dropped));
    });
}

/// Here the marker fills the ring, so a writer has its reported entry in hand for a moment.
#[test]
fn a_batch_that_was_in_hand_goes_with_the_next_poll() {
    model(2, || {
        let slack = Slack::new(SIZE, 1);
        let entries = race_writers(&slack, || ());
        evict(&slack);
        slack.poll(|| ());
        assert!(!slack.is_exceeded() && entries.iter().all(Witness::is_dropped));
    });
}
