//! The cache without its types: what readers share, the shards, and the budgets.
//!
//! # Invariants
//! - ONE_LOCK: only the thread that has the turnstile waits for a shard's lock while it holds
//!   another's. The rest may only try. So there is no deadlock.

use std::convert::Infallible;
use std::ptr::{self, NonNull};

use nearside_numa::raw::Home;
use nearside_numa::{Homes, PerNode};
use nearside_rcu::raw::{Destructor, Domain, PerThread};
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicU64, AtomicUsize};
use nearside_sync::{CachePadded, Mutex, MutexGuard, contain};

use crate::budget::{Budget, Unit};
use crate::entry::{self, Kind, Node};
use crate::expiry::Expiry;
use crate::listener::{Callback, Listener, Removed};
use crate::nesting::{self, Scope};
use crate::policy::Eviction;
use crate::shard::{Shard, State};
use crate::stats::Stats;
use crate::table::Root;

/// The loss of fewer entries than this is not worth returning pages for.
pub(crate) const NOTABLE_LOSS: usize = 128;

/// Which of `shards` has the keys with this hash.
#[inline(always)]
fn shard_of(hash: u64, shards: usize) -> usize {
    (((hash >> 32) * shards as u64) >> 32) as usize
}

/// The roots of one table for each shard.
pub(crate) struct Directory {
    /// With unused ones at both ends, so that the rest share no cache line with other data.
    roots: Box<[Root]>,
    shards: usize,
}

impl Directory {
    const MARGIN: usize = if cfg!(loom) {
        0
    } else {
        64 / size_of::<Root>()
    };

    fn new(shards: usize) -> Self {
        assert!(shards > 0);
        let roots = (0..shards + 2 * Self::MARGIN)
            .map(|_| Root::default())
            .collect();
        Self { roots, shards }
    }

    #[inline(always)]
    pub(crate) fn of_hash(&self, hash: u64) -> &Root {
        // SAFETY: `shard_of` is less than `shards`, which is not zero.
        unsafe {
            self.roots
                .get_unchecked(Self::MARGIN + shard_of(hash, self.shards))
        }
    }

    #[inline]
    pub(crate) fn of_shard(&self, shard: usize) -> &Root {
        &self.roots[Self::MARGIN + shard]
    }
}

/// One node's tables in a replicated cache.
pub(crate) struct Replica {
    pub(crate) directory: Directory,
    pub(crate) home: Home,
    /// Its place among a shard's `replicas`.
    pub(crate) position: usize,
}

pub(crate) struct Replicas {
    originals: Directory,
    pub(crate) nodes: PerNode<Replica>,
}

/// How a lookup ended.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Hit,
    NegativeHit,
    Miss,
}

impl Outcome {
    /// Only the calling thread writes its `counts`.
    #[inline(always)]
    fn add_to(self, counts: &[AtomicU64; 3]) {
        let count = &counts[self as usize];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    pub(crate) fn of(node: Option<Node>) -> Self {
        match node.map(|node| node.kind()) {
            Some(Kind::Found) => Self::Hit,
            Some(Kind::Absent) => Self::NegativeHit,
            None => Self::Miss,
        }
    }
}

/// The settings that do not depend on the types.
pub(crate) struct Plan {
    pub(crate) limits: [(Unit, usize); 2],
    pub(crate) shards: usize,
    pub(crate) homes: Homes,
    pub(crate) is_replicated: bool,
    pub(crate) eviction: Eviction,
    pub(crate) expiry: Expiry,
    pub(crate) listener: Option<Callback>,
}

/// What a hit reads comes first.
#[repr(C)]
pub(crate) struct Store {
    pub(crate) domain: Domain,
    /// The tables, unless there are replicas. Then it stays empty, so that a hit need not ask.
    pub(crate) front: Directory,
    pub(crate) replicas: Option<Box<Replicas>>,
    pub(crate) expiry: Expiry,
    pub(crate) shards: Box<[CachePadded<Shard>]>,
    pub(crate) homes: Homes,
    pub(crate) listener: Option<Listener>,
    /// For any entry, and for one of the plain shape.
    destructors: [Destructor; 2],
    pub(crate) budgets: [Budget; 2],
    turnstile: Mutex<()>,
    /// The most entries that have been seen since pages were last returned.
    high_water: AtomicUsize,
    /// Each thread's count of each `Outcome`.
    lookups: PerThread<[AtomicU64; 3], 64>,
}

impl Store {
    /// Makes a store for entries of these types.
    pub(crate) fn new<K: Send + Sync + 'static, V: Send + Sync + 'static>(plan: Plan) -> Self {
        Self::with(
            Domain::for_values::<(K, V)>(),
            [entry::destroy::<K, V>, entry::destroy_plain::<K, V>],
            plan,
        )
    }

    fn with(domain: Domain, destructors: [Destructor; 2], plan: Plan) -> Self {
        let Plan { shards, homes, .. } = plan;
        let replicas = plan.is_replicated.then(|| {
            let replica = |home| {
                let position = homes.iter().take_while(|&other| other != home).count();
                let directory = Directory::new(shards);
                Ok::<_, Infallible>(Replica {
                    directory,
                    home,
                    position,
                })
            };
            let (originals, Ok(nodes)) = (Directory::new(shards), PerNode::on(homes, replica));
            Box::new(Replicas { originals, nodes })
        });
        let tables = if plan.is_replicated {
            homes.iter().len()
        } else {
            0
        };
        let shard = |index: usize| {
            let middle = u64::MAX / (2 * shards as u64) * (2 * index as u64 + 1);
            CachePadded::new(Shard::new(homes.of_hash(middle), tables, plan.eviction))
        };
        Self {
            domain,
            front: Directory::new(if plan.is_replicated { 1 } else { shards }),
            replicas,
            lookups: PerThread::new(),
            expiry: plan.expiry,
            shards: (0..shards).map(shard).collect(),
            homes,
            listener: plan
                .listener
                .map(|callback| Listener::new(callback, shards)),
            destructors,
            budgets: plan
                .limits
                .map(|(unit, limit)| Budget::new(unit, limit, shards)),
            turnstile: Mutex::new(()),
            high_water: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(crate) fn shard_of(&self, hash: u64) -> usize {
        shard_of(hash, self.shards.len())
    }

    #[inline]
    pub(crate) fn budget(&self, kind: Kind) -> &Budget {
        &self.budgets[kind as usize]
    }

    /// The tables that writers go by.
    #[inline]
    pub(crate) fn originals(&self) -> &Directory {
        self.replicas
            .as_ref()
            .map_or(&self.front, |it| &it.originals)
    }

    /// The tables that the calling thread's hits use.
    #[inline]
    pub(crate) fn nearest(&self) -> &Directory {
        self.replicas
            .as_ref()
            .map_or(&self.front, |it| &it.nodes.local().directory)
    }

    #[inline(always)]
    pub(crate) fn count(&self, outcome: Outcome) {
        if self
            .lookups
            .try_with(|counts| outcome.add_to(counts))
            .is_none()
        {
            self.count_first(outcome);
        }
    }

    #[cold]
    #[inline(never)]
    fn count_first(&self, outcome: Outcome) {
        self.lookups.with(|counts| outcome.add_to(counts));
    }

    /// Starts to fetch what storing a value for `hash` in a shard will touch.
    #[inline(always)]
    pub(crate) fn prefetch_for(&self, state: &State, index: usize, hash: u32) {
        let root = self.originals().of_shard(index);
        root.prefetch(hash);
        if self.budget(Kind::Found).is_dry()
            && let Some(victim) = state.parts[Kind::Found as usize].policy.prefetch(hash)
        {
            root.prefetch(victim);
        }
    }

    /// The shard with the most entries to evict, and their number.
    #[cold]
    pub(crate) fn fullest_shard(&self, kind: Kind, except: Option<usize>) -> (usize, usize) {
        let counts = self
            .shards
            .iter()
            .map(|shard| shard.summary.evictable(kind))
            .enumerate();
        let others = counts.filter(|&(index, _)| Some(index) != except);
        others
            .max_by_key(|&(_, entries)| entries)
            .unwrap_or_default()
    }

    /// The scope of a sweep that has the turnstile.
    pub(crate) fn sweep_scope(&self) -> Scope {
        Scope::Sweep(ptr::from_ref(&self.turnstile).addr())
    }

    /// Takes the turnstile, unless this thread has it. The caller holds no shard's lock.
    #[cold]
    pub(crate) fn turnstile(&self) -> Option<MutexGuard<'_, ()>> {
        (!nesting::is_within(self.sweep_scope())).then(|| self.turnstile.lock())
    }

    /// Has the entry dropped once no reader holds it. No lock may be held.
    ///
    /// # Safety
    /// No table and no flight lists it, and it is retired once.
    #[inline(always)]
    pub(crate) unsafe fn retire(&self, Removed { node, heft }: Removed) {
        let destructor = self.destructors[usize::from(node.shape().is_plain())];
        // SAFETY: the caller's promise. All our entries have the destructor's types.
        unsafe { self.domain.retire(node.as_ptr().cast(), destructor, heft) };
    }

    /// Gives back the pages of entries that have gone, if there are an eighth fewer than there were.
    /// A byte budget needs this when small values give way to large ones.
    #[cold]
    pub(crate) fn trim(&self) {
        let len = self.domain.len();
        let most = self.high_water.load(Relaxed);
        if len > most {
            self.high_water.fetch_max(len, Relaxed);
        } else if len + NOTABLE_LOSS < most / 8 * 7 && self.high_water.swap(len, Relaxed) == most {
            self.domain.collect();
            nearside_numa::raw::trim();
        }
    }

    pub(crate) fn len(&self) -> usize {
        let sum = self
            .shards
            .iter()
            .map(|shard| shard.summary.values())
            .sum::<usize>();
        // Room moves between shards, so counts from different moments could add up to too many.
        (sum as u64).min(self.budget(Kind::Found).ceiling()) as usize
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        for [hits, negative_hits, misses] in self.lookups.iter() {
            stats.hits += hits.load(Relaxed);
            stats.negative_hits += negative_hits.load(Relaxed);
            stats.misses += misses.load(Relaxed);
        }
        let _turnstile = self.turnstile();
        let states = Vec::from_iter(self.shards.iter().map(|shard| shard.state.lock()));
        states.iter().for_each(|state| state.add_to(&mut stats));
        stats
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let [destructor, _] = self.destructors;
        let destroy = |node: Node| {
            let entry: NonNull<()> = node.as_ptr().cast();
            // SAFETY: nothing borrows the cache, and each entry is reached once below.
            contain(|| unsafe { destructor(entry.as_ptr()) });
        };
        for shard in &mut self.shards {
            let state = shard.state.get_mut();
            let replicated = state.replicas.iter().flat_map(|table| table.nodes());
            replicated.filter(|node| node.is_copy()).for_each(destroy);
            state.table.nodes().for_each(destroy);
            // These are loads whose futures were forgotten.
            state.flights.iter().for_each(|flight| destroy(flight.node));
        }
    }
}
