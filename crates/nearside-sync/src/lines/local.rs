//! Thread-locals that belong to the model's threads, which all run on one real thread.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
pub use std::thread::AccessError;
use std::{fmt, ptr};

use super::observer;

/// The values of one modelled thread, by the address of their key.
#[derive(Debug, Default)]
pub struct Locals(RefCell<Vec<(usize, Rc<dyn Any>)>>);

impl Locals {
    fn get<T>(&self, key: &'static LocalKey<T>) -> Rc<dyn Any> {
        let address = ptr::from_ref(key).addr();
        let mut values = self.0.borrow_mut();
        let known = values.iter().position(|(key, _)| *key == address);
        let index = known.unwrap_or_else(|| {
            // An initialiser is a constant, so it cannot come back here.
            values.push((address, Rc::new((key.init)())));
            values.len() - 1
        });
        values[index].1.clone()
    }
}

/// What [`thread_local!`](crate::thread_local) declares.
pub struct LocalKey<T: 'static> {
    init: fn() -> T,
    /// It serves threads that have no observer.
    real: &'static std::thread::LocalKey<T>,
}

impl<T> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(init: fn() -> T, real: &'static std::thread::LocalKey<T>) -> Self {
        Self { init, real }
    }

    /// Lends the calling thread's value.
    ///
    /// # Errors
    /// If the value has been dropped, which a modelled thread's never is.
    pub fn try_with<R>(&'static self, work: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        let Some(observer) = observer() else {
            return self.real.try_with(work);
        };
        let value = observer.locals().get(self);
        Ok(work(value.downcast_ref().expect("a key has one type")))
    }

    /// Like [`try_with`](Self::try_with), but it panics.
    pub fn with<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        self.try_with(work).expect("the thread-local is alive")
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}
