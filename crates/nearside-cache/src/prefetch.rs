//! Asking for cache lines early.
//!
//! A miss that evicts writes about ten lines, most of them last used by another core. Asked for
//! together, they cost little more than one.

const LINE: usize = 64;

/// Starts to fetch the line at `address`, which need not be valid, in order to write it.
#[inline(always)]
pub(crate) fn line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect but on timing, and is a no-op where it is not supported.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch has no effect but on timing.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    _ = address;
}

/// Like [`line`], for `bytes` from `start`.
#[inline(always)]
pub(crate) fn span<T>(start: *const T, bytes: usize) {
    for offset in (0..bytes).step_by(LINE) {
        line(start.wrapping_byte_add(offset));
    }
}
