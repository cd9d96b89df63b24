//! One of every structure, and what a thread does to them.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use nearside::cache::Cache;
use nearside::map::{HashMap, HashSet, ReplicatedMap, WordMap};
use nearside::rcu::{Rcu, ReplicatedRcu};
use nearside::slru::{Pool, SegmentStore, WordPool};
use nearside::txn::{Error, Status, Transactions};
use nearside_stress_tests::subjects::{Map, Published};
use nearside_stress_tests::{Rng, Value};
use tempfile::TempDir;

const KEYS: u64 = 4_096;
const PAGES: u64 = 320;
const FRAMES: usize = 256;
const PAGE_SIZE: usize = 512;

/// A thread may be off the processor for long, while it holds a page.
const PATIENCE: Duration = Duration::from_secs(600);

/// The counters that every increment goes into, each of which must come to what was added.
#[derive(Clone, Copy, Debug)]
enum Counter {
    Map,
    Rcu,
    Pages,
    Words,
}

pub struct World {
    map: HashMap<u64, Value>,
    words: WordMap<u64, u64>,
    replicated_map: ReplicatedMap<u64, Value>,
    /// Keys never come back to this one, so its shards fill with removed slots.
    passing: HashSet<Value>,
    next_passing: AtomicU64,
    counts: HashMap<u64, Value>,
    rcu: Rcu<Value>,
    replicated_rcu: ReplicatedRcu<Value>,
    count: Rcu<Value>,
    caches: [Cache<Value, Value>; 2],
    pool: Pool<SegmentStore>,
    word_pool: WordPool<SegmentStore>,
    txns: Transactions,
    added: [AtomicU64; 4],
    /// Last, so that it outlasts the files in it.
    _directory: TempDir,
}

fn map_call(map: &impl Map, rng: &mut Rng) {
    let key = rng.u64(..KEYS);
    match rng.u16(..20_000) {
        0 => map.clear(),
        1 => map.retain(|other, _| other % 4 != key % 4),
        2 => assert!(
            map.entries(rng)
                .iter()
                .all(|&(key, value)| value % KEYS == key)
        ),
        3 => map.reserve(KEYS as usize),
        4..7 => map.shrink_to_fit(),
        7..4_000 => assert!(map.get(key).is_none_or(|value| value % KEYS == key)),
        4_000..10_000 => _ = map.read(key, rng),
        _ => _ = map.write(key, rng.u64(..1 << 32) * KEYS + key, rng),
    }
}

fn cell_call(cell: &impl Published, rng: &mut Rng) {
    match rng.u8(..4) {
        0 => cell.write(rng.u64(1..), rng),
        _ => cell.read(rng),
    };
}

fn successor(value: &Value) -> Value {
    Value::new(value.get() + 1)
}

fn first_word(page: &[u8]) -> u64 {
    u64::from_le_bytes(*page.first_chunk().unwrap())
}

impl World {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = |name| SegmentStore::open(directory.path().join(name)).unwrap();
        let cache = || {
            let builder = Cache::builder().max_negative_entries(256);
            builder.removal_listener(|key: &Value, value, _| assert_eq!(key, value))
        };
        let by_bytes = cache()
            .max_bytes(1 << 19)
            .weigher(|key, _| key.get() as usize % 256);
        macro_rules! pool {
            ($pool:ident) => {{
                let builder = $pool::builder().frames(FRAMES).page_size(PAGE_SIZE);
                let builder = builder.frame_timeout(PATIENCE).guard_timeout(PATIENCE);
                let pool = builder.build(store(stringify!($pool))).unwrap();
                (0..PAGES).for_each(|page| _ = pool.create(page).unwrap());
                pool
            }};
        }
        Self {
            map: HashMap::new(),
            words: WordMap::new(),
            replicated_map: ReplicatedMap::new(),
            passing: HashSet::new(),
            next_passing: AtomicU64::new(0),
            counts: HashMap::new(),
            rcu: Rcu::empty(),
            replicated_rcu: ReplicatedRcu::empty(),
            count: Rcu::empty(),
            caches: [
                by_bytes
                    .time_to_live(Duration::from_millis(200))
                    .build()
                    .unwrap(),
                cache().max_entries(4_096).replicated().build().unwrap(),
            ],
            pool: pool!(Pool),
            word_pool: pool!(WordPool),
            txns: (Transactions::builder()
                .may_lose_commits(true)
                .frames(8)
                .open(directory.path().join("log")))
            .unwrap(),
            added: Default::default(),
            _directory: directory,
        }
    }

    pub fn step(&self, rng: &mut Rng) {
        match rng.u8(..16) {
            0..3 => map_call(&self.map, rng),
            3 | 4 => map_call(&self.words, rng),
            5 => map_call(&self.replicated_map, rng),
            6 => self.pass_a_key(),
            7 => cell_call(&self.rcu, rng),
            8 => cell_call(&self.replicated_rcu, rng),
            9..12 => self.cache_call(rng),
            12 => self.increment(rng),
            13 => self.pool_call(rng),
            14 => self.transact(rng),
            _ => self.hold_references(rng),
        }
    }

    fn pass_a_key(&self) {
        let key = Value::new(self.next_passing.fetch_add(1, Relaxed));
        assert!(self.passing.insert(key.clone()));
        assert!(self.passing.contains(&key) && self.passing.remove(&key));
    }

    fn cache_call(&self, rng: &mut Rng) {
        let cache = &self.caches[rng.usize(..2)];
        // A quarter of the keys are new, and their entries are never asked for again.
        let keys = [KEYS / 8, KEYS / 8, KEYS, u64::MAX][rng.usize(..4)];
        let key = Value::new(rng.u64(..keys));
        let load = || Ok::<_, Infallible>((!key.get().is_multiple_of(5)).then(|| key.clone()));
        match rng.u16(..20_000) {
            0 => _ = cache.invalidate_if(|other| other.get() % 4 == key.get() % 4),
            1 => assert!(
                cache
                    .iter()
                    .all(|it| it.value().is_none_or(|value| value == it.key()))
            ),
            2..20 => assert!(self.caches[1].stats().used <= 4_096),
            20..1_000 => _ = cache.invalidate(&key),
            1_000..3_000 => _ = cache.insert(key.clone(), key),
            3_000..10_000 => assert!(cache.get(&key).found().is_none_or(|value| *value == key)),
            _ => assert!(
                cache
                    .get_or_load(&key, load)
                    .unwrap()
                    .is_none_or(|it| *it == key)
            ),
        }
    }

    fn increment(&self, rng: &mut Rng) {
        let all = [Counter::Map, Counter::Rcu, Counter::Pages, Counter::Words];
        let (counter, at) = (all[rng.usize(..all.len())], rng.u64(..PAGES));
        match counter {
            Counter::Map => {
                _ = self
                    .counts
                    .pin()
                    .update_or_insert(at % 8, successor, Value::new(1))
            }
            Counter::Rcu => self.count.update(successor),
            Counter::Pages => {
                let mut page = self.pool.write(at).unwrap();
                let next = first_word(&page) + 1;
                page.as_chunks_mut().0.fill(next.to_le_bytes());
            }
            Counter::Words => _ = self.word_pool.update(at, 0, |word| Some(word + 1)).unwrap(),
        }
        self.added[counter as usize].fetch_add(1, Relaxed);
    }

    fn pool_call(&self, rng: &mut Rng) {
        let page = rng.u64(..PAGES);
        match rng.u16(..) {
            0 => self.pool.checkpoint().unwrap(),
            1 => self.word_pool.checkpoint().unwrap(),
            2..200 => _ = self.pool.write_back(8).unwrap(),
            200..30_000 => assert_eq!(self.word_pool.load(page, 1).unwrap(), 0),
            _ => {
                let page = self.pool.read(page).unwrap();
                assert_eq!(page[..8], page[PAGE_SIZE - 8..]);
            }
        }
    }

    fn transact(&self, rng: &mut Rng) {
        if rng.u16(..) == 0 {
            self.txns.truncate(self.txns.horizon()).unwrap();
        }
        let (before, mut txn) = (self.txns.snapshot(), self.txns.begin().unwrap());
        if rng.u8(..8) == 0 {
            txn.savepoint().unwrap();
        }
        let (id, commits) = (txn.current_id(), rng.u8(..8) != 0);
        match commits {
            true => txn.commit().unwrap(),
            false => txn.abort(),
        }
        // `before` keeps the horizon, and so truncation, from passing the id.
        assert_eq!(self.txns.snapshot().sees(id).unwrap(), commits);
        assert!(!before.sees(id).unwrap());
        match self
            .txns
            .wait_timeout(id.saturating_sub(rng.u64(..64)), Duration::ZERO)
        {
            Ok(status) => assert_ne!(status, Status::InProgress),
            Err(Error::TimedOut { .. } | Error::Truncated { .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }

    /// Keeps values across other steps, which may replace them.
    fn hold_references(&self, rng: &mut Rng) {
        let key = rng.u64(..KEYS / 8);
        let (entry, published) = (self.map.get(&key), self.rcu.load());
        let (hit, number) = (
            self.caches[0].get(&Value::new(key)).found(),
            published.get(),
        );
        self.map.remove(&key);
        self.step(rng);
        assert!(entry.is_none_or(|value| value.get() % KEYS == key));
        assert!(hit.is_none_or(|value| value.get() == key));
        assert_eq!(published.get(), number);
    }

    /// Checks the counters, and drops everything.
    pub fn finish(self) {
        let pages = || 0..PAGES;
        let totals: [u64; 4] = [
            self.counts.iter().map(|entry| entry.1.get()).sum(),
            self.count.load().get(),
            pages()
                .map(|page| first_word(&self.pool.read(page).unwrap()))
                .sum(),
            pages()
                .map(|page| self.word_pool.load(page, 0).unwrap())
                .sum(),
        ];
        assert_eq!(
            totals,
            self.added.each_ref().map(|added| added.load(Relaxed))
        );
        assert!(self.passing.is_empty());
        let caches = self.caches.each_ref().map(Cache::stats);
        println!(
            "{} transactions, {} pages evicted and {} cache entries evicted",
            self.txns.next_id(),
            self.pool.stats().evictions + self.word_pool.stats().evictions,
            caches[0].evictions + caches[1].evictions,
        );
    }
}
