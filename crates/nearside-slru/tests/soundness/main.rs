//! What safe code can do to a pool: odd sizes, leaked guards, and stores and hooks that panic, lie
//! or re-enter. What must not compile is in `src/compile_fail.rs`.

mod callbacks;
mod leaks;
mod sizes;
#[path = "../pool/support.rs"]
#[allow(dead_code, reason = "the other test program uses the rest")]
mod support;
