//! Shared ownership without a shared count, on hazard slots.
//!
//! An [`Owner`] and any number of [`Hold`]s keep one value alive, as `Arc`s would. But a hold is a
//! hazard slot of its thread's, so making and dropping one writes no shared line. The slot shows a
//! [`Mark`], which tells a scan what else the holder needs.
//!
//! Nobody counts while the owner lives. Dropping it makes the value an *orphan*, and from then on
//! every hold that goes takes a lock and looks whether it was the last.
//!
//! # Invariants
//! - Last one out: the value is dropped once, by the hold that finds no other but those leaving.
//! - No hold missed: a hold is made from the owner or from another hold, and a reader's fence
//!   follows. If the owner's fence did not reveal it, its maker sees the orphan flag before it
//!   leaves, and so keeps its own mark until it has the lock.
//! - Slot emptied last: a leaving hold touches the allocation only while its slot is filled. So the
//!   allocation is freed once no slot is.
//!
//! Progress: wait-free while the owner lives, given the allocator.
//! Models: `the_last_handle_closes_the_log`, `a_snapshot_taken_while_the_owner_goes`.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use nearside_rcu::raw::{Announcement, Domain};
use nearside_sync::Mutex;
use nearside_sync::atomic::{AtomicBool, Ordering};
use nearside_sync::cell::UnsafeCell;

/// What a hold needs besides the value: an even number for a position, an odd one for an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark(u64);

impl Mark {
    /// It needs nothing more.
    pub(crate) const NOTHING: Self = Self(1);
    /// It no longer needs even the value.
    const LEAVING: Self = Self(3);

    /// `position` is below 2⁶¹.
    #[inline]
    pub(crate) fn at(position: u64) -> Self {
        Self(position << 1)
    }

    /// `object` is allocated, and aligned to 8.
    #[inline]
    pub(crate) fn of<T>(object: *const T) -> Self {
        Self(object.addr() as u64 >> 2 | 1)
    }

    #[inline]
    pub(crate) fn position(self) -> Option<u64> {
        (self.0 & 1 == 0).then_some(self.0 >> 1)
    }
}

#[repr(C)]
struct Shared<T> {
    header: Header,
    value: UnsafeCell<ManuallyDrop<T>>,
}

struct Header {
    domain: Domain,
    orphaned: AtomicBool,
    /// How many more holds must leave before a scan can find none, so that they do not cost a scan
    /// each. It is `None` once the value has been taken.
    survivors: Mutex<Option<usize>>,
}

/// Keeps a value alive, and hands out holds on it.
pub(crate) struct Owner<T: Send + Sync + 'static>(NonNull<Shared<T>>);

/// Keeps a value alive, and shows a mark.
pub(crate) struct Hold<T: Send + Sync + 'static> {
    shared: NonNull<Shared<T>>,
    /// It borrows from `shared`.
    announcement: ManuallyDrop<Announcement<'static>>,
}

/// A borrowed [`Owner`] or [`Hold`].
pub(crate) struct Handle<'a, T>(NonNull<Shared<T>>, PhantomData<&'a T>);

// SAFETY: like an `Arc`, it lends `&T` and may drop the `T`. The rest is atomic or locked.
unsafe impl<T: Send + Sync> Send for Owner<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Owner<T> {}
// SAFETY: as above, and an announcement may be changed and withdrawn on any thread.
unsafe impl<T: Send + Sync> Send for Hold<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Hold<T> {}
// SAFETY: it stands for a reference to an `Owner` or a `Hold`, which are `Sync`.
unsafe impl<T: Send + Sync> Send for Handle<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Handle<'_, T> {}

impl<'a, T: Send + Sync + 'static> Handle<'a, T> {
    #[inline]
    fn header(&self) -> &'a Header {
        // SAFETY: the owner or hold that we borrow keeps the allocation.
        unsafe { &(*self.0.as_ptr()).header }
    }

    #[inline]
    pub(crate) fn get(&self) -> &'a T {
        // SAFETY: the owner or hold that we borrow keeps the allocation and the value.
        unsafe { (*self.0.as_ptr()).value.with(|value| &**value) }
    }

    /// Makes a hold that needs only the value.
    #[inline]
    pub(crate) fn hold(&self) -> Hold<T> {
        self.hold_showing(Mark::NOTHING)
    }

    /// Makes a hold that shows `mark`, and runs the reader's fence.
    #[inline(always)]
    pub(crate) fn hold_showing(&self, mark: Mark) -> Hold<T> {
        // SAFETY: the allocation stays until the announcement has been withdrawn.
        let domain: &'static Domain = unsafe { &(*self.0.as_ptr()).header.domain };
        Hold {
            shared: self.0,
            announcement: ManuallyDrop::new(domain.announce(mark.0)),
        }
    }

    /// Afterwards the caller sees a mark, or else its holder sees what the caller did before.
    pub(crate) fn writer_fence(&self) {
        self.header().domain.writer_fence();
    }

    #[inline]
    pub(crate) fn for_each_mark(&self, mut visit: impl FnMut(Mark)) {
        (self.header().domain).announcements(|number| visit(Mark(number)));
    }
}

impl<T: Send + Sync + 'static> Owner<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(NonNull::from(Box::leak(Box::new(Shared {
            header: Header {
                domain: Domain::for_memory(1),
                orphaned: AtomicBool::new(false),
                survivors: Mutex::new(Some(0)),
            },
            value: UnsafeCell::new(ManuallyDrop::new(value)),
        }))))
    }

    #[inline]
    pub(crate) fn handle(&self) -> Handle<'_, T> {
        Handle(self.0, PhantomData)
    }
}

impl<T: Send + Sync + 'static> Drop for Owner<T> {
    fn drop(&mut self) {
        if cfg!(loom) && std::thread::panicking() {
            return;
        }
        let last_of_ours = self.handle().hold();
        let header = last_of_ours.handle().header();
        let scans = header.survivors.lock();
        // Whoever sees the flag gets the lock after us, and so scans after the fence.
        header.orphaned.store(true, Ordering::Relaxed);
        header.domain.writer_fence();
        drop(scans);
    }
}

impl<T: Send + Sync + 'static> Hold<T> {
    #[inline]
    pub(crate) fn handle(&self) -> Handle<'_, T> {
        Handle(self.shared, PhantomData)
    }

    /// Shows `mark` instead, and runs the reader's fence.
    #[inline]
    pub(crate) fn show(&mut self, mark: Mark) {
        self.announcement.set(mark.0);
        self.announcement.fence();
    }

    /// Gives up what the mark has protected.
    #[inline]
    pub(crate) fn show_nothing(&mut self) {
        self.announcement.set(Mark::NOTHING.0);
    }

    #[inline]
    fn is_orphan(&self) -> bool {
        self.handle().header().orphaned.load(Ordering::Relaxed)
    }
}

impl<T: Send + Sync + 'static> Drop for Hold<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if cfg!(loom) && std::thread::panicking() {
            return;
        }
        let is_orphan = self.is_orphan() || {
            self.show(Mark::LEAVING);
            // If so, the owner's scan may have seen our old mark.
            self.is_orphan()
        };
        // SAFETY: this is the field's last use.
        let announcement = unsafe { ManuallyDrop::take(&mut self.announcement) };
        match is_orphan {
            false => announcement.withdraw(),
            // SAFETY: the announcement is one of that allocation's, and the flag is set.
            true => unsafe { leave_orphan(self.shared, announcement) },
        }
    }
}

/// Withdraws `announcement`, and drops the orphan if nothing holds it any more.
///
/// # Safety
/// `announcement` is of the orphan's domain.
#[cold]
unsafe fn leave_orphan<T: Send + Sync + 'static>(
    orphan: NonNull<Shared<T>>,
    mut announcement: Announcement<'static>,
) {
    // SAFETY: the announcement keeps the allocation.
    let Shared { header, value } = unsafe { orphan.as_ref() };
    let mut survivors = header.survivors.lock();
    announcement.set(Mark::LEAVING.0);
    let count = || {
        let mut count = 0;
        (header.domain).announcements(|mark| count += usize::from(Mark(mark) != Mark::LEAVING));
        count
    };
    let is_last = (survivors.take_if(|left| {
        *left = if *left > 1 { *left - 1 } else { count() };
        *left == 0
    }))
    .is_some();
    drop(survivors);
    // SAFETY: there is no owner and no hold that needs the value, and one caller is the last.
    let value = is_last.then(|| value.with_mut(|value| unsafe { ManuallyDrop::take(&mut *value) }));
    announcement.withdraw();
    if is_last {
        Remains(orphan.as_ptr()).free_when_unused();
    }
    drop(value);
}

/// An allocation whose value has been taken. Only holds that are leaving can still use it.
struct Remains(*mut dyn HasHeader);

trait HasHeader {
    fn header(&self) -> &Header;
}

impl<T> HasHeader for Shared<T> {
    fn header(&self) -> &Header {
        &self.header
    }
}

// SAFETY: all that is left in it is `Send`.
unsafe impl Send for Remains {}

impl Remains {
    /// If a thread has stalled while leaving, a later call frees it.
    fn free_when_unused(self) {
        #[cfg(not(loom))]
        {
            static STALLED: Mutex<Vec<Remains>> = Mutex::new(Vec::new());
            if let Some(mut stalled) = STALLED.try_lock() {
                *stalled = stalled.drain(..).filter_map(Self::try_free).collect();
            }
            if let Some(remains) = self.try_free() {
                STALLED.lock().push(remains);
            }
        }
        #[cfg(loom)]
        let _leaked = self.try_free();
    }

    fn try_free(self) -> Option<Self> {
        let mut is_used = false;
        // SAFETY: only this function frees it, and that consumes `self`.
        let domain = unsafe { &(*self.0).header().domain };
        domain.announcements(|_| is_used = true);
        if is_used {
            return Some(self);
        }
        // SAFETY: `Owner::new` boxed it, and each hold's last access was to empty its slot.
        drop(unsafe { Box::from_raw(self.0) });
        None
    }
}
