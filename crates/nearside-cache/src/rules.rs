//! The settings that decide an entry's weight, life, tags and standing.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use crate::budget::{LARGEST, Unit};
use crate::clock::Time;
use crate::deadlines::Deadlines;
use crate::entry::{Pending, Shape, Word};
use crate::expiry::Expiry;
use crate::policy::Policy;
use crate::table::Table;

/// The most that a tag takes, in its entry and in the index.
const BYTES_PER_TAG: usize = 56;

type OfEntry<K, V, R> = Box<dyn Fn(&K, &V) -> R + Send + Sync>;
type OfKey<K, R> = Box<dyn Fn(&K) -> R + Send + Sync>;
type OfAnswer<K, V, R> = Box<dyn Fn(&K, Option<&V>) -> R + Send + Sync>;

/// What the caller of an insertion asks for, beyond the settings.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) time_to_live: Option<Duration>,
    pub(crate) is_pinned: bool,
}

/// What a writer needs to know besides the entry.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) now: Time,
    pub(crate) is_pinned: bool,
}

/// The arrays have an element for each `Kind`.
pub(crate) struct Rules<K, V> {
    /// The parts that every entry of this cache has.
    pub(crate) shape: Shape,
    pub(crate) units: [Unit; 2],
    /// How many times each entry is charged: once for each replica.
    pub(crate) copies: u64,
    pub(crate) time_to_live: [Option<Duration>; 2],
    pub(crate) weigher: Option<OfEntry<K, V, usize>>,
    pub(crate) negative_weigher: Option<OfKey<K, usize>>,
    pub(crate) time_to_live_of: Option<OfEntry<K, V, Option<Duration>>>,
    pub(crate) pin_if: Option<OfEntry<K, V, bool>>,
    pub(crate) tags: Option<OfAnswer<K, V, Box<[u64]>>>,
}

impl<K, V> Default for Rules<K, V> {
    fn default() -> Self {
        Self {
            shape: Shape::default(),
            units: [Unit::Entries; 2],
            copies: 1,
            time_to_live: [None; 2],
            weigher: None,
            negative_weigher: None,
            time_to_live_of: None,
            pin_if: None,
            tags: None,
        }
    }
}

impl<K, V> Rules<K, V> {
    /// Fills in an entry that has its answer. It runs the user's functions, so no lock may be held.
    #[inline]
    pub(crate) fn apply(
        &self,
        entry: &mut Pending<K, V>,
        options: Options,
        expiry: &Expiry,
    ) -> Terms {
        if entry.node().shape().is_plain() && self.pin_if.is_none() {
            return Terms {
                now: expiry.now(),
                is_pinned: options.is_pinned,
            };
        }
        self.apply_all(entry, options, expiry)
    }

    #[inline(never)]
    fn apply_all(&self, entry: &mut Pending<K, V>, options: Options, expiry: &Expiry) -> Terms {
        let Options {
            mut time_to_live,
            mut is_pinned,
        } = options;
        let (node, key) = (entry.node(), entry.key());
        let owned = if let Some(value) = entry.value() {
            is_pinned = is_pinned || self.pin_if.as_ref().is_some_and(|pins| pins(key, value));
            time_to_live = time_to_live.or_else(|| self.time_to_live_of.as_ref()?(key, value));
            self.weigher.as_ref().map_or(0, |weigh| weigh(key, value))
        } else {
            self.negative_weigher.as_ref().map_or(0, |weigh| weigh(key))
        };
        if let Some(tags) = &self.tags {
            entry.set_tags(tags(key, entry.value()));
        }
        let kind = node.kind() as usize;
        let now = expiry.start(entry, time_to_live.or(self.time_to_live[kind]));
        let each = match self.units[kind] {
            Unit::Entries => 1,
            Unit::Weight => owned.max(1) as u64,
            Unit::Bytes => {
                let tables = Table::BYTES_PER_ENTRY * if self.copies > 1 { 2 } else { 1 };
                let own = node.shape().bytes::<K, V>() + tables + Policy::BYTES_PER_ENTRY;
                let timing = usize::from(node.is_timed()) * Deadlines::BYTES_PER_ENTRY;
                (owned as u64)
                    .saturating_add((own + timing + node.tags().len() * BYTES_PER_TAG) as u64)
            }
        };
        entry.write(
            Word::Weight,
            each.saturating_mul(self.copies).min(2 * LARGEST),
        );
        Terms { now, is_pinned }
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
