//! Catching up with what writers do a little at a time.

use nearside_rcu::FlushError;
use nearside_sync::Backoff;

use super::section::NoSlack;
use super::{Aftermath, Section};
use crate::entry::Kind;
use crate::shard::Core;
use crate::store::Shared;

/// How many entries go in one hold of a lock, at most.
const BATCH: usize = 256;

impl<K: Shared + Eq, V: Shared> Core<K, V> {
    pub(crate) fn flush(&self) -> Result<(), FlushError> {
        self.store.compact();
        for kind in Kind::BOTH {
            self.remove_expired(kind)?;
            self.shrink(kind)?;
        }
        self.free_garbage()?;
        self.store.compact();
        Ok(())
    }

    fn free_garbage(&self) -> Result<(), FlushError> {
        let [found, absent] = &self.budgets;
        (found.slack).flush_with(|| absent.slack.flush_with(nearside_rcu::flush))
    }

    /// Takes up to `most` steps in one shard, waiting for slack if need be. Says whether there
    /// may be more to take.
    fn batch(
        &self,
        index: usize,
        most: usize,
        step: impl Fn(&mut Section<'_, '_, K, V>, &mut bool) -> Result<bool, NoSlack>,
    ) -> Result<bool, FlushError> {
        let mut just_cleared = false;
        loop {
            let mut aftermath = Aftermath::new(self);
            let more = aftermath.locked(index, |section| {
                for _ in 0..most {
                    if !step(section, &mut just_cleared)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            });
            aftermath.conclude();
            match more {
                Ok(more) => return Ok(more),
                Err(NoSlack) => self.free_garbage()?,
            }
            just_cleared = true;
        }
    }

    fn remove_expired(&self, kind: Kind) -> Result<(), FlushError> {
        for index in 0..self.shards.len() {
            while self.batch(index, BATCH, |it, cleared| it.expire(kind, cleared))? {}
        }
        Ok(())
    }

    /// Evicts until a lowered budget holds, from the shards that have the most entries.
    fn shrink(&self, kind: Kind) -> Result<(), FlushError> {
        let budget = self.budget(kind);
        let mut backoff = Backoff::new();
        if budget.is_overdrawn() {
            self.recall_leases(kind);
        }
        while budget.is_overdrawn() {
            let index = self.fullest_shard(kind);
            let most = (self.shards[index].evictable(kind) / 16).clamp(1, BATCH);
            let more = self.batch(index, most, |section, just_cleared| {
                let evicted = budget.is_overdrawn() && section.evict(kind, just_cleared)?;
                budget.give(std::mem::take(&mut section.part(kind).spare));
                Ok(evicted)
            })?;
            if !more && budget.is_overdrawn() {
                // The rest is with writers who are about to store or to return it.
                self.recall_leases(kind);
                backoff.wait();
            }
        }
        Ok(())
    }
}
