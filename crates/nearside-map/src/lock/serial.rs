//! serde support: a map as a map and a set as a sequence, as for std's collections.
//!
//! Some formats need the exact length first, so every entry is locked for reading before any is
//! written, and each is unlocked as soon as it has been.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use nearside_sync::Backoff;
use nearside_sync::time::Deadline;
use serde::de::{Deserialize, Deserializer};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::map::LockMap;
use super::raw::{Part, Patience, RawMap, ReadGuard, Walk};
use super::set::LockSet;
use super::setref::multiple::RefMulti;
use super::try_result::TryResult;
use crate::serial::Entries;

/// Locks every entry.
///
/// The holder of one may be waiting for another that is locked here already. So a wait that lasts
/// lets go of them all, waits with none, and starts again with twice the patience.
fn lock_all<K, V>(map: &RawMap<K, V>) -> Vec<ReadGuard<'_, K, V>> {
    let mut limit = Duration::from_millis(1);
    let mut guards = Vec::with_capacity(map.len());
    let mut walk = Walk::new(map, Part::WHOLE);
    let mut wait = None;
    loop {
        match walk.try_next(Patience::Try) {
            TryResult::Absent => return guards,
            TryResult::Present(guard) => {
                guards.push(guard);
                wait = None;
            }
            TryResult::Locked => {
                let (end, backoff) =
                    wait.get_or_insert_with(|| (Deadline::after(limit), Backoff::new()));
                backoff.wait();
                if end.has_passed() {
                    guards.clear();
                    drop(walk.next::<ReadGuard<'_, K, V>>());
                    (walk, wait) = (Walk::new(map, Part::WHOLE), None);
                    limit = limit.saturating_mul(2);
                }
            }
        }
    }
}

/// A writer of an entry waits until that entry has been written out.
impl<K: Serialize, V: Serialize, S> Serialize for LockMap<K, V, S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        let entries = lock_all(&self.raw);
        let mut output = serializer.serialize_map(Some(entries.len()))?;
        for entry in entries {
            let (key, value) = entry.pair();
            output.serialize_entry(key, value)?;
        }
        output.end()
    }
}

impl<K: Serialize, S> Serialize for LockSet<K, S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        serializer.collect_seq(lock_all(&self.0.raw).into_iter().map(RefMulti))
    }
}

impl<'de, K, V, S> Deserialize<'de> for LockMap<K, V, S>
where
    K: Deserialize<'de> + Hash + Eq,
    V: Deserialize<'de>,
    S: BuildHasher + Default,
{
    fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
        deserializer.deserialize_map(Entries::<Self, K, V>(std::marker::PhantomData))
    }
}

impl<'de, K, S> Deserialize<'de> for LockSet<K, S>
where
    K: Deserialize<'de> + Hash + Eq,
    S: BuildHasher + Default,
{
    fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
        Vec::<K>::deserialize(deserializer).map(Self::from_iter)
    }
}
