//! Atomics that report each access. None derefs to std's, so none has an unreported method.

use std::fmt;
use std::sync::atomic::{self, Ordering};

use super::{read, write};

macro_rules! read_modify_writes {
    ($value:ty: $($method:ident)*) => {$(
        #[inline]
        #[track_caller]
        pub fn $method(&self, value: $value, order: Ordering) -> $value {
            write(self);
            self.0.$method(value, order)
        }
    )*};
}

macro_rules! atomic {
    ($name:ident $(<$param:ident>)?, $value:ty, $($method:ident)*) => {
        #[repr(transparent)]
        pub struct $name$(<$param>)?(atomic::$name$(<$param>)?);

        impl$(<$param>)? $name$(<$param>)? {
            #[inline]
            pub const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }

            #[inline]
            pub fn get_mut(&mut self) -> &mut $value {
                self.0.get_mut()
            }

            #[inline]
            pub fn into_inner(self) -> $value {
                self.0.into_inner()
            }

            #[inline]
            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                read(self);
                self.0.load(order)
            }

            #[inline]
            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                write(self);
                self.0.store(value, order);
            }

            #[inline]
            #[track_caller]
            pub fn compare_exchange(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                write(self);
                self.0.compare_exchange(current, new, success, failure)
            }

            /// It never fails spuriously, so that runs repeat.
            #[inline]
            #[track_caller]
            pub fn compare_exchange_weak(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.compare_exchange(current, new, success, failure)
            }

            #[inline]
            #[track_caller]
            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut seen = self.load(failure);
                while let Some(new) = change(seen) {
                    match self.compare_exchange(seen, new, success, failure) {
                        Ok(old) => return Ok(old),
                        Err(now) => seen = now,
                    }
                }
                Err(seen)
            }

            read_modify_writes!($value: swap $($method)*);
        }

        impl$(<$param>)? Default for $name$(<$param>)? {
            fn default() -> Self {
                Self(Default::default())
            }
        }

        impl$(<$param>)? From<$value> for $name$(<$param>)? {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl$(<$param>)? fmt::Debug for $name$(<$param>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

macro_rules! integers {
    ($($name:ident $value:ty,)*) => {$(
        atomic!($name, $value, fetch_add fetch_sub fetch_and fetch_or fetch_xor fetch_max fetch_min);
    )*};
}

atomic!(AtomicBool, bool, fetch_and fetch_or fetch_xor);
atomic!(AtomicPtr<T>, *mut T,);
integers! {
    AtomicI64 i64,
    AtomicIsize isize,
    AtomicU8 u8,
    AtomicU16 u16,
    AtomicU32 u32,
    AtomicU64 u64,
    AtomicUsize usize,
}
