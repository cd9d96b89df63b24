//! Whole writes to a table of pairs. Each reads the entry, decides, and tries one exchange; if the
//! entry has changed, it decides again. No lock is held while a closure runs.

use std::ptr;

use nearside_numa::raw::NodeBox;

use super::access::Access;
use super::write::{Refused, Spot};
use crate::Equivalent;
use crate::shield::Shield;

/// What `compute` should do with an entry.
#[derive(Debug, PartialEq, Eq)]
pub enum Operation<V, T> {
    /// Store this value, whether or not the key is present.
    Insert(V),
    /// Remove the entry, which must be present.
    Remove,
    /// Change nothing, and return this.
    Abort(T),
}

/// The entries before and after a write.
pub(crate) struct Change<H> {
    pub(crate) old: Option<H>,
    pub(crate) new: Option<H>,
}

/// A table of pairs, with the hash of the key to be written and the way to hash those in it.
pub(crate) struct Keyed<'a, K, V, P, R> {
    pub(crate) access: Access<'a, (K, V), P>,
    pub(crate) hash: u64,
    pub(crate) rehash: R,
}

/// A value that is being returned is leaked if a local's destructor then panics. So a key that is
/// not needed goes first.
fn after_dropping<K, T>(key: K, value: T) -> T {
    drop(key);
    value
}

fn same_key<K: Eq, V>(a: &(K, V), b: &(K, V)) -> bool {
    a.0 == b.0
}

/// Whether two entries, both held, are one and the same, or both absent.
fn is_same<T>(a: Option<&T>, b: Option<&T>) -> bool {
    a.map(ptr::from_ref) == b.map(ptr::from_ref)
}

/// The key of a change, alone or in the entry that has been made for it.
enum Prepared<K, V> {
    Key(K),
    Entry(NodeBox<(K, V)>),
}

impl<K, V> Prepared<K, V> {
    fn key(&self) -> &K {
        match self {
            Self::Key(key) => key,
            Self::Entry(entry) => &entry.0,
        }
    }

    fn into_parts(self) -> (K, Option<V>) {
        match self {
            Self::Key(key) => (key, None),
            Self::Entry(entry) => {
                let (key, value) = entry.into_inner();
                (key, Some(value))
            }
        }
    }
}

/// An entry as a shield of the kind `P` hands it out.
type Held<'a, K, V, P> = <P as Shield<'a>>::Held<(K, V)>;

/// The new entry, or the one that was there and the value that did not go in.
type Insertion<H, V> = Result<H, (H, V)>;

impl<'a, K, V, P, R> Keyed<'a, K, V, P, R>
where
    K: Eq + Send + Sync,
    V: Send + Sync,
    P: Shield<'a>,
    R: Fn(&(K, V)) -> u64 + Copy,
{
    #[inline(always)]
    fn find<Q: Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<Held<'a, K, V, P>> {
        (self.access).find(self.hash, move |entry| key.equivalent(&entry.0))
    }

    #[inline(always)]
    fn locate<Q: Equivalent<K> + ?Sized>(&self, key: &Q) -> Spot<'a, (K, V), P> {
        (self.access).locate(
            self.hash,
            move |entry| key.equivalent(&entry.0),
            &self.rehash,
        )
    }

    #[inline(always)]
    fn allocate(&self, key: K, value: V) -> NodeBox<(K, V)> {
        self.access.table.allocate(self.hash, (key, value))
    }

    /// Returns the entry that was replaced.
    #[inline(always)]
    pub(crate) fn insert(&self, key: K, value: V) -> Option<Held<'a, K, V, P>> {
        let mut fresh = self.allocate(key, value);
        if let Some(spot) = (self.access).locate_quickly(self.hash, |entry| same_key(&fresh, entry))
        {
            match spot.store(fresh, same_key, self.rehash) {
                Ok(old) => return old,
                Err((back, _)) => fresh = back,
            }
        }
        Self::insert_slowly(self.access, self.hash, self.rehash, fresh)
    }

    /// It takes the fields one by one, so that the usual case can keep them in registers.
    #[cold]
    #[inline(never)]
    fn insert_slowly(
        access: Access<'a, (K, V), P>,
        hash: u64,
        rehash: R,
        mut fresh: NodeBox<(K, V)>,
    ) -> Option<Held<'a, K, V, P>> {
        loop {
            let spot = access.locate_slowly(hash, |entry| same_key(&fresh, entry), &rehash);
            match spot.store(fresh, same_key, rehash) {
                Ok(old) => return old,
                Err((back, _)) => fresh = back,
            }
        }
    }

    #[inline]
    pub(crate) fn try_insert(&self, key: K, value: V) -> Insertion<Held<'a, K, V, P>, V> {
        // Looking first leaves the line shared when the key is present.
        match self.find(&key) {
            Some(current) => Err((current, after_dropping(key, value))),
            None => self.insert_if_absent(key, value),
        }
    }

    /// Returns the new entry, or as an error the one that was there.
    #[inline]
    pub(crate) fn try_insert_with(
        &self,
        key: K,
        make: impl FnOnce() -> V,
    ) -> Result<Held<'a, K, V, P>, Held<'a, K, V, P>> {
        match self.find(&key) {
            Some(current) => Err(current),
            None => (self.insert_if_absent(key, make())).map_err(|(current, _)| current),
        }
    }

    #[inline]
    fn insert_if_absent(&self, key: K, value: V) -> Insertion<Held<'a, K, V, P>, V> {
        let mut fresh = self.allocate(key, value);
        loop {
            let spot = self.locate(&fresh.0);
            if spot.get().is_some() {
                let (current, (key, value)) = (spot.keep(), fresh.into_inner());
                return Err((current.expect("it is present"), after_dropping(key, value)));
            }
            match spot.store_and_keep(fresh, same_key, self.rehash) {
                Ok((_, new)) => return Ok(new),
                Err((back, _)) => fresh = back,
            }
        }
    }

    /// Returns the entry that was removed, or as an error the one that was refused.
    #[inline]
    #[expect(
        clippy::type_complexity,
        reason = "it is what papaya's `remove_if` returns"
    )]
    pub(crate) fn remove_if<Q: Equivalent<K> + ?Sized>(
        &self,
        key: &Q,
        mut should_remove: impl FnMut(&(K, V)) -> bool,
    ) -> Result<Option<Held<'a, K, V, P>>, Held<'a, K, V, P>> {
        let mut approved = None;
        while self.access.is_allocated() {
            let spot = self.locate(key);
            if let Some(entry) = spot.get()
                && !is_same(Some(entry), approved.as_deref())
                && !should_remove(entry)
            {
                return Err(spot.keep().expect("it is present"));
            }
            drop(approved);
            match spot.remove() {
                Ok(removed) => return Ok(removed),
                Err(entry) => approved = Some(entry),
            }
        }
        Ok(None)
    }

    /// Replaces the entry for `key`, if it is present, by what `update` makes of it.
    #[inline]
    pub(crate) fn update_borrowed<Q: Equivalent<K> + ?Sized>(
        &self,
        key: &Q,
        update: impl Fn(&V) -> V,
    ) -> Option<Held<'a, K, V, P>>
    where
        K: Clone,
    {
        let mut failed: Option<Refused<_, Held<'a, K, V, P>>> = None;
        while self.access.is_allocated() {
            let spot = self.locate(key);
            let entry = spot.get()?;
            let fresh = match failed {
                Some((fresh, earlier)) if is_same(Some(entry), earlier.as_deref()) => fresh,
                _ => self.allocate(entry.0.clone(), update(&entry.1)),
            };
            match spot.store_and_keep(fresh, same_key, self.rehash) {
                Ok((_, new)) => return Some(new),
                Err(back) => failed = Some(back),
            }
        }
        None
    }

    /// Replaces the value by `update(&value)` or, if the key is absent, inserts any `make()`.
    /// Returns the new entry.
    #[inline]
    pub(crate) fn update(
        &self,
        key: K,
        update: impl Fn(&V) -> V,
        mut make: Option<impl FnOnce() -> V>,
    ) -> Option<Held<'a, K, V, P>> {
        let mut made = None;
        let change = self.compute(key, |spot, not_inserted| {
            made = made.take().or(not_inserted);
            let value = match spot.get() {
                Some(entry) => Some(update(&entry.1)),
                None => made.take().or_else(|| Some(make.take()?())),
            };
            value.map_or(Operation::Abort(()), Operation::Insert)
        });
        change.ok()?.new
    }

    /// `decide` gets the key's spot, and the value that it offered for an absent key if that came
    /// too late. An attempt that fails although the key's entry is the same, as when the shard is
    /// rebuilt, is repeated without asking again.
    #[inline]
    pub(crate) fn compute<T>(
        &self,
        key: K,
        mut decide: impl FnMut(&Spot<'a, (K, V), P>, Option<V>) -> Operation<V, T>,
    ) -> Result<Change<Held<'a, K, V, P>>, T> {
        let mut prepared = Prepared::Key(key);
        // What the last attempt found. It is held, so that its address means nothing else.
        let mut earlier: Option<Option<Held<'a, K, V, P>>> = None;
        loop {
            let spot = self.locate(prepared.key());
            let was_absent = matches!(earlier, Some(None));
            if earlier.is_none_or(|earlier| !is_same(earlier.as_deref(), spot.get())) {
                let (key, value) = prepared.into_parts();
                prepared = match decide(&spot, value.filter(|_| was_absent)) {
                    Operation::Insert(value) => Prepared::Entry(self.allocate(key, value)),
                    Operation::Remove => Prepared::Key(key),
                    Operation::Abort(reason) => return Err(after_dropping(key, reason)),
                };
            }
            (prepared, earlier) = match prepared {
                Prepared::Entry(fresh) => match spot.store_and_keep(fresh, same_key, self.rehash) {
                    Ok((old, new)) => {
                        return Ok(Change {
                            old,
                            new: Some(new),
                        });
                    }
                    Err((fresh, found)) => (Prepared::Entry(fresh), Some(found)),
                },
                Prepared::Key(key) => match spot.remove() {
                    Ok(old) => return Ok(after_dropping(key, Change { old, new: None })),
                    Err(found) => (Prepared::Key(key), Some(Some(found))),
                },
            };
        }
    }
}
