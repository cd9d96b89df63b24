//! A key and a value that are read and exchanged together.
//!
//! A slot can pass to another key only if both words change as one. That takes *wide* atomics, of
//! 128 bits, which are used on x86-64 processors with AVX. Elsewhere a slot's key is set once, and
//! only the value is exchanged.
//!
//! # Invariants
//! - Fixed key: without wide atomics, the key is stored once, before the value first leaves the
//!   states that have no key.

#[cfg(loom)]
#[path = "modelled.rs"]
mod wide;
#[cfg(all(
    target_arch = "x86_64",
    target_pointer_width = "64",
    not(any(loom, nearside_sanitize, nearside_portable))
))]
#[path = "x86_64.rs"]
mod wide;
#[cfg(not(any(
    loom,
    all(
        target_arch = "x86_64",
        target_pointer_width = "64",
        not(any(nearside_sanitize, nearside_portable))
    )
)))]
#[path = "none.rs"]
mod wide;

use nearside_sync::atomic::{AtomicU64, Ordering};

#[cfg(loom)]
pub use wide::use_wide_atomics;
pub(super) use wide::{detect, is_wide};

#[repr(C, align(16))]
pub(super) struct Pair {
    /// The key, and then the value.
    words: [AtomicU64; 2],
    wide: wide::Cell,
}

impl Pair {
    #[inline]
    pub(super) fn new(key: u64, value: u64) -> Self {
        Self {
            words: [key, value].map(AtomicU64::new),
            wide: wide::Cell::new([key, value]),
        }
    }

    /// Sets a pair that is not shared yet.
    #[inline]
    pub(super) fn initialise(&self, key: u64, value: u64) {
        self.words[0].store(key, Ordering::Relaxed);
        self.words[1].store(value, Ordering::Relaxed);
        self.wide.initialise([key, value]);
    }

    #[inline(always)]
    pub(super) fn key(&self) -> u64 {
        if cfg!(loom) && is_wide() {
            return self.load()[0];
        }
        // ORDERING: Acquire pairs with the Release of a wide exchange: a lookup that misses because
        // the slot has another key comes after the removal.
        // UNCAUGHT(Acquire): loom has no wide exchange, and its stand-in does not pass here.
        self.words[0].load(Ordering::Acquire)
    }

    /// The value alone, which may belong to any key.
    #[inline(always)]
    pub(super) fn value(&self) -> u64 {
        if cfg!(loom) && is_wide() {
            return self.load()[1];
        }
        // ORDERING: Acquire pairs with the Release in `exchange_value`, or that of a wide exchange:
        // we see the key, any box or cell, and what the writer did before.
        self.words[1].load(Ordering::Acquire)
    }

    /// The key and the value, as of one moment.
    #[inline(always)]
    pub(super) fn load(&self) -> [u64; 2] {
        if is_wide() {
            // SAFETY: the processor has wide atomics, and a pair is aligned to 16 bytes.
            return unsafe { self.wide.load(&self.words) };
        }
        let value = self.value();
        [self.key(), value]
    }

    /// Replaces the value, if both words are as expected.
    #[inline(always)]
    pub(super) fn exchange(&self, key: u64, old: u64, new: u64) -> bool {
        match is_wide() {
            // SAFETY: the processor has wide atomics, and a pair is aligned to 16 bytes.
            true => unsafe { self.wide.exchange(&self.words, [key, old], [key, new]) },
            false => self.exchange_value(old, new),
        }
    }

    /// Replaces the value if it is `old`, whatever the key is.
    #[inline(always)]
    pub(super) fn exchange_value(&self, old: u64, new: u64) -> bool {
        if cfg!(loom) && is_wide() {
            let mut seen = std::iter::repeat_with(|| self.load()).take_while(|it| it[1] == old);
            return seen.any(|seen| self.exchange_both(seen, [seen[0], new]));
        }
        // ORDERING: Release pairs with the Acquire in `value`. Acquire pairs with the last exchange,
        // which may have stored the same word again since the caller's load.
        (self.words[1].compare_exchange(old, new, Ordering::AcqRel, Ordering::Relaxed)).is_ok()
    }

    /// Only with wide atomics. It is also a full fence.
    #[inline(always)]
    pub(super) fn exchange_both(&self, old: [u64; 2], new: [u64; 2]) -> bool {
        assert!(is_wide());
        // SAFETY: the processor has wide atomics, and a pair is aligned to 16 bytes.
        unsafe { self.wide.exchange(&self.words, old, new) }
    }

    /// Only without wide atomics, by the one thread that has reserved the slot.
    #[inline]
    pub(super) fn set_key(&self, key: u64) {
        self.words[0].store(key, Ordering::Relaxed);
    }
}
