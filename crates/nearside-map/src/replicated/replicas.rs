//! A table on each of several nodes: reading the nearest, and writing all.
//!
//! A writer compares keys in its own replica, unlocked, and notes the serial numbers of the copy that
//! matched and of those that did not. Under the lock it checks, by those numbers alone, that this
//! still holds, and otherwise unlocks and compares again. So all user code runs before the first
//! replica changes, and a panic leaves them alike.
//!
//! Progress: writers wait for those who hold their lock, and compare again only if a write of the
//! same hash has succeeded. Models: `replicated`.

use std::hash::{BuildHasher, Hash};
use std::ptr;
use std::sync::Arc;

use nearside_numa::raw::{NodeBox, replicate};
use nearside_numa::{Homes, PerNode};
use nearside_rcu::raw::{Domain, Hazard};
use nearside_sync::hash::hash_with;

use super::lock::{Copied, Locks};
use crate::Equivalent;
use crate::error::TryReserveError;
use crate::shield::Shield;
use crate::table::{Access, Change, Table, Walk};

pub(super) type Replica<K, V> = Table<Copied<(K, V)>, Arc<Domain>>;

pub(super) struct Replicas<K, V, S> {
    /// They share one domain, so that a call on any node drops the garbage of all.
    pub(super) tables: PerNode<Replica<K, V>>,
    locks: Locks,
    pub(super) hasher: S,
}

/// The replicas, with access to the one that a call reads and returns entries of.
pub(super) struct Local<'a, K, V, S, P> {
    replicas: &'a Replicas<K, V, S>,
    pub(super) access: Access<'a, Copied<(K, V)>, P, Arc<Domain>>,
}

type Held<'a, K, V, P> = <P as Shield<'a>>::Held<Copied<(K, V)>>;

/// What a write needs to find.
#[derive(Clone, Copy)]
enum Expect {
    Anything,
    /// The entry with this serial number, or none.
    Just(Option<u64>),
}

impl<K, V, S> Replicas<K, V, S> {
    pub(super) fn new(capacity: usize, hasher: S, homes: Homes) -> Result<Self, TryReserveError> {
        let domain = Arc::new(Domain::for_values::<(K, V)>());
        Ok(Self {
            tables: PerNode::on(homes, |home| {
                Table::new(capacity, domain.clone(), home.into())
            })?,
            locks: Locks::new(),
            hasher,
        })
    }

    #[inline]
    pub(super) fn domain(&self) -> &Domain {
        self.tables.local().domain()
    }

    pub(super) fn len(&self) -> usize {
        self.domain().len() / self.tables.homes().iter().len()
    }

    pub(super) fn allocated_bytes(&self) -> usize {
        let len = self.len();
        self.tables.values().map(|it| it.allocated_bytes(len)).sum()
    }

    #[inline(always)]
    pub(super) fn through<'a, P>(
        &'a self,
        access: Access<'a, Copied<(K, V)>, P, Arc<Domain>>,
    ) -> Local<'a, K, V, S, P> {
        let replicas = self;
        Local { replicas, access }
    }

    #[inline(always)]
    pub(super) fn nearest(&self) -> Local<'_, K, V, S, Hazard<'_>> {
        self.through(self.tables.local().by_hazard())
    }
}

impl<K, V, S> Replicas<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    pub(super) fn retain(&self, mut keep: impl FnMut(&K, &V) -> bool) {
        let table = self.tables.local();
        let (local, mut walk) = (self.through(table.by_hazard()), Walk::new(table));
        while let Some((copy, hash)) = walk.next(&Copied::hash) {
            let (key, value) = copy.entry();
            if !keep(key, value) {
                let is_refused = |now: &K, value: &V| ptr::eq(now, key) || !keep(now, value);
                let removed = local.remove_hashed(hash, key, is_refused);
                // In this order, nothing holds the entry when it is retired.
                drop((copy, removed));
            }
        }
        // An entry that we never saw, because a write had taken it from our replica, may still be
        // in the others.
        self.locks.wait_for_all();
        self.domain().collect();
    }
}

impl<'a, K, V, S, P> Local<'a, K, V, S, P>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
    P: Shield<'a>,
{
    #[inline(always)]
    fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        hash_with(&self.replicas.hasher, key)
    }

    #[inline(always)]
    fn find<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Option<Held<'a, K, V, P>> {
        (self.access).find(hash, |copy| key.equivalent(&copy.entry().0))
    }

    #[inline(always)]
    pub(super) fn get<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
    ) -> Option<Held<'a, K, V, P>> {
        self.find(self.hash(key), key)
    }

    /// Ends a write that changes nothing. What it saw may be another's write that is half done.
    fn leave_unchanged(&self, hash: u64) {
        self.replicas.locks.wait_for(hash);
    }

    /// Puts `copies`, one for each replica, in place of the entry for which `eq` holds. With none, it
    /// removes the entry. `eq` also gets the copies, which are left if the write fails.
    ///
    /// # Errors
    /// Returns what was found instead of what was expected.
    #[expect(clippy::type_complexity, reason = "it is a change, or an entry")]
    fn write(
        &self,
        hash: u64,
        eq: impl Fn(&K, &[NodeBox<Copied<(K, V)>>]) -> bool,
        expect: Expect,
        copies: &mut Vec<NodeBox<Copied<(K, V)>>>,
    ) -> Result<Change<Held<'a, K, V, P>>, Option<Held<'a, K, V, P>>> {
        loop {
            // The entries of other keys with the very same hash, of which there are rarely any.
            let mut others = Vec::new();
            let found = self.access.find(hash, |copy| {
                let matches = copy.hash() == hash && eq(&copy.entry().0, copies);
                others.extend((copy.hash() == hash && !matches).then_some(copy.serial));
                matches
            });
            let old = found.as_ref().map(|copy| copy.serial);
            if matches!(expect, Expect::Just(expected) if expected != old) {
                return Err(found);
            }
            drop(found);
            others.sort_unstable();
            let is_ours = |copy: &Copied<(K, V)>| match old {
                _ if copy.hash() != hash => false,
                Some(old) => copy.serial == old,
                None => others.binary_search(&copy.serial).is_err(),
            };
            let change = self
                .replicas
                .locks
                .with(self.replicas.domain(), hash, |serial| {
                    let is_current = self.access.find(hash, is_ours).is_some() == old.is_some();
                    is_current.then(|| self.write_locked(hash, is_ours, serial, copies))
                });
            if let Some(change) = change {
                return Ok(change);
            }
        }
    }

    /// An attempt on one replica fails only if a neighbour or a rebuild comes first.
    fn write_locked(
        &self,
        hash: u64,
        is_ours: impl Fn(&Copied<(K, V)>) -> bool,
        serial: u64,
        copies: &mut Vec<NodeBox<Copied<(K, V)>>>,
    ) -> Change<Held<'a, K, V, P>> {
        let (mut copies, mut ours) = (copies.drain(..), None);
        for table in self.replicas.tables.values() {
            let mut fresh = copies.next();
            fresh.iter_mut().for_each(|copy| copy.serial = serial);
            let change = loop {
                let spot = self.access.to(table).locate(hash, &is_ours, &Copied::hash);
                match fresh {
                    Some(copy) => match spot.store_and_keep(copy, |_, _| false, Copied::hash) {
                        Ok((old, new)) => {
                            break Change {
                                old,
                                new: Some(new),
                            };
                        }
                        Err((back, _)) => fresh = Some(back),
                    },
                    None => match spot.remove() {
                        Ok(old) => break Change { old, new: None },
                        Err(_) => fresh = None,
                    },
                }
            };
            if self.access.is_to(table) {
                ours = Some(change);
            }
        }
        ours.expect("a call reads one of its map's replicas")
    }

    #[expect(
        clippy::type_complexity,
        reason = "it is what papaya's `remove_if` returns"
    )]
    pub(super) fn remove_if<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
        should_remove: impl FnMut(&K, &V) -> bool,
    ) -> Result<Option<Held<'a, K, V, P>>, Held<'a, K, V, P>> {
        self.remove_hashed(self.hash(key), key, should_remove)
    }

    #[expect(
        clippy::type_complexity,
        reason = "it is what papaya's `remove_if` returns"
    )]
    fn remove_hashed<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        mut should_remove: impl FnMut(&K, &V) -> bool,
    ) -> Result<Option<Held<'a, K, V, P>>, Held<'a, K, V, P>> {
        let mut seen = self.find(hash, key);
        while let Some(copy) = seen.take_if(|copy| should_remove(&copy.entry().0, &copy.entry().1))
        {
            let expect = Expect::Just(Some(copy.serial));
            drop(copy);
            match self.write(hash, |it, _| key.equivalent(it), expect, &mut Vec::new()) {
                Ok(change) => return Ok(change.old),
                Err(found) => seen = found,
            }
        }
        self.leave_unchanged(hash);
        seen.map_or(Ok(None), Err)
    }
}

impl<'a, K, V, S, P> Local<'a, K, V, S, P>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
    P: Shield<'a>,
{
    /// Stores `entry` in every replica.
    ///
    /// # Errors
    /// Returns what was found instead of what was expected, and the entry.
    #[expect(clippy::type_complexity, reason = "it is a change, or two entries")]
    fn put(
        &self,
        hash: u64,
        entry: (K, V),
        expect: Expect,
    ) -> Result<Change<Held<'a, K, V, P>>, (Option<Held<'a, K, V, P>>, (K, V))> {
        let tables = &self.replicas.tables;
        let entries = tables.values().zip(replicate(entry, tables.homes()));
        let allocate =
            |(table, entry): (&Replica<K, V>, _)| table.allocate(hash, Copied::new(entry, hash));
        let mut copies = Vec::from_iter(entries.map(allocate));
        let outcome = self.write(
            hash,
            |it, copies| *it == copies[0].entry().0,
            expect,
            &mut copies,
        );
        outcome.map_err(|found| {
            let ours = tables.values().position(|table| self.access.is_to(table));
            let ours = copies.swap_remove(ours.expect("a call reads one of its map's replicas"));
            // They go first, since a panic in a destructor would leak what is being returned.
            drop(copies);
            (found, ours.into_inner().into_entry())
        })
    }

    /// Returns the entry that was replaced.
    #[inline(never)]
    pub(super) fn insert(&self, key: K, value: V) -> Option<Held<'a, K, V, P>> {
        match self.put(self.hash(&key), (key, value), Expect::Anything) {
            Ok(change) => change.old,
            Err(_) => unreachable!("the write has no condition"),
        }
    }

    /// Returns the new entry, or the one that was there and the value that did not go in.
    #[expect(clippy::type_complexity, reason = "it is an entry, or one and a value")]
    pub(super) fn try_insert(
        &self,
        key: K,
        value: V,
    ) -> Result<Held<'a, K, V, P>, (Held<'a, K, V, P>, V)> {
        let hash = self.hash(&key);
        let (found, (key, value)) = match self.find(hash, &key) {
            None => match self.put(hash, (key, value), Expect::Just(None)) {
                Ok(change) => return Ok(change.new.expect("it was stored")),
                Err(refused) => refused,
            },
            found => (found, (key, value)),
        };
        drop(key);
        self.leave_unchanged(hash);
        Err((found.expect("it was not absent"), value))
    }

    /// Stores what `update` makes of the current value or, if there is none, any `default`.
    /// Returns the new entry.
    pub(super) fn update(
        &self,
        mut key: K,
        update: impl Fn(&V) -> V,
        mut default: Option<V>,
    ) -> Option<Held<'a, K, V, P>> {
        let hash = self.hash(&key);
        let mut seen = self.find(hash, &key);
        while let Some(value) =
            (seen.as_ref().map(|old| update(&old.entry().1))).or_else(|| default.take())
        {
            let old = seen.map(|copy| copy.serial);
            match self.put(hash, (key, value), Expect::Just(old)) {
                Ok(change) => return change.new,
                Err((found, entry)) => {
                    if old.is_none() {
                        // The key may be absent again by the next attempt.
                        default = Some(entry.1);
                    }
                    (seen, key) = (found, entry.0);
                }
            }
        }
        self.leave_unchanged(hash);
        None
    }
}
