//! What the models put in the place of seize, for one reader.
//!
//! It has no fence of its own. It promises that retiring happens before reclaiming, that a guard which
//! it has seen open holds back what is retired, and that a guard which it has seen closed has finished.
//! Unlike seize it never keeps a batch back, so the padding in `Periods::start`, which is for progress
//! alone, is not checked.

use std::cell::RefCell;

use nearside_sync::atomic::AtomicBool;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

type Batch = Vec<Box<dyn FnOnce()>>;

nearside_sync::global! { static IS_OPEN: AtomicBool = AtomicBool::new(false); }

std::thread_local! {
    /// What the open guard holds back. A model's threads share this.
    static HELD: RefCell<Batch> = RefCell::default();
}

fn reclaim(batch: Batch) {
    batch.into_iter().for_each(|free| free());
}

pub(super) struct Collector;

impl Collector {
    pub(super) fn new() -> Self {
        Self
    }

    pub(super) fn enter(&self) -> LocalGuard<'_> {
        IS_OPEN.store(true, Relaxed);
        LocalGuard(std::marker::PhantomData)
    }

    pub(super) fn enter_owned(&self) -> OwnedGuard {
        OwnedGuard(RefCell::default())
    }
}

pub(super) struct LocalGuard<'c>(std::marker::PhantomData<&'c Collector>);

impl Drop for LocalGuard<'_> {
    fn drop(&mut self) {
        IS_OPEN.swap(false, AcqRel);
        reclaim(HELD.take());
    }
}

pub(super) struct OwnedGuard(RefCell<Batch>);

impl OwnedGuard {
    /// # Safety
    /// `free(object, _)` may be called once, at any later time.
    pub(super) unsafe fn defer_retire<T: 'static>(
        &self,
        object: *mut T,
        free: unsafe fn(*mut T, &Collector),
    ) {
        // SAFETY: the caller's promise, and it runs once.
        let free = move || unsafe { free(object, &Collector) };
        self.0.borrow_mut().push(Box::new(free));
    }

    pub(super) fn flush(&self) {
        let hand_over = || IS_OPEN.compare_exchange(true, true, Release, Acquire);
        if IS_OPEN.load(Acquire) && hand_over().is_ok() {
            HELD.with_borrow_mut(|held| held.extend(self.0.take()));
        } else {
            reclaim(self.0.take());
        }
    }
}
