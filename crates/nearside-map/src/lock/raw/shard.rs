//! Changing one shard: adding and removing entries, and moving them to a table of another size.
//!
//! All of this is under the shard's mutex, where no code of the user's runs and no entry's lock is
//! awaited.
//!
//! # Invariants
//! - Held entries stay: an entry is moved only after `Header::evict`, and a scan for biased readers
//!   if it was biased. Otherwise it becomes a stray, and its table is not retired until it has left.
//! - Strays are forwarded: a cell of the current table is `AWAY` only if it stands for a stray, or
//!   during a resize. Either way, whoever meets one takes the mutex to learn more.
//! - Old tables keep their tags: a lookup in one meets every entry that was there at the resize,
//!   and is sent on by it.
//! - Twins are compared: an entry is added beside a *twin*, one with the same position and tag, only
//!   if nothing was added to the shard since before the caller's lookup missed.
//!
//! Models: `lock_map`, `lock_map_bias`.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use nearside_numa::raw::Home;
use nearside_sync::MutexGuard;
use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{Relaxed, Release};

use super::cell::Cell;
use super::header::{Header, Identity, Start};
use super::holder::Holder;
use super::rwlock::Locks;
use super::table::{self, Front, Probe, Table, buckets_for};
use crate::TryReserveError;

/// How many buckets a walk lists under one hold of the mutex.
const BUCKETS_IN_BATCH: usize = if cfg!(loom) { 1 } else { 32 };

/// An entry that was held when its table was replaced.
#[derive(Clone, Copy)]
struct Stray {
    table: NonNull<Front>,
    cell: NonNull<Header>,
}

/// What a shard's mutex guards, besides writing to its table.
#[derive(Default)]
pub(super) struct Ledger {
    /// The cells that are taken, also by vacant entries and for strays.
    len: usize,
    /// How many entries have ever been added. Serials come from this.
    added: u64,
    strays: BTreeMap<Name, Stray>,
    /// The old tables, each with its number of strays.
    kept: BTreeMap<NonNull<Front>, usize>,
}

/// Tells an entry from all others of its shard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub(super) identity: Identity,
    pub(super) tag: u8,
}

impl Name {
    #[inline]
    fn of<K, V>(tag: u8, cell: &Cell<K, V>) -> Self {
        let identity = cell.header().identity();
        Self { identity, tag }
    }

    #[inline]
    pub(super) fn probe(self) -> Probe {
        let (position, tag) = (self.identity.position, self.tag);
        Probe { position, tag }
    }
}

/// A shard whose mutex is held.
pub(super) struct Shard<'a, K, V> {
    ledger: MutexGuard<'a, Ledger>,
    current: &'a AtomicPtr<Front>,
    locks: &'a Locks,
    entries: PhantomData<&'a Cell<K, V>>,
}

impl<'a, K, V> Shard<'a, K, V> {
    /// # Safety
    /// These belong to one shard of a map of this type, and nothing else changes the first two.
    #[inline]
    pub(super) unsafe fn new(
        ledger: MutexGuard<'a, Ledger>,
        current: &'a AtomicPtr<Front>,
        locks: &'a Locks,
    ) -> Self {
        Self {
            ledger,
            current,
            locks,
            entries: PhantomData,
        }
    }

    /// The current table, which lasts until `resize` or the end of this hold.
    #[inline]
    fn table(&self) -> Option<Table<'a, K, V>> {
        // SAFETY: only `resize` stores here, under the mutex.
        NonNull::new(self.current.load(Relaxed)).map(|raw| unsafe { Table::from_raw(raw) })
    }

    pub(super) fn capacity(&self) -> usize {
        self.table().map_or(0, Table::capacity)
    }

    /// The memory of the current table, and of those that are kept for strays.
    pub(super) fn bytes(&self) -> usize {
        // SAFETY: a table is not retired while it is kept.
        let kept = (self.ledger.kept.keys()).map(|&raw| unsafe { Table::from_raw(raw) });
        kept.chain(self.table()).map(Table::bytes).sum()
    }

    #[inline]
    fn find(&self, probe: Probe, accept: impl Fn(Identity) -> bool) -> Option<&'a Cell<K, V>> {
        self.table()?.find_map(probe, |_, cell| {
            let identity = cell.header().identity();
            (identity.position == probe.position && accept(identity)).then_some(cell)
        })
    }

    /// Adds a vacant entry that `holder` has locked, for a key that a lookup has just missed.
    ///
    /// If a twin may not have been compared, it returns the key. The caller looks again, and then
    /// passes the same `added`, which starts as `None`.
    #[inline]
    pub(super) fn add(
        &mut self,
        (probe, key): (Probe, K),
        holder: Holder,
        added: &mut Option<u64>,
        home: impl FnOnce() -> Home,
    ) -> Result<NonNull<Header>, K> {
        let mut serial = self.ledger.added as u32;
        if self.find(probe, |_| true).is_some() {
            if added.replace(self.ledger.added) != Some(self.ledger.added) {
                return Err(key);
            }
            while self.find(probe, |twin| twin.serial == serial).is_some() {
                serial = serial.wrapping_add(1);
            }
        }
        let table = match self.table() {
            Some(table) if self.ledger.len < table.capacity() => table,
            _ => self.grow(home()),
        };
        let position = probe.position;
        let cell = table.insert(probe, |cell| {
            // SAFETY: the cell is free, so its last entry's remover and pins are done with it.
            unsafe { cell.key_place().write(key) };
            (cell.header()).start(Identity { position, serial }, Start::vacant(holder));
        });
        self.ledger.len += 1;
        self.ledger.added += 1;
        Ok(cell.as_ptr())
    }

    /// The name of a held entry, from where it lies. A lookup's tag will not do: the cell may have
    /// gone to another entry before it was locked, and `Eq` may accept that one.
    #[inline]
    pub(super) fn name_of(&self, held: &Cell<K, V>) -> Name {
        if let Some(tag) = self.table().and_then(|table| table.tag_of(held)) {
            return Name::of(tag, held);
        }
        let mut strays = (self.ledger.strays).range(Name::of(0, held)..=Name::of(u8::MAX, held));
        let stray = strays.find(|(_, stray)| stray.cell == held.as_ptr());
        *stray.expect("held entries stay").0
    }

    /// Frees the cell of an entry that the caller has removed and emptied.
    #[inline]
    pub(super) fn remove(&mut self, name: Name) {
        let is_entry = |cell: &Cell<K, V>| cell.header().identity() == name.identity;
        let cell = (self.table()).and_then(|it| it.remove(name.probe(), is_entry));
        let is_stray = cell.expect("only its remover frees it").header().is_away();
        self.ledger.len -= 1;
        if is_stray {
            self.forget_stray(name);
        }
    }

    /// Lists the entries from position `first`, up to a position that it returns, at most `last`.
    pub(super) fn list(&self, first: u32, last: u32, found: &mut Vec<Name>) -> u32 {
        let Some(table) = self.table().filter(|_| self.ledger.len > 0) else {
            return last;
        };
        let last = last.min(table.last_position(table.first_bucket(first) + BUCKETS_IN_BATCH - 1));
        for bucket in table.buckets_covering(first, last) {
            let names = (table.entries_in(bucket)).map(|(tag, cell)| Name::of(tag, cell));
            found.extend(names.filter(|it| (first..=last).contains(&it.identity.position)));
        }
        last
    }

    /// Makes room for `additional` more entries.
    pub(super) fn reserve(&mut self, additional: usize, home: Home) -> Result<(), TryReserveError> {
        let entries = self.ledger.len.saturating_add(additional);
        if entries <= self.capacity() {
            return Ok(());
        }
        // At least doubling keeps a series of small requests linear.
        let doubled = 2 * self.table().map_or(0, Table::buckets);
        self.resize(buckets_for(entries).max(doubled), home)
    }

    #[cold]
    fn grow(&mut self, home: Home) -> Table<'a, K, V> {
        self.reserve(1, home).unwrap_or_else(|error| error.abort());
        self.table().expect("it has room for an entry")
    }

    /// Takes the smallest table that holds the entries, if there is memory for it.
    pub(super) fn shrink_to_fit(&mut self, home: Home) {
        let buckets = buckets_for(self.ledger.len);
        if buckets < self.table().map_or(0, Table::buckets) {
            _ = self.resize(buckets, home);
        }
        for name in Vec::from_iter(self.ledger.strays.keys().copied()) {
            self.recall(name);
        }
    }

    /// Replaces the table by one that has room for its entries.
    fn resize(&mut self, buckets: usize, home: Home) -> Result<(), TryReserveError> {
        let new = (buckets > 0).then(|| Table::new(buckets, home));
        let (old, new) = (self.table(), new.transpose()?);
        if let (Some(old), Some(new)) = (old, new) {
            self.move_entries(old, new);
        }
        let new = new.map_or(ptr::null_mut(), |new| new.as_raw().as_ptr());
        // ORDERING: Release pairs with the Acquire in `Index::protect`.
        self.current.store(new, Release);
        if let Some(old) = old.filter(|old| !self.ledger.kept.contains_key(&old.as_raw())) {
            self.retire(old);
        }
        Ok(())
    }

    fn move_entries(&mut self, old: Table<'a, K, V>, new: Table<'a, K, V>) {
        let place = |tag, from: &Cell<K, V>, start: Option<Start>| {
            let name = Name::of(tag, from);
            new.insert(name.probe(), |to| {
                if start.is_some() {
                    // SAFETY: it is evicted and has no reader, and the new table is not published.
                    unsafe { to.take_contents_of(from) };
                }
                (to.header()).start(name.identity, start.unwrap_or(Start::FORWARDING));
            });
        };
        // Those that are biased share one scan, and those that are held get a second chance.
        let mut put_off = Vec::new();
        for (tag, cell) in (0..old.buckets()).flat_map(|bucket| old.entries_in(bucket)) {
            match cell.header().evict() {
                Some(start) if !start.is_biased() => place(tag, cell, Some(start)),
                None if cell.header().is_away() => place(tag, cell, None),
                start => put_off.push((tag, cell, start)),
            }
        }
        for (_, cell, start) in &mut put_off {
            *start = start.or_else(|| cell.header().evict());
        }
        let is_any_biased = (put_off.iter()).any(|it| it.2.is_some_and(Start::is_biased));
        let is_read = is_any_biased.then(|| self.locks.biased_readers());
        for (tag, cell, mut start) in put_off {
            let (header, table) = (cell.header(), old.as_raw());
            let is_read = |_: &mut Start| is_read.as_ref().is_some_and(|is_read| is_read(header));
            if let Some(start) = start.take_if(is_read) {
                header.start(header.identity(), start);
            }
            if start.is_none() {
                let (name, cell) = (Name::of(tag, cell), cell.as_ptr());
                self.ledger.strays.insert(name, Stray { table, cell });
                *self.ledger.kept.entry(table).or_default() += 1;
            }
            place(tag, cell, start);
        }
    }

    /// Moves a stray to its cell in the current table. If it is still held, this returns where it
    /// is, which stays allocated for this hold of the mutex.
    pub(super) fn recall(&mut self, name: Name) -> Option<(NonNull<Front>, &'a Cell<K, V>)> {
        let stray = *self.ledger.strays.get(&name)?;
        // SAFETY: its table is kept.
        let (table, cell) = (stray.table, unsafe { Cell::of(stray.cell) });
        let Some(start) = cell.header().evict() else {
            return Some((table, cell));
        };
        if start.is_biased() && self.locks.biased_readers()(cell.header()) {
            cell.header().start(name.identity, start);
            return Some((table, cell));
        }
        // SAFETY: it is evicted, and has no reader.
        unsafe { self.bring_back(name, stray, start) };
        None
    }

    /// Moves every stray to the current table.
    ///
    /// # Safety
    /// The caller owns the map, so any guard has been forgotten.
    pub(super) unsafe fn recall_by_force(&mut self) {
        while let Some((&name, &stray)) = self.ledger.strays.first_key_value() {
            // SAFETY: its table is kept, and by the caller's promise nobody uses it.
            unsafe { self.bring_back(name, stray, stray.cell.as_ref().evict_by_force()) };
        }
    }

    /// # Safety
    /// The stray has been evicted, and nobody uses its contents.
    unsafe fn bring_back(&mut self, name: Name, stray: Stray, start: Start) {
        let cell = self.find(name.probe(), |other| other == name.identity);
        let cell = cell.expect("strays are forwarded");
        // SAFETY: the caller's promise, and a forwarding cell has no contents.
        unsafe { cell.take_contents_of(Cell::of(stray.cell)) };
        cell.header().start(name.identity, start);
        self.forget_stray(name);
    }

    #[cold]
    fn forget_stray(&mut self, name: Name) {
        let Ledger { strays, kept, .. } = &mut *self.ledger;
        let table = strays.remove(&name).expect("it was forwarded").table;
        let left = kept.get_mut(&table).expect("it has a stray");
        *left -= 1;
        if *left == 0 {
            kept.remove(&table);
            // SAFETY: it was kept until now.
            self.retire(unsafe { Table::from_raw(table) });
        }
    }

    /// Hands over a table that is neither current nor kept.
    fn retire(&self, table: Table<'a, K, V>) {
        // In another copy of the crate retiring panics, and a second panic would abort.
        if std::thread::panicking() && !self.locks.domain.is_of_this_copy() {
            return;
        }
        // SAFETY: no lookup can reach it any more, and it has no entry. All that this domain ever
        // runs is the freeing of memory, so the mutex may be held.
        unsafe {
            (self.locks.domain).retire_table(table.as_raw().cast(), table::free, table.bytes())
        };
    }
}
