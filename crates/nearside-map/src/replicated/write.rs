//! The three steps that every write ends in: put an entry, take one out, or change nothing.
//!
//! Each returns only when all replicas have what it saw or did. All user code runs before the
//! first replica changes, so a panic leaves them alike.

use std::hash::{BuildHasher, Hash};
use std::ptr;

use nearside_numa::raw::replicate;

use super::ReplicatedMapRef;
use super::lock::{Locked, Locks};
use super::tables::{Hashed, Local, Replicas, Tables};
use crate::Equivalent;
use crate::map::garbage_bytes;
use crate::table::{Fresh, RawTable, Spot};

/// What a write needs to find in the view's replica.
pub(super) enum Expect<'g, T> {
    Anything,
    /// This very entry, or none.
    Just(Option<&'g T>),
}

impl<T> Expect<'_, T> {
    #[inline(always)]
    fn is_met_by(&self, found: Option<&T>) -> bool {
        match self {
            Self::Anything => true,
            Self::Just(expected) => expected.map(ptr::from_ref) == found.map(ptr::from_ref),
        }
    }
}

/// An entry that was stored, and the one that it replaced.
pub(super) struct Stored<'g, T> {
    pub(super) old: Option<&'g T>,
    pub(super) new: &'g T,
}

/// An entry that was not stored, and what was found instead of what was expected.
pub(super) struct Refused<'g, T> {
    pub(super) found: Option<&'g T>,
    pub(super) entry: T,
}

pub(super) type Outcome<'g, T> = Result<Stored<'g, T>, Refused<'g, T>>;

#[inline(always)]
fn occupant<'g, T: Send + Sync + 'static>(spot: &Spot<'g, T>) -> Option<&'g T> {
    match spot {
        Spot::Occupied(spot) => Some(spot.get()),
        Spot::Vacant(_) => None,
    }
}

#[inline(always)]
fn try_store<T: Send + Sync + 'static>(spot: Spot<'_, T>, fresh: Fresh<T>) -> Result<&T, Fresh<T>> {
    match spot {
        Spot::Occupied(spot) => spot.replace(fresh, garbage_bytes::<T>()),
        Spot::Vacant(spot) => spot.insert(fresh),
    }
}

/// Whether the key is now absent.
fn try_remove<T: Send + Sync + 'static>(spot: Spot<'_, T>) -> bool {
    match spot {
        Spot::Occupied(spot) => spot.remove(garbage_bytes::<T>()),
        Spot::Vacant(_) => true,
    }
}

impl<K, V, S> ReplicatedMapRef<'_, K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// Ends a write that changes nothing. What it saw may be another's write that is half done.
    pub(super) fn leave_unchanged(&self, hash: u64) {
        if let Tables::Many(_, locks) = &self.map.tables {
            locks.wait_for(hash);
        }
    }

    /// Removes `entry`, which is what the view found for `key`, or returns what a write finds in
    /// its place. With a `Hash` and an `Eq` that disagree, a read might never find that.
    pub(super) fn take<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        entry: &(K, V),
    ) -> Result<(), Option<&(K, V)>> {
        let expect = Expect::Just(Some(entry));
        match &self.map.tables {
            Tables::One(table) => loop {
                let spot = self.locate(table, hash, key);
                let found = occupant(&spot);
                if !expect.is_met_by(found) {
                    return Err(found);
                }
                if try_remove(spot) {
                    return Ok(());
                }
            },
            Tables::Many(replicas, locks) => {
                let locked = locks.lock(replicas, hash, |it| key.equivalent(&it.0), &self.guard);
                let (_, found) = self.ours(&locked);
                if !expect.is_met_by(found) {
                    return Err(found);
                }
                for place in &locked.places {
                    while !try_remove(place.locate()) {}
                }
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn locate<'g, Q: Equivalent<K> + ?Sized>(
        &'g self,
        table: &'g RawTable<(K, V)>,
        hash: u64,
        key: &Q,
    ) -> Spot<'g, (K, V)> {
        let rehash = self.map.rehash();
        table.locate(hash, |it| key.equivalent(&it.0), &rehash, &self.guard)
    }

    /// Where the view's replica comes among all, and what it holds for the key.
    fn ours<'g>(&self, locked: &Locked<'g, (K, V)>) -> (usize, Option<&'g (K, V)>) {
        let local = self.local();
        let is_ours = |table| matches!(local, Local::Replica(ours) if ptr::eq(ours, table));
        let nth = locked.places.iter().position(|place| is_ours(place.table));
        let nth = nth.expect("a view reads one of its map's replicas");
        (nth, locked.places[nth].found.map(|it| &it.entry))
    }
}

impl<K, V, S> ReplicatedMapRef<'_, K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// Stores `entry` in every replica, if the view's holds what is expected.
    #[inline(always)]
    pub(super) fn put(
        &self,
        hash: u64,
        entry: (K, V),
        expect: Expect<'_, (K, V)>,
    ) -> Outcome<'_, (K, V)> {
        let table = match &self.map.tables {
            Tables::One(table) => table,
            Tables::Many(replicas, locks) => {
                return self.put_in_all(replicas, locks, hash, entry, expect);
            }
        };
        let mut fresh = table.allocate(hash, entry);
        loop {
            let spot = self.locate(table, hash, &fresh.0);
            let found = occupant(&spot);
            if !expect.is_met_by(found) {
                let entry = fresh.into_inner();
                return Err(Refused { found, entry });
            }
            match try_store(spot, fresh) {
                Ok(new) => return Ok(Stored { old: found, new }),
                Err(back) => fresh = back,
            }
        }
    }

    #[inline(never)]
    fn put_in_all<'g>(
        &'g self,
        replicas: &'g Replicas<(K, V)>,
        locks: &'g Locks,
        hash: u64,
        entry: (K, V),
        expect: Expect<'_, (K, V)>,
    ) -> Outcome<'g, (K, V)> {
        let mut copies: Vec<_> = replicas
            .values()
            .zip(replicate(entry, replicas.homes()))
            .map(|(table, entry)| table.allocate(hash, Hashed { entry, hash }))
            .collect();

        let locked = locks.lock(replicas, hash, |it| it.0 == copies[0].entry.0, &self.guard);
        let (ours, found) = self.ours(&locked);
        if !expect.is_met_by(found) {
            // The other copies' destructors are user code (L3).
            drop(locked);
            let entry = copies.swap_remove(ours).into_inner().entry;
            return Err(Refused { found, entry });
        }
        let mut new = None;
        for (nth, (place, mut fresh)) in locked.places.iter().zip(copies).enumerate() {
            let stored = loop {
                match try_store(place.locate(), fresh) {
                    Ok(stored) => break stored,
                    Err(back) => fresh = back,
                }
            };
            if nth == ours {
                new = Some(&stored.entry);
            }
        }
        let new = new.expect("there is a copy for each replica");
        Ok(Stored { old: found, new })
    }
}
