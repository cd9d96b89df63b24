//! From a hash to its cells: a fixed number of shards, each a table with a mutex for its writer.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use nearside_numa::Homes;
use nearside_numa::raw::{Home, cpu_count};
use nearside_rcu::raw::{Domain, Hazard};
use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::Acquire;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::cold;
use nearside_sync::hash::spread;
use nearside_sync::unmodelled::AtomicU64;
use nearside_sync::{CachePadded, Mutex};

use super::cell::Cell;
use super::rwlock::Locks;
use super::shard::{Ledger, Shard};
use super::table::{self, Front, Probe, TAKEN_TAG, Table};

/// Enough that writers seldom meet, and that a resize holds up few of them.
pub(crate) fn default_shards() -> usize {
    match cfg!(loom) {
        true => 1,
        false => (4 * cpu_count()).next_power_of_two().max(16),
    }
}

/// The parts of a hash that one map uses.
#[derive(Clone, Copy)]
pub(super) struct Digest {
    /// Its low bits choose the shard.
    pub(super) shard: u16,
    pub(super) probe: Probe,
}

pub(super) struct Index<K, V> {
    /// Each shard's table, or null. They are apart from the mutexes, as lookups read only these.
    /// Their number is a power of two.
    tables: Box<[AtomicPtr<Front>]>,
    /// An odd number that multiplies every position. Iteration is in the order of the positions,
    /// and without this it would feed another map with the same hasher one bucket at a time.
    salt: u32,
    inverse_salt: u32,
    pub(super) locks: Locks,
    ledgers: Box<[CachePadded<Mutex<Ledger>>]>,
    pub(super) homes: Homes,
    /// It owns keys and values, and is invariant in them.
    entries: PhantomData<(K, V, *mut (K, V))>,
}

// SAFETY: it owns its tables with their keys and values, and the domain has only empty tables.
unsafe impl<K: Send, V: Send> Send for Index<K, V> {}
// SAFETY: any thread that shares it may read keys and values, move them, or take them out.
unsafe impl<K: Send + Sync, V: Send + Sync> Sync for Index<K, V> {}

fn new_salt() -> u32 {
    static MAPS: AtomicU64 = AtomicU64::new(1);
    // The executions of a model or a fuzz target must repeat.
    match cfg!(any(loom, fuzzing)) {
        true => 1,
        false => spread(spread(MAPS.fetch_add(1, Relaxed))) as u32 | 1,
    }
}

/// The inverse of an odd number modulo 2^32, by Newton's method.
fn inverse(odd: u32) -> u32 {
    let refine = |guess: u32, _| guess.wrapping_mul(2u32.wrapping_sub(odd.wrapping_mul(guess)));
    (0..4).fold(odd, refine)
}

impl<K, V> Index<K, V> {
    /// `shards` is rounded to a power of two, and at most 65,536.
    pub(super) fn new(shards: usize, homes: Homes) -> Self {
        let (shards, salt) = (shards.min(1 << 16).next_power_of_two(), new_salt());
        let no_table = |_| AtomicPtr::new(ptr::null_mut());
        Self {
            tables: (0..shards).map(no_table).collect(),
            salt,
            inverse_salt: inverse(salt),
            locks: Locks::new(Domain::for_memory(size_of::<Cell<K, V>>())),
            ledgers: (0..shards).map(|_| CachePadded::default()).collect(),
            homes,
            entries: PhantomData,
        }
    }

    #[inline]
    pub(super) fn domain(&self) -> &Domain {
        &self.locks.domain
    }

    #[inline]
    pub(super) fn shards(&self) -> usize {
        self.tables.len()
    }

    /// Divides up a hash that has been spread.
    #[inline]
    pub(super) fn digest(&self, hash: u64) -> Digest {
        let position = (hash as u32).wrapping_mul(self.salt);
        let tag = (hash >> 32) as u8 | TAKEN_TAG;
        Digest {
            shard: (hash >> 48) as u16,
            probe: Probe { position, tag },
        }
    }

    /// A hash that has this digest, here and in any map with as many shards.
    #[inline]
    pub(super) fn hash_of(&self, Digest { shard, probe }: Digest) -> u64 {
        let low = probe.position.wrapping_mul(self.inverse_salt);
        u64::from(shard) << 48 | u64::from(probe.tag) << 32 | u64::from(low)
    }

    #[inline]
    fn number(&self, shard: u16) -> usize {
        usize::from(shard) & (self.shards() - 1)
    }

    #[inline]
    fn current(&self, shard: u16) -> &AtomicPtr<Front> {
        // SAFETY: the number is masked by one less than the length, which is a power of two.
        unsafe { self.tables.get_unchecked(self.number(shard)) }
    }

    pub(super) fn home(&self, shard: u16) -> Home {
        let first_hash = (self.number(shard) as u64).rotate_right(self.shards().ilog2());
        self.homes.of_hash(first_hash)
    }

    /// The shard's table, which was current at some time during the call.
    ///
    /// # Safety
    /// The result is used only while `hazard`, of this domain, goes on protecting it.
    #[inline(always)]
    pub(super) unsafe fn protect(
        &self,
        shard: u16,
        hazard: &mut Hazard<'_>,
    ) -> Option<Table<'_, K, V>> {
        let current = self.current(shard);
        loop {
            let Some(table) = NonNull::new(current.load(Relaxed)) else {
                // A second copy of the crate hashes differently, so its miss would mean nothing.
                self.domain().check_copy();
                return None;
            };
            hazard.protect_table(table.as_ptr());
            // ORDERING: Acquire pairs with the Release in `Shard::resize`: we see the contents.
            if let Some(again) = NonNull::new(current.load(Acquire))
                && again == table
            {
                // SAFETY: it was still current after the hazard was published.
                return Some(unsafe { Table::from_raw(again) });
            }
            cold();
        }
    }

    /// # Safety
    /// No thread resizes the shard until the result's last use, or has since the caller got the map.
    #[inline]
    pub(super) unsafe fn table_at_rest(&self, shard: u16) -> Option<Table<'_, K, V>> {
        let table = NonNull::new(self.current(shard).load(Relaxed))?;
        // SAFETY: the caller's promise.
        Some(unsafe { Table::from_raw(table) })
    }

    /// Takes the shard's mutex.
    #[inline]
    pub(super) fn lock(&self, shard: u16) -> Shard<'_, K, V> {
        let ledger = self.ledgers[self.number(shard)].lock();
        // SAFETY: they are that shard's, and only a `Shard` changes them.
        unsafe { Shard::new(ledger, self.current(shard), &self.locks) }
    }

    /// Each shard in turn, locked, with its home.
    pub(super) fn each_shard(&self) -> impl Iterator<Item = (Shard<'_, K, V>, Home)> {
        (0..self.shards()).map(|shard| (self.lock(shard as u16), self.home(shard as u16)))
    }

    pub(super) fn bytes(&self) -> usize {
        let tables: usize = self.each_shard().map(|(shard, _)| shard.bytes()).sum();
        size_of_val(&*self.tables) + size_of_val(&*self.ledgers) + tables
    }

    /// Puts every entry in its shard's current table.
    pub(super) fn recall_strays(&mut self) {
        // SAFETY: guards borrow the map, and we have it exclusively.
        (self.each_shard()).for_each(|(mut shard, _)| unsafe { shard.recall_by_force() });
    }
}

impl<K, V> Drop for Index<K, V> {
    /// Frees the tables, but drops no entry.
    fn drop(&mut self) {
        for table in self.tables.iter().map(|table| table.load(Relaxed)) {
            if !table.is_null() {
                // SAFETY: we own the index, and a current table has not been retired.
                unsafe { table::free(table.cast()) };
            }
        }
    }
}
