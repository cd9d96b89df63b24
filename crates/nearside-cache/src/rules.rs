//! The settings that decide an entry's weight, life and standing.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use crate::entry::{Kind, NEVER, Terms, Weight};
use crate::expiry::{Alarms, Expiry};

pub(crate) type OfEntry<K, V, R> = Box<dyn Fn(&K, &V) -> R + Send + Sync>;
pub(crate) type OfKey<K, R> = Box<dyn Fn(&K) -> R + Send + Sync>;

/// What the caller of an insertion asks for, beyond the settings.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Wishes {
    pub(crate) time_to_live: Option<Duration>,
    pub(crate) pinned: bool,
}

pub(crate) struct Rules<K, V> {
    /// For each kind that has a byte budget, what the cache itself takes for an entry.
    pub(crate) overhead: [Option<usize>; 2],
    /// How many times each entry is charged: once for each replica.
    pub(crate) copies: u64,
    pub(crate) time_to_live: [Option<Duration>; 2],
    pub(crate) weigher: Option<OfEntry<K, V, usize>>,
    pub(crate) negative_weigher: Option<OfKey<K, usize>>,
    pub(crate) time_to_live_of: Option<OfEntry<K, V, Option<Duration>>>,
    pub(crate) pin_if: Option<OfEntry<K, V, bool>>,
}

impl<K, V> Default for Rules<K, V> {
    fn default() -> Self {
        Self {
            overhead: [None; 2],
            copies: 1,
            time_to_live: [None; 2],
            weigher: None,
            negative_weigher: None,
            time_to_live_of: None,
            pin_if: None,
        }
    }
}

impl<K, V> Rules<K, V> {
    /// Whether `terms` needs to be given the key.
    #[inline(always)]
    pub(crate) fn look_at_keys(&self) -> bool {
        self.weigher.is_some()
            || self.negative_weigher.is_some()
            || self.time_to_live_of.is_some()
            || self.pin_if.is_some()
    }

    /// Runs the user's functions, so no lock may be held.
    #[inline(always)]
    pub(crate) fn terms(
        &self,
        key: Option<&K>,
        answer: &Option<V>,
        mut wishes: Wishes,
        expiry: &Expiry,
    ) -> Terms {
        let mut owned = 0;
        match (key, answer) {
            (Some(key), Some(value)) => {
                owned = self.weigher.as_ref().map_or(0, |weigh| weigh(key, value));
                wishes.pinned =
                    wishes.pinned || self.pin_if.as_ref().is_some_and(|it| it(key, value));
                if let (None, Some(of)) = (wishes.time_to_live, &self.time_to_live_of) {
                    wishes.time_to_live = of(key, value);
                }
            }
            (Some(key), None) => {
                owned = self.negative_weigher.as_ref().map_or(0, |weigh| weigh(key))
            }
            (None, _) => {}
        }
        let kind = Kind::of(answer) as usize;
        let (expires, used) = expiry.start(wishes.time_to_live.or(self.time_to_live[kind]));
        let each = self.overhead[kind].map_or(1, |overhead| {
            let alarm = usize::from(expires != NEVER) * Alarms::BYTES_PER_ENTRY;
            owned.saturating_add(overhead + alarm) as u64
        });
        let weight = Weight::at_least(each.saturating_mul(self.copies));
        let pinned = wishes.pinned;
        Terms {
            weight,
            pinned,
            expires,
            used,
        }
    }
}

/// How many bytes `key` feeds to a hasher: for strings, vectors and tuples of them, a little more
/// than the length of what they own.
pub(crate) fn hashed_bytes<K: Hash>(key: &K) -> usize {
    struct Length(usize);

    impl Hasher for Length {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len();
        }

        fn finish(&self) -> u64 {
            self.0 as u64
        }
    }

    let mut length = Length(0);
    key.hash(&mut length);
    length.0
}
