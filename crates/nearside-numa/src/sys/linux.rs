//! Linux's system calls, without libnuma.

use std::io;
use std::ptr::{self, NonNull};

use libc::{c_int, c_long, c_ulong};
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU8;

use super::Policy;
use crate::topology::{MAX_CPUS, MAX_NODES};

/// Whether pages come straight from the kernel, and can be placed and given back.
pub const NATIVE: bool = true;

const WORD: u32 = c_ulong::BITS;
type NodeMask = [c_ulong; (MAX_NODES / WORD) as usize];
/// The kernel takes a node mask's length as one more than its bits.
const NODE_MASK_LEN: c_ulong = MAX_NODES as c_ulong + 1;

fn set_bits(mask: &mut [c_ulong], ids: &[u32]) {
    for id in ids {
        mask[(id / WORD) as usize] |= 1 << (id % WORD);
    }
}

fn ids_in(mask: &[c_ulong]) -> Vec<u32> {
    let is_set = |id: &u32| mask[(id / WORD) as usize] >> (id % WORD) & 1 == 1;
    (0..mask.len() as u32 * WORD).filter(is_set).collect()
}

fn check(result: c_long) -> io::Result<()> {
    match result {
        0.. => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[inline]
pub fn page_size() -> usize {
    if cfg!(target_arch = "x86_64") {
        return 4096;
    }
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Whether asking for huge pages of 2 MiB can get them.
pub fn has_huge_pages() -> bool {
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    const UNKNOWN: u8 = 2;
    if ANSWER.load(Relaxed) == UNKNOWN {
        let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        let enabled = setting.is_ok_and(|setting| !setting.contains("[never]"));
        ANSWER.store((enabled && page_size() == 4096).into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

/// Maps `len` zeroed bytes. `len` and the power of two `align` are non-zero multiples of the page
/// size. No address is hinted, so the kernel stays within 48 bits.
pub fn map(len: usize, align: usize) -> Option<NonNull<u8>> {
    let slack = align - page_size();
    let padded = len.checked_add(slack)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping at an address of the kernel's choice disturbs nothing.
    let base = unsafe { libc::mmap(ptr::null_mut(), padded, access, kind, -1, 0) };
    if base == libc::MAP_FAILED {
        return None;
    }
    let base = base.cast::<u8>();
    let before = base.addr().wrapping_neg() & (align - 1);
    for (offset, excess) in [(0, before), (before + len, slack - before)] {
        if excess > 0 {
            // SAFETY: whole pages of the new mapping, outside the part that is returned.
            unsafe { libc::munmap(base.add(offset).cast(), excess) };
        }
    }
    NonNull::new(base.wrapping_add(before))
}

/// # Safety
/// `start` came from `map(len, align)`, and the memory is not used again.
pub unsafe fn unmap(start: NonNull<u8>, len: usize, _align: usize) {
    // SAFETY: the caller gives up the mapping.
    unsafe {
        // Splitting a merged mapping fails at the limit on their number. The pages can still go.
        if libc::munmap(start.as_ptr().cast(), len) != 0 {
            discard(start, len);
        }
    }
}

/// Gives whole pages back, and tells whether that worked. They stay mapped, with their policy.
///
/// # Safety
/// The pages are part of a mapping from `map`, and nobody needs their contents.
pub unsafe fn discard(start: NonNull<u8>, len: usize) -> bool {
    // SAFETY: the caller gives up the contents.
    unsafe { libc::madvise(start.as_ptr().cast(), len, libc::MADV_DONTNEED) == 0 }
}

/// Asks for huge pages, or forbids them. A kernel without them refuses, which does no harm.
pub fn advise_huge(start: NonNull<u8>, len: usize, huge: bool) {
    let advice = if huge {
        libc::MADV_HUGEPAGE
    } else {
        libc::MADV_NOHUGEPAGE
    };
    // SAFETY: neither advice changes the contents of memory.
    unsafe { libc::madvise(start.as_ptr().cast(), len, advice) };
}

pub fn bind(start: NonNull<u8>, len: usize, policy: Policy<'_>) -> io::Result<()> {
    let (mode, nodes) = match &policy {
        Policy::Prefer(node) => (libc::MPOL_PREFERRED, std::slice::from_ref(node)),
        Policy::Interleave(nodes) => (libc::MPOL_INTERLEAVE, *nodes),
    };
    let mut mask = NodeMask::default();
    set_bits(&mut mask, nodes);
    let (start, mode, mask) = (start.as_ptr(), c_long::from(mode), mask.as_ptr());
    // SAFETY: the kernel reads `MAX_NODES` bits of the mask, and a policy changes no contents.
    check(unsafe {
        libc::syscall(
            libc::SYS_mbind,
            start,
            len,
            mode,
            mask,
            NODE_MASK_LEN,
            0usize,
        )
    })
}

/// The nodes that the calling thread is confined to, as by `numactl --membind`.
pub fn bound_nodes() -> Option<Vec<u32>> {
    let (mut mode, mut mask): (c_int, _) = (0, NodeMask::default());
    let (to_mode, to_mask) = (&raw mut mode, mask.as_mut_ptr());
    let call = libc::SYS_get_mempolicy;
    // SAFETY: the kernel writes one `c_int`, and `MAX_NODES` bits of the mask.
    check(unsafe { libc::syscall(call, to_mode, to_mask, NODE_MASK_LEN, 0usize, 0usize) }).ok()?;
    let mode = mode & !(libc::MPOL_F_STATIC_NODES | libc::MPOL_F_NUMA_BALANCING);
    (mode == libc::MPOL_BIND).then(|| ids_in(&mask))
}

/// The node of the page at `address`, or `None` if there is no such page in memory.
pub fn node_of_page(address: usize) -> io::Result<Option<u32>> {
    let (page, mut status): (usize, c_int) = (address & !(page_size() - 1), -1);
    let (pages, to_status) = (&raw const page, &raw mut status);
    let call = libc::SYS_move_pages;
    // SAFETY: with no target nodes the kernel moves nothing: it reads one address, and writes
    // one `c_int`.
    check(unsafe { libc::syscall(call, 0usize, 1usize, pages, 0usize, to_status, 0usize) })?;
    Ok(status.try_into().ok())
}

pub fn current_cpu() -> Option<u32> {
    // SAFETY: `sched_getcpu` has no preconditions.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

fn cpu_mask() -> Vec<c_ulong> {
    vec![0; (MAX_CPUS / WORD) as usize]
}

/// The CPUs that the process's main thread may run on.
pub fn allowed_cpus() -> Option<Vec<u32>> {
    let mut mask = cpu_mask();
    let (bytes, to_mask) = (size_of_val(&mask[..]), mask.as_mut_ptr());
    let process = std::process::id() as usize;
    // SAFETY: the kernel writes at most `bytes` bytes of the mask.
    check(unsafe { libc::syscall(libc::SYS_sched_getaffinity, process, bytes, to_mask) }).ok()?;
    Some(ids_in(&mask)).filter(|cpus| !cpus.is_empty())
}

pub fn set_affinity(cpus: &[u32]) -> io::Result<()> {
    let mut mask = cpu_mask();
    set_bits(&mut mask, cpus);
    let bytes = size_of_val(&mask[..]);
    // SAFETY: the kernel reads at most `bytes` bytes of the mask.
    check(unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0usize, bytes, mask.as_ptr()) })
}
