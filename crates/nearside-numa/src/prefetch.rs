//! Hints that fetch a cache line early. They change nothing that a program does.

/// Starts to fetch the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    _ = address;
}

/// Like [`prefetch`], but takes the line from other cores at once. A load followed by an exchange
/// would otherwise go to them twice.
#[inline(always)]
#[cfg_attr(nearside_lines, track_caller)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(nearside_lines)]
    nearside_sync::lines::touch(nearside_sync::lines::Access::Write, address, 1);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes no state; processors that lack this one skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no state.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    prefetch(address);
}
