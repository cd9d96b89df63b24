//! `LockMap`'s methods.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use nearside_sync::hash::hash_with;

use super::iter::{Iter, IterMut};
use super::mapref::entry::Entry;
use super::mapref::one::{Ref, RefMut};
use super::raw::{Guard, Occupant, Part, Patience, RawMap, Walk, default_shards};
use super::try_result::TryResult;
use crate::shell::{constructors, resizing, sizes};
use crate::{Homes, RandomState, TryReserveError};

/// A concurrent hash map with a reader-writer lock in each entry, and the methods of dashmap 6's
/// `DashMap`.
///
/// Values are changed in place and taken out by value. Keys and values need not be `'static` or
/// `Clone`, and each is dropped by the call that removes or replaces it, as in std's map.
///
/// ```
/// use nearside_map::LockMap;
///
/// let text = "the quick fox and the slow fox and the dog";
/// let counts = LockMap::new();
/// std::thread::scope(|scope| {
///     for half in [&text[..17], &text[17..]] {
///         scope.spawn(|| {
///             for word in half.split_whitespace() {
///                 *counts.entry(word).or_insert(0) += 1;
///             }
///         });
///     }
/// });
/// assert_eq!(*counts.get("the").unwrap(), 3);
/// assert_eq!(counts.remove("fox"), Some(("fox", 2)));
/// ```
///
/// # Locking
///
/// A guard holds its own key and nothing else. While you keep one, any thread, yours too, can read,
/// insert and remove other keys, and the map can grow and shrink. Calls that visit every entry lock
/// one at a time, and wait for yours when they reach it.
///
/// - Entries lie in the tables of shards. A shard that grows or shrinks holds up the calls on its
///   keys until it is done. An entry that is held then stays where it is, and keeps the old table
///   allocated until the next call on its key.
/// - A thread that must wait spins for a few microseconds, and then parks.
/// - An entry that is read often and seldom written is read without writing any shared memory.
/// - A thread may hold several read guards of one key. A writer that keeps finding readers holds
///   new ones back, for no longer than it has waited itself.
/// - Two threads that each hold one key and ask for the other's deadlock, as with any two locks.
///   Take keys in one order, or take the second with [`try_get_mut`](Self::try_get_mut).
/// - A panic under a guard unlocks the entry, and does not poison it.
///
/// # Panics
///
/// A thread that waits for a guard that it took itself panics after a second, with a message that
/// says so. The second is for a guard that was sent to another thread, or kept across an `.await`
/// by another task, and is about to be dropped. Writing through a guard makes it that thread's.
pub struct LockMap<K, V, S = RandomState> {
    pub(super) raw: RawMap<K, V>,
    pub(super) hasher: S,
}

constructors!(LockMap<K, V>);

impl<K, V> LockMap<K, V> {
    /// See [`with_capacity_and_hasher_and_shard_amount`](Self::with_capacity_and_hasher_and_shard_amount).
    #[track_caller]
    pub fn with_shard_amount(shard_amount: usize) -> Self {
        Self::with_capacity_and_shard_amount(0, shard_amount)
    }

    /// See [`with_capacity_and_hasher_and_shard_amount`](Self::with_capacity_and_hasher_and_shard_amount).
    #[track_caller]
    pub fn with_capacity_and_shard_amount(capacity: usize, shard_amount: usize) -> Self {
        Self::with_capacity_and_hasher_and_shard_amount(capacity, RandomState::new(), shard_amount)
    }
}

impl<K, V, S> LockMap<K, V, S> {
    pub(super) fn try_new(
        capacity: usize,
        hasher: S,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        Self::try_with_shards(capacity, hasher, homes, default_shards())
    }

    fn try_with_shards(
        capacity: usize,
        hasher: S,
        homes: Homes,
        shards: usize,
    ) -> Result<Self, TryReserveError> {
        let raw = RawMap::new(shards, homes);
        raw.reserve(capacity)?;
        Ok(Self { raw, hasher })
    }

    /// See [`with_capacity_and_hasher_and_shard_amount`](Self::with_capacity_and_hasher_and_shard_amount).
    #[track_caller]
    pub fn with_hasher_and_shard_amount(hasher: S, shard_amount: usize) -> Self {
        Self::with_capacity_and_hasher_and_shard_amount(0, hasher, shard_amount)
    }

    /// Makes a map that has this many shards, up to 65,536.
    ///
    /// Shards matter only while keys are added and removed: each has a mutex for that, and grows by
    /// itself. No guard holds one. The default is about four for each CPU, and at least 16.
    ///
    /// # Panics
    /// If `shard_amount` is not a power of two above one, or the capacity is impossible.
    #[track_caller]
    pub fn with_capacity_and_hasher_and_shard_amount(
        capacity: usize,
        hasher: S,
        shard_amount: usize,
    ) -> Self {
        assert!(
            shard_amount > 1 && shard_amount.is_power_of_two(),
            "the number of shards must be a power of two above one, not {shard_amount}"
        );
        let homes = Homes::default();
        TryReserveError::or_panic(Self::try_with_shards(capacity, hasher, homes, shard_amount))
    }

    sizes! {
        |map|
        len: map.raw.len(),
        capacity: map.raw.capacity(),
        allocated_bytes: map.raw.allocated_bytes(),
        hasher: &map.hasher,
        homes: map.raw.homes(),
    }

    resizing! {
        |map, additional|
        try_reserve: map.raw.reserve(additional),
        shrink_to_fit: map.raw.shrink_to_fit(),
    }

    /// Locks each entry in turn for reading, in no particular order.
    ///
    /// A key that stays in the map is met exactly once, whatever else goes on. The iterator holds
    /// no lock of its own, so the loop may write to any key whose guard it does not hold.
    ///
    /// ```
    /// let stock = nearside_map::LockMap::from([("nuts", 3), ("bolts", 4)]);
    /// assert_eq!(stock.iter().map(|item| *item.value()).sum::<u32>(), 7);
    /// ```
    pub fn iter(&self) -> Iter<'_, K, V, S> {
        Iter::new(&self.raw)
    }

    /// Like [`iter`](Self::iter), but locks for writing.
    pub fn iter_mut(&self) -> IterMut<'_, K, V, S> {
        IterMut::new(&self.raw)
    }

    /// Removes the entries that `keep` refuses. Each is locked from before `keep` sees it until it
    /// is gone, so no write to it is lost.
    ///
    /// ```
    /// let leases = nearside_map::LockMap::from([("ann", 1), ("bob", 5)]);
    /// leases.retain(|_, ticks| {
    ///     *ticks -= 1;
    ///     *ticks > 0
    /// });
    /// assert_eq!(Vec::from_iter(leases), [("bob", 4)]);
    /// ```
    pub fn retain(&self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        for entry in self.occupants() {
            remove_if(entry, |key, value| !keep(key, value));
        }
    }

    /// Removes every entry, one at a time. The capacity stays.
    pub fn clear(&self) {
        self.retain(|_, _| false);
    }

    /// Passes every value through `change`, as [`alter`](Self::alter) does for one.
    pub fn alter_all(&self, mut change: impl FnMut(&K, V) -> V) {
        self.occupants().for_each(|entry| entry.alter(&mut change));
    }

    fn occupants(&self) -> impl Iterator<Item = Occupant<'_, K, V>> {
        let mut walk = Walk::new(&self.raw, Part::WHOLE);
        std::iter::from_fn(move || walk.next())
    }
}

#[inline]
fn remove_if<K, V>(
    mut entry: Occupant<'_, K, V>,
    should_go: impl FnOnce(&K, &mut V) -> bool,
) -> Option<(K, V)> {
    let (key, value) = entry.pair_mut();
    should_go(key, value).then(|| entry.remove())
}

impl<K: Eq + Hash, V, S: BuildHasher> LockMap<K, V, S> {
    /// What the map's hash function gives for `item`.
    pub fn hash_usize<T: Hash>(&self, item: &T) -> usize {
        self.hasher.hash_one(item) as usize
    }

    #[inline(always)]
    fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        hash_with(&self.hasher, key)
    }

    #[inline(always)]
    fn lock<'a, G, Q>(&'a self, key: &Q) -> Option<G>
    where
        G: Guard<'a, K, V>,
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.raw.lock(self.hash(key), move |it| it.borrow() == key)
    }

    /// Locks the key's entry for reading.
    ///
    /// ```
    /// let names = nearside_map::LockMap::from([(1, "one".to_owned())]);
    /// let one = names.get(&1).unwrap();
    /// // The guard is in the way of no other key.
    /// names.insert(11, format!("{} {}", *one, *one));
    /// assert!(names.get(&2).is_none());
    /// ```
    #[inline(always)]
    pub fn get<Q>(&self, key: &Q) -> Option<Ref<'_, K, V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.lock(key).map(Ref)
    }

    /// Locks the key's entry for writing.
    ///
    /// ```
    /// let queues = nearside_map::LockMap::from([("mail", vec![1])]);
    /// queues.get_mut("mail").unwrap().push(2);
    /// assert_eq!(*queues.get("mail").unwrap(), [1, 2]);
    /// ```
    #[inline(always)]
    pub fn get_mut<Q>(&self, key: &Q) -> Option<RefMut<'_, K, V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.lock(key).map(RefMut)
    }

    /// Like [`get`](Self::get), but it does not wait for a writer.
    pub fn try_get<Q>(&self, key: &Q) -> TryResult<Ref<'_, K, V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        (self.raw.try_lock(self.hash(key), |it| it.borrow() == key)).map(Ref)
    }

    /// Like [`get_mut`](Self::get_mut), but it waits for no guard.
    ///
    /// ```
    /// let map = nearside_map::LockMap::from([(1, 'a'), (2, 'b')]);
    /// let _first = map.get(&1);
    /// assert!(map.try_get_mut(&1).is_locked());
    /// assert!(map.try_get_mut(&2).is_present());
    /// assert!(map.try_get_mut(&3).is_absent());
    /// ```
    pub fn try_get_mut<Q>(&self, key: &Q) -> TryResult<RefMut<'_, K, V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        (self.raw.try_lock(self.hash(key), |it| it.borrow() == key)).map(RefMut)
    }

    /// Whether the key has a value. Like [`get`](Self::get), it waits for a writer.
    #[inline]
    pub fn contains_key<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.get(key).is_some()
    }

    /// Shows the key's entry to `read`, under its read lock.
    #[inline]
    pub fn view<Q, R>(&self, key: &Q, read: impl FnOnce(&K, &V) -> R) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.get(key).map(|entry| read(entry.key(), entry.value()))
    }

    /// Locks the key for writing, whether or not it has a value.
    ///
    /// ```
    /// use nearside_map::{Entry, LockMap};
    ///
    /// let rooms = LockMap::<_, Vec<_>>::new();
    /// rooms.entry("lobby").or_default().push("ann");
    /// if let Entry::Occupied(mut room) = rooms.entry("lobby") {
    ///     room.get_mut().pop();
    ///     if room.get().is_empty() {
    ///         room.remove();
    ///     }
    /// }
    /// assert!(rooms.is_empty());
    /// ```
    #[inline(always)]
    pub fn entry(&self, key: K) -> Entry<'_, K, V> {
        let claim = self.raw.claim(self.hash(&key), key, Patience::Park);
        Entry::new(claim.expect("it waits for the lock"))
    }

    /// Like [`entry`](Self::entry), but `None` if a guard holds the key.
    pub fn try_entry(&self, key: K) -> Option<Entry<'_, K, V>> {
        let claim = self.raw.claim(self.hash(&key), key, Patience::Try);
        claim.map(Entry::new)
    }

    /// Sets the key's value, and returns the old one. A key that is there already stays.
    #[inline]
    pub fn insert(&self, key: K, value: V) -> Option<V> {
        match self.entry(key) {
            Entry::Occupied(mut entry) => Some(entry.insert(value)),
            Entry::Vacant(entry) => {
                entry.insert(value);
                None
            }
        }
    }

    /// Takes out the key's entry.
    ///
    /// ```
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// let pending = nearside_map::LockMap::new();
    /// pending.insert(7, sender);
    ///
    /// let (_, sender) = pending.remove(&7).unwrap();
    /// sender.send("done").unwrap();
    /// drop(sender);
    /// assert_eq!(Vec::from_iter(receiver), ["done"]);
    /// ```
    #[inline]
    pub fn remove<Q>(&self, key: &Q) -> Option<(K, V)>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.lock(key).map(Occupant::remove)
    }

    /// Takes out the key's entry if `should_go` says so, in one step.
    pub fn remove_if<Q>(&self, key: &Q, should_go: impl FnOnce(&K, &V) -> bool) -> Option<(K, V)>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.remove_if_mut(key, |key, value| should_go(key, value))
    }

    /// Like [`remove_if`](Self::remove_if), and `should_go` may change the value.
    pub fn remove_if_mut<Q>(
        &self,
        key: &Q,
        should_go: impl FnOnce(&K, &mut V) -> bool,
    ) -> Option<(K, V)>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        remove_if(self.lock(key)?, should_go)
    }

    /// Passes the key's value, if it has one, through `change`. If that panics, the value is gone,
    /// and so the entry is removed.
    ///
    /// ```
    /// let paths = nearside_map::LockMap::from([(1, "/usr".to_owned())]);
    /// paths.alter(&1, |_, path| path + "/bin");
    /// assert_eq!(*paths.get(&1).unwrap(), "/usr/bin");
    /// ```
    pub fn alter<Q>(&self, key: &Q, change: impl FnOnce(&K, V) -> V)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        if let Some(entry) = self.lock::<Occupant<'_, K, V>, Q>(key) {
            entry.alter(change);
        }
    }
}
