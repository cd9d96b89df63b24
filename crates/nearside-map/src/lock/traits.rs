//! The standard traits and operators of `LockMap`. Those that read it lock one entry at a time.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::ops::{BitAnd, BitOr, Shl, Shr, Sub};
use std::panic::UnwindSafe;

use super::iter::{Iter, OwningIter};
use super::map::LockMap;
use super::mapref::multiple::RefMulti;
use super::mapref::one::{Ref, RefMut};

impl<K: Clone + Eq, V: Clone, S: Clone> Clone for LockMap<K, V, S> {
    fn clone(&self) -> Self {
        Self {
            raw: self.raw.clone(),
            hasher: self.hasher.clone(),
        }
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for LockMap<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for entry in self {
            map.entry(entry.key(), entry.value());
        }
        map.finish()
    }
}

impl<K: Eq + Hash, V: PartialEq, S: BuildHasher> PartialEq for LockMap<K, V, S> {
    fn eq(&self, other: &Self) -> bool {
        let is_shared = |entry: RefMulti<'_, K, V>| {
            (other.get(entry.key())).is_some_and(|theirs| *theirs == *entry)
        };
        self.len() == other.len() && self.iter().all(is_shared)
    }
}

impl<K: Eq + Hash, V: Eq, S: BuildHasher> Eq for LockMap<K, V, S> {}

// Not `RefUnwindSafe`: as in a lock that does not poison, a panic can leave a value half changed.
impl<K: UnwindSafe, V: UnwindSafe, S: UnwindSafe> UnwindSafe for LockMap<K, V, S> {}

impl<K, V, S> IntoIterator for LockMap<K, V, S> {
    type Item = (K, V);
    type IntoIter = OwningIter<K, V, S>;

    fn into_iter(self) -> Self::IntoIter {
        OwningIter::new(self.raw)
    }
}

impl<'a, K, V, S> IntoIterator for &'a LockMap<K, V, S> {
    type Item = RefMulti<'a, K, V>;
    type IntoIter = Iter<'a, K, V, S>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K: Eq + Hash, V, S: BuildHasher> Extend<(K, V)> for &LockMap<K, V, S> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl<K: Eq + Hash, V, S: BuildHasher> Extend<(K, V)> for LockMap<K, V, S> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        (&*self).extend(entries);
    }
}

impl<K: Eq + Hash, V, S: BuildHasher + Default> FromIterator<(K, V)> for LockMap<K, V, S> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        map.extend(entries);
        map
    }
}

impl<K: Eq + Hash, V, const N: usize> From<[(K, V); N]> for LockMap<K, V> {
    fn from(entries: [(K, V); N]) -> Self {
        Self::from_iter(entries)
    }
}

/// `&map << (key, value)` is [`insert`](LockMap::insert).
impl<K: Eq + Hash, V, S: BuildHasher> Shl<(K, V)> for &LockMap<K, V, S> {
    type Output = Option<V>;

    fn shl(self, (key, value): (K, V)) -> Option<V> {
        self.insert(key, value)
    }
}

macro_rules! key_operators {
    ($($(#[$doc:meta])* $trait:ident::$method:ident -> $output:ty = |$map:ident, $key:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        impl<'a, K, V, S, Q> $trait<&Q> for &'a LockMap<K, V, S>
        where
            K: Eq + Hash + Borrow<Q>,
            S: BuildHasher,
            Q: Eq + Hash + ?Sized,
        {
            type Output = $output;

            #[track_caller]
            fn $method(self, $key: &Q) -> $output {
                let $map = self;
                $body
            }
        }
    )*};
}

key_operators! {
    /// `&map >> &key` is [`get`](LockMap::get), and panics if the key is absent.
    Shr::shr -> Ref<'a, K, V> = |map, key| map.get(key).expect("the map does not have the key");
    /// `&map | &key` is [`get_mut`](LockMap::get_mut), and panics if the key is absent.
    BitOr::bitor -> RefMut<'a, K, V> = |map, key| map.get_mut(key).expect("the map does not have the key");
    /// `&map - &key` is [`remove`](LockMap::remove).
    Sub::sub -> Option<(K, V)> = |map, key| map.remove(key);
    /// `&map & &key` is [`contains_key`](LockMap::contains_key).
    BitAnd::bitand -> bool = |map, key| map.contains_key(key);
}
