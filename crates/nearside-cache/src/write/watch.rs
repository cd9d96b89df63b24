//! A shard's record of the loads that it stores while `invalidate_if` is running.

use std::mem;

/// Tells a shard's watches apart.
pub(super) type WatchId = u64;

/// For each invalidation that has passed this shard and not yet returned, the hashes of the
/// entries that have been loaded since.
#[derive(Debug, Default)]
pub(crate) struct Watches {
    open: Vec<(WatchId, Vec<u64>)>,
    begun: u64,
}

impl Watches {
    pub(super) fn begin(&mut self) -> WatchId {
        self.begun += 1;
        self.open.push((self.begun, Vec::new()));
        self.begun
    }

    #[inline(always)]
    pub(super) fn note(&mut self, hash: u64) {
        for (_, hashes) in &mut self.open {
            hashes.push(hash);
        }
    }

    /// What has been noted since the last call.
    pub(super) fn take(&mut self, id: WatchId) -> Vec<u64> {
        let watch = self.open.iter_mut().find(|(other, _)| *other == id);
        watch.map_or_else(Vec::new, |(_, hashes)| mem::take(hashes))
    }

    /// Like `take`, for the last time.
    pub(super) fn end(&mut self, id: WatchId) -> Vec<u64> {
        let hashes = self.take(id);
        self.open.retain(|(other, _)| *other != id);
        hashes
    }
}
