//! The guards that iterators yield.

use super::access::{exclusive_access, shared_access};
use crate::lock::raw::{ReadGuard, WriteGuard};

/// An entry that [`iter`](crate::LockMap::iter) has locked for reading.
pub struct RefMulti<'a, K, V>(pub(in crate::lock) ReadGuard<'a, K, V>);

/// An entry that [`iter_mut`](crate::LockMap::iter_mut) has locked for writing.
pub struct RefMutMulti<'a, K, V>(pub(in crate::lock) WriteGuard<'a, K, V>);

shared_access!(RefMulti<K, V> => V);
exclusive_access!(RefMutMulti<K, V> => V);
