//! The cache's settings, and the terms that a value's number stands for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arbitrary::Arbitrary;
use nearside::cache::{Cache, ManualClock, RemovalCause};
use nearside_fuzz::{Hashing, Tracked};

pub type Subject = Cache<u64, Tracked, Hashing>;
pub type Heard = Arc<Mutex<Vec<(u64, u64, RemovalCause)>>>;

/// A value's number is the time of its making, and then a byte of terms.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Terms(pub u8);

impl Terms {
    pub const PLAIN: Self = Self(0);

    pub fn of(number: u64) -> Self {
        Self(number as u8)
    }

    pub fn weight(self) -> usize {
        [0, 1, 40, 300, 1_500, 9_000, 60_000, usize::MAX][usize::from(self.0 % 8)]
    }

    pub fn pinned(self) -> bool {
        self.0 & 0b11_1000 == 0b11_1000
    }

    pub fn life(self) -> Option<u64> {
        [None, None, Some(1), Some(5)][usize::from(self.0 >> 6)]
    }
}

/// Times are in seconds.
#[derive(Arbitrary, Debug)]
pub struct Setup {
    pub machine: u8,
    hashing: Hashing,
    pub bytes: bool,
    pub budget: u8,
    pub negative_budget: u8,
    shards: u8,
    replicated: bool,
    /// Whether functions of the builder's apply the values' [`Terms`].
    pub rules: bool,
    time_to_live: Option<u8>,
    negative_time_to_live: Option<u8>,
    time_to_idle: Option<u8>,
}

impl Setup {
    /// The budget that `choice` selects, in the cache's unit.
    pub fn amount(&self, choice: u8) -> usize {
        let entries = usize::from(choice).pow(2) / 200;
        if self.bytes { entries * 250 } else { entries }
    }

    pub fn tag(key: u64) -> u64 {
        key % 4
    }

    pub fn life(&self) -> Option<u64> {
        self.time_to_live.map(|it| u64::from(it % 8))
    }

    pub fn negative_life(&self) -> Option<u64> {
        (self.negative_time_to_live.map(|it| u64::from(it % 8))).or(self.life())
    }

    pub fn idle(&self) -> Option<u64> {
        self.time_to_idle.map(|it| u64::from(it % 8))
    }

    pub fn build(&self, clock: ManualClock, heard: Heard) -> Subject {
        let (budget, negative) = (self.amount(self.budget), self.amount(self.negative_budget));
        let terms = |value: &Tracked| Terms::of(value.get());
        let mut cache = Cache::<u64, Tracked>::builder()
            .shards(1 << (self.shards % 4))
            .clock(clock)
            .tags(|&key, _| [Self::tag(key)])
            .removal_listener(move |&key, value, cause| {
                heard.lock().unwrap().push((key, value.get(), cause));
            });
        cache = match self.bytes {
            true => (cache.max_bytes(budget).max_negative_bytes(negative))
                .weigher(move |_, value| terms(value).weight()),
            false => cache.max_entries(budget).max_negative_entries(negative),
        };
        if self.rules {
            cache = (cache.pin_if(move |_, value| terms(value).pinned()))
                .time_to_live_with(move |_, value| terms(value).life().map(Duration::from_secs));
        }
        if self.replicated {
            cache = cache.replicated();
        }
        if let Some(life) = self.life() {
            cache = cache.time_to_live(Duration::from_secs(life));
        }
        if let Some(life) = self.negative_life() {
            cache = cache.negative_time_to_live(Duration::from_secs(life));
        }
        if let Some(idle) = self.idle() {
            cache = cache.time_to_idle(Duration::from_secs(idle));
        }
        cache.hasher(self.hashing).build().unwrap()
    }
}
