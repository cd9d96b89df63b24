//! Shared ownership without a shared count.
//!
//! An [`Owner`] and any number of [`Hold`]s keep one value alive, as `Arc`s would. But a hold is a
//! slot of its thread's, so making and dropping one writes no shared line. The slot carries a
//! mark, which tells a scan what the holder needs.
//!
//! Nobody counts while the owner lives. Dropping it makes the value an *orphan*, and from then on
//! every hold that goes takes a lock and looks whether it was the last.
//!
//! # Invariants
//! - K1: the value is dropped once, by the owner or the hold that finds no slot filled.
//! - K2: such a scan misses no hold. A hold is made from the owner or from another hold, and a
//!   light fence follows its filling. If the owner's heavy fence did not reveal it, its maker saw
//!   the orphan flag afterwards, and so stays in its own slot until it has the lock.
//! - K3: the rest of the allocation outlives the value by a grace period, because a hold that has
//!   emptied its slot still looks at the flag, inside a guard.
//!
//! Progress: wait-free while the owner lives, apart from allocating slots.
//! Models: `the_last_handle_closes_the_log`, `a_snapshot_taken_while_the_owner_goes`.

mod slots;

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use nearside_rcu::raw::Barrier;
use nearside_rcu::{Guard, pin};
use nearside_sync::Mutex;
use nearside_sync::atomic::{AtomicBool, Ordering};
use nearside_sync::cell::UnsafeCell;

use slots::Slot;
pub(crate) use slots::Slots;

/// The mark of a hold that needs nothing but the value.
pub(crate) const ANCHOR: u64 = u64::MAX;

struct Shared<T> {
    slots: Slots,
    barrier: Barrier,
    orphaned: AtomicBool,
    value: UnsafeCell<ManuallyDrop<T>>,
    /// Slots that were filled when an orphan was last scanned. It is `None` while the owner
    /// lives, and again once the value's fate is settled.
    survivors: Mutex<Option<Vec<NonNull<Slot>>>>,
}

/// Keeps a value alive, and hands out holds on it.
pub(crate) struct Owner<T: Send + Sync + 'static>(NonNull<Shared<T>>);

/// Keeps a value alive, and shows a mark.
pub(crate) struct Hold<T: Send + Sync + 'static> {
    shared: NonNull<Shared<T>>,
    slot: NonNull<Slot>,
}

/// A borrowed [`Owner`] or [`Hold`].
pub(crate) struct Handle<'a, T>(NonNull<Shared<T>>, PhantomData<&'a T>);

// SAFETY: like an `Arc`, it lends `&T` and may drop the `T`. The rest is atomic or locked.
unsafe impl<T: Send + Sync> Send for Owner<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Owner<T> {}
// SAFETY: as above, and any thread may empty a slot (W1).
unsafe impl<T: Send + Sync> Send for Hold<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Hold<T> {}

// SAFETY: it lends only `&T`, and atomics.
unsafe impl<T: Send + Sync> Send for Handle<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Handle<'_, T> {}

impl<'a, T: Send + Sync + 'static> Handle<'a, T> {
    #[inline(always)]
    fn shared(&self) -> &'a Shared<T> {
        // SAFETY: the owner or hold that we borrow keeps it.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> &'a T {
        // SAFETY: the owner or hold that we borrow keeps it (K1).
        self.shared().value.with(|value| unsafe { &**value })
    }

    #[inline(always)]
    pub(crate) fn slots(&self) -> &'a Slots {
        &self.shared().slots
    }

    #[inline(always)]
    pub(crate) fn barrier(&self) -> Barrier {
        self.shared().barrier
    }

    #[inline(always)]
    pub(crate) fn hold(&self) -> Hold<T> {
        self.hold_marked(&pin(), ANCHOR)
    }

    /// Makes a hold that shows `mark`, and runs the light fence.
    #[inline(always)]
    pub(crate) fn hold_marked(&self, guard: &Guard, mark: u64) -> Hold<T> {
        let slot = self.slots().vacant(guard);
        slot.fill(mark);
        self.barrier().light();
        Hold {
            shared: self.0,
            slot: NonNull::from(slot),
        }
    }
}

impl<T: Send + Sync + 'static> Owner<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(NonNull::from(Box::leak(Box::new(Shared {
            slots: Slots::new(),
            barrier: Barrier::chosen(),
            orphaned: AtomicBool::new(false),
            value: UnsafeCell::new(ManuallyDrop::new(value)),
            survivors: Mutex::new(None),
        }))))
    }

    #[inline(always)]
    pub(crate) fn handle(&self) -> Handle<'_, T> {
        Handle(self.0, PhantomData)
    }
}

impl<T: Send + Sync + 'static> Drop for Owner<T> {
    fn drop(&mut self) {
        if cfg!(loom) && std::thread::panicking() {
            return;
        }
        let guard = pin();
        let shared = self.handle().shared();
        let mut survivors = shared.survivors.lock();
        // Whoever sees the flag gets the lock after us. Had it come first, its load would happen
        // before this store.
        shared.orphaned.store(true, Ordering::Relaxed);
        // Without the fence no scan can be trusted, and the value is never dropped.
        *survivors = shared.barrier.heavy().is_ok().then(Vec::new);
        drop(survivors);
        // SAFETY: the guard was opened while we kept the value.
        unsafe { leave(self.0, None, guard) };
    }
}

impl<T: Send + Sync + 'static> Hold<T> {
    #[inline(always)]
    pub(crate) fn handle(&self) -> Handle<'_, T> {
        Handle(self.shared, PhantomData)
    }
}

impl<T: Send + Sync + 'static> Drop for Hold<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if cfg!(loom) && std::thread::panicking() {
            return;
        }
        let (pointer, own) = (self.shared, self.slot);
        let guard = pin();
        // SAFETY: we keep both until the slot is empty, and the guard does from then on (K3).
        let (shared, slot) = unsafe { (pointer.as_ref(), own.as_ref()) };
        let mut filled = Some(own);
        if !shared.is_orphan() {
            slot.empty();
            shared.barrier.light();
            if !shared.is_orphan() {
                return;
            }
            // The owner's scan may have seen us.
            filled = None;
        }
        // SAFETY: the guard was opened while we kept the value, and the slot is ours.
        unsafe { leave(pointer, filled, guard) };
    }
}

impl<T> Shared<T> {
    #[inline(always)]
    fn is_orphan(&self) -> bool {
        self.orphaned.load(Ordering::Relaxed)
    }

    /// Whether any slot is filled. One that is stays listed, so that the holds of an orphan do
    /// not cost a scan each.
    fn is_held(&self, survivors: &mut Vec<NonNull<Slot>>) -> bool {
        while let Some(slot) = survivors.last() {
            // SAFETY: it is one of our slots (W2).
            if unsafe { slot.as_ref() }.mark().is_some() {
                return true;
            }
            survivors.pop();
        }
        let filled = self.slots.all().0.filter(|slot| slot.mark().is_some());
        survivors.extend(filled.map(NonNull::from));
        !survivors.is_empty()
    }
}

/// Empties `slot`, and drops the orphan if nothing holds it any more.
///
/// # Safety
/// `guard` was opened while the caller kept the value, and `slot` is the caller's.
#[cold]
unsafe fn leave<T>(orphan: NonNull<Shared<T>>, slot: Option<NonNull<Slot>>, guard: Guard) {
    unsafe fn free<T>(shared: *mut ()) {
        // SAFETY: `Owner::new` boxed it, and it is retired once.
        drop(unsafe { Box::from_raw(shared.cast::<Shared<T>>()) });
    }

    // SAFETY: the guard keeps it (K3).
    let shared = unsafe { orphan.as_ref() };
    let mut survivors = shared.survivors.lock();
    if let Some(slot) = slot {
        // SAFETY: it is part of `shared`.
        unsafe { slot.as_ref() }.empty();
    }
    if survivors.take_if(|it| !shared.is_held(it)).is_none() {
        return;
    }
    drop(survivors);
    // SAFETY: there is no owner and no hold (K2), and only one caller takes the list (K1).
    let value = (shared.value).with_mut(|value| unsafe { ManuallyDrop::take(&mut *value) });
    let bytes = shared.slots.all().1 * size_of::<Slot>();
    // SAFETY: without an owner or a hold, no later guard can reach it.
    unsafe { nearside_rcu::raw::retire(&guard, orphan.as_ptr().cast(), free::<T>, bytes) };
    // Dropping the value may do I/O, which must not happen inside a guard.
    drop(guard);
    drop(value);
}
