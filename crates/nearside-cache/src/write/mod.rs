//! Changing a shard. A [`Writer`] has its lock, and leaves the user's code to a [`Deferred`].
//!
//! # Invariants
//! - LISTED: an entry is in its shard's table exactly when the policy, the tags' index and the
//!   accounts have it. Only `link`, `unlink`, `clear` and `exchange` change that, and they
//!   run no user's code.
//! - ROOM_FIRST: room is found before an entry is published, so the budget is never exceeded.
//! - COPIES_FIRST: an entry's copies on other nodes are added only while it is in the table, and
//!   removed before it is. So no node gives an answer older than one that another has given.
//!
//! Models: `loom_load_against_insert`, `loom_replicated_write_against_reads_on_two_nodes`.

mod deferred;
mod exchange;
mod room;

use nearside_sync::MutexGuard;
use nearside_sync::atomic::Ordering::Release;
use nearside_sync::atomic::fence;

pub(crate) use self::deferred::Deferred;
use crate::budget::Unit;
use crate::clock::{NEVER, Time};
use crate::deadlines::Deadlines;
use crate::entry::{Kind, Node};
use crate::listener::{RemovalCause, Removed};
use crate::policy::Policy;
use crate::shard::{Part, State};
use crate::store::{NOTABLE_LOSS, Replica, Store};
use crate::table::Table;

/// Whether an insertion was kept. If it was not, the key's old entry is gone all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use = "the entry may have been refused"]
pub enum Admission {
    /// The entry is in the cache.
    Kept,
    /// The entry is larger than the part of the budget that pinned entries leave.
    TooLarge,
    /// Its key, or one of its tags, is [withheld](crate::Cache::withhold).
    Withheld,
    /// It has a time to live, the target has no clock (`wasm32-unknown-unknown`), and the cache was
    /// given none.
    NoClock,
}

impl Admission {
    /// Whether the entry is in the cache.
    pub fn is_kept(self) -> bool {
        self == Self::Kept
    }
}

/// The work has to be done again by a writer that has the turnstile.
pub(crate) struct Blocked;

pub(crate) struct Writer<'w, 's> {
    store: &'s Store,
    pub(crate) deferred: &'w mut Deferred<'s>,
    index: usize,
    pub(crate) state: MutexGuard<'s, State>,
    /// Read before the lock was taken.
    now: Time,
    has_turnstile: bool,
    /// The entry that is being replaced. Making room leaves it alone, so that readers see no gap.
    outgoing: Option<Node>,
}

impl<'s> Deferred<'s> {
    #[inline]
    fn writer(&mut self, index: usize, state: MutexGuard<'s, State>, now: Time) -> Writer<'_, 's> {
        let store = self.store;
        Writer {
            store,
            deferred: self,
            index,
            state,
            now,
            has_turnstile: false,
            outgoing: None,
        }
    }

    #[inline]
    pub(crate) fn lock(&mut self, index: usize, now: Time) -> Writer<'_, 's> {
        let state = self.store.shards[index].state.lock();
        self.writer(index, state, now)
    }

    pub(crate) fn try_lock(&mut self, index: usize, now: Time) -> Option<Writer<'_, 's>> {
        let state = self.store.shards[index].state.try_lock()?;
        Some(self.writer(index, state, now))
    }

    /// Does `work` under a shard's lock; and if that is blocked, again with the turnstile.
    #[inline]
    pub(crate) fn write<R>(
        &mut self,
        index: usize,
        now: Time,
        work: impl FnMut(&mut Writer<'_, 's>) -> Result<R, Blocked>,
    ) -> R {
        self.write_locked(index, self.store.shards[index].state.lock(), now, work)
    }

    /// Like [`write`](Self::write), for a caller who has the lock already.
    #[inline]
    pub(crate) fn write_locked<R>(
        &mut self,
        index: usize,
        mut state: MutexGuard<'s, State>,
        now: Time,
        mut work: impl FnMut(&mut Writer<'_, 's>) -> Result<R, Blocked>,
    ) -> R {
        let (store, mut turnstile) = (self.store, None);
        loop {
            let mut writer = self.writer(index, state, now);
            writer.has_turnstile = turnstile.is_some();
            if let Ok(result) = work(&mut writer) {
                return result;
            }
            drop(writer);
            turnstile.get_or_insert_with(|| store.turnstile());
            state = store.shards[index].state.lock();
        }
    }
}

impl Writer<'_, '_> {
    #[inline]
    fn part(&mut self, kind: Kind) -> &mut Part {
        &mut self.state.parts[kind as usize]
    }

    /// Whether loads may begin and be stored. They may not inside the last step of our own sweep.
    #[inline]
    pub(crate) fn is_open(&self) -> Result<bool, Blocked> {
        match self.state.holds.is_closed() {
            true if !self.has_turnstile => Err(Blocked),
            is_closed => Ok(!is_closed),
        }
    }

    /// Has the sweeps in progress judge the entry that has just been stored.
    #[inline]
    pub(crate) fn note_load(&mut self, hash: u32) {
        let state = &mut *self.state;
        for watch in &mut state.holds.watches {
            watch.note(hash, &state.table);
        }
    }

    /// Keeps the key's loads from being stored, and returns its entry.
    #[inline]
    pub(crate) fn claim(&mut self, hash: u32, mut is_it: impl FnMut(Node) -> bool) -> Option<Node> {
        self.state.flights.supersede(hash, &mut is_it);
        self.state.table.find(hash, is_it)
    }

    /// Stores `new` in the place of `old`, the entry that its key has. If `new` is kept, the cache
    /// owns it from now on. If it is refused, `old` goes all the same.
    pub(crate) fn insert(
        &mut self,
        hash: u64,
        new: Node,
        old: Option<Node>,
        is_pinned: bool,
    ) -> Result<Admission, Blocked> {
        if self.state.holds.keys.contains(hash) || self.state.holds.withholds_a_tag_of(new) {
            self.state.events.refused_withheld += 1;
            old.map(|old| self.remove(old, RemovalCause::Replaced));
            return Ok(Admission::Withheld);
        }
        // An outgoing entry of the same kind pays its part.
        let (kind, weight) = (new.kind(), new.weight());
        let credit = old.filter(|old| old.kind() == kind).map_or(0, Node::weight);
        let unpinned = old
            .filter(|&old| Policy::is_pinned(old))
            .map_or(0, Node::weight);
        self.outgoing = old;
        let room = self.make_room(kind, weight, credit, unpinned.min(credit));
        self.outgoing = None;

        let values = self.store.budget(Kind::Found);
        match room {
            Err(Blocked) => {
                old.inspect(|&old| self.part(old.kind()).policy.take_back(old));
                return Err(Blocked);
            }
            Ok(true) if is_pinned && values.repin(unpinned, weight) => {}
            Ok(true) if !is_pinned => values.unpin(unpinned),
            Ok(_) => {
                self.state.events.refused_too_large += 1;
                old.map(|old| self.remove(old, RemovalCause::Replaced));
                return Ok(Admission::TooLarge);
            }
        }
        self.link(new, old, is_pinned);
        Ok(Admission::Kept)
    }

    /// Publishes `new`, for which there is room.
    #[inline]
    fn link(&mut self, new: Node, old: Option<Node>, is_pinned: bool) {
        let (kind, weight) = (new.kind(), new.weight());
        let has_room = !self.store.budget(kind).is_dry();
        let bucket = if let Some(old) = old {
            if old.kind() == kind && Policy::is_pinned(old) == is_pinned {
                self.part(kind).policy.replace(old, new);
            } else {
                self.part(old.kind()).policy.remove(old);
                self.part(kind).policy.admit(new, is_pinned, has_room);
            }
            self.remove_copies(old);
            let bucket = self.state.table.replace(old, new);
            self.write_off(old, self.cause_for(old, RemovalCause::Replaced));
            bucket
        } else {
            self.part(kind).policy.admit(new, is_pinned, has_room);
            if self.state.table.is_full() {
                self.resize();
            }
            self.state.table.insert(new)
        };
        let state = &mut *self.state;
        state.add_deadline(&self.store.expiry, new, bucket);
        for &tag in new.tags() {
            state.tagged.insert((tag, Some(new)));
        }
        let part = self.part(kind);
        part.spare -= weight;
        part.used += weight;
        part.len += 1;
        self.deferred.growth += 1;
    }

    /// Evicts one entry, unless there is none that can be.
    #[inline]
    pub(crate) fn evict(&mut self, kind: Kind) -> bool {
        loop {
            let State {
                parts, replicas, ..
            } = &mut *self.state;
            let was_hit = |node: Node| {
                let copies = replicas
                    .iter()
                    .filter_map(|table| table.find(node.hash, |other| other.is_copy()));
                copies.fold(node.take_reference(), |was_hit, copy| {
                    copy.take_reference() | was_hit
                })
            };
            let part = &mut parts[kind as usize];
            match part.policy.victim(was_hit) {
                None => return false,
                Some(victim) if Some(victim) == self.outgoing => part.policy.set_aside(victim),
                Some(victim) => {
                    part.policy.evict(victim);
                    part.evictions += 1;
                    self.unlink(victim, RemovalCause::Evicted);
                    return true;
                }
            }
        }
    }

    /// Removes an entry of this shard, and says whether it had not expired.
    pub(crate) fn remove(&mut self, node: Node, cause: RemovalCause) -> bool {
        if Policy::is_pinned(node) {
            self.store.budget(Kind::Found).unpin(node.weight());
        }
        let cause = self.cause_for(node, cause);
        self.part(node.kind()).policy.remove(node);
        self.unlink(node, cause);
        cause != RemovalCause::Expired
    }

    /// Removes every entry of the shard.
    pub(crate) fn clear(&mut self) {
        let store = self.store;
        for replica in store
            .replicas
            .iter()
            .flat_map(|replicas| replicas.nodes.values())
        {
            let table =
                self.state.replicas[replica.position].take(replica.directory.of_shard(self.index));
            table.for_each(|node| self.write_off_copy(node));
            self.deferred.retire_array(table.into_array());
        }
        let table = self
            .state
            .table
            .take(store.originals().of_shard(self.index));
        self.state.deadlines = Deadlines::default();
        self.state
            .parts
            .iter_mut()
            .for_each(|part| part.policy.clear());
        table.for_each(|node| {
            if Policy::is_pinned(node) {
                store.budget(Kind::Found).unpin(node.weight());
            }
            self.write_off(node, self.cause_for(node, RemovalCause::Invalidated));
        });
        self.deferred.retire_array(table.into_array());
    }

    /// Removes the expired entries of one bucket, unless no bucket is due.
    #[inline]
    pub(crate) fn expire(&mut self) -> bool {
        let due = self.state.deadlines.due(self.now);
        due.map(|bucket| self.expire_in(bucket)).is_some()
    }

    fn expire_in(&mut self, bucket: usize) {
        let mut earliest = NEVER;
        for node in self.state.table.nodes_in(bucket).into_iter().flatten() {
            let deadline = self.store.expiry.deadline(node);
            if deadline <= self.now && Some(node) != self.outgoing {
                self.remove(node, RemovalCause::Expired);
            } else {
                earliest = earliest.min(deadline.max(self.now + 1));
            }
        }
        self.state.deadlines.correct(bucket, earliest);
    }

    /// Removes an entry that the caller holds, if it is still here and has expired.
    pub(crate) fn remove_if_expired(&mut self, node: Node) {
        if self.has_expired(node) && self.state.table.contains(node) {
            self.remove(node, RemovalCause::Expired);
        }
    }

    fn has_expired(&self, node: Node) -> bool {
        self.store.expiry.deadline(node) <= self.now
    }

    fn cause_for(&self, node: Node, cause: RemovalCause) -> RemovalCause {
        if self.has_expired(node) {
            RemovalCause::Expired
        } else {
            cause
        }
    }

    /// Takes out an entry that the policy has let go.
    #[inline]
    fn unlink(&mut self, node: Node, cause: RemovalCause) {
        self.remove_copies(node);
        if self.store.replicas.is_some() {
            // ORDERING: pairs with the fence in `Cache::find`: whoever misses the original misses its
            // copies too (COPIES_FIRST).
            fence(Release);
        }
        self.state.table.remove(node);
        self.write_off(node, cause);
    }

    /// Frees the room of an entry that has left the table, and sends it on its way.
    #[inline(always)]
    fn write_off(&mut self, node: Node, cause: RemovalCause) {
        let (kind, weight) = (node.kind(), node.weight());
        for &tag in node.tags() {
            self.state.tagged.remove(&(tag, Some(node)));
        }
        if cause == RemovalCause::Expired {
            self.state.events.expirations += 1;
        }
        let entry = self.removed(node);
        let part = self.part(kind);
        part.used -= weight;
        part.spare += weight;
        part.len -= 1;
        self.deferred.growth -= 1;
        // SAFETY: it has just been unlinked, which happens once.
        unsafe {
            match self.store.listener.as_ref().filter(|_| kind == Kind::Found) {
                Some(listener) => self
                    .deferred
                    .deliver(listener.post(self.index, entry, cause)),
                None => self.deferred.retire(entry),
            }
        }
    }

    /// Weighs `node` as garbage.
    #[inline]
    pub(crate) fn removed(&self, node: Node) -> Removed {
        let (part, weight) = (&self.state.parts[node.kind() as usize], node.weight());
        let heft = match weight {
            1 => 1,
            _ => (weight
                .saturating_mul(part.len.into())
                .div_ceil(part.used.max(1)))
            .clamp(1, 1 << 24),
        };
        Removed {
            node,
            heft: heft as usize,
        }
    }

    /// Keeps COPIES_FIRST. It goes by the hash alone, so that none of the user's code runs: the copy
    /// of a key that collides is made again.
    #[inline]
    fn remove_copies(&mut self, original: Node) {
        for position in 0..self.state.replicas.len() {
            while let Some(node) = self.state.replicas[position].find(original.hash, |_| true) {
                self.state.replicas[position].remove(node);
                self.write_off_copy(node);
            }
        }
    }

    /// Sends on its way what has left a replica's table, unless it is the original.
    fn write_off_copy(&mut self, node: Node) {
        if node.is_copy() {
            let entry = self.removed(node);
            self.deferred.growth -= 1;
            // SAFETY: only that table listed it.
            unsafe { self.deferred.retire(entry) };
        }
    }

    /// Lets the readers of one node find `node`: an entry of this shard, or a copy of one, which the
    /// cache then owns.
    pub(crate) fn add_to_replica(&mut self, replica: &Replica, node: Node) {
        if self.state.replicas[replica.position].is_full() {
            self.resize_replica(replica);
        }
        self.state.replicas[replica.position].insert(node);
        self.deferred.growth += isize::from(node.is_copy());
    }

    fn resize_replica(&mut self, replica: &Replica) {
        let root = replica.directory.of_shard(self.index);
        let old = self.state.replicas[replica.position].resize(root, replica.home, |_, _, _| {});
        self.deferred.retire_array(old);
    }

    #[cold]
    fn resize(&mut self) {
        let (
            store,
            State {
                table,
                deadlines,
                home,
                ..
            },
        ) = (self.store, &mut *self.state);
        *deadlines = Deadlines::default();
        let moved = |node: Node, bucket, buckets| {
            if node.is_timed() {
                deadlines.add(bucket, buckets, store.expiry.deadline(node));
            }
        };
        let old = table.resize(store.originals().of_shard(self.index), *home, moved);
        self.deferred.retire_array(old);
        for replica in store
            .replicas
            .iter()
            .flat_map(|replicas| replicas.nodes.values())
        {
            if self.state.replicas[replica.position].is_sparse() {
                self.resize_replica(replica);
            }
        }
    }

    /// Leaves the shard as the next writer should find it.
    #[inline]
    fn tidy(&mut self) {
        let store = self.store;
        for (budget, part) in store.budgets.iter().zip(&mut self.state.parts) {
            if part.spare > 0 {
                budget.take_back_surplus(&mut part.spare);
            }
        }
        // A sweep would have to walk the new array from its start.
        if self.state.table.is_sparse() && self.state.holds.watches.is_empty() {
            self.resize();
        }
        let (summary, values) = (
            &store.shards[self.index].summary,
            self.part(Kind::Found).len,
        );
        // The last few small entries of each shard keep a page each.
        let step = if values as usize > NOTABLE_LOSS {
            NOTABLE_LOSS.ilog2()
        } else {
            2
        };
        if summary.values() >> step > values as usize >> step
            && store.budget(Kind::Found).unit == Unit::Bytes
        {
            self.deferred.trim();
        }
        summary.update(&self.state);
    }

    /// Whether the table can take no more entries, whatever the budget.
    #[inline]
    fn is_exhausted(&self) -> bool {
        self.state.table.len() >= Table::LONGEST
    }
}

impl Drop for Writer<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        self.tidy();
    }
}
