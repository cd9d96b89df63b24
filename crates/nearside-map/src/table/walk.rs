//! Iteration without a guard, which between steps holds one shard and no entry.
//!
//! It goes through the hashes in order, and through each shard slot by slot. Once that shard has
//! been replaced its entries may be gone, and its slots say nothing about its successors'. So the
//! walk notes the hashes that it has yielded from the shard, and skips them in the successors.
//! Keys with the very same hash are taken at once, so that a hash is either done or not begun.

use std::borrow::Borrow;

use nearside_rcu::Ref;
use nearside_rcu::raw::{Domain, Hazard};

use super::access::Table;
use super::bucket::{Pointers, Tag};
use crate::shards::{Changed, Claims, Cursor, Shard, slots_in};

/// The index of a bucket, and that of a slot in it.
type Position = (usize, usize);

pub(crate) struct Walk<'a, T, D: Borrow<Domain> = Domain> {
    table: &'a Table<T, D>,
    cursor: Cursor,
    visit: Option<Visit<'a, T>>,
    /// The hashes from the cursor on that came from shards which were then replaced, in order.
    skipped: Vec<u64>,
    /// Those that have come from this shard.
    yielded: Vec<u64>,
    /// Entries with the last of those hashes, which have yet to be returned.
    twins: Vec<Ref<'a, T>>,
}

/// The walk's place in one shard.
struct Visit<'a, T> {
    shard: Shard<'a, Pointers<T>>,
    _hazard: Hazard<'a>,
    /// The hash by which the shard was reached. Any lower ones in it are done.
    from: u64,
    index: usize,
    /// The slots of that bucket that were live on arrival, and have not been visited.
    unvisited: u32,
    /// The slots ahead whose entries have been taken as twins, in order.
    taken: Vec<Position>,
}

impl<'a, T> Visit<'a, T> {
    #[inline]
    fn advance(&mut self) -> Option<Position> {
        while self.unvisited == 0 {
            self.index += 1;
            self.unvisited = self.shard.buckets().get(self.index)?.live();
        }
        let slot = self.unvisited.trailing_zeros() as usize;
        self.unvisited &= self.unvisited - 1;
        Some((self.index, slot))
    }

    /// What is live at a position, unless it has been taken. Fails if the shard has been replaced.
    #[inline(always)]
    fn entry_at<D: Borrow<Domain>>(
        &self,
        table: &'a Table<T, D>,
        (index, slot): Position,
    ) -> Result<Option<Ref<'a, T>>, Changed> {
        if self.taken.binary_search(&(index, slot)).is_ok() {
            return Ok(None);
        }
        let (slot, mut hazard) = (
            &self.shard.buckets()[index].slots[slot],
            table.domain().hazard(),
        );
        loop {
            let was_frozen = slot.load().is_frozen();
            match (table.shards).protect((self.shard, self.from), slot, &mut hazard) {
                // SAFETY: it is protected and validated.
                Ok(found) => return Ok(found.map(|(_, entry)| unsafe { hazard.into_ref(entry) })),
                Err(Changed) if was_frozen => return Err(Changed),
                Err(Changed) => {}
            }
        }
    }
}

impl<'a, T, D: Borrow<Domain>> Walk<'a, T, D> {
    pub(crate) fn new(table: &'a Table<T, D>) -> Self {
        Self {
            table,
            cursor: Cursor::START,
            visit: None,
            skipped: Vec::new(),
            yielded: Vec::new(),
            twins: Vec::new(),
        }
    }

    /// The next entry, and its hash. Each key that stays present comes exactly once.
    #[inline]
    pub(crate) fn next(&mut self, rehash: &impl Fn(&T) -> u64) -> Option<(Ref<'a, T>, u64)> {
        if let Some(twin) = self.twins.pop() {
            return Some((twin, *self.yielded.last()?));
        }
        loop {
            if self.visit.is_none() {
                self.arrive()?;
            }
            match self.next_in_shard(rehash) {
                Ok(Some(next)) => return Some(next),
                Ok(None) => self.cursor.pass(self.visit.as_ref()?.shard),
                Err(Changed) => self.skipped.append(&mut self.yielded),
            }
            self.visit = None;
        }
    }

    fn arrive(&mut self) -> Option<()> {
        let (from, mut hazard) = (self.cursor.hash()?, self.table.domain().hazard());
        // SAFETY: the hazard is of this domain, and stays with the shard.
        let Some(shard) = (unsafe { self.table.shards.for_read(from, &mut hazard) }) else {
            self.cursor = Cursor::END;
            return None;
        };
        self.yielded.clear();
        self.skipped.retain(|&hash| hash >= from);
        self.skipped.sort_unstable();
        self.visit = Some(Visit {
            shard,
            _hazard: hazard,
            from,
            index: 0,
            unvisited: shard.buckets()[0].live(),
            taken: Vec::new(),
        });
        Some(())
    }

    #[inline(always)]
    fn next_in_shard(
        &mut self,
        rehash: &impl Fn(&T) -> u64,
    ) -> Result<Option<(Ref<'a, T>, u64)>, Changed> {
        let visit = self.visit.as_mut().expect("the walk has arrived");
        while let Some(at) = visit.advance() {
            let Some(entry) = visit.entry_at(self.table, at)? else {
                continue;
            };
            let hash = rehash(&entry);
            let is_behind = hash < visit.from && visit.shard.first_hash() < visit.from;
            if is_behind || self.skipped.binary_search(&hash).is_ok() {
                continue;
            }
            let mut twins = Vec::new();
            for (index, bucket) in visit.shard.probe(hash) {
                let others = slots_in(bucket.named(Tag::of(hash))).map(|slot| (index, slot));
                for other in others.filter(|&other| other > at) {
                    let twin = visit.entry_at(self.table, other)?;
                    twins.extend(twin.filter(|it| rehash(it) == hash).map(|it| (other, it)));
                }
            }
            if !twins.is_empty() {
                visit.taken.extend(twins.iter().map(|twin| twin.0));
                visit.taken.sort_unstable();
                self.twins.extend(twins.into_iter().map(|twin| twin.1));
            }
            self.yielded.push(hash);
            return Ok(Some((entry, hash)));
        }
        Ok(None)
    }
}
