//! Looking up a tuple key by borrowed parts.

use std::hash::Hash;

use equivalent::Equivalent;

use self::sealed::StandsFor;

/// A tuple of two to six borrowed parts that stands for a tuple of owned ones.
///
/// `(&str, u32)` cannot stand for `(String, u32)` by itself, because `Borrow` does not reach
/// into tuples. Each part is a reference to anything that could look up the owned part, or else
/// an integer, `bool` or `char` by value.
///
/// ```
/// use nearside_cache::{Cache, Parts};
///
/// let cache = Cache::<(String, u32), u64>::builder().max_entries(100).build()?;
/// let (name, namespace) = ("pg_class", 11);
/// let oid = cache.get_or_load_with(
///     &Parts((name, namespace)),
///     || (name.to_owned(), namespace),
///     || Ok::<_, std::io::Error>(Some(1259)),
/// )?;
/// assert_eq!(oid.as_deref(), Some(&1259));
/// assert!(cache.invalidate(&Parts((name, namespace))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Hash)]
pub struct Parts<T>(pub T);

/// A member of [`Parts`] that stands for an owned `K`, and hashes as that does.
///
/// The trait is sealed. Give a part of your own type by reference.
pub trait Part<K>: Hash + StandsFor<K> {}

impl<K, P: Hash + StandsFor<K>> Part<K> for P {}

mod sealed {
    pub trait StandsFor<K> {
        /// Whether this is the part `owned`.
        fn stands_for(&self, owned: &K) -> bool;
    }
}

impl<K, Q: Hash + Equivalent<K> + ?Sized> StandsFor<K> for &Q {
    #[inline]
    fn stands_for(&self, owned: &K) -> bool {
        Q::equivalent(self, owned)
    }
}

macro_rules! parts_by_value {
    ($($ty:ty)+) => {$(
        impl StandsFor<$ty> for $ty {
            #[inline]
            fn stands_for(&self, owned: &$ty) -> bool {
                self == owned
            }
        }
    )+};
}

parts_by_value!(bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! tuples {
    ($(($($index:tt $part:ident $owned:ident),+))+) => {$(
        impl<$($owned, $part: Part<$owned>),+> Equivalent<($($owned,)+)> for Parts<($($part,)+)> {
            #[inline]
            fn equivalent(&self, key: &($($owned,)+)) -> bool {
                $(self.0.$index.stands_for(&key.$index))&&+
            }
        }
    )+};
}

tuples! {
    (0 A KA, 1 B KB)
    (0 A KA, 1 B KB, 2 C KC)
    (0 A KA, 1 B KB, 2 C KC, 3 D KD)
    (0 A KA, 1 B KB, 2 C KC, 3 D KD, 4 E KE)
    (0 A KA, 1 B KB, 2 C KC, 3 D KD, 4 E KE, 5 F KF)
}
