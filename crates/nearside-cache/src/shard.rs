//! All that writers know about the keys of one range of hashes.

use std::collections::BTreeSet;
use std::{mem, ptr};

use nearside_numa::raw::{Home, prefetch_to_write};
use nearside_sync::Mutex;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicU32, AtomicU64};

use crate::clock::{NEVER, Time};
use crate::deadlines::Deadlines;
use crate::entry::{Kind, Node};
use crate::flights::Flights;
use crate::holds::Holds;
use crate::policy::{Eviction, Policy};
use crate::stats::Stats;
use crate::table::Table;

/// What an evicting miss writes comes first, on as few cache lines as can be.
#[repr(C)]
pub(crate) struct Shard {
    pub(crate) summary: Summary,
    pub(crate) state: Mutex<State>,
}

/// The shard as its last writer left it, for those who do not take the lock. These are hints.
pub(crate) struct Summary {
    earliest_deadline: AtomicU64,
    values: AtomicU32,
    evictable: [AtomicU32; 2],
}

#[repr(C)]
pub(crate) struct State {
    pub(crate) flights: Flights,
    pub(crate) table: Table,
    pub(crate) parts: [Part; 2],
    pub(crate) deadlines: Deadlines,
    pub(crate) holds: Holds,
    /// In a replicated cache, the table that each node's readers use.
    pub(crate) replicas: Box<[Table]>,
    /// Where `table` goes.
    pub(crate) home: Home,
    /// Each tag of each entry.
    pub(crate) tagged: BTreeSet<(u64, Option<Node>)>,
    /// The rarer events. The other counts are zero.
    pub(crate) events: Stats,
}

/// A shard's entries of one kind.
#[repr(C)]
pub(crate) struct Part {
    /// The weight of the entries.
    pub(crate) used: u64,
    /// What the shard has leased beyond that.
    pub(crate) spare: u64,
    pub(crate) evictions: u64,
    pub(crate) len: u32,
    /// Whether the last comparison found a shard with clearly more entries.
    pub(crate) is_short: bool,
    /// The number of the next shard to compare with.
    pub(crate) turn: u16,
    pub(crate) policy: Policy,
}

impl Shard {
    pub(crate) fn new(home: Home, replicas: usize, eviction: Eviction) -> Self {
        let part = |_| Part {
            used: 0,
            spare: 0,
            evictions: 0,
            len: 0,
            is_short: false,
            turn: 0,
            policy: Policy::new(eviction),
        };
        let state = Mutex::new(State {
            flights: Flights::default(),
            table: Table::new(),
            parts: Kind::BOTH.map(part),
            deadlines: Deadlines::default(),
            holds: Holds::default(),
            replicas: (0..replicas).map(|_| Table::new()).collect(),
            home,
            tagged: BTreeSet::new(),
            events: Stats::default(),
        });
        let summary = Summary {
            earliest_deadline: AtomicU64::new(NEVER),
            values: AtomicU32::new(0),
            evictable: Default::default(),
        };
        Self { summary, state }
    }

    /// Starts to fetch the lock and what a writer of values uses under it. Another core may have
    /// used those lines last; asked for together, they cost little more than one.
    #[inline]
    pub(crate) fn prefetch(&self) {
        const LINE: usize = 64;
        let lock = size_of::<Self>() - size_of::<State>();
        for offset in (0..lock + mem::offset_of!(State, parts) + size_of::<Part>()).step_by(LINE) {
            prefetch_to_write(ptr::from_ref(self).wrapping_byte_add(offset));
        }
    }
}

impl Summary {
    #[inline]
    pub(crate) fn update(&self, state: &State) {
        self.earliest_deadline
            .store(state.deadlines.earliest(), Relaxed);
        self.values
            .store(state.parts[Kind::Found as usize].len, Relaxed);
        for (evictable, part) in self.evictable.iter().zip(&state.parts) {
            evictable.store(part.policy.evictable() as u32, Relaxed);
        }
    }

    pub(crate) fn earliest_deadline(&self) -> Time {
        self.earliest_deadline.load(Relaxed)
    }

    pub(crate) fn values(&self) -> usize {
        self.values.load(Relaxed) as usize
    }

    #[inline]
    pub(crate) fn evictable(&self, kind: Kind) -> usize {
        self.evictable[kind as usize].load(Relaxed) as usize
    }
}

impl State {
    pub(crate) fn add_to(&self, stats: &mut Stats) {
        let ([found, absent], events) = (&self.parts, &self.events);
        stats.loads += self.flights.started();
        stats.refreshes += events.refreshes;
        stats.failed_loads += events.failed_loads;
        stats.superseded_loads += events.superseded_loads;
        stats.refused_too_large += events.refused_too_large;
        stats.refused_withheld += events.refused_withheld;
        stats.expirations += events.expirations;
        stats.evictions += found.evictions;
        stats.negative_evictions += absent.evictions;
        stats.entries += u64::from(found.len);
        stats.negative_entries += u64::from(absent.len);
        stats.used += found.used;
        stats.negative_used += absent.used;
    }
}
