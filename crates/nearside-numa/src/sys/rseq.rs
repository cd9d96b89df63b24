//! The word in which Linux keeps a thread's CPU number.
//!
//! glibc 2.35 and later register an rseq area for every thread, and publish its offset from the
//! thread pointer. The kernel updates the area's `cpu_id` before the thread resumes on another CPU.

use std::ptr::NonNull;

/// The calling thread's `cpu_id`. It cannot leave the thread, which its area outlives.
#[derive(Clone, Copy)]
pub(crate) struct CpuWord(NonNull<u32>);

impl CpuWord {
    pub fn of_this_thread() -> Option<Self> {
        let word = Self(area::locate()?);
        // It is negative where the area is not registered.
        (word.read().cast_signed() >= 0).then_some(word)
    }

    #[inline]
    pub fn read(self) -> u32 {
        // SAFETY: the word is aligned and lives as long as this thread. Only the kernel writes
        // it, and only while the thread is not running.
        unsafe { self.0.read_volatile() }
    }
}

#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(nearside_portable)
))]
mod area {
    use std::arch::asm;
    use std::ptr::NonNull;

    use nearside_sync::atomic::Ordering::Relaxed;
    use nearside_sync::unmodelled::AtomicUsize;

    const CPU_ID_FIELD: usize = 4;
    // Neither can be the offset of an aligned word.
    const UNKNOWN: usize = 1;
    const MISSING: usize = 2;
    static OFFSET: AtomicUsize = AtomicUsize::new(UNKNOWN);

    /// Looks the symbol up at run time, so that the program still loads with an older glibc.
    #[cfg(not(target_feature = "crt-static"))]
    fn symbol() -> *const usize {
        // SAFETY: the name is a C string.
        unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr()) }.cast()
    }

    /// A static program has no symbols at run time. A weak one is null if its glibc is older.
    #[cfg(target_feature = "crt-static")]
    fn symbol() -> *const usize {
        let symbol;
        // SAFETY: this only reads the symbol's entry in the global offset table.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                ".weak __rseq_offset",
                "mov {}, [rip + __rseq_offset@GOTPCREL]",
                out(reg) symbol,
                options(nostack, readonly, preserves_flags)
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                ".weak __rseq_offset",
                "adrp {0}, :got:__rseq_offset",
                "ldr {0}, [{0}, :got_lo12:__rseq_offset]",
                out(reg) symbol,
                options(nostack, readonly, preserves_flags)
            );
        }
        symbol
    }

    fn look_up() -> usize {
        // SAFETY: if the symbol exists, it is a constant `ptrdiff_t`.
        let area = unsafe { symbol().as_ref() };
        area.map_or(MISSING, |area| area.wrapping_add(CPU_ID_FIELD))
    }

    pub fn locate() -> Option<NonNull<u32>> {
        if OFFSET.load(Relaxed) == UNKNOWN {
            OFFSET.store(look_up(), Relaxed);
        }
        let offset = Some(OFFSET.load(Relaxed)).filter(|&offset| offset != MISSING)?;
        let thread: *mut u8;
        // SAFETY: this reads the thread pointer from where the ELF ABI keeps it.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov {}, fs:0", out(reg) thread, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("mrs {}, tpidr_el0", out(reg) thread, options(nostack, nomem, preserves_flags));
        }
        NonNull::new(thread.wrapping_add(offset).cast())
    }
}

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(nearside_portable)
)))]
mod area {
    pub fn locate() -> Option<std::ptr::NonNull<u32>> {
        None
    }
}
