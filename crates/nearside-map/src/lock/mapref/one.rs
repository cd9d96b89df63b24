//! The guards that lookups return.

use super::access::{exclusive_access, shared_access};
use crate::lock::raw::{ReadGuard, ReadPart, WriteGuard, WritePart};

/// An entry that is locked for reading.
pub struct Ref<'a, K, V>(pub(in crate::lock) ReadGuard<'a, K, V>);

/// An entry that is locked for writing.
pub struct RefMut<'a, K, V>(pub(in crate::lock) WriteGuard<'a, K, V>);

/// A [`Ref`] that lends a part of its value.
pub struct MappedRef<'a, K, V, T: ?Sized>(ReadPart<'a, K, V, T>);

/// A [`RefMut`] that lends a part of its value.
pub struct MappedRefMut<'a, K, V, T: ?Sized>(WritePart<'a, K, V, T>);

shared_access!(Ref<K, V> => V);
shared_access!(MappedRef<K, V, T> => T);
exclusive_access!(RefMut<K, V> => V);
exclusive_access!(MappedRefMut<K, V, T> => T);

/// Narrows a `$guard` of a `$whole` to a `$mapped`.
macro_rules! narrowing {
    ($guard:ident<K, V $(, $part:ident)?>, $whole:ident => $mapped:ident $($mut:ident)?) => {
        impl<'a, K, V $(, $part: ?Sized)?> $guard<'a, K, V $(, $part)?> {
            /// Keeps the lock, and lends only the part that `select` chooses.
            pub fn map<F, U: ?Sized>(self, select: F) -> $mapped<'a, K, V, U>
            where
                F: FnOnce(&$($mut)? $whole) -> &$($mut)? U,
            {
                match self.try_map(|whole| Some(select(whole))) {
                    Ok(mapped) => mapped,
                    Err(_) => unreachable!("a part was chosen"),
                }
            }

            /// Like [`map`](Self::map), for a part that may be missing.
            ///
            /// # Errors
            /// It gives the guard back if `select` chooses nothing.
            pub fn try_map<F, U: ?Sized>(self, select: F) -> Result<$mapped<'a, K, V, U>, Self>
            where
                F: FnOnce(&$($mut)? $whole) -> Option<&$($mut)? U>,
            {
                self.0.try_map(select).map($mapped).map_err(Self)
            }
        }
    };
}

narrowing!(Ref<K, V>, V => MappedRef);
narrowing!(MappedRef<K, V, T>, T => MappedRef);
narrowing!(RefMut<K, V>, V => MappedRefMut mut);
narrowing!(MappedRefMut<K, V, T>, T => MappedRefMut mut);

impl<'a, K, V> RefMut<'a, K, V> {
    /// Lets other readers in, with no moment at which a writer could get the entry.
    #[inline]
    pub fn downgrade(self) -> Ref<'a, K, V> {
        Ref(self.0.downgrade())
    }
}

impl<K, V, T: ?Sized + AsRef<U>, U: ?Sized> AsRef<U> for MappedRef<'_, K, V, T> {
    fn as_ref(&self) -> &U {
        self.value().as_ref()
    }
}
