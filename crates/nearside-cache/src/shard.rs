//! All that writers know about the keys of one range of hashes.

use std::collections::BTreeSet;
use std::{mem, ptr};

use nearside_numa::raw::{Home, prefetch_to_write};
use nearside_sync::Mutex;
use nearside_sync::atomic::AtomicBool;
use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::unmodelled::{AtomicU32, AtomicU64};

use crate::clock::{NEVER, Time};
use crate::deadlines::Deadlines;
use crate::entry::{Kind, Node};
use crate::expiry::Expiry;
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

/// The shard as its last writer left it, for those who do not take the lock. All but `is_loading` are
/// hints.
pub(crate) struct Summary {
    earliest_deadline: AtomicU64,
    values: AtomicU32,
    evictable: [AtomicU32; 2],
    /// About how long the next victim among the values has been left alone.
    idleness: AtomicU32,
    /// Whether the shard has a flight.
    is_loading: AtomicBool,
}

#[repr(C)]
pub(crate) struct State {
    pub(crate) table: Table,
    pub(crate) flights: Flights,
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
    /// How many of the flights were not loads.
    pub(crate) computations: u64,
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
    /// The number of the next shard to compare with. It stays on one that is richer.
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
            computations: 0,
        });
        let summary = Summary {
            earliest_deadline: AtomicU64::new(NEVER),
            values: AtomicU32::new(0),
            evictable: Default::default(),
            idleness: AtomicU32::new(0),
            is_loading: AtomicBool::new(false),
        };
        Self { summary, state }
    }

    /// Starts to fetch the lock and what a writer of values uses under it. Another core may have
    /// used those lines last; asked for together, they cost little more than one.
    #[inline]
    pub(crate) fn prefetch(&self) {
        const LINE: usize = 64;
        let lock = size_of::<Self>() - size_of::<State>();
        let written =
            mem::offset_of!(State, parts) + mem::offset_of!(Part, policy) + Policy::OFTEN_WRITTEN;
        for line in 0..(lock + written).div_ceil(LINE) {
            prefetch_to_write(ptr::from_ref(self).wrapping_byte_add(line * LINE));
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
        self.idleness.store(
            state.parts[Kind::Found as usize].policy.rough_idleness(),
            Relaxed,
        );
        self.note_flights(&state.flights);
    }

    #[inline]
    pub(crate) fn note_flights(&self, flights: &Flights) {
        // ORDERING: Release pairs with the Acquire in `is_loading`: a flight that has ended is seen
        // with the entry that it stored.
        self.is_loading.store(!flights.is_empty(), Release);
    }

    #[inline]
    pub(crate) fn is_loading(&self) -> bool {
        // ORDERING: Acquire pairs with the Release in `note_flights`.
        self.is_loading.load(Acquire)
    }

    #[inline]
    pub(crate) fn idleness(&self) -> u32 {
        self.idleness.load(Relaxed)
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
    /// Notes the deadline of an entry that has just been put in `bucket`, if it has one.
    #[inline(always)]
    pub(crate) fn add_deadline(&mut self, expiry: &Expiry, node: Node, bucket: usize) {
        if node.is_timed() {
            let buckets = self.table.bucket_count();
            self.deadlines.add(bucket, buckets, expiry.deadline(node));
        }
    }

    pub(crate) fn add_to(&self, stats: &mut Stats) {
        let ([found, absent], events) = (&self.parts, &self.events);
        stats.loads += self.flights.started() - self.computations;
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
