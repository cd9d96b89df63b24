//! Wide atomics on x86-64. Intel and AMD both guarantee that an aligned load of 16 bytes is atomic
//! on every processor that has AVX.

use std::arch::x86_64::__m128i;
use std::arch::{asm, is_x86_feature_detected};
use std::mem::transmute;

use nearside_sync::atomic::{AtomicU64, Ordering};
#[cfg(nearside_lines)]
use nearside_sync::lines::{Access, touch};
use nearside_sync::unmodelled::AtomicBool;

static IS_WIDE: AtomicBool = AtomicBool::new(false);

/// Each table calls this before it has a pair, so `is_wide` never changes for any pair.
pub(in crate::word) fn detect() {
    if !is_wide() && is_x86_feature_detected!("avx") && is_x86_feature_detected!("cmpxchg16b") {
        IS_WIDE.store(true, Ordering::Relaxed);
    }
}

#[inline(always)]
pub(in crate::word) fn is_wide() -> bool {
    let is_wide = IS_WIDE.load(Ordering::Relaxed);
    if !is_wide {
        nearside_sync::cold();
    }
    is_wide
}

/// The words themselves are all that the processor needs.
pub(super) struct Cell;

impl Cell {
    #[inline]
    pub(super) fn new(_: [u64; 2]) -> Self {
        Self
    }

    #[inline]
    pub(super) fn initialise(&self, _: [u64; 2]) {}

    /// # Safety
    /// `is_wide`, and `words` is aligned to 16 bytes.
    #[inline(always)]
    pub(super) unsafe fn load(&self, words: &[AtomicU64; 2]) -> [u64; 2] {
        #[cfg(nearside_lines)]
        touch(Access::Read, words, 1);
        let both: __m128i;
        // SAFETY: the address is valid and aligned. The block does what two Acquire loads at one
        // moment would: x86-64 keeps loads in order, and the compiler moves no access across it.
        unsafe {
            asm!(
                "movdqa {both}, [{words}]",
                words = in(reg) words,
                both = out(xmm_reg) both,
                options(nostack, preserves_flags),
            );
            transmute::<__m128i, [u64; 2]>(both)
        }
    }

    /// # Safety
    /// `is_wide`, and `words` is aligned to 16 bytes.
    #[inline(always)]
    pub(super) unsafe fn exchange(
        &self,
        words: &[AtomicU64; 2],
        old: [u64; 2],
        new: [u64; 2],
    ) -> bool {
        #[cfg(nearside_lines)]
        touch(Access::Write, words, 1);
        let is_done: u64;
        // SAFETY: the processor has the instruction, and the address is valid and aligned. It needs
        // rbx, which the compiler keeps for itself, so that is put back.
        unsafe {
            asm!(
                "xchg rsi, rbx",
                "lock cmpxchg16b [rdi]",
                "mov rbx, rsi",
                "sete cl",
                in("rdi") words,
                inout("rsi") new[0] => _,
                inout("rcx") new[1] => is_done,
                inout("rax") old[0] => _,
                inout("rdx") old[1] => _,
                options(nostack),
            );
        }
        is_done as u8 != 0
    }
}
