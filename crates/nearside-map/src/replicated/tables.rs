//! The tables of a replicated map, and reading the nearest.
//!
//! With one home there is one plain table, which takes no lock and keeps no hashes, so that on a
//! machine with one node the map costs what a `HashMap` does.

use std::cell::Cell;
use std::ptr::NonNull;

use nearside_numa::{Homes, PerNode};
use nearside_rcu::{Guard, Ref, raw};

use super::lock::Locks;
use crate::TryReserveError;
use crate::hint::cold;
use crate::shards::Cursor;
use crate::table::RawTable;

/// An entry with its hash, which lets a shard be rebuilt without user code. The two share their
/// address, by which a `Ref` knows them.
#[repr(C)]
pub(super) struct Hashed<T> {
    pub(super) entry: T,
    pub(super) hash: u64,
}

impl<T> Hashed<T> {
    pub(super) fn hash(&self) -> u64 {
        self.hash
    }
}

pub(super) type Replicas<T> = PerNode<RawTable<Hashed<T>>>;

/// The replica that a view keeps to, once it has used one.
pub(super) type Choice<'map, T> = Cell<Option<&'map RawTable<Hashed<T>>>>;

pub(super) enum Tables<T> {
    One(RawTable<T>),
    Many(Replicas<T>, Locks),
}

/// The table that serves one thread.
pub(super) enum Local<'map, T> {
    Only(&'map RawTable<T>),
    Replica(&'map RawTable<Hashed<T>>),
}

impl<T> Clone for Local<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Local<'_, T> {}

impl<T> Tables<T> {
    pub(super) fn new(capacity: usize, homes: Homes) -> Result<Self, TryReserveError> {
        if homes.iter().len() == 1 {
            return RawTable::with_capacity(capacity, homes).map(Self::One);
        }
        let replicas = PerNode::on(homes, |home| RawTable::with_capacity(capacity, home.into()))?;
        Ok(Self::Many(replicas, Locks::new()))
    }

    #[inline(always)]
    pub(super) fn local(&self) -> Local<'_, T> {
        self.chosen(&Cell::new(None))
    }

    /// The table that `choice` remembers, or else the nearest, which it then does. Choosing only
    /// at a lookup leaves a single table with one test to make.
    #[inline(always)]
    pub(super) fn chosen<'map>(&'map self, choice: &Choice<'map, T>) -> Local<'map, T> {
        match self {
            Self::One(table) => Local::Only(table),
            Self::Many(replicas, _) => {
                // Only a matter of layout: a jump is nothing beside what a replica saves.
                cold();
                let replica = choice.get().unwrap_or_else(|| replicas.local());
                choice.set(Some(replica));
                Local::Replica(replica)
            }
        }
    }

    /// Keeps `entry` beyond the guard.
    ///
    /// # Safety
    /// `entry` is a whole entry that one of these tables lent under `guard`.
    #[inline(always)]
    pub(super) unsafe fn hold(&self, entry: &T, guard: &Guard) -> Ref<'_, T> {
        // SAFETY: the caller's promise. While the tables are borrowed, an entry is freed only by
        // retiring its address (T3), which is also that of its `Hashed`.
        unsafe { raw::hold(guard, NonNull::from(entry)) }
    }

    pub(super) fn homes(&self) -> Homes {
        match self {
            Self::One(table) => table.homes(),
            Self::Many(replicas, _) => replicas.homes(),
        }
    }

    pub(super) fn allocated_bytes(&self) -> usize {
        match self {
            Self::One(table) => table.allocated_bytes(),
            Self::Many(replicas, _) => replicas.values().map(RawTable::allocated_bytes).sum(),
        }
    }

    /// Resizing changes no entry, so it needs no lock.
    pub(super) fn try_reserve(
        &self,
        additional: usize,
        rehash: &impl Fn(&T) -> u64,
    ) -> Result<(), TryReserveError> {
        match self {
            Self::One(table) => table.try_reserve(additional, rehash),
            Self::Many(replicas, _) => replicas
                .values()
                .try_for_each(|replica| replica.try_reserve(additional, &Hashed::hash)),
        }
    }

    pub(super) fn shrink_to_fit(&self, rehash: &impl Fn(&T) -> u64) {
        match self {
            Self::One(table) => table.shrink_to_fit(rehash),
            Self::Many(replicas, _) => replicas
                .values()
                .for_each(|replica| replica.shrink_to_fit(&Hashed::hash)),
        }
    }
}

impl<'map, T> Local<'map, T> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Only(table) => table.len(),
            Self::Replica(table) => table.len(),
        }
    }

    pub(super) fn capacity(self) -> usize {
        match self {
            Self::Only(table) => table.capacity(),
            Self::Replica(table) => table.capacity(),
        }
    }

    #[inline(always)]
    pub(super) fn find<'g>(
        self,
        hash: u64,
        eq: impl Fn(&T) -> bool,
        guard: &'g Guard,
    ) -> Option<&'g T>
    where
        'map: 'g,
    {
        match self {
            Self::Only(table) => table.find(hash, eq, guard),
            Self::Replica(table) => table
                .find(hash, |it| eq(&it.entry), guard)
                .map(|it| &it.entry),
        }
    }

    /// Shows `visit` the entries of the next shard, or returns false if none is left. A cursor is
    /// good for one table only.
    pub(super) fn visit_shard(
        self,
        cursor: &mut Cursor,
        guard: &Guard,
        mut visit: impl FnMut(&T),
    ) -> bool {
        match self {
            Self::Only(table) => table.next_shard(cursor, guard).map(|it| it.for_each(visit)),
            Self::Replica(table) => table
                .next_shard(cursor, guard)
                .map(|entries| entries.for_each(|it| visit(&it.entry))),
        }
        .is_some()
    }
}
