//! One value, replaced whole.
//!
//! # Invariants
//! - Current count: `current` came from `Arc::into_raw`, and owns one count of that `Arc`.
//! - Retired count: whoever replaces it retires that count, so it outlasts every guard and `Ref` that
//!   saw it.
//!
//! Progress: loads are wait-free, and writes lock-free. Models: `rcu_engine::value`.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use nearside_sync::Arc;
use nearside_sync::atomic::{AtomicPtr, Ordering};

use crate::guard::Guard;
use crate::lender::Lender;
use crate::reference::Ref;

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
/// The write that replaces it drops it before it returns. If a [`Ref`] holds it, the last one does.
/// An `Rcu` that has been read with [`get`](Self::get) also waits for the guards that are open.
pub struct Rcu<T> {
    current: AtomicPtr<T>,
    domain: Lender,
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
            domain: Lender::new(),
            owns: PhantomData,
        }
    }

    /// Returns the current value. Later writes do not change what the [`Ref`] shows.
    #[inline(always)]
    pub fn load(&self) -> Ref<'_, T> {
        // SAFETY: it is never null, every write is a Release, and whoever replaces it retires it.
        unsafe { self.domain.load(&self.current) }
    }

    /// Returns the current value in an `Arc`, which may outlive this `Rcu`. Unlike
    /// [`load`](Self::load), it writes a reference count that all its callers share.
    pub fn load_owned(&self) -> Arc<T> {
        let current = self.load();
        // SAFETY: the `Ref` keeps the `Rcu`'s count alive.
        unsafe { another_count(Ref::as_ptr(&current)) }
    }

    /// Returns the current value for as long as `guard` is open.
    ///
    /// From the first call on, this `Rcu`'s old values wait for every guard in the process that is open
    /// when they are replaced. [`load`](Self::load) is faster, and has no such cost.
    #[inline]
    pub fn get<'g>(&'g self, guard: &'g Guard) -> &'g T {
        self.domain.lend_to(guard);
        // ORDERING: Acquire pairs with the Release in `exchange` and `try_replace`.
        // SAFETY: it is valid, the guard keeps it, and borrowing `self` rules out its drop.
        unsafe { &*self.current.load(Ordering::Acquire) }
    }

    /// Returns the current value, and drops the old ones that are left.
    ///
    /// ```
    /// let name = nearside_rcu::Rcu::new(String::from("db1"));
    /// assert_eq!(std::sync::Arc::into_inner(name.into_inner()).unwrap(), "db1");
    /// ```
    pub fn into_inner(self) -> Arc<T> {
        self.load_owned()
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
        self.swap_arc(Arc::new(value))
    }

    /// Replaces the value with one that is already shared, and returns the old one.
    pub fn swap_arc(&self, value: Arc<T>) -> Arc<T> {
        // SAFETY: we replaced it.
        unsafe { self.retire_and_return(self.exchange(value)) }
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
        (self.compare_and_swap_arc(current, Arc::new(new))).map_err(|new| {
            match Arc::try_unwrap(new) {
                Ok(new) => new,
                Err(_) => unreachable!("nobody else has seen the new value"),
            }
        })
    }

    /// Like [`compare_and_swap`](Self::compare_and_swap), for a value that is already shared.
    ///
    /// # Errors
    ///
    /// Gives `new` back if the value has been replaced since.
    pub fn compare_and_swap_arc(&self, current: &T, new: Arc<T>) -> Result<Arc<T>, Arc<T>> {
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
            if let Ok(old) = self.try_replace(&current, Arc::new(change(&current)?)) {
                // Our own `Ref` must not be what keeps it alive.
                drop(current);
                // SAFETY: we replaced it.
                unsafe { self.retire(old) };
                return Ok(());
            }
        }
    }

    fn exchange(&self, new: Arc<T>) -> *mut T {
        self.domain.check_copy();
        // ORDERING: Release pairs with readers' Acquire: they see the new value whole. Acquire
        // pairs with the write that published the old one, whose count we may raise.
        // UNCAUGHT(Acquire): loom does not see that count being made, and a fence comes before the drop.
        self.current
            .swap(Arc::into_raw(new).cast_mut(), Ordering::AcqRel)
    }

    /// The borrow keeps `current` alive, so its address cannot have been reused.
    fn try_replace(&self, current: &T, new: Arc<T>) -> Result<*mut T, Arc<T>> {
        self.domain.check_copy();
        let current = ptr::from_ref(current).cast_mut();
        let new = Arc::into_raw(new).cast_mut();
        // ORDERING: Release as in `exchange`. The caller has acquired the old value by loading it.
        let result =
            self.current
                .compare_exchange(current, new, Ordering::Release, Ordering::Relaxed);
        // SAFETY: that count was made above, and has not been published.
        result.map_err(|_| unsafe { Arc::from_raw(new) })
    }

    /// # Safety
    /// The caller has just replaced `old`, and so owns its count.
    unsafe fn retire_and_return(&self, old: *mut T) -> Arc<T> {
        // SAFETY: the caller's count is alive until we retire it.
        unsafe {
            let returned = another_count(old);
            self.retire(old);
            returned
        }
    }

    /// # Safety
    /// The caller has just replaced `old`, and so owns its count.
    unsafe fn retire(&self, old: *mut T) {
        unsafe fn release<T>(object: *mut ()) {
            // SAFETY: this is the count that was retired below.
            drop(unsafe { Arc::from_raw(object.cast::<T>()) });
        }
        // SAFETY: it is unlinked, the count is ours, and `T` is `Send + Sync + 'static`. An `Arc`'s
        // value follows its two counts, so it is aligned as they are.
        unsafe { (self.domain).retire(NonNull::new_unchecked(old.cast()), release::<T>, 1) };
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
        // SAFETY: the count is the `Rcu`'s. Every reader borrows `self`, so none is left.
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

impl<T: fmt::Display> fmt::Display for Rcu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load().fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for Rcu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rcu").field(&self.load()).finish()
    }
}
