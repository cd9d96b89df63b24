//! rayon's parallel iterators over a [`LockMap`](crate::LockMap), a [`LockSet`](crate::LockSet) or
//! a [`ReadOnlyView`](crate::ReadOnlyView). They meet and lock entries as the plain iterators do.

use rayon::prelude::*;

use super::raw::Part;

/// Declares a parallel iterator that is made from `$field` by `$items`.
macro_rules! parallel_iterator {
    (
        $(#[$doc:meta])*
        $name:ident<$($life:lifetime,)? $($type:ident),+>($field:ty): [$($bounds:tt)*] => $item:ty,
        |$source:ident| $items:expr
    ) => {
        $(#[$doc])*
        #[must_use = "an iterator does nothing until it is used"]
        pub struct $name<$($life,)? $($type),+>(pub(super) $field);

        impl<$($life,)? $($type),+> ParallelIterator for $name<$($life,)? $($type),+>
        where
            $($bounds)*
        {
            type Item = $item;

            fn drive_unindexed<C>(self, consumer: C) -> C::Result
            where
                C: rayon::iter::plumbing::UnindexedConsumer<$item>,
            {
                let $source = self.0;
                $items.drive_unindexed(consumer)
            }
        }

        impl<$($life,)? $($type),+> std::fmt::Debug for $name<$($life,)? $($type),+> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

pub mod map;
pub mod read_only;
pub mod set;

/// Divides a map into enough parts to keep the threads busy, and runs `walk` on each.
fn by_parts<I: Iterator<Item: Send>>(
    entries: usize,
    walk: impl Fn(Part) -> I + Send + Sync,
) -> impl ParallelIterator<Item = I::Item> {
    let bits = entries.clamp(1, 64 * rayon::current_num_threads()).ilog2();
    let parts = (0..1u64 << bits).into_par_iter();
    parts.flat_map_iter(move |nth| walk(Part { nth, bits }))
}
