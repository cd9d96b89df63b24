//! The standard traits. None of those that visit many keys is atomic.

use std::fmt;
use std::hash::BuildHasher;

use super::convert::Word;
use super::map::WordMap;
use crate::shell;

impl<K: Word + fmt::Debug, V: Word + fmt::Debug, S: BuildHasher> fmt::Debug for WordMap<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

shell::cloning!(WordMap<K, V> where [K: Word, V: Word], |map| map);

impl<K: Word, V: Word + PartialEq, S: BuildHasher> PartialEq for WordMap<K, V, S> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self
                .iter()
                .all(|(key, value)| other.get(key) == Some(value))
    }
}

impl<K: Word, V: Word + Eq, S: BuildHasher> Eq for WordMap<K, V, S> {}

shell::collecting!(
    WordMap<K, V> of (K, V) where [K: Word, V: Word],
    |map, (key, value)| map.insert(key, value)
);
