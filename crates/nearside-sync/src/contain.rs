//! Running user code whose panic is no business of the caller's.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`, and tells whether it returned. A panic is reported by the panic hook and goes no
/// further, except under loom, where a panic is how a model fails.
pub fn contain(work: impl FnOnce()) -> bool {
    if cfg!(loom) {
        work();
        return true;
    }
    let Err(mut payload) = catch_unwind(AssertUnwindSafe(work)) else {
        return true;
    };
    // The payload's own destructor may panic too.
    while let Err(again) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        payload = again;
    }
    false
}
