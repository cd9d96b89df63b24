//! Guards: what keeps a map's entries while plain references to them are lent.

use std::fmt;

use nearside_rcu::raw::{Domain, OwnedView, View};

/// A [`LocalGuard`], an [`OwnedGuard`], or a reference to one.
///
/// While it lives, nothing that its map had when it opened, or has had since, is dropped. It blocks
/// no writer, and has no effect on other maps.
pub trait Guard: sealed::Sealed {}

mod sealed {
    /// The domain of which a view is open for as long as the guard lives.
    #[derive(Debug)]
    pub struct Open<'g>(pub(crate) &'g super::Domain);

    pub trait Sealed {
        fn domain(&self) -> Open<'_>;
    }
}

/// A guard that stays on its thread. [`flush`](crate::flush) waits for it.
pub struct LocalGuard<'map>(View<'map>);

/// A guard that is `Send` and `Sync`, and so can be held across an `.await`.
pub struct OwnedGuard<'map>(OwnedView<'map>);

macro_rules! guard {
    ($name:ident opened by $open:ident) => {
        impl<'map> $name<'map> {
            /// `domain` must be borrowed from the whole map.
            #[inline(always)]
            pub(crate) fn new(domain: &'map Domain) -> Self {
                Self(domain.$open())
            }

            /// Lets go of all that has been removed so far, as a new guard in its place would.
            pub fn refresh(&mut self) {
                self.0.refresh();
            }
        }

        impl Guard for $name<'_> {}

        impl sealed::Sealed for $name<'_> {
            #[inline(always)]
            fn domain(&self) -> sealed::Open<'_> {
                sealed::Open(self.0.domain())
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

guard!(LocalGuard opened by view);
guard!(OwnedGuard opened by owned_view);

impl<G: Guard> Guard for &G {}

impl<G: Guard> sealed::Sealed for &G {
    #[inline(always)]
    fn domain(&self) -> sealed::Open<'_> {
        G::domain(self)
    }
}
