//! The guards of a [`LockSet`](crate::LockSet). A key cannot be removed while one holds it.

macro_rules! key_guard {
    ($(#[$doc:meta])* $guard:ident) => {
        $(#[$doc])*
        pub struct $guard<'a, K>(pub(in crate::lock) crate::lock::raw::ReadGuard<'a, K, ()>);

        impl<K> $guard<'_, K> {
            /// The key that the set has.
            #[inline]
            pub fn key(&self) -> &K {
                self.0.pair().0
            }
        }

        impl<K> std::ops::Deref for $guard<'_, K> {
            type Target = K;

            #[inline]
            fn deref(&self) -> &K {
                self.key()
            }
        }

        impl<K: std::fmt::Debug> std::fmt::Debug for $guard<'_, K> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.key().fmt(f)
            }
        }

        #[cfg(feature = "serde")]
        impl<K: serde::Serialize> serde::Serialize for $guard<'_, K> {
            fn serialize<W: serde::Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
                self.key().serialize(serializer)
            }
        }
    };
}

/// The guard that a lookup returns.
pub mod one {
    key_guard! {
        /// A key that [`get`](crate::LockSet::get) has locked for reading.
        Ref
    }
}

/// The guard that iterators yield.
pub mod multiple {
    key_guard! {
        /// A key that [`iter`](crate::LockSet::iter) has locked for reading.
        RefMulti
    }
}
