//! Linux's system calls, without libnuma.

use std::io;
use std::ptr::{self, NonNull};

use libc::{c_int, c_long, c_ulong};
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicU8, AtomicUsize};

use crate::ids::{MAX_CPUS, MAX_NODES};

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

/// Maps `len` bytes, at `hint` if that range is free.
fn map_near(hint: usize, len: usize) -> Option<NonNull<u8>> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: without `MAP_FIXED`, a new anonymous mapping disturbs nothing.
    let start = unsafe { libc::mmap(ptr::without_provenance_mut(hint), len, access, kind, -1, 0) };
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)
}

/// Maps `len` zeroed bytes. `len` and the power of two `align` are non-zero multiples of the page
/// size. No address is hinted above one that the kernel chose, so it stays within 48 bits.
pub fn map(len: usize, align: usize) -> Option<NonNull<u8>> {
    let slack = align - page_size();
    let base = map_near(0, len.checked_add(slack)?)?.as_ptr();
    let before = base.addr().wrapping_neg() & (align - 1);
    for (offset, excess) in [(0, before), (before + len, slack - before)] {
        if excess > 0 {
            // SAFETY: whole pages of the new mapping, outside the part that is returned.
            unsafe { libc::munmap(base.add(offset).cast(), excess) };
        }
    }
    NonNull::new(base.wrapping_add(before))
}

/// Like [`map`], but it first tries aligned addresses below the kernel's choice, so that it needs
/// no more address space than `len`, even for a moment. That takes more system calls.
pub fn map_tightly(len: usize, align: usize) -> Option<NonNull<u8>> {
    /// The last result. The addresses above it are probably taken.
    static LAST: AtomicUsize = AtomicUsize::new(usize::MAX);
    // One load and one store whatever the kernel chooses, so that the scaling model's runs repeat.
    let start = map_below(LAST.load(Relaxed), len, align).or_else(|| map(len, align))?;
    LAST.store(start.addr().get(), Relaxed);
    Some(start)
}

/// Tries the kernel's choice, and then a few aligned addresses below both it and `limit`.
fn map_below(limit: usize, len: usize, align: usize) -> Option<NonNull<u8>> {
    let mut hint = 0;
    for step in 0..32 {
        let start = map_near(hint, len)?;
        let address = start.addr().get();
        if address.is_multiple_of(align) {
            return Some(start);
        }
        // SAFETY: it was mapped just above, and nobody has seen it.
        unsafe { unmap(start, len, align) };
        let highest = address.min(limit - 1) & !(align - 1);
        hint = highest.saturating_sub(align.saturating_mul(step));
    }
    None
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

/// Has pages come from `node` while it has room, and then from any other.
pub fn prefer(start: NonNull<u8>, len: usize, node: u32) -> io::Result<()> {
    mbind(start, len, libc::MPOL_PREFERRED, &[node])
}

/// Has pages come from each of `nodes` in turn while they have room, and then from any other.
pub fn interleave(start: NonNull<u8>, len: usize, nodes: &[u32]) -> io::Result<()> {
    mbind(start, len, libc::MPOL_INTERLEAVE, nodes)
}

/// Has pages come from `node` while it has room, and then only from `allowed`. Needs Linux 5.17.
pub fn prefer_within(start: NonNull<u8>, len: usize, node: u32, allowed: &[u32]) -> io::Result<()> {
    mbind(start, len, libc::MPOL_BIND, allowed)?;
    let call = libc::SYS_set_mempolicy_home_node;
    // SAFETY: the kernel reads no memory, and a policy changes no contents.
    check(unsafe { libc::syscall(call, start.as_ptr(), len, node as usize, 0usize) })
}

/// Whether huge pages heed [`prefer_within`]. Before Linux 6.7 they come from the writer's node.
pub fn huge_pages_heed_home_node() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers = release.split(|c: char| !c.is_ascii_digit()).take(2);
    numbers.map(|it| it.parse().unwrap_or(0u32)).ge([6, 7])
}

fn mbind(start: NonNull<u8>, len: usize, mode: c_int, nodes: &[u32]) -> io::Result<()> {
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

/// Whether there is a page in memory at `address`. It makes no NUMA call.
pub fn is_resident(address: usize) -> io::Result<bool> {
    let (page, mut state) = (ptr::without_provenance_mut(address & !(page_size() - 1)), 0);
    // SAFETY: the kernel writes one byte for the one page, and does not touch the page.
    match check(unsafe { libc::mincore(page, 1, &raw mut state) }.into()) {
        Err(error) if error.raw_os_error() == Some(libc::ENOMEM) => Ok(false),
        asked => asked.map(|()| state & 1 == 1),
    }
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
pub fn main_thread_cpus() -> Option<Vec<u32>> {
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
