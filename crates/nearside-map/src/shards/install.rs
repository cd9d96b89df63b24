//! Putting a shard's successors into the directory.
//!
//! The shard may be in several entries, which cannot change at once. If a write could land in a
//! successor while one of them still led to the old shard, a later reader could find there an
//! entry that had been removed and freed. So there are two rounds: first every entry gets the
//! successor, marked pending, and only then are the marks cleared (D2). A writer that meets a
//! mark finishes the first round itself, and then clears the mark.

use nearside_rcu::Guard;

use super::directory::{Directory, Frozen, Link};
use super::{Bucket, Shard, Shards};

impl<B: Bucket> Shards<B> {
    /// Returns once no entry leads to `old` or marks a successor of it as pending.
    ///
    /// The guard has seen `old` in the directory, and `lower` is its `successor`.
    pub(super) fn install<'g>(&'g self, old: Shard<'g, B>, lower: Shard<'g, B>, guard: &'g Guard) {
        let upper = lower.upper_half().unwrap_or(lower);
        loop {
            let directory = self.directory(guard).expect("a shard has a directory");
            match two_rounds(directory, old, lower, upper) {
                Ok(()) => return,
                Err(Frozen) => self.help_deepen(directory, guard),
            }
        }
    }

    /// Takes a step towards clearing the mark on the entry for `hash`, which leads to `shard`.
    #[cold]
    pub(super) fn finish_installing<'g>(
        &'g self,
        hash: u64,
        shard: Shard<'g, B>,
        guard: &'g Guard,
    ) {
        // SAFETY: the predecessor is retired only after the last mark is cleared, and our guard
        // saw one.
        let old = unsafe { Shard::from_ptr(shard.header().predecessor) };
        let directory = self.directory(guard).expect("a shard has a directory");
        if directory.leads_to(old) {
            self.install(
                old,
                old.successor().expect("it is set before any mark"),
                guard,
            );
        } else {
            // The first round is over, so the other half may have been replaced and retired before
            // our guard opened. It must not be touched.
            let cleared =
                directory.change(directory.index(hash), Link::pending(shard), Link::to(shard));
            cleared.unwrap_or_else(|Frozen| self.help_deepen(directory, guard));
        }
    }

    fn help_deepen(&self, frozen: Directory<'_, B>, guard: &Guard) {
        self.deepen(frozen, frozen.depth() + 1, guard)
            .unwrap_or_else(|error| error.abort());
    }
}

fn two_rounds<'g, B: Bucket>(
    directory: Directory<'g, B>,
    old: Shard<'g, B>,
    lower: Shard<'g, B>,
    upper: Shard<'g, B>,
) -> Result<(), Frozen> {
    let entries = directory.range(old);
    let last_of_lower = directory.index(lower.last_hash());
    let successor = |index| if index <= last_of_lower { lower } else { upper };
    for index in entries.clone() {
        // The second round for `old` itself has begun, since it took a write, but may not have
        // reached this entry.
        directory.change(index, Link::pending(old), Link::to(old))?;
        directory.change(index, Link::to(old), Link::pending(successor(index)))?;
    }
    for index in entries {
        directory.change(
            index,
            Link::pending(successor(index)),
            Link::to(successor(index)),
        )?;
    }
    Ok(())
}
