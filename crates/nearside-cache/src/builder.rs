//! Configuration.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;
use std::{fmt, mem};

use nearside_numa::{Homes, Placement};
use nearside_sync::hash::RandomState;

use crate::budget::{Unit, setting_of};
use crate::cache::{Cache, Copier};
use crate::clock::{Clock, Source};
use crate::entry::{Kind, Node, Pending, Shape, Word};
use crate::error::BuildError;
use crate::expiry::Expiry;
use crate::listener::{Callback, RemovalCause};
use crate::policy::Eviction;
use crate::rules::{Rules, hashed_bytes};
use crate::store::{Plan, Store};

const MOST_SHARDS: usize = 4096;
const SHARDS_PER_CPU: usize = 32;
const MOST_DEFAULT_SHARDS: usize = 512;

/// Enough shards for the CPUs, but none so small that its policy would have little to go on.
fn default_shards(unit: Unit, limit: usize) -> usize {
    let cpus = if cfg!(loom) {
        1
    } else {
        nearside_numa::raw::cpu_count()
    };
    let smallest = match unit {
        Unit::Entries => 256,
        Unit::Weight => 4096,
        Unit::Bytes => 256 << 10,
    };
    let most = (cpus * SHARDS_PER_CPU)
        .next_power_of_two()
        .min(MOST_DEFAULT_SHARDS);
    1 << (limit / smallest).clamp(1, most).ilog2()
}

fn default_negative_limit(unit: Unit, limit: usize) -> (Unit, usize) {
    let (unit, least, most) = match unit {
        Unit::Entries => (Unit::Entries, 64, usize::MAX),
        Unit::Bytes => (Unit::Bytes, 8 << 10, usize::MAX),
        // A weight says nothing about memory.
        Unit::Weight => (Unit::Entries, 64, 1 << 16),
    };
    (
        unit,
        if limit == 0 {
            0
        } else {
            (limit / 8).clamp(least, most)
        },
    )
}

/// The settings of a [`Cache`], from [`Cache::builder`].
///
/// The functions given here run on the thread that writes, with no lock held.
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder<K, V, S = RandomState> {
    settings: Settings<K, V>,
    hasher: S,
}

type Listener<K, V> = Box<dyn Fn(&K, &V, RemovalCause) + Send + Sync>;

struct Settings<K, V> {
    /// By `Kind`, then by `Unit`.
    limits: [[Option<usize>; 3]; 2],
    rules: Rules<K, V>,
    time_to_idle: Option<Duration>,
    refresh_after: Option<Duration>,
    clock: Option<Box<dyn Clock>>,
    listener: Option<Listener<K, V>>,
    eviction: Eviction,
    placement: Placement,
    copier: Option<Copier<K, V>>,
    shards: Option<usize>,
}

impl<K, V> Cache<K, V> {
    /// Starts to configure a cache. It needs a budget; all else has a default.
    pub fn builder() -> Builder<K, V> {
        let settings = Settings {
            limits: [[None; 3]; 2],
            rules: Rules::default(),
            time_to_idle: None,
            refresh_after: None,
            clock: None,
            listener: None,
            eviction: Eviction::default(),
            placement: Placement::default(),
            copier: None,
            shards: None,
        };
        let hasher = RandomState::default();
        Builder { settings, hasher }
    }
}

impl<K, V, S> Builder<K, V, S> {
    /// Holds at most this many values. `usize::MAX` is no bound.
    pub fn max_entries(mut self, entries: usize) -> Self {
        self.settings.limits[Kind::Found as usize][Unit::Entries as usize] = Some(entries);
        self
    }

    /// Holds at most this many bytes of values, with their keys and the cache's own overhead for
    /// each. It needs a [`weigher`](Self::weigher), unless `K` and `V` have no destructor.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.settings.limits[Kind::Found as usize][Unit::Bytes as usize] = Some(bytes);
        self
    }

    /// Holds values whose weights add up to this at most. The [`weigher`](Self::weigher) may count
    /// in any unit, and nothing is added to what it says, except that 0 counts as 1.
    ///
    /// ```
    /// use nearside_cache::Cache;
    ///
    /// let plans = Cache::<u32, Vec<u8>>::builder()
    ///     .max_weight(1_000)
    ///     .weigher(|_, steps| steps.len())
    ///     .build()?;
    /// (0..500).for_each(|query| _ = plans.insert(query, vec![0; 5]));
    /// assert_eq!(plans.len(), 200);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn max_weight(mut self, weight: usize) -> Self {
        self.settings.limits[Kind::Found as usize][Unit::Weight as usize] = Some(weight);
        self
    }

    /// Weighs a key and its value, once, when they are stored. For [`max_bytes`](Self::max_bytes)
    /// it says how many bytes they own on the heap: the cache adds their inline size and its own
    /// overhead.
    pub fn weigher(mut self, weigher: impl Fn(&K, &V) -> usize + Send + Sync + 'static) -> Self {
        self.settings.rules.weigher = Some(Box::new(weigher));
        self
    }

    /// Holds at most this many negative entries, apart from the budget for values. Zero turns
    /// them off.
    ///
    /// The default is an eighth of the budget for values, in its unit, and at least 64 entries or
    /// 8 KiB; or zero, if that budget is zero. With `max_weight` it counts entries, up to 65,536.
    pub fn max_negative_entries(mut self, entries: usize) -> Self {
        self.settings.limits[Kind::Absent as usize][Unit::Entries as usize] = Some(entries);
        self
    }

    /// Holds at most this many bytes of negative entries, apart from the budget for values.
    pub fn max_negative_bytes(mut self, bytes: usize) -> Self {
        self.settings.limits[Kind::Absent as usize][Unit::Bytes as usize] = Some(bytes);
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

    /// Loads an entry again once it is this old. The first call that could load it then does, and
    /// returns the new answer, while all other calls get the old one without waiting.
    ///
    /// If that loader fails, the old answer stays and is returned, and the next call tries again.
    /// A [`time_to_live`](Self::time_to_live) limits how long that can go on.
    ///
    /// ```
    /// use std::time::Duration;
    /// use nearside_cache::{Cache, ManualClock};
    ///
    /// let clock = ManualClock::new();
    /// let rates = Cache::<String, u32>::builder()
    ///     .max_entries(100)
    ///     .refresh_after(Duration::from_secs(60))
    ///     .clock(clock.clone())
    ///     .build()?;
    /// assert_eq!(*rates.get_or_insert_with("EUR", || 108), 108);
    ///
    /// clock.advance(Duration::from_secs(60));
    /// let while_down = rates.get_or_load("EUR", || Err("the source is down"));
    /// assert_eq!(while_down.unwrap().as_deref(), Some(&108));
    /// assert_eq!(*rates.get_or_insert_with("EUR", || 109), 109);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn refresh_after(mut self, age: Duration) -> Self {
        self.settings.refresh_after = Some(age);
        self
    }

    /// Gives each entry, inserted or loaded, the tags that `tags` returns for its key and its value,
    /// which is `None` for a negative entry. See [`Cache::invalidate_tag`].
    pub fn tags<I: IntoIterator<Item = u64>>(
        mut self,
        tags: impl Fn(&K, Option<&V>) -> I + Send + Sync + 'static,
    ) -> Self {
        let collect = move |key: &K, value: Option<&V>| tags(key, value).into_iter().collect();
        self.settings.rules.tags = Some(Box::new(collect));
        self
    }

    /// How a full cache chooses what to evict.
    pub fn eviction(mut self, eviction: Eviction) -> Self {
        self.settings.eviction = eviction;
        self
    }

    /// Takes the time for expiry from `clock`.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.settings.clock = Some(Box::new(clock));
        self
    }

    /// Pins each value, inserted or loaded, for which `pins` is true, as
    /// [`Cache::insert_pinned`] does.
    pub fn pin_if(mut self, pins: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.settings.rules.pin_if = Some(Box::new(pins));
        self
    }

    /// Calls `listener` for each value that leaves the cache, before the call that removed it
    /// returns. It hears of a key's values in order, and of the last one before the key is next
    /// loaded, unless that load is inside a loader or a listener. Any call on the cache may run it,
    /// since lookups remove what has expired.
    ///
    /// It may use the cache, and hears of its own removals once it has returned. A call from inside
    /// a listener never waits for another thread's: it leaves its notice to that thread, and its
    /// load goes ahead. A panic in it reaches the call that ran it, after that call's other notices.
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
    /// value. Every entry is charged once for
    /// each node, so the budgets cover all copies. With one node, or where memory cannot be
    /// placed, this changes nothing.
    pub fn replicated(mut self) -> Self
    where
        K: Clone,
        V: Clone,
    {
        self.settings.copier = Some(Pending::copy_of);
        self
    }

    /// How many locks the writers share: a power of two. Hits take none.
    ///
    /// The default is 32 for each CPU, up to 512, but at most one for each 256 entries, 256 KiB or
    /// 4,096 of weight. Set it if the budget starts small and will be raised a long way.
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
        let timing = settings.timing();
        if let Some(setting) =
            timing.filter(|_| !nearside_sync::time::HAS_CLOCK && settings.clock.is_none())
        {
            return Err(BuildError::Incomplete {
                setting,
                needs: "clock",
            });
        }
        let (mut homes, worth_copying) =
            (Homes::resolve(settings.placement)?, Homes::for_replicas());
        let copier = settings.copier.filter(|_| worth_copying.nodes().len() > 1);
        if settings.copier.is_some() && copier.is_none() && homes.nodes().len() > 1 {
            // Its one copy has one home, as a replicated map's has.
            homes = worth_copying;
        }

        let mut rules = settings.rules;
        rules.units = [unit, negative_unit];
        rules.copies = copier.map_or(1, |_| homes.nodes().len() as u64);
        let [found, absent] = rules.time_to_live;
        rules.time_to_live = [found, absent.or(found)];
        if negative_unit == Unit::Bytes && mem::needs_drop::<K>() {
            (rules.negative_weigher).get_or_insert_with(|| Box::new(hashed_bytes::<K>));
        }
        rules.shape = Shape::default()
            .with(Word::Expires, timing.is_some())
            .with(Word::LastUse, settings.time_to_idle.is_some())
            .with(Word::Refresh, settings.refresh_after.is_some())
            .with(
                Word::Weight,
                rules.units != [Unit::Entries; 2] || rules.copies > 1,
            )
            .with_tags(rules.tags.is_some());

        let clock = settings.clock.map_or_else(Source::system, Source::Custom);
        let store = Store::new::<K, V>(Plan {
            limits,
            shards,
            homes,
            is_replicated: copier.is_some(),
            eviction: settings.eviction,
            expiry: Expiry::new(clock, settings.time_to_idle, settings.refresh_after),
            listener: settings.listener.map(untyped),
        });
        Ok(Cache {
            store,
            hasher,
            rules,
            copier,
        })
    }
}

/// The listener, for the entries of a cache that has its types.
fn untyped<K: 'static, V: 'static>(listener: Listener<K, V>) -> Callback {
    Box::new(move |node: Node, cause| {
        // SAFETY: the cache's entries have these types, and this one is retired only after the call.
        if let (key, Some(value)) = unsafe { (node.key::<K, V>(), node.value::<K, V>()) } {
            listener(key, value, cause);
        }
    })
}

impl<K, V> Settings<K, V> {
    /// The first setting that needs a clock.
    fn timing(&self) -> Option<&'static str> {
        let [values, negative] = self.rules.time_to_live;
        let settings = [
            (values.is_some(), "time_to_live"),
            (negative.is_some(), "negative_time_to_live"),
            (self.rules.time_to_live_of.is_some(), "time_to_live_with"),
            (self.time_to_idle.is_some(), "time_to_idle"),
            (self.refresh_after.is_some(), "refresh_after"),
        ];
        (settings.into_iter()).find_map(|(is_set, name)| is_set.then_some(name))
    }

    fn limit(&self, kind: Kind) -> Result<Option<(Unit, usize)>, BuildError> {
        let limit = |unit: Unit| Some((unit, self.limits[kind as usize][unit as usize]?));
        let mut limits = [Unit::Entries, Unit::Bytes, Unit::Weight]
            .into_iter()
            .filter_map(limit);
        match (limits.next(), limits.next()) {
            (Some((first, _)), Some((second, _))) => Err(BuildError::Conflict {
                setting: setting_of(kind, first),
                other: setting_of(kind, second),
            }),
            (limit, _) => Ok(limit),
        }
    }

    /// Both budgets, checked against the weighers.
    fn limits(&self) -> Result<[(Unit, usize); 2], BuildError> {
        let (unit, limit) = self.limit(Kind::Found)?.ok_or(BuildError::NoBudget)?;
        let negative = self.limit(Kind::Absent)?;
        let negative = negative.unwrap_or(default_negative_limit(unit, limit));
        let (setting, needs) = match (unit, self.rules.weigher.is_some()) {
            (Unit::Entries, true) => ("weigher", "max_bytes"),
            (Unit::Weight, false) => ("max_weight", "weigher"),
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
