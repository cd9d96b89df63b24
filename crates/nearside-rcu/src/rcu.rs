//! One value, replaced whole.
//!
//! # Invariants
//! - V1: `current` came from `Arc::into_raw`, and owns one count of that `Arc`.
//! - V2: whoever replaces it retires that count, so it outlasts every guard and `Ref` that saw it.
//!
//! Progress: loads are wait-free, and writes lock-free. Models: `rcu_value`.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::ptr;

use nearside_sync::Arc;
use nearside_sync::atomic::{AtomicPtr, Ordering};

use crate::guard::{Guard, PROMPT_PASS, pin};
use crate::pace::WriteRate;
use crate::reference::{Ref, hold_current};
use crate::retire::{request, retire};

/// What a value is assumed to own on the heap, for batching.
pub(crate) const ASSUMED_HEAP_BYTES: usize = 2048;

/// A value that many threads read and some replace, where reading writes no shared memory.
///
/// Readers see each version whole. No write waits for a reader or for another writer.
///
/// ```
/// let generation = nearside_rcu::Rcu::new(0);
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| generation.update(|old| old + 1));
///     }
/// });
/// assert_eq!(*generation.load(), 4);
/// ```
///
/// # When an old value is dropped
///
/// If the value is written rarely, the write drops the old one before it returns, provided that
/// no [`Ref`] or `Arc` holds it, no guard is open, no [`Reclaimer`](crate::Reclaimer) exists and
/// the caller is not itself a deferred destructor. Otherwise a later write or a
/// [`flush`](crate::flush) drops it. Any write may run
/// [unrelated destructors](crate#where-destructors-run).
///
/// Rarely means up to 1,000 times a second, after a burst of 64. Such a write takes microseconds,
/// and longer the more threads the process has ever had at once; beyond 64 threads the rate that
/// counts as rare falls in proportion.
pub struct Rcu<T> {
    current: AtomicPtr<T>,
    rate: WriteRate,
    /// Invariant in `T`, through `current`, and `Send` and `Sync` as an `Arc` is.
    owns: PhantomData<Arc<T>>,
}

impl<T> Rcu<T> {
    /// Publishes `value`.
    pub fn new(value: T) -> Self {
        Self::from_arc(Arc::new(value))
    }

    /// Publishes a value that is already shared.
    pub fn from_arc(value: Arc<T>) -> Self {
        let current = AtomicPtr::new(Arc::into_raw(value).cast_mut());
        Self {
            current,
            rate: WriteRate::new(),
            owns: PhantomData,
        }
    }

    /// Returns the current value. Later writes do not change what the [`Ref`] shows.
    #[inline(always)]
    pub fn load(&self) -> Ref<'_, T> {
        // SAFETY: V1 and V2, and every write is a Release.
        unsafe { hold_current(&self.current) }
    }

    /// Returns the current value in an `Arc`, which may outlive this `Rcu`. Unlike
    /// [`load`](Self::load), it writes a reference count that all its callers share.
    pub fn load_owned(&self) -> Arc<T> {
        let current = self.load();
        // SAFETY: the `Ref` keeps the count of V1 alive.
        unsafe { another_count(Ref::as_ptr(&current)) }
    }

    /// Returns the current value for as long as `guard` is open.
    #[inline(always)]
    pub fn get<'g>(&'g self, _guard: &'g Guard) -> &'g T {
        // ORDERING: Acquire pairs with the Release in `exchange` and `try_replace`.
        // SAFETY: valid (V1) and kept by the guard (V2); borrowing `self` rules out its drop.
        unsafe { &*self.current.load(Ordering::Acquire) }
    }
}

impl<T: Send + Sync + 'static> Rcu<T> {
    /// Replaces the value.
    pub fn store(&self, value: T) {
        self.store_arc(Arc::new(value));
    }

    /// Replaces the value with one that is already shared.
    pub fn store_arc(&self, value: Arc<T>) {
        // SAFETY: we replaced it.
        unsafe { self.retire(self.exchange(value)) };
    }

    /// Replaces the value and returns the old one.
    pub fn swap(&self, value: T) -> Arc<T> {
        // SAFETY: we replaced it.
        unsafe { self.retire_and_return(self.exchange(Arc::new(value))) }
    }

    /// Replaces the value with `new` if it is still the very one that `current` refers to, as
    /// returned by an earlier load. Identity is compared, not equality. Returns the old value.
    ///
    /// # Errors
    ///
    /// Gives `new` back if the value has been replaced since.
    ///
    /// ```
    /// let rcu = nearside_rcu::Rcu::new(1);
    /// let seen = rcu.load();
    /// assert!(rcu.compare_and_swap(&seen, 2).is_ok());
    /// assert_eq!(rcu.compare_and_swap(&seen, 3), Err(3));
    /// ```
    pub fn compare_and_swap(&self, current: &T, new: T) -> Result<Arc<T>, T> {
        let old = self.try_replace(current, new)?;
        // SAFETY: we replaced it.
        Ok(unsafe { self.retire_and_return(old) })
    }

    /// Replaces the value with `change(&value)`, losing no concurrent write.
    ///
    /// If another write comes first, `change` runs again on the newer value. It runs outside any
    /// guard or lock, so it may be slow. If it panics, the value stays as it was.
    pub fn update(&self, mut change: impl FnMut(&T) -> T) {
        let Ok(()) = self.try_update(|old| Ok::<T, Infallible>(change(old)));
    }

    /// Like [`update`](Self::update), for a change that may be refused.
    ///
    /// # Errors
    ///
    /// Returns the error of `change`, and leaves the value as it was.
    pub fn try_update<E>(&self, mut change: impl FnMut(&T) -> Result<T, E>) -> Result<(), E> {
        loop {
            let current = self.load();
            if let Ok(old) = self.try_replace(&current, change(&current)?) {
                // Our own `Ref` must not be what keeps it alive.
                drop(current);
                // SAFETY: we replaced it.
                unsafe { self.retire(old) };
                return Ok(());
            }
        }
    }

    fn exchange(&self, new: Arc<T>) -> *mut T {
        // ORDERING: Release pairs with readers' Acquire: they see the new value whole. Acquire
        // pairs with the write that published the old one, which we go on to drop.
        self.current
            .swap(Arc::into_raw(new).cast_mut(), Ordering::AcqRel)
    }

    /// The borrow keeps `current` alive, so its address cannot have been reused.
    fn try_replace(&self, current: &T, new: T) -> Result<*mut T, T> {
        let current = ptr::from_ref(current).cast_mut();
        let new = Arc::into_raw(Arc::new(new)).cast_mut();
        // ORDERING: as in `exchange`.
        let result =
            self.current
                .compare_exchange(current, new, Ordering::AcqRel, Ordering::Relaxed);
        result.map_err(|_| {
            // SAFETY: made above, and not published.
            match Arc::try_unwrap(unsafe { Arc::from_raw(new) }) {
                Ok(new) => new,
                Err(_) => unreachable!("nobody else has seen the new value"),
            }
        })
    }

    /// # Safety
    /// The caller has just replaced `old`, and so owns its count (V2).
    unsafe fn retire_and_return(&self, old: *mut T) -> Arc<T> {
        // SAFETY: the caller's count is alive until we retire it.
        unsafe {
            let returned = another_count(old);
            self.retire(old);
            returned
        }
    }

    /// # Safety
    /// The caller has just replaced `old`, and so owns its count (V2).
    unsafe fn retire(&self, old: *mut T) {
        unsafe fn release<T>(object: *mut ()) {
            // SAFETY: this is the count that was retired below.
            drop(unsafe { Arc::from_raw(object.cast::<T>()) });
        }
        let is_rare = self.rate.is_rare();
        let guard = pin();
        // SAFETY: it is unlinked, the count is ours, and `T` is `Send + Sync + 'static`.
        unsafe {
            retire(
                &guard,
                old.cast(),
                release::<T>,
                size_of::<T>() + ASSUMED_HEAP_BYTES,
            )
        };
        if is_rare {
            request(guard.record(), PROMPT_PASS);
        }
    }
}

/// # Safety
/// `value` came from `Arc::into_raw`, and a count of it lasts for the whole call.
unsafe fn another_count<T>(value: *const T) -> Arc<T> {
    // SAFETY: the caller's promise; the new `Arc` owns the new count.
    unsafe {
        Arc::increment_strong_count(value);
        Arc::from_raw(value)
    }
}

impl<T> Drop for Rcu<T> {
    fn drop(&mut self) {
        // SAFETY: V1. Every reader borrows `self`, so none is left.
        drop(unsafe { Arc::from_raw(self.current.load(Ordering::Relaxed)) });
    }
}

impl<T: Default> Default for Rcu<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Rcu<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: fmt::Debug> fmt::Debug for Rcu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rcu").field(&self.load()).finish()
    }
}
