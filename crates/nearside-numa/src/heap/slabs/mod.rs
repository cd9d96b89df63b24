//! Objects of up to 64 KiB. From the thread outwards:
//!
//! | Module | Holds |
//! |---|---|
//! | `local` | The inlined paths, which pop from and push to the thread's open magazines |
//! | `cache` | A thread's open magazines, one for each home and class, and its depot of full ones |
//! | `magazine` | Up to 64 pointers to free objects. No free object's memory is ever used |
//! | `arena` | The segments of one home, and the choice among them |
//! | `bookmark` | A segment that an arena remembers |
//! | `segment` | 2 MiB of objects of one class, with a bitmap of the free ones |
//! | `pages` | Which of a segment's pages are in memory, and whether as a huge page |
//! | `chunk` | 64 MiB of address space bound to one home: 31 segments and their bookkeeping |

mod arena;
mod bookmark;
mod cache;
mod chunk;
mod local;
mod magazine;
mod pages;
mod segment;

pub(super) use local::{alloc, free};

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
