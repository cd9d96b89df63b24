//! Objects of up to 2 MiB. From the thread outwards, each using only those after it:
//!
//! | Module | Holds |
//! |---|---|
//! | `local` | The inlined paths, which pop from and push to the thread's open magazines |
//! | `cache` | A thread's open magazines, one for each home and class, and its depot of full ones |
//! | `magazine` | Up to 64 pointers to free objects. No free object's memory is ever used |
//! | `arena` | The segments of one home, and the choice among them |
//! | `segment` | 2 MiB of objects of one class, with a bitmap of the free ones |
//! | `chunk` | Address space bound to one home: up to 31 segments and their bookkeeping |
//! | `bin` | What an arena knows about one class |

mod arena;
mod bin;
mod cache;
mod chunk;
mod local;
mod magazine;
mod segment;

use std::ptr::NonNull;

pub(super) use local::{alloc, free};

/// # Safety
/// A chunk starts in the same aligned 64 MiB as `address`.
#[inline]
pub(crate) unsafe fn contains(address: NonNull<u8>) -> bool {
    // SAFETY: the caller's promise.
    let (chunk, number) = unsafe { chunk::Chunk::locate(address) };
    number <= chunk.segments()
}

pub(super) fn trim() {
    local::give_back();
    cache::rob_all();
    arena::segments().for_each(segment::Segment::trim);
}

pub(super) fn bytes() -> usize {
    let chunks = arena::chunks().count() * size_of::<chunk::Chunk>();
    chunks
        + arena::segments()
            .map(segment::Segment::bytes)
            .sum::<usize>()
}
