//! A table, and the handles through which it is read and written.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{self, NonNull};

use nearside_numa::Homes;
use nearside_numa::raw::NodeBox;
use nearside_rcu::raw::{Domain, Hazard};

use super::bucket::Pointers;
use crate::error::TryReserveError;
use crate::guard::Guard;
use crate::shards::Shards;
use crate::shield::{Shield, Viewed};

/// A concurrent set of `T`s that the caller hashes and compares. Every `hash` has been through
/// [`spread`](nearside_sync::hash::spread).
pub(crate) struct Table<T, D: Borrow<Domain> = Domain> {
    pub(super) shards: Shards<Pointers<T>, D>,
    entries: PhantomData<(T, *mut T)>,
}

// SAFETY: any thread that has the table may read or drop any entry.
unsafe impl<T: Send + Sync, D: Borrow<Domain> + Send> Send for Table<T, D> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync, D: Borrow<Domain> + Sync> Sync for Table<T, D> {}

// A panic in user code leaves the table whole.
impl<T: UnwindSafe, D: Borrow<Domain>> UnwindSafe for Table<T, D> {}
impl<T: RefUnwindSafe, D: Borrow<Domain>> RefUnwindSafe for Table<T, D> {}

/// A table, with the right to open shields of the kind `P` on it.
pub(crate) struct Access<'a, T, P, D: Borrow<Domain> = Domain> {
    pub(super) table: &'a Table<T, D>,
    shield: PhantomData<fn() -> P>,
}

impl<T, P, D: Borrow<Domain>> Clone for Access<'_, T, P, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, P, D: Borrow<Domain>> Copy for Access<'_, T, P, D> {}

impl<'a, T, P: Shield<'a>, D: Borrow<Domain>> Access<'a, T, P, D> {
    #[inline(always)]
    pub(super) fn shards(self) -> &'a Shards<Pointers<T>, D> {
        &self.table.shards
    }

    /// A shield of the table's domain.
    #[inline(always)]
    pub(super) fn shield(self) -> P {
        // SAFETY: an access for `Viewed` is made only from a guard of this domain that lives for `'a`.
        unsafe { P::open(self.table.domain()) }
    }

    #[inline(always)]
    pub(super) fn quick_shield(self) -> Option<P> {
        // SAFETY: an access for `Viewed` is made only from a guard of this domain that lives for `'a`.
        unsafe { P::open_quickly(self.table.domain()) }
    }

    pub(crate) fn is_to(self, table: &Table<T, D>) -> bool {
        ptr::eq(self.table, table)
    }

    /// The same kind of access to a table of the same domain.
    pub(crate) fn to(self, table: &'a Table<T, D>) -> Self {
        assert!(ptr::eq(table.domain(), self.table.domain()));
        Self { table, ..self }
    }
}

/// Turns a hasher of entries into one of the items that a rebuild moves.
pub(super) fn by_pointer<T>(rehash: &impl Fn(&T) -> u64) -> impl Fn(NonNull<T>) -> u64 {
    // SAFETY: a rebuild protects and validates each entry before it has it hashed.
    |entry| rehash(unsafe { entry.as_ref() })
}

#[cold]
#[track_caller]
fn wrong_guard() -> ! {
    panic!("the guard belongs to another map")
}

impl<T, D: Borrow<Domain>> Table<T, D> {
    /// Makes an empty table with room for `capacity` entries.
    pub(crate) fn new(capacity: usize, domain: D, homes: Homes) -> Result<Self, TryReserveError> {
        let (shards, entries) = (Shards::new(domain, homes), PhantomData);
        shards.allocate(capacity)?;
        Ok(Self { shards, entries })
    }

    #[inline(always)]
    pub(crate) fn by_hazard(&self) -> Access<'_, T, Hazard<'_>, D> {
        let (table, shield) = (self, PhantomData);
        Access { table, shield }
    }

    /// # Panics
    /// If the guard is of another domain.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn under<'g>(&self, guard: &'g impl Guard) -> Access<'g, T, Viewed<'g>, D> {
        if !ptr::eq(guard.domain().0, self.domain()) {
            wrong_guard();
        }
        // The guard may have been opened in another copy of the crate, and passed to this one.
        self.domain().check_copy();
        // SAFETY: a guard borrows the map that it came from, which owns every table of its domain.
        let (table, shield) = (unsafe { &*ptr::from_ref(self) }, PhantomData);
        Access { table, shield }
    }

    #[inline(always)]
    pub(crate) fn domain(&self) -> &Domain {
        self.shards.domain()
    }

    pub(crate) fn homes(&self) -> Homes {
        self.shards.homes
    }

    /// Allocates an entry on the node that `hash` belongs to.
    #[inline(always)]
    pub(crate) fn allocate(&self, hash: u64, entry: T) -> NodeBox<T> {
        NodeBox::new(entry, self.homes().of_hash(hash))
    }

    /// About how many entries fit before shards grow.
    pub(crate) fn capacity(&self) -> usize {
        self.shards.capacity()
    }

    /// The memory of the shards and of `len` entries, without what the entries own.
    pub(crate) fn allocated_bytes(&self, len: usize) -> usize {
        self.shards.bytes() + len * NodeBox::<T>::BYTES
    }

    /// Makes room for `additional` entries beyond `len`.
    pub(crate) fn try_reserve(
        &self,
        len: usize,
        additional: usize,
        rehash: &impl Fn(&T) -> u64,
    ) -> Result<(), TryReserveError> {
        self.shards.reserve(len, additional, &by_pointer(rehash))
    }

    pub(crate) fn shrink_to_fit(&self, rehash: &impl Fn(&T) -> u64) {
        self.shards.shrink(&by_pointer(rehash));
    }

    /// Takes the entries out.
    pub(crate) fn drain(&mut self, mut take: impl FnMut(NodeBox<T>)) {
        // SAFETY: we own the table, and each entry is a box that is in one slot.
        (self.shards).drain(|entry| take(unsafe { NodeBox::from_raw(entry) }));
    }
}

impl<T, D: Borrow<Domain>> Drop for Table<T, D> {
    /// Drops every entry, and then passes on the first panic, if there was one.
    fn drop(&mut self) {
        let mut first_panic = None;
        self.drain(|entry| {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| drop(entry))) {
                first_panic.get_or_insert(panic);
            }
        });
        if let Some(panic) = first_panic
            && !std::thread::panicking()
        {
            resume_unwind(panic);
        }
    }
}
