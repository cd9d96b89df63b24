//! What the six guards have in common. Each wraps a raw guard with `pair`, and perhaps `pair_mut`.

/// Lends the key and the `$target`.
macro_rules! shared_access {
    ($guard:ident<K, V $(, $part:ident)?> => $target:ident) => {
        impl<K, V $(, $part: ?Sized)?> $guard<'_, K, V $(, $part)?> {
            /// The entry's key.
            #[inline]
            pub fn key(&self) -> &K {
                self.pair().0
            }

            /// What the guard dereferences to.
            #[inline]
            pub fn value(&self) -> &$target {
                self.pair().1
            }

            /// The key and the value.
            #[inline]
            pub fn pair(&self) -> (&K, &$target) {
                self.0.pair()
            }
        }

        impl<K, V $(, $part: ?Sized)?> std::ops::Deref for $guard<'_, K, V $(, $part)?> {
            type Target = $target;

            #[inline]
            fn deref(&self) -> &$target {
                self.value()
            }
        }

        impl<K, V $(, $part: ?Sized)?> std::fmt::Debug for $guard<'_, K, V $(, $part)?>
        where
            K: std::fmt::Debug,
            $target: std::fmt::Debug,
        {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($guard))
                    .field("key", self.key())
                    .field("value", &self.value())
                    .finish()
            }
        }

        impl<K, V $(, $part: ?Sized)?> std::fmt::Display for $guard<'_, K, V $(, $part)?>
        where
            $target: std::fmt::Display,
        {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self.value(), f)
            }
        }

        #[cfg(feature = "serde")]
        impl<K, V $(, $part: ?Sized)?> serde::Serialize for $guard<'_, K, V $(, $part)?>
        where
            $target: serde::Serialize,
        {
            fn serialize<W: serde::Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
                self.value().serialize(serializer)
            }
        }
    };
}

/// Also lends the `$target` for writing.
macro_rules! exclusive_access {
    ($guard:ident<K, V $(, $part:ident)?> => $target:ident) => {
        shared_access!($guard<K, V $(, $part)?> => $target);

        impl<K, V $(, $part: ?Sized)?> $guard<'_, K, V $(, $part)?> {
            /// The value, for writing.
            #[inline]
            pub fn value_mut(&mut self) -> &mut $target {
                self.pair_mut().1
            }

            /// The key, and the value for writing.
            #[inline]
            pub fn pair_mut(&mut self) -> (&K, &mut $target) {
                self.0.pair_mut()
            }
        }

        impl<K, V $(, $part: ?Sized)?> std::ops::DerefMut for $guard<'_, K, V $(, $part)?> {
            #[inline]
            fn deref_mut(&mut self) -> &mut $target {
                self.value_mut()
            }
        }
    };
}

pub(super) use {exclusive_access, shared_access};
