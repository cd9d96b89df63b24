//! `SeqCst` loads and writes, which loom takes for little more than Acquire and Release.
//!
//! Two rules of the single total order are put back, for the types and methods here:
//! - A `SeqCst` load is not stale if its word has had a `SeqCst` write.
//! - `SeqCst` accesses are ordered with every `fence(SeqCst)`: a write as the releasing half of a
//!   light fence after it, and a load as the acquiring half of one before it.
//!
//! The second orders more than Rust does: it also passes on the accesses to other words before
//! the write or the fence.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;

use loom::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

use super::AsymmetricFence;

#[derive(Default)]
struct TotalOrder {
    fences: AsymmetricFence,
    allows_stale_loads: AtomicBool,
}

loom::lazy_static! {
    static ref ORDER: TotalOrder = TotalOrder::default();
}

/// Loom's fence, which with `SeqCst` is also ordered with the `SeqCst` accesses here.
pub fn fence(order: Ordering) {
    if order == SeqCst {
        ORDER.fences.heavy();
    }
    loom::sync::atomic::fence(order);
}

/// Drops the first rule for the rest of this execution.
///
/// The rule takes the order in which loom runs the accesses for their total order. Rust allows
/// others too, so a protocol that does not need the rule is checked harder without it.
pub fn allow_stale_seq_cst_loads() {
    ORDER.allows_stale_loads.store(true, Relaxed);
}

fn before_load(order: Ordering) {
    if order == SeqCst {
        ORDER.fences.light(Acquire);
    }
}

macro_rules! atomic {
    ($name:ident, $int:ty) => {
        /// Loom's atomic, with stronger `SeqCst` accesses.
        #[derive(Debug, Default)]
        pub struct $name {
            word: loom::sync::atomic::$name,
            is_in_order: AtomicBool,
        }

        #[expect(missing_docs, reason = "they are as std's")]
        impl $name {
            #[track_caller]
            pub fn new(value: $int) -> Self {
                Self {
                    word: loom::sync::atomic::$name::new(value),
                    is_in_order: AtomicBool::new(false),
                }
            }

            #[track_caller]
            pub fn load(&self, order: Ordering) -> $int {
                before_load(order);
                if order == SeqCst
                    && self.is_in_order.load(Relaxed)
                    && !ORDER.allows_stale_loads.load(Relaxed)
                {
                    // An exchange reads the newest value, and this one changes nothing.
                    let unlikely = <$int>::MAX - 1;
                    let newest = (self.word).compare_exchange(unlikely, unlikely, Acquire, Acquire);
                    return newest.unwrap_or_else(|value| value);
                }
                self.word.load(order)
            }

            #[track_caller]
            pub fn store(&self, value: $int, order: Ordering) {
                self.word.store(value, order);
                self.after_write(order);
            }

            #[track_caller]
            pub fn compare_exchange(
                &self,
                current: $int,
                new: $int,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$int, $int> {
                before_load(failure);
                let result = self.word.compare_exchange(current, new, success, failure);
                result.inspect(|_| self.after_write(success))
            }

            #[track_caller]
            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut change: impl FnMut($int) -> Option<$int>,
            ) -> Result<$int, $int> {
                let mut current = self.load(failure);
                while let Some(new) = change(current) {
                    match self.compare_exchange(current, new, success, failure) {
                        Ok(_) => return Ok(current),
                        Err(found) => current = found,
                    }
                }
                Err(current)
            }

            fn after_write(&self, order: Ordering) {
                if order == SeqCst {
                    self.is_in_order.store(true, Relaxed);
                    ORDER.fences.light(Release);
                }
            }
        }

        impl Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.word
            }
        }

        impl DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.word
            }
        }
    };
}

atomic!(AtomicU64, u64);
atomic!(AtomicUsize, usize);
