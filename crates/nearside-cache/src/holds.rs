//! What calls in progress have asked of a shard's loads and insertions.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::entry::Node;
use crate::table::Table;

/// A set in which a number may be several times.
#[derive(Default)]
pub(crate) struct Counts(BTreeMap<u64, usize>);

impl Counts {
    pub(crate) fn add(&mut self, number: u64) {
        *self.0.entry(number).or_default() += 1;
    }

    pub(crate) fn remove(&mut self, number: u64) {
        match self.0.entry(number) {
            Entry::Occupied(count) if *count.get() == 1 => _ = count.remove(),
            Entry::Occupied(mut count) => *count.get_mut() -= 1,
            Entry::Vacant(_) => {}
        }
    }

    #[inline]
    pub(crate) fn contains(&self, number: u64) -> bool {
        !self.0.is_empty() && self.0.contains_key(&number)
    }
}

/// A sweep's record of one shard.
pub(crate) struct Watch {
    /// Tells the sweeps apart.
    pub(crate) sweep: usize,
    /// The hashes of the entries that have been loaded since it last looked.
    pub(crate) loaded: Vec<u32>,
    /// Whether loads must wait at the turnstile before they begin or end.
    pub(crate) is_closed: bool,
}

impl Watch {
    /// Keeps the notes in proportion to the shard's `table`, however long the sweep takes.
    pub(crate) fn note(&mut self, hash: u32, table: &Table) {
        self.loaded.push(hash);
        if self.loaded.len() > 2 * table.len() + 16 {
            self.loaded.sort_unstable();
            self.loaded.dedup();
            self.loaded
                .retain(|&hash| table.find(hash, |_| true).is_some());
        }
    }
}

#[derive(Default)]
pub(crate) struct Holds {
    /// The whole hashes of the keys that are withheld.
    pub(crate) keys: Counts,
    pub(crate) tags: Counts,
    pub(crate) watches: Vec<Watch>,
}

impl Holds {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.keys.0.len() | self.tags.0.len() | self.watches.len() == 0
    }

    #[inline]
    pub(crate) fn withholds_a_tag_of(&self, node: Node) -> bool {
        node.tags().iter().any(|&tag| self.tags.contains(tag))
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.watches.iter().any(|watch| watch.is_closed)
    }
}
