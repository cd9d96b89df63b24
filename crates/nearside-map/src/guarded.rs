//! The map and the set under papaya 0.2's names and signatures, whose methods take a guard.
//!
//! A program that uses papaya needs only another import:
//!
//! ```
//! use nearside_map::guarded as papaya;
//!
//! let stock = papaya::HashMap::new();
//! let guard = stock.guard();
//! stock.insert("bolts", 10, &guard);
//! assert_eq!(stock.update("bolts", |count| count - 1, &guard), Some(&9));
//! assert_eq!(stock.pin().get("bolts"), Some(&9));
//! ```
//!
//! They are the crate's own [`HashMap`](crate::HashMap) and [`HashSet`](crate::HashSet), whose
//! methods of the same names take no guard. `guarded()` and `unguarded()` borrow one as the other.
//! Unlike in papaya, keys and values are `Send + Sync + 'static`, there is no collector to choose,
//! and the default hasher is [`RandomState`].

use std::hash::{BuildHasher, Hash};

use nearside_numa::Homes;
use nearside_sync::hash::RandomState;

use crate::error::TryReserveError;
use crate::shell;

pub use crate::guard::{Guard, LocalGuard, OwnedGuard};
pub use crate::map::view::HashMap;
pub use crate::map::{Compute, HashMapRef, Iter, Keys, OccupiedError, Operation, Values};
pub use crate::set::HashSetRef;
pub use crate::set::view::HashSet;
pub use equivalent::Equivalent;

/// How papaya resizes. It has no effect here, where a resize moves one small shard and blocks
/// nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResizeMode {
    /// In papaya, each write moves this many entries.
    Incremental(usize),
    /// In papaya, writes wait for the whole table to move.
    Blocking,
}

impl Default for ResizeMode {
    fn default() -> Self {
        Self::Incremental(64)
    }
}

macro_rules! like_papaya {
    ($name:ident<$($param:ident),*> built by $builder:ident) => {
        shell::constructors!(without a builder, $name<$($param),*> where [$($param: 'static),*]);

        impl<$($param),*> $name<$($param),*> {
            /// Starts to choose a capacity and a hasher.
            pub fn builder() -> $builder<$($param),*> {
                $builder(crate::$name::builder())
            }
        }

        impl<$($param,)* S> $name<$($param,)* S> {
            fn try_new(capacity: usize, hasher: S, homes: Homes) -> Result<Self, TryReserveError>
            where
                $($param: 'static),*
            {
                crate::$name::try_new(capacity, hasher, homes).map(Self)
            }

            /// The same entries, with methods that take no guard.
            pub fn unguarded(&self) -> &crate::$name<$($param,)* S> {
                &self.0
            }

            shell::sizes! {
                |this|
                len: this.0.len(),
                capacity: this.0.capacity(),
                allocated_bytes: this.0.allocated_bytes(),
                hasher: this.0.hasher(),
                homes: this.0.homes(),
            }
        }

        impl<$($param,)* S: BuildHasher> $name<$($param,)* S> where K: Hash + Eq + Send + Sync + 'static {
            fn try_reserve(&self, additional: usize) -> Result<(), TryReserveError> {
                self.0.try_reserve(additional)
            }
        }

        impl<$($param: 'static,)* S> From<crate::$name<$($param,)* S>> for $name<$($param,)* S> {
            fn from(unguarded: crate::$name<$($param,)* S>) -> Self {
                Self(unguarded)
            }
        }

        impl<$($param,)* S> From<$name<$($param,)* S>> for crate::$name<$($param,)* S> {
            fn from(guarded: $name<$($param,)* S>) -> Self {
                guarded.0
            }
        }

        #[doc = concat!("Configures a [`", stringify!($name), "`].")]
        #[derive(Debug)]
        #[must_use = "a builder does nothing until `build` is called"]
        pub struct $builder<$($param,)* S = RandomState>(crate::Builder<crate::$name<$($param),*>, S>);

        impl<$($param,)* S> $builder<$($param,)* S> {
            /// Makes room for about this many keys at once.
            pub fn capacity(self, capacity: usize) -> Self {
                Self(self.0.capacity(capacity))
            }

            /// Chooses the hash function.
            pub fn hasher<H>(self, hasher: H) -> $builder<$($param,)* H> {
                $builder(self.0.hasher(hasher))
            }

            /// Has no effect. See [`ResizeMode`].
            pub fn resize_mode(self, _: ResizeMode) -> Self {
                self
            }

            #[doc = concat!("Makes the `", stringify!($name), "`.")]
            ///
            /// # Panics
            /// If the capacity is impossible.
            pub fn build(self) -> $name<$($param,)* S> where $($param: 'static),* {
                $name(self.0.build().unwrap_or_else(|error| panic!("{error}")))
            }
        }
    };
}

like_papaya!(HashMap<K, V> built by HashMapBuilder);
like_papaya!(HashSet<K> built by HashSetBuilder);
shell::pairs!(HashMap where [], |map| &map.0);
shell::keys!(HashSet, |set| &set.0);
