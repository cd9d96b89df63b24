//! What a pool can do because its store has relations.

use crate::{Error, Pool, RelationStore};

impl Pool<RelationStore> {
    /// One more than the highest block of `relation`, in the store or only in the pool, or 0.
    ///
    /// This looks at the file and at every frame, so keep the answer for a relation that grows.
    pub fn blocks(&self, relation: u32) -> Result<u64, Error> {
        // A page that is saved meanwhile is in the store by the time that we ask there.
        let unsaved = self.engine.last_unsaved(&RelationStore::pages_of(relation));
        let unsaved = unsaved.map_or(0, |page| u64::from(RelationStore::split(page).1) + 1);
        let stored = self.store().blocks(relation);
        Ok(unsaved.max(stored.map_err(|source| Error::List { source })?))
    }

    /// Drops the blocks of `relation` from `blocks` on, changed or not, and durably cuts its file.
    ///
    /// It waits for guards, pins and I/O on those pages. Other threads that want one of them
    /// meanwhile get it as it was, or an error that [`is_not_found`](Error::is_not_found).
    /// Afterwards they can be created again. Checkpoints and flushes wait for it to end.
    ///
    /// # Errors
    /// Some of the pages may be gone, and calling again finishes the work. Until then those that are
    /// not resident can be neither read nor created. A checkpoint, or a flush of any of them, saves
    /// what it can and fails with [`Error::Remove`].
    pub fn truncate_relation(&self, relation: u32, blocks: u32) -> Result<(), Error> {
        let [first, last] = [blocks, u32::MAX].map(|block| RelationStore::page(relation, block));
        let remove = || self.store().truncate_relation(relation, blocks);
        self.engine.remove(&(first..=last), remove)
    }

    /// Drops every page of `relation`, and durably removes its file, if it has one. See
    /// [`truncate_relation`](Self::truncate_relation).
    pub fn remove_relation(&self, relation: u32) -> Result<(), Error> {
        self.truncate_relation(relation, 0)
    }
}
