//! The cache without its hasher, and the shards that its writers lock.
//!
//! Hits use only the store. All else about a key (its standing with the policy, its load, the
//! room that it takes) is in one shard, chosen by the top bits of its hash. A thread holds one
//! shard's lock, or else takes them all, in order, with `Core::lock_all`.

use std::ptr;

use nearside_numa::raw::prefetch_to_write;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU32;
use nearside_sync::{CachePadded, Mutex, MutexGuard};

use crate::budget::Budget;
use crate::counters::{Lookups, Mishaps};
use crate::entry::Kind;
use crate::expiry::{Alarms, Expiry};
use crate::load::Flights;
use crate::policy::Policy;
use crate::rules::Rules;
use crate::slack::Tab;
use crate::stats::Stats;
use crate::store::{Shared, Store};
use crate::write::{Listener, Watches};

pub(crate) struct Core<K: Shared, V: Shared> {
    pub(crate) store: Store<K, V>,
    pub(crate) lookups: Lookups,
    pub(crate) expiry: Expiry,
    pub(crate) shards: Box<[Shard<K, V>]>,
    pub(crate) budgets: [Budget; 2],
    pub(crate) rules: Rules<K, V>,
    pub(crate) listener: Option<Listener<K, V>>,
}

pub(crate) struct Shard<K, V: 'static> {
    pub(crate) state: CachePadded<Mutex<State<K, V>>>,
    /// How many entries of each kind could be evicted: a hint for other shards' writers, on a
    /// line that a full cache seldom writes.
    evictable: CachePadded<[AtomicU32; 2]>,
}

#[repr(C)]
pub(crate) struct State<K, V: 'static> {
    pub(crate) flights: Flights<K, V>,
    pub(crate) parts: [Part<K, V>; 2],
    pub(crate) mishaps: Mishaps,
    pub(crate) watches: Watches,
}

/// A shard's entries of one kind.
#[repr(C)]
pub(crate) struct Part<K, V> {
    /// The weight of the entries.
    pub(crate) used: u64,
    /// What the shard has leased beyond that.
    pub(crate) spare: u64,
    pub(crate) evictions: u64,
    pub(crate) tab: Tab,
    pub(crate) policy: Policy<K, V>,
    pub(crate) alarms: Alarms,
}

impl<K, V> Shard<K, V> {
    pub(crate) fn new() -> Self {
        let state = State {
            flights: Flights::new(),
            parts: Kind::BOTH.map(|_| Part {
                used: 0,
                spare: 0,
                evictions: 0,
                tab: Tab::default(),
                policy: Policy::new(),
                alarms: Alarms::default(),
            }),
            mishaps: Mishaps::default(),
            watches: Watches::default(),
        };
        Self {
            state: CachePadded::new(Mutex::new(state)),
            evictable: CachePadded::default(),
        }
    }

    /// Starts to fetch the lock and what a writer of values uses under it. Another core used most
    /// of those lines last; asked for together, they cost little more than one.
    #[inline]
    pub(crate) fn prefetch(&self) {
        const LINE: usize = 64;
        let bytes = std::mem::offset_of!(State<K, V>, parts) + size_of::<Part<K, V>>();
        for offset in (0..bytes).step_by(LINE) {
            prefetch_to_write(ptr::from_ref(&self.state).wrapping_byte_add(offset));
        }
    }

    #[inline]
    pub(crate) fn evictable(&self, kind: Kind) -> usize {
        self.evictable[kind as usize].load(Relaxed) as usize
    }

    #[inline]
    pub(crate) fn advertise(&self, kind: Kind, evictable: usize) {
        if self.evictable(kind) != evictable {
            self.evictable[kind as usize].store(evictable as u32, Relaxed);
        }
    }
}

impl<K: Shared, V: Shared> Core<K, V> {
    #[inline]
    pub(crate) fn shard_of(&self, hash: u64) -> usize {
        (((hash >> 32) * self.shards.len() as u64) >> 32) as usize
    }

    #[inline]
    pub(crate) fn budget(&self, kind: Kind) -> &Budget {
        &self.budgets[kind as usize]
    }

    /// The shard that advertises the most entries to evict.
    #[cold]
    pub(crate) fn fullest_shard(&self, kind: Kind) -> usize {
        let indices = 0..self.shards.len();
        indices
            .max_by_key(|&index| self.shards[index].evictable(kind))
            .unwrap_or(0)
    }

    /// Starts to fetch what storing a value for `hash` will touch, if it is likely to evict.
    #[inline(always)]
    pub(crate) fn prefetch_victim(&self, state: &State<K, V>, hash: u64) {
        let policy = &state.parts[Kind::Found as usize].policy;
        if self.budget(Kind::Found).is_dry() {
            policy.prefetch(hash);
        }
    }

    pub(crate) fn lock_all(&self) -> Vec<MutexGuard<'_, State<K, V>>> {
        self.shards.iter().map(|it| it.state.lock()).collect()
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.lookups.add_to(&mut stats);
        // Room moves between shards, so a sum of counts from different moments could be too high.
        for state in &self.lock_all() {
            let [found, absent] = &state.parts;
            stats.loads += state.flights.started();
            stats.evictions += found.evictions;
            stats.negative_evictions += absent.evictions;
            stats.entries += found.policy.len() as u64;
            stats.negative_entries += absent.policy.len() as u64;
            stats.used += found.used;
            stats.negative_used += absent.used;
            state.mishaps.add_to(&mut stats);
        }
        stats
    }
}
