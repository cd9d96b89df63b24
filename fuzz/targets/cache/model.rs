//! What the cache should hold. The listener reports evictions, so the model needs no policy.

use std::collections::BTreeMap;

use nearside::cache::{Lookup, RemovalCause, Stats};

use crate::setup::{Setup, Terms};

/// When an entry expires.
#[derive(Clone, Copy, Debug)]
struct Life {
    deadline: u64,
    /// Its last use lies between these. A pending call may or may not look again when polled.
    used: [u64; 2],
}

#[derive(Clone, Copy, Debug)]
struct Value {
    number: u64,
    pinned: bool,
    life: Life,
}

/// How a value was asked to be stored, beyond its [`Terms`].
#[derive(Clone, Copy, Default)]
pub struct Wishes {
    pub pinned: bool,
    pub life: Option<u64>,
}

pub struct Model<'a> {
    setup: &'a Setup,
    /// The cache's clock.
    pub now: u64,
    /// Orders calls, loads and writes.
    events: u64,
    values: BTreeMap<u64, Value>,
    /// Values that a write has displaced, and that the listener must hear of.
    leaving: BTreeMap<u64, (Value, RemovalCause)>,
    /// The negative entries that may be there: the listener does not hear of them.
    absent: BTreeMap<u64, Life>,
    /// The event of each key's last insertion or invalidation.
    written: BTreeMap<u64, u64>,
    pub budgets: [u64; 2],
    used: [u64; 2],
}

impl<'a> Model<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self {
            setup,
            now: 0,
            events: 0,
            values: BTreeMap::new(),
            leaving: BTreeMap::new(),
            absent: BTreeMap::new(),
            written: BTreeMap::new(),
            budgets: [setup.budget, setup.negative_budget].map(|it| setup.amount(it) as u64),
            used: [0; 2],
        }
    }

    /// The number of a value that is made now.
    pub fn number(&mut self, terms: Terms) -> u64 {
        self.events += 1;
        self.events << 8 | u64::from(terms.0)
    }

    /// An answer for `key` with a lower number is stale.
    pub fn freshest(&mut self, key: u64) -> u64 {
        *self.written.entry(key).or_default()
    }

    /// Every key that has been used.
    pub fn keys(&self) -> Vec<u64> {
        self.written.keys().copied().collect()
    }

    /// Notes an insertion or an invalidation.
    pub fn overwrite(&mut self, key: u64, cause: RemovalCause) {
        let now = self.number(Terms::PLAIN);
        self.written.insert(key, now);
        self.displace(key, cause);
    }

    pub fn displace(&mut self, key: u64, cause: RemovalCause) {
        self.absent.remove(&key);
        self.leaving.extend(
            self.values
                .remove(&key)
                .map(|old| (old.number, (old, cause))),
        );
    }

    fn life(&self, seconds: Option<u64>) -> Life {
        Life {
            deadline: seconds.map_or(u64::MAX, |it| self.now + it),
            used: [self.now; 2],
        }
    }

    pub fn keep(&mut self, key: u64, answer: Option<u64>, wishes: Wishes) {
        let Some(number) = answer else {
            self.absent
                .insert(key, self.life(self.setup.negative_life()));
            return;
        };
        let terms = if self.setup.rules {
            Terms::of(number)
        } else {
            Terms::PLAIN
        };
        let life = self.life(wishes.life.or(terms.life()).or(self.setup.life()));
        let pinned = wishes.pinned || terms.pinned();
        self.values.insert(
            key,
            Value {
                number,
                pinned,
                life,
            },
        );
    }

    /// Whether it certainly has not expired, and whether it possibly has not.
    fn is_live(&self, life: Life) -> [bool; 2] {
        let idle = |used| {
            self.setup
                .idle()
                .is_some_and(|idle| self.now >= used + idle)
        };
        life.used
            .map(|used| self.now < life.deadline && !idle(used))
    }

    pub fn touch(&mut self, key: u64, certainly: bool) {
        let (now, value) = (self.now, self.values.get(&key).map(|it| it.life));
        let Some(life) = value.or(self.absent.get(&key).copied()) else {
            return;
        };
        if self.is_live(life)[1] {
            let value = self.values.get_mut(&key).map(|it| &mut it.life);
            let used = &mut value.or(self.absent.get_mut(&key)).unwrap().used;
            *used = [if certainly { now } else { used[0] }, now];
        }
    }

    pub fn check_lookup(&self, key: u64, lookup: Lookup<u64>) {
        let value = self.values.get(&key);
        let right = match lookup {
            Lookup::Found(number) => {
                value.is_some_and(|it| it.number == number && self.is_live(it.life)[1])
            }
            Lookup::Absent => self.absent.get(&key).is_some_and(|&it| self.is_live(it)[1]),
            Lookup::Unknown => !value.is_some_and(|it| self.is_live(it.life)[0]),
        };
        assert!(
            right,
            "at {}, {key} gives {lookup:?} and has {value:?}",
            self.now
        );
    }

    /// Applies what the listener heard during one call, and checks the totals after it.
    pub fn settle(&mut self, heard: Vec<(u64, u64, RemovalCause)>, stats: Stats) {
        for (key, number, cause) in heard {
            let (value, displaced) = match self.leaving.remove(&number) {
                Some((value, cause)) => (value, Some(cause)),
                None => (self.values.remove(&key).expect("reported twice"), None),
            };
            assert_eq!(value.number, number);
            let justified = match cause {
                RemovalCause::Expired => !self.is_live(value.life)[0],
                RemovalCause::Evicted => !value.pinned,
                cause => displaced == Some(cause),
            };
            assert!(justified, "{value:?} was {cause:?}, not {displaced:?}");
        }
        assert!(self.leaving.is_empty(), "not reported: {:?}", self.leaving);
        assert_eq!(stats.entries, self.values.len() as u64);
        assert!(stats.negative_entries <= self.absent.len() as u64);

        // Over a lowered budget, the cache may only shrink.
        let used = [stats.used, stats.negative_used];
        assert!((0..2).all(|kind| used[kind] <= self.budgets[kind].max(self.used[kind])));
        self.used = used;
    }

    /// Checks the totals after a flush.
    pub fn check_flushed(&self) {
        assert!((0..2).all(|kind| self.used[kind] <= self.budgets[kind]));
        assert!(self.values.values().all(|it| self.is_live(it.life)[1]));
        let weight = |it: &Value| {
            if self.setup.bytes {
                Terms::of(it.number).weight()
            } else {
                1
            }
        };
        assert!(self.values.values().map(weight).sum::<usize>() as u64 <= self.used[0]);
    }

    pub fn is_pinned(&self, key: u64) -> bool {
        self.values.get(&key).is_some_and(|it| it.pinned)
    }

    pub fn has_pinned(&self) -> bool {
        self.values.values().any(|it| it.pinned)
    }
}
