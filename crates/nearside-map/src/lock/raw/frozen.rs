//! A map that nobody can write, whose entries are lent without their locks.

use super::cell::Cell;
use super::map::RawMap;
use super::table::Table;

/// It owns the map, which has no strays, and offers no way to change or move an entry.
pub(crate) struct Frozen<K, V>(RawMap<K, V>);

impl<K, V> Frozen<K, V> {
    pub(crate) fn new(mut map: RawMap<K, V>) -> Self {
        map.index.recall_strays();
        Self(map)
    }

    pub(crate) fn thaw(self) -> RawMap<K, V> {
        self.0
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    #[inline]
    fn table(&self, shard: u16) -> Option<Table<'_, K, V>> {
        // SAFETY: nothing resizes a frozen map.
        unsafe { self.0.index.table_at_rest(shard) }
    }

    /// What one of our cells with a tag has.
    #[inline]
    fn pair(cell: &Cell<K, V>) -> Option<(&K, &V)> {
        // SAFETY: nothing changes or moves an entry while the map is borrowed. One may still be
        // locked, by a forgotten guard, and then it has a value unless it is vacant.
        (!cell.header().is_vacant()).then(|| unsafe { (cell.key(), cell.value()) })
    }

    #[inline]
    pub(crate) fn get(&self, hash: u64, is_key: impl Fn(&K) -> bool) -> Option<(&K, &V)> {
        self.0.index.domain().check_copy();
        let digest = self.0.index.digest(hash);
        self.table(digest.shard)?.find_map(digest.probe, |_, cell| {
            let is_twin = cell.header().position() == digest.probe.position;
            Self::pair(cell).filter(|(key, _)| is_twin && is_key(key))
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let tables = (0..self.0.index.shards()).filter_map(|shard| self.table(shard as u16));
        let cells = tables.flat_map(|it| (0..it.buckets()).flat_map(move |nth| it.entries_in(nth)));
        cells.filter_map(|(_, cell)| Self::pair(cell))
    }

    /// Read guards of the entries in a part of the map.
    #[cfg(feature = "rayon")]
    pub(crate) fn guards(
        &self,
        part: super::walk::Part,
    ) -> impl Iterator<Item = super::guard::ReadGuard<'_, K, V>> {
        let mut walk = super::walk::Walk::new(&self.0, part);
        std::iter::from_fn(move || walk.next())
    }
}

impl<K: Clone + Eq, V: Clone> Clone for Frozen<K, V> {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}
