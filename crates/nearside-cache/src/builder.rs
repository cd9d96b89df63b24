//! Configuration.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;
use std::{fmt, mem};

use nearside_map::RandomState;
use nearside_numa::{Homes, Placement};
use nearside_sync::unmodelled::OnceLock;

use crate::budget::{Budget, Unit};
use crate::cache::Cache;
use crate::clock::{Clock, SystemClock};
use crate::counters::Lookups;
use crate::entry::{Entry, Kind};
use crate::error::BuildError;
use crate::expiry::Expiry;
use crate::policy::Policy;
use crate::replicas::Copier;
use crate::rules::{Rules, hashed_bytes};
use crate::shard::{Core, Shard};
use crate::store::Store;
use crate::write::{Listener, RemovalCause};

const MOST_SHARDS: usize = 4096;
const SHARDS_PER_CPU: usize = 16;
const MOST_DEFAULT_SHARDS: usize = 512;

/// The builder's name for a budget.
pub(crate) fn budget_setting(kind: Kind, unit: Unit) -> &'static str {
    match (kind, unit) {
        (Kind::Found, Unit::Entries) => "max_entries",
        (Kind::Found, Unit::Bytes) => "max_bytes",
        (Kind::Absent, Unit::Entries) => "max_negative_entries",
        (Kind::Absent, Unit::Bytes) => "max_negative_bytes",
    }
}

/// Enough shards for the CPUs, but none so small that its policy would have little to go on.
fn default_shards(unit: Unit, limit: usize) -> usize {
    static CPUS: OnceLock<usize> = OnceLock::new();
    let cpus = CPUS.get_or_init(nearside_sync::host::cpus);
    let smallest = match unit {
        // With fewer each, shards would report to the slack more than once in 16 removals.
        Unit::Entries if limit >= 16_384 => 512,
        Unit::Entries => 256,
        Unit::Bytes => 256 << 10,
    };
    let most = (cpus * SHARDS_PER_CPU)
        .next_power_of_two()
        .min(MOST_DEFAULT_SHARDS);
    1 << (limit / smallest).clamp(1, most).ilog2()
}

fn default_negative_limit(unit: Unit, limit: usize) -> usize {
    let least = match unit {
        Unit::Entries => 64,
        Unit::Bytes => 8 << 10,
    };
    if limit == 0 {
        0
    } else {
        (limit / 8).max(least)
    }
}

/// The settings of a [`Cache`], from [`Cache::builder`].
///
/// The functions given here run on the thread that writes, with no lock held.
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder<K, V, S = RandomState> {
    settings: Settings<K, V>,
    hasher: S,
}

struct Settings<K, V> {
    entries: [Option<usize>; 2],
    bytes: [Option<usize>; 2],
    rules: Rules<K, V>,
    time_to_idle: Option<Duration>,
    clock: Box<dyn Clock>,
    listener: Option<Listener<K, V>>,
    placement: Placement,
    copier: Option<Copier<K, V>>,
    shards: Option<usize>,
}

impl<K, V> Builder<K, V> {
    pub(crate) fn new() -> Self {
        let settings = Settings {
            entries: [None; 2],
            bytes: [None; 2],
            rules: Rules::default(),
            time_to_idle: None,
            clock: Box::new(SystemClock(nearside_sync::host::now())),
            listener: None,
            placement: Placement::default(),
            copier: None,
            shards: None,
        };
        let hasher = RandomState::default();
        Self { settings, hasher }
    }
}

impl<K, V, S> Builder<K, V, S> {
    /// Holds at most this many values. `usize::MAX` is no bound.
    pub fn max_entries(mut self, entries: usize) -> Self {
        self.settings.entries[Kind::Found as usize] = Some(entries);
        self
    }

    /// Holds at most this many bytes of values, with their keys and the cache's own overhead for
    /// each. It needs a [`weigher`](Self::weigher), unless `K` and `V` have no destructor.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.settings.bytes[Kind::Found as usize] = Some(bytes);
        self
    }

    /// Says how many bytes a key and its value own on the heap. The cache adds their inline size
    /// and its own overhead. An entry is weighed once, when it is stored.
    pub fn weigher(mut self, weigher: impl Fn(&K, &V) -> usize + Send + Sync + 'static) -> Self {
        self.settings.rules.weigher = Some(Box::new(weigher));
        self
    }

    /// Holds at most this many negative entries, apart from the budget for values. Zero turns
    /// them off.
    ///
    /// The default is an eighth of the budget for values, in its unit, and at least 64 entries or
    /// 8 KiB; or zero, if that budget is zero.
    pub fn max_negative_entries(mut self, entries: usize) -> Self {
        self.settings.entries[Kind::Absent as usize] = Some(entries);
        self
    }

    /// Holds at most this many bytes of negative entries, apart from the budget for values.
    pub fn max_negative_bytes(mut self, bytes: usize) -> Self {
        self.settings.bytes[Kind::Absent as usize] = Some(bytes);
        self
    }

    /// Says how many bytes the key of a negative entry owns on the heap. Without it, a key that
    /// has a destructor is taken to own as many bytes as it feeds to a hasher, which suits
    /// strings, vectors and tuples of them.
    pub fn negative_weigher(
        mut self,
        weigher: impl Fn(&K) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.settings.rules.negative_weigher = Some(Box::new(weigher));
        self
    }

    /// Entries expire this long after they were stored.
    pub fn time_to_live(mut self, time: Duration) -> Self {
        self.settings.rules.time_to_live[Kind::Found as usize] = Some(time);
        self
    }

    /// Negative entries expire this long after they were stored, whatever
    /// [`time_to_live`](Self::time_to_live) says.
    pub fn negative_time_to_live(mut self, time: Duration) -> Self {
        self.settings.rules.time_to_live[Kind::Absent as usize] = Some(time);
        self
    }

    /// Gives each value, inserted or loaded, its own time to live. `None` stands for the cache's.
    pub fn time_to_live_with(
        mut self,
        time: impl Fn(&K, &V) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.settings.rules.time_to_live_of = Some(Box::new(time));
        self
    }

    /// Entries of both kinds expire this long after their last use. So that a hot entry is seldom
    /// written, a use is noted only to within a thousandth of this time.
    pub fn time_to_idle(mut self, time: Duration) -> Self {
        self.settings.time_to_idle = Some(time);
        self
    }

    /// Takes the time for expiry from `clock`.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.settings.clock = Box::new(clock);
        self
    }

    /// Pins each value, inserted or loaded, for which `pins` is true, as
    /// [`Cache::insert_pinned`] does.
    pub fn pin_if(mut self, pins: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.settings.rules.pin_if = Some(Box::new(pins));
        self
    }

    /// Calls `listener` for each value that leaves the cache, before the call that removed it
    /// returns. It may use the cache. A panic in it reaches that caller, and the rest of that
    /// call's removals go unreported.
    ///
    /// It hears nothing of negative entries, of values that were refused, or of those that are
    /// dropped with the cache.
    pub fn removal_listener(
        mut self,
        listener: impl Fn(&K, &V, RemovalCause) + Send + Sync + 'static,
    ) -> Self {
        self.settings.listener = Some(Box::new(listener));
        self
    }

    /// Where the entries and their table go. By default they are spread over all nodes.
    pub fn placement(mut self, placement: Placement) -> Self {
        self.settings.placement = placement;
        self
    }

    /// Keeps a copy of each entry on every NUMA node that reads it, so that hits are local.
    ///
    /// A key is still loaded once for all nodes. Each node's first hit clones the key and the
    /// value, and may run deferred destructors as a write does. Every entry is charged once for
    /// each node, so the budgets cover all copies. On a machine with one node this changes nothing.
    pub fn replicated(mut self) -> Self
    where
        K: Clone,
        V: Clone,
    {
        self.settings.copier = Some(Entry::replicate);
        self
    }

    /// How many locks the writers share: a power of two. Hits take none.
    ///
    /// The default is 16 for each CPU, up to 512, but at most one for each 256 entries or 256 KiB of the
    /// budget, and from 16,384 entries one for each 512. Set it if the budget starts small and will be
    /// raised a long way.
    pub fn shards(mut self, shards: usize) -> Self {
        self.settings.shards = Some(shards);
        self
    }

    /// Hashes keys with `hasher`. The default is foldhash, randomly seeded.
    pub fn hasher<T: BuildHasher>(self, hasher: T) -> Builder<K, V, T> {
        let settings = self.settings;
        Builder { settings, hasher }
    }

    /// Makes the cache.
    ///
    /// # Errors
    /// If it has no budget, if settings contradict each other, or if the placement names a node
    /// that does not exist. The error names the setting.
    pub fn build(self) -> Result<Cache<K, V, S>, BuildError>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        let Self { settings, hasher } = self;
        let limits = settings.limits()?;
        let [(unit, limit), (negative_unit, _)] = limits;
        let shards = settings
            .shards
            .unwrap_or_else(|| default_shards(unit, limit));
        if !shards.is_power_of_two() || shards > MOST_SHARDS {
            return Err(BuildError::Shards(shards));
        }
        if settings.copier.is_some() && settings.placement != Placement::default() {
            let (setting, other) = ("replicated", "placement");
            return Err(BuildError::Conflict { setting, other });
        }
        let store = Store::new(Homes::resolve(settings.placement)?, settings.copier);

        let mut rules = settings.rules;
        rules.copies = store.copies() as u64;
        let overhead = Store::<K, V>::bytes_per_entry() + Policy::<K, V>::BYTES_PER_ENTRY;
        rules.overhead = limits.map(|(unit, _)| (unit == Unit::Bytes).then_some(overhead));
        let [found, absent] = rules.time_to_live;
        rules.time_to_live = [found, absent.or(found)];
        if negative_unit == Unit::Bytes && mem::needs_drop::<K>() {
            (rules.negative_weigher).get_or_insert_with(|| Box::new(hashed_bytes::<K>));
        }
        let core = Core {
            store,
            lookups: Lookups::default(),
            expiry: Expiry::new(settings.clock, settings.time_to_idle),
            shards: (0..shards).map(|_| Shard::new()).collect(),
            budgets: limits.map(|(unit, limit)| Budget::new(unit, limit, shards)),
            rules,
            listener: settings.listener,
        };
        Ok(Cache { core, hasher })
    }
}

impl<K, V> Settings<K, V> {
    fn limit(&self, kind: Kind) -> Result<Option<(Unit, usize)>, BuildError> {
        match (self.entries[kind as usize], self.bytes[kind as usize]) {
            (Some(_), Some(_)) => Err(BuildError::Conflict {
                setting: budget_setting(kind, Unit::Entries),
                other: budget_setting(kind, Unit::Bytes),
            }),
            (Some(entries), None) => Ok(Some((Unit::Entries, entries))),
            (None, bytes) => Ok(bytes.map(|bytes| (Unit::Bytes, bytes))),
        }
    }

    /// Both budgets, checked against the weighers.
    fn limits(&self) -> Result<[(Unit, usize); 2], BuildError> {
        let (unit, limit) = self.limit(Kind::Found)?.ok_or(BuildError::NoBudget)?;
        let negative = self.limit(Kind::Absent)?;
        let negative = negative.unwrap_or((unit, default_negative_limit(unit, limit)));
        let (setting, needs) = match (unit, self.rules.weigher.is_some()) {
            (Unit::Entries, true) => ("weigher", "max_bytes"),
            (Unit::Bytes, false) if mem::needs_drop::<(K, V)>() => ("max_bytes", "weigher"),
            _ if negative.0 == Unit::Entries && self.rules.negative_weigher.is_some() => {
                ("negative_weigher", "max_negative_bytes")
            }
            _ => return Ok([(unit, limit), negative]),
        };
        Err(BuildError::Incomplete { setting, needs })
    }
}

impl<K, V, S> fmt::Debug for Builder<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
