//! What all the maps and sets have in common: constructors, sizing and the standard traits.
//!
//! These are macros, not a trait, so that users call them without an import. Each type has a last
//! parameter `S`, its hasher, and a function `try_new(capacity, hasher, homes)`.

/// `new`, `with_capacity`, `builder`, the two with a hasher, `Default` and the builder's `build`.
macro_rules! constructors {
    ($name:ident<$($param:ident),*>) => {
        $crate::shell::constructors!(without a builder, $name<$($param),*> where []);

        impl<$($param),*> $name<$($param),*> {
            /// Starts to choose a capacity, a hasher and a placement.
            pub fn builder() -> $crate::Builder<Self> {
                $crate::Builder::new()
            }
        }

        impl<$($param,)* S> $crate::Builder<$name<$($param),*>, S> {
            #[doc = concat!("Makes the `", stringify!($name), "`.")]
            ///
            /// # Errors
            /// If the placement names a node that does not exist, or the capacity is impossible.
            pub fn build(self) -> Result<$name<$($param,)* S>, $crate::BuildError> {
                self.finish($name::try_new)
            }
        }
    };
    (without a builder, $name:ident<$($param:ident),*> where [$($bounds:tt)*]) => {
        impl<$($param),*> $name<$($param),*> where $($bounds)* {
            /// Makes an empty one, without any table yet.
            pub fn new() -> Self {
                Self::default()
            }

            /// Makes an empty one with room for about `capacity` keys.
            ///
            /// # Panics
            /// If that is impossible. A [`Builder`](crate::Builder) returns an error instead.
            #[track_caller]
            pub fn with_capacity(capacity: usize) -> Self {
                Self::with_capacity_and_hasher(capacity, $crate::RandomState::new())
            }
        }

        impl<$($param,)* S> $name<$($param,)* S> where $($bounds)* {
            /// Makes an empty one that hashes with `hasher`.
            pub fn with_hasher(hasher: S) -> Self {
                Self::with_capacity_and_hasher(0, hasher)
            }

            /// Makes an empty one with room for about `capacity` keys, that hashes with `hasher`.
            ///
            /// # Panics
            /// If that capacity is impossible.
            #[track_caller]
            pub fn with_capacity_and_hasher(capacity: usize, hasher: S) -> Self {
                let made = Self::try_new(capacity, hasher, $crate::Homes::default());
                $crate::TryReserveError::or_panic(made)
            }
        }

        impl<$($param,)* S: Default> Default for $name<$($param,)* S> where $($bounds)* {
            fn default() -> Self {
                Self::with_hasher(S::default())
            }
        }
    };
}

/// The methods that describe a map, each from an expression.
macro_rules! sizes {
    (
        |$map:ident|
        len: $len:expr,
        capacity: $capacity:expr,
        allocated_bytes: $bytes:expr,
        hasher: $hasher:expr,
        homes: $homes:expr,
    ) => {
        /// The number of keys. It is exact when no write is under way.
        pub fn len(&self) -> usize {
            let $map = self;
            $len
        }

        /// Whether [`len`](Self::len) is 0.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// About how many keys fit before shards grow. This visits every shard.
        pub fn capacity(&self) -> usize {
            let $map = self;
            $capacity.max(self.len())
        }

        /// The heap memory of the tables and the entries. It leaves out what keys and values own,
        /// and entries that have been removed but not yet dropped. This visits every shard.
        pub fn allocated_bytes(&self) -> usize {
            let $map = self;
            $bytes
        }

        /// The hash function.
        pub fn hasher(&self) -> &S {
            let $map = self;
            $hasher
        }

        /// The NUMA nodes that its memory is on.
        pub fn homes(&self) -> $crate::Homes {
            let $map = self;
            $homes
        }
    };
}

/// `reserve`, `try_reserve` and `shrink_to_fit`.
macro_rules! resizing {
    (
        |$map:ident, $additional:ident|
        try_reserve: $reserve:expr,
        shrink_to_fit: $shrink:expr,
    ) => {
        /// Makes room for about `additional` more keys.
        ///
        /// # Panics
        /// If that is impossible.
        #[track_caller]
        pub fn reserve(&self, additional: usize) {
            $crate::TryReserveError::or_panic(self.try_reserve(additional));
        }

        /// Makes room for about `additional` more keys.
        ///
        /// # Errors
        /// If that is impossible. No entry is lost.
        pub fn try_reserve(&self, additional: usize) -> Result<(), $crate::TryReserveError> {
            let ($map, $additional) = (self, additional);
            $reserve
        }

        /// Makes the tables as small and as few as the entries allow.
        ///
        /// Other threads may go on reading and writing, though steady writes to a large map can
        /// leave it with more tables than it needs. [`flush`](crate::flush) then returns the free
        /// memory to the operating system.
        pub fn shrink_to_fit(&self) {
            let $map = self;
            $shrink
        }
    };
}

/// `Clone`, from an iterator over clones of the items.
macro_rules! cloning {
    ($name:ident<$($param:ident),*> where [$($bounds:tt)*], |$map:ident| $items:expr) => {
        /// The clone has the same hasher and the same placement. Cloning is not atomic.
        impl<$($param,)* S: BuildHasher + Clone> Clone for $name<$($param,)* S> where $($bounds)* {
            fn clone(&self) -> Self {
                let empty = Self::try_new(self.len(), self.hasher().clone(), self.homes());
                let (mut clone, $map) = ($crate::TryReserveError::or_panic(empty), self);
                clone.extend($items);
                clone
            }
        }
    };
}

/// `Extend`, `FromIterator` and `From` an array, and their counterparts in rayon, from one insert.
macro_rules! collecting {
    (
        $name:ident<$($param:ident),*> of $item:tt where [$($bounds:tt)*],
        |$map:ident, $parts:pat_param| $insert:expr
    ) => {
        impl<$($param,)* S: BuildHasher> Extend<$item> for &$name<$($param,)* S> where $($bounds)* {
            fn extend<I: IntoIterator<Item = $item>>(&mut self, items: I) {
                let ($map, items) = (*self, items.into_iter());
                // It is only a hint: the keys may be present, or be one key many times.
                _ = $map.try_reserve(items.size_hint().0 / if $map.is_empty() { 1 } else { 2 });
                items.for_each(|$parts| _ = $insert);
            }
        }

        impl<$($param,)* S: BuildHasher> Extend<$item> for $name<$($param,)* S> where $($bounds)* {
            fn extend<I: IntoIterator<Item = $item>>(&mut self, items: I) {
                (&*self).extend(items);
            }
        }

        impl<$($param,)* S: BuildHasher + Default> FromIterator<$item> for $name<$($param,)* S>
        where
            $($bounds)*
        {
            fn from_iter<I: IntoIterator<Item = $item>>(items: I) -> Self {
                let mut map = Self::default();
                map.extend(items);
                map
            }
        }

        impl<$($param,)* const N: usize> From<[$item; N]> for $name<$($param),*> where $($bounds)* {
            fn from(items: [$item; N]) -> Self {
                Self::from_iter(items)
            }
        }

        /// Items with the same key are inserted in no particular order.
        #[cfg(feature = "rayon")]
        impl<$($param: Send + Sync,)* S: BuildHasher + Sync> ::rayon::iter::ParallelExtend<$item>
            for &$name<$($param,)* S>
        where
            $($bounds)*
        {
            fn par_extend<I: ::rayon::iter::IntoParallelIterator<Item = $item>>(&mut self, items: I) {
                let $map = *self;
                ::rayon::iter::ParallelIterator::for_each(items.into_par_iter(), |$parts| _ = $insert);
            }
        }

        #[cfg(feature = "rayon")]
        impl<$($param: Send + Sync,)* S: BuildHasher + Sync> ::rayon::iter::ParallelExtend<$item>
            for $name<$($param,)* S>
        where
            $($bounds)*
        {
            fn par_extend<I: ::rayon::iter::IntoParallelIterator<Item = $item>>(&mut self, items: I) {
                (&*self).par_extend(items);
            }
        }

        #[cfg(feature = "rayon")]
        impl<$($param: Send + Sync,)* S: BuildHasher + Sync + Default>
            ::rayon::iter::FromParallelIterator<$item> for $name<$($param,)* S>
        where
            $($bounds)*
        {
            fn from_par_iter<I: ::rayon::iter::IntoParallelIterator<Item = $item>>(items: I) -> Self {
                let mut map = Self::default();
                ::rayon::iter::ParallelExtend::par_extend(&mut map, items);
                map
            }
        }
    };
}

/// `Debug`, `Clone`, `Eq` and the ways to collect, for a map of pairs that come in `Ref`s. `$stored`
/// are the bounds that inserting takes beyond those of looking up.
macro_rules! pairs {
    ($name:ident where [$($stored:tt)*], |$this:ident| $map:expr) => {
        impl<K: std::fmt::Debug, V: std::fmt::Debug, S> std::fmt::Debug for $name<K, V, S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let ($this, mut list) = (self, f.debug_map());
                $map.iter().for_each(|entry| _ = list.entry(&entry.0, &entry.1));
                list.finish()
            }
        }

        /// Comparing is not atomic.
        impl<K, V, S: BuildHasher> PartialEq for $name<K, V, S>
        where
            K: Hash + Eq + Send + Sync + 'static,
            V: PartialEq + Send + Sync + 'static,
        {
            fn eq(&self, other: &Self) -> bool {
                let [ours, theirs] = [self, other].map(|$this| $map);
                let is_theirs = |entry: &(K, V)| theirs.get(&entry.0).is_some_and(|it| *it == entry.1);
                ours.len() == theirs.len() && ours.iter().all(|entry| is_theirs(&entry))
            }
        }

        impl<K, V, S: BuildHasher> Eq for $name<K, V, S>
        where
            K: Hash + Eq + Send + Sync + 'static,
            V: Eq + Send + Sync + 'static,
        {
        }

        $crate::shell::cloning!(
            $name<K, V> where [K: Clone + Hash + Eq + Send + Sync + 'static, V: Clone + Send + Sync + 'static],
            |$this| $map.iter().map(|entry| (entry.0.clone(), entry.1.clone()))
        );
        $crate::shell::collecting!(
            $name<K, V> of (K, V) where [K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static, $($stored)*],
            |$this, (key, value)| $map.insert(key, value)
        );
        $crate::shell::copying!(
            $name<K, V> of (&'a K, &'a V), where [K: Hash + Eq + Send + Sync + 'static, V: Send + Sync + 'static],
            |(&key, &value)| (key, value)
        );
    };
}

/// The same for a set.
macro_rules! keys {
    ($name:ident, |$this:ident| $set:expr) => {
        impl<K: std::fmt::Debug, S> std::fmt::Debug for $name<K, S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                f.debug_set().entries($set).finish()
            }
        }

        /// Comparing is not atomic.
        impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> PartialEq for $name<K, S> {
            fn eq(&self, other: &Self) -> bool {
                let [ours, theirs] = [self, other].map(|$this| $set);
                ours.map == theirs.map
            }
        }

        impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> Eq for $name<K, S> {}

        $crate::shell::cloning!(
            $name<K> where [K: Clone + Hash + Eq + Send + Sync + 'static],
            |$this| $set.iter().map(|key| K::clone(&key))
        );
        $crate::shell::collecting!(
            $name<K> of K where [K: Hash + Eq + Send + Sync + 'static],
            |$this, key| $set.insert(key)
        );
        $crate::shell::copying!(
            $name<K> of &'a K, where [K: Hash + Eq + Send + Sync + 'static], |&key| key
        );
    };
}

/// `Extend` from references, for keys and values that are `Copy`.
macro_rules! copying {
    ($name:ident<$($param:ident),*> of $item:ty, where [$($bounds:tt)*], $copy:expr) => {
        impl<'a, $($param: Copy,)* S: BuildHasher> Extend<$item> for &$name<$($param,)* S>
        where
            $($bounds)*
        {
            fn extend<I: IntoIterator<Item = $item>>(&mut self, items: I) {
                self.extend(items.into_iter().map($copy));
            }
        }
    };
}

/// Writes each operation under a guard twice: for the type that takes the guard as its last
/// argument, and for the view that holds one.
macro_rules! under_guard {
    (
        $guarded:ident and $view:ident<$($param:ident),*> where $bounds:tt $(and in the view $held:tt)?;
        $($(#[$attribute:meta])* fn $name:ident $generics:tt $inputs:tt -> $output:ty $body:block)*
    ) => {
        $crate::shell::under_guard!(@impls $guarded $view [$($param),*] $bounds $($held)? {
            $($crate::shell::under_guard!(@taking [$(#[$attribute])*] $name $generics $inputs $output, $body);)*
        } {
            $($crate::shell::under_guard!(@holding [$(#[$attribute])*] $name $generics $inputs $output);)*
        });
    };
    (@impls $guarded:ident $view:ident [$($param:ident),*] [$($bounds:tt)*] $([$($held:tt)*])? {$($taking:tt)*} {$($holding:tt)*}) => {
        impl<$($param,)* S> $guarded<$($param,)* S> where $($bounds)* {
            $($taking)*
        }

        impl<$($param,)* S, G: Guard> $view<'_, $($param,)* S, G> where $($bounds)* $($($held)*)? {
            $($holding)*
        }
    };
    (
        @taking [$($attribute:tt)*] $name:ident [$($generics:tt)*]
        ($map:ident, $guard:ident $(, $input:ident: $type:ty)*) $output:ty, $body:block
    ) => {
        $($attribute)*
        #[allow(clippy::needless_lifetimes, reason = "every operation names it")]
        pub fn $name<$($generics)*>(&self, $($input: $type,)* $guard: &'g impl Guard) -> $output
        where
            Self: 'g,
        {
            let $map = &self.0;
            $body
        }
    };
    (
        @holding [$($attribute:tt)*] $name:ident [$($generics:tt)*]
        ($map:ident, $guard:ident $(, $input:ident: $type:ty)*) $output:ty
    ) => {
        $($attribute)*
        #[allow(clippy::needless_lifetimes, reason = "every operation names it")]
        pub fn $name<$($generics)*>(&'g self, $($input: $type),*) -> $output {
            self.source.as_guarded().$name($($input,)* &self.guard)
        }
    };
}

/// The ways to open a guard on a map, or a view that holds one.
macro_rules! pinning {
    ($name:ident<$($param:ident),*> gives $view:ident, |$this:ident| $source:expr) => {
        impl<$($param,)* S> $name<$($param,)* S> {
            /// Opens a guard, and returns a view that lends plain references under it.
            #[inline(always)]
            pub fn pin(&self) -> $view<'_, $($param,)* S> {
                let $this = self;
                $view { source: $source, guard: self.guard() }
            }

            /// Like [`pin`](Self::pin), but the view can be held across an `.await`.
            #[inline]
            pub fn pin_owned(&self) -> $view<'_, $($param,)* S, $crate::OwnedGuard<'_>> {
                let $this = self;
                $view { source: $source, guard: self.owned_guard() }
            }

            /// A view under a guard that is open already.
            ///
            /// # Panics
            /// If the guard came from another map.
            #[inline]
            #[track_caller]
            pub fn with_guard<G: $crate::Guard>(&self, guard: G) -> $view<'_, $($param,)* S, G> {
                let $this = self;
                $source.table().under(&guard);
                $view { source: $source, guard }
            }

            /// Opens a guard that stays on this thread.
            #[inline(always)]
            pub fn guard(&self) -> $crate::LocalGuard<'_> {
                let $this = self;
                $crate::LocalGuard::new($source.table().domain())
            }

            /// Opens a guard that can go to other threads.
            #[inline]
            pub fn owned_guard(&self) -> $crate::OwnedGuard<'_> {
                let $this = self;
                $crate::OwnedGuard::new($source.table().domain())
            }
        }
    };
}

/// `Iterator`, `FusedIterator` and an opaque `Debug`, from the body of `next`.
macro_rules! iterator {
    ($name:ident<$($arg:tt),*> where [$($bounds:tt)*], |$this:ident| -> $item:ty $next:block) => {
        impl<$($arg),*> Iterator for $name<$($arg),*> where $($bounds)* {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                let $this = self;
                $next
            }
        }

        impl<$($arg),*> std::iter::FusedIterator for $name<$($arg),*> where $($bounds)* {}

        impl<$($arg),*> std::fmt::Debug for $name<$($arg),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

/// The same for an iterator under a guard, which is `Clone`, and whose `Debug` lists what is left.
macro_rules! lending_iterator {
    ($name:ident<$($param:ident),*> showing [$($shown:ident),*], |$this:ident| -> $item:ty $next:block) => {
        impl<'g, $($param),*> Iterator for $name<'g, $($param),*> {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                let $this = self;
                $next
            }
        }

        impl<$($param),*> std::iter::FusedIterator for $name<'_, $($param),*> {}

        impl<$($param),*> Clone for $name<'_, $($param),*> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<$($param),*> std::fmt::Debug for $name<'_, $($param),*> where $($shown: std::fmt::Debug),* {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_list().entries(self.clone()).finish()
            }
        }
    };
}

pub(crate) use {
    cloning, collecting, constructors, copying, iterator, keys, lending_iterator, pairs, pinning,
    resizing, sizes, under_guard,
};
