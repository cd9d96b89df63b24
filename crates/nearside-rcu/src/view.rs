//! Slots that show a number: views, which are epoch guards of one container, and announcements.
//!
//! A view shows its container's epoch. A collector advances that after unlinking, and keeps the garbage
//! while a view shows the old epoch or an earlier one.
//!
//! Progress: wait-free, given the allocator. Models: `rcu_engine::views`.

use std::fmt;
use std::marker::PhantomData;

use nearside_sync::one_step;

use crate::claim::Claim;
use crate::domain::Domain;
use crate::garbage::{Store, each_slot};
use crate::slot::Kind;

/// While it lives, nothing is freed that was reachable in its domain when it opened, or since.
///
/// It stays on its thread, and `flush` waits for it. Dropping it may run the domain's destructors.
pub struct View<'d>(Claim<'d>, PhantomData<*const ()>);

/// A [`View`] that may go to other threads and live long. `flush` treats it like a `Ref`.
pub struct OwnedView<'d>(Claim<'d>);

/// Shows a number to [`Domain::announcements`] for as long as it lives.
pub struct Announcement<'d>(Claim<'d>);

impl Domain {
    #[inline(always)]
    fn show(&self, kind: Kind, number: impl FnOnce(&Store) -> u64) -> Claim<'_> {
        // Announcing checks the copy.
        let store = self.existing_store().unwrap_or_else(|| self.make_store());
        Claim::showing(self, store.id, kind.show(number(store)))
    }

    /// Opens a [`View`].
    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        View(self.show(Kind::Local, Store::epoch_for_view), PhantomData)
    }

    /// Opens an [`OwnedView`].
    #[inline]
    pub fn owned_view(&self) -> OwnedView<'_> {
        OwnedView(self.show(Kind::Owned, Store::epoch_for_view))
    }

    /// Shows `number`, which is below 2⁶², and runs the reader's fence. A domain has either views or
    /// announcements, because a scan cannot tell them apart.
    #[inline(always)]
    pub fn announce(&self, number: u64) -> Announcement<'_> {
        debug_assert!(number < 1 << 62);
        Announcement(self.show(Kind::Owned, |_| number))
    }

    /// Visits the numbers that are announced. After a [`writer_fence`](Self::writer_fence) it misses none
    /// whose reader's fence came first.
    pub fn announcements(&self, mut visit: impl FnMut(u64)) {
        self.check_copy();
        if let Some(store) = self.existing_store() {
            one_step(|| {
                each_slot(
                    Some(&self.bias),
                    || Some(store),
                    |_, slot, mut value| {
                        while let Some((_, number)) = Kind::of(value)
                            && slot.table() == store.id
                        {
                            // If it has changed, the number may have been that of the previous holder.
                            match slot.value() {
                                again if again == value => return visit(number),
                                again => value = again,
                            }
                        }
                    },
                )
            });
        }
    }
}

impl Announcement<'_> {
    /// Shows `number` instead, with no fence.
    #[inline]
    pub fn set(&mut self, number: u64) {
        debug_assert!(number < 1 << 62);
        self.0.slot().set_value(Kind::Owned.show(number));
    }

    /// The reader's fence after a [`set`](Self::set).
    #[inline(always)]
    pub fn fence(&self) {
        #[cold]
        #[inline(never)]
        fn slowly(domain: &Domain) {
            domain.reader_fence();
        }
        if !self.0.announce_lightly() {
            slowly(self.0.domain());
        }
    }

    /// Ends it with one store, and touches the domain no more: whoever finds no announcement may free
    /// that. The domain must have no garbage.
    #[inline]
    pub fn withdraw(self) {
        self.0.withdraw();
    }
}

macro_rules! common {
    ($($name:ident $(reopened by $open:ident)?),*) => {$(
        impl<'d> $name<'d> {
            /// The domain that this was made from.
            #[inline(always)]
            pub fn domain(&self) -> &'d Domain {
                self.0.domain()
            }

            $(
                /// Lets go of all that has been retired so far, as closing and opening would.
                pub fn refresh(&mut self) {
                    *self = self.domain().$open();
                }
            )?
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

common!(View reopened by view, OwnedView reopened by owned_view, Announcement);
