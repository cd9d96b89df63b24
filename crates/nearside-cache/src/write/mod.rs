//! Changing what the cache holds.
//!
//! Every change is made in a [`Section`]: a guard, and inside it one shard's lock. What would run
//! the user's code at length (the listener, destructors) waits for the [`Aftermath`].

mod admit;
mod attempt;
mod invalidate;
mod section;
mod upkeep;
mod watch;

pub(crate) use self::admit::{Newcomer, Origin};
use self::section::Section;
pub(crate) use self::watch::Watches;
use crate::entry::Kind;
use crate::shard::Core;
use crate::store::{Held, Shared};

/// Whether an insertion was kept. If it was not, the key's old entry is gone all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Admission {
    /// The entry is in the cache.
    Kept,
    /// The entry is larger than the part of the budget that pinned entries leave.
    TooLarge,
    /// Another thread has stalled while holding memory that the entry needs. As a rule it is
    /// inside a guard, so that removed entries cannot be freed and have used up the slack.
    Stalled,
}

impl Admission {
    /// Whether the entry is in the cache.
    pub fn is_kept(self) -> bool {
        self == Self::Kept
    }
}

/// Why a value left the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RemovalCause {
    /// Its room was needed.
    Evicted,
    /// Its time to live or its time to idle ran out.
    Expired,
    /// Its key was given another answer, whether or not that was kept.
    Replaced,
    /// It was invalidated.
    Invalidated,
}

pub(crate) type Listener<K, V> = Box<dyn Fn(&K, &V, RemovalCause) + Send + Sync>;

/// What is left to do once a writer holds no lock and no guard.
pub(crate) struct Aftermath<'c, K: Shared, V: Shared> {
    core: &'c Core<K, V>,
    /// For the listener, if there is one.
    removed: Vec<(Held<'c, K, V>, RemovalCause)>,
    slack_is_low: [bool; 2],
}

impl<'c, K: Shared, V: Shared> Aftermath<'c, K, V> {
    #[inline]
    pub(crate) fn new(core: &'c Core<K, V>) -> Self {
        Self {
            core,
            removed: Vec::new(),
            slack_is_low: [false; 2],
        }
    }

    #[inline(always)]
    pub(crate) fn conclude(self) {
        if !self.removed.is_empty() || self.slack_is_low != [false; 2] {
            self.follow_up();
        }
    }

    #[inline(never)]
    fn follow_up(self) {
        if let Some(listener) = &self.core.listener {
            for (entry, cause) in self.removed {
                if let Some(value) = entry.value() {
                    listener(&entry.key, value, cause);
                }
            }
        }
        for kind in Kind::BOTH {
            if self.slack_is_low[kind as usize] {
                self.core.budget(kind).slack.poll(|| self.core.store.trim());
                self.core.store.compact();
            }
        }
    }
}
