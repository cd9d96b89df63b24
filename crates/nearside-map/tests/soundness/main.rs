//! Odd types, forgotten views and iterators, and traits that lie. What must not compile is in
//! `src/compile_fail.rs`, and the tests named `user_code` interrupt writes at every step.

#[path = "../common/mod.rs"]
mod common;
mod forgetting;
mod lies;
mod panics;
mod types;

use std::cell::Cell;

thread_local! {
    static FUEL: Cell<u32> = const { Cell::new(u32::MAX) };
}

/// Counts a call into user code, and panics at the one for which there is no fuel.
fn burn() {
    if FUEL.replace(FUEL.get().wrapping_sub(1)) == 0 {
        std::panic::resume_unwind(Box::new("out of fuel"));
    }
}

/// Whether `work` ends within this many calls into user code.
fn ends_within(calls: u32, work: impl FnOnce()) -> bool {
    FUEL.set(calls);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    FUEL.set(u32::MAX);
    match result {
        Err(panic) if panic.downcast_ref() != Some(&"out of fuel") => {
            std::panic::resume_unwind(panic)
        }
        result => result.is_ok(),
    }
}
