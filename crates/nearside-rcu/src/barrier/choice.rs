//! A yes or no that is settled once, without a lock.
//!
//! Model: `whoever_finds_a_choice_made_follows_its_preparation`.

use nearside_sync::atomic::Ordering::{Acquire, Release};

use super::AtomicU8;

pub(super) const OPEN: u8 = 2;

/// `OPEN`, or a `bool`.
pub(super) struct Choice(pub(super) AtomicU8);

impl Choice {
    /// The choice, which `make` proposes if it is still open. Of threads that race, one wins.
    #[inline]
    pub(super) fn get_or_make(&self, make: impl FnOnce() -> bool) -> bool {
        // ORDERING: Acquire pairs with the Release below.
        let mut choice = self.0.load(Acquire);
        if choice == OPEN {
            let mine = make().into();
            // ORDERING: Release publishes what `make` did to the Acquire above and to a loser's.
            let made = self.0.compare_exchange(OPEN, mine, Release, Acquire);
            choice = made.err().unwrap_or(mine);
        }
        choice != 0
    }
}
