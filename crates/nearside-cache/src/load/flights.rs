//! A shard's record of the loads in progress.
//!
//! # Invariants
//! - F1: a key has at most one flight that is wanted. Only that one gains waiters, and only that
//!   one may store its answer.
//! - F2: a write or an invalidation supersedes the key's flight for good. The flight stays here
//!   until its leader ends it, and still answers those who were already waiting.
//!
//! Model: `loom_load_against_invalidate`.

use equivalent::Equivalent;
use hashbrown::HashTable;
use nearside_sync::Arc;

use super::waiters::Waiters;

/// Tells a shard's flights apart.
pub(crate) type FlightId = u64;

/// The key of a flight.
pub(super) enum FlightKey<K> {
    Own(K),
    /// The leader has the other reference, until it has run the user's functions on the key.
    Lent(std::sync::Arc<K>),
}

pub(crate) struct Flight<K, V: 'static> {
    hash: u64,
    id: FlightId,
    is_wanted: bool,
    /// Whether the key had an entry, expired or rejected, when the flight began.
    pub(crate) found_an_entry: bool,
    /// Made by the first waiter.
    waiters: Option<Arc<Waiters<V>>>,
    key: FlightKey<K>,
}

impl<K, V> Flight<K, V> {
    #[inline]
    pub(crate) fn key(&self) -> &K {
        match &self.key {
            FlightKey::Own(key) => key,
            FlightKey::Lent(key) => key,
        }
    }

    #[inline(always)]
    fn land(self, landing: &mut Landing<K, V>) {
        landing.waiters = self.waiters;
        landing.key = match self.key {
            FlightKey::Own(key) => Some(key),
            FlightKey::Lent(key) => std::sync::Arc::into_inner(key),
        };
    }
}

/// What is left of a flight, to be dealt with after the shard is unlocked.
pub(crate) struct Landing<K, V: 'static> {
    pub(crate) key: Option<K>,
    pub(super) waiters: Option<Arc<Waiters<V>>>,
}

impl<K, V> Default for Landing<K, V> {
    #[inline]
    fn default() -> Self {
        Self {
            key: None,
            waiters: None,
        }
    }
}

#[repr(C)]
pub(crate) struct Flights<K, V: 'static> {
    started: u64,
    /// Most of the time a shard has one load at most, which then needs no other memory.
    first: Option<Flight<K, V>>,
    rest: HashTable<Flight<K, V>>,
}

/// The table wants variety in the top bits, which are alike across a shard.
#[inline]
fn table_hash(hash: u64) -> u64 {
    hash.rotate_left(32)
}

impl<K, V> Flights<K, V> {
    /// The table keeps room for this many flights when it is empty.
    const KEPT: usize = 16;

    pub(crate) fn new() -> Self {
        Self {
            started: 0,
            first: None,
            rest: HashTable::new(),
        }
    }

    pub(crate) fn started(&self) -> u64 {
        self.started
    }

    #[inline]
    fn wanted<Q>(&mut self, hash: u64, key: &Q) -> Option<&mut Flight<K, V>>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let is_it = |it: &Flight<K, V>| it.hash == hash && it.is_wanted && key.equivalent(it.key());
        match &mut self.first {
            Some(flight) if is_it(flight) => Some(flight),
            _ if self.rest.is_empty() => None,
            _ => self.rest.find_mut(table_hash(hash), is_it),
        }
    }

    /// The flight to wait for, if the key has one.
    #[inline]
    pub(super) fn join(&mut self, hash: u64, key: &K) -> Option<(FlightId, Arc<Waiters<V>>)>
    where
        K: Eq,
    {
        let flight = self.wanted(hash, key)?;
        let waiters = flight
            .waiters
            .get_or_insert_with(|| Arc::new(Waiters::new()));
        Some((flight.id, waiters.clone()))
    }

    /// Records a flight for a key that has none that is wanted.
    #[inline]
    pub(super) fn start(&mut self, hash: u64, key: FlightKey<K>, found_an_entry: bool) -> FlightId {
        self.started += 1;
        let flight = Flight {
            hash,
            id: self.started,
            is_wanted: true,
            found_an_entry,
            waiters: None,
            key,
        };
        match &mut self.first {
            first @ None => *first = Some(flight),
            Some(_) => {
                _ = (self.rest).insert_unique(table_hash(hash), flight, |it| table_hash(it.hash))
            }
        }
        self.started
    }

    /// A flight that has not ended, unless it is superseded.
    #[inline]
    pub(crate) fn if_wanted(&self, hash: u64, id: FlightId) -> Option<&Flight<K, V>> {
        let first = self.first.as_ref().filter(|it| it.id == id);
        let flight = first.or_else(|| self.rest.find(table_hash(hash), |it| it.id == id))?;
        flight.is_wanted.then_some(flight)
    }

    #[inline]
    pub(crate) fn supersede<Q: Equivalent<K> + ?Sized>(&mut self, hash: u64, key: &Q) {
        if let Some(flight) = self.wanted(hash, key) {
            flight.is_wanted = false;
        }
    }

    pub(crate) fn supersede_if(&mut self, mut matches: impl FnMut(&K) -> bool) {
        for flight in self.first.iter_mut().chain(self.rest.iter_mut()) {
            flight.is_wanted = flight.is_wanted && !matches(flight.key());
        }
    }

    /// Forgets a flight, whose leader no longer refers to its key.
    #[inline(always)]
    pub(crate) fn end(&mut self, hash: u64, id: FlightId, landing: &mut Landing<K, V>) {
        if let Some(flight) = self.first.take_if(|it| it.id == id) {
            flight.land(landing);
        } else if let Some(flight) = self.take_from_rest(hash, id) {
            flight.land(landing);
        }
    }

    fn take_from_rest(&mut self, hash: u64, id: FlightId) -> Option<Flight<K, V>> {
        let found = self.rest.find_entry(table_hash(hash), |it| it.id == id);
        let (flight, _) = found.ok()?.remove();
        if self.rest.is_empty() && self.rest.capacity() > Self::KEPT {
            self.rest = HashTable::new();
        }
        Some(flight)
    }
}
