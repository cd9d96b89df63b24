//! The object heap against the system allocator, and the cost of asking for the current node.
//!
//! The heap gets the traffic of a map's 16-byte entries, with nothing else of a map.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::AcqRel;

use nearside_numa::{Homes, PerNode, current_node, raw};

use super::maps::steady::SIZES;
use crate::sweep::case::{Built, Case, Contender, Setup, Suite, four_nodes, looping};
use crate::sweep::traffic::repeat;
use crate::table::count;

const ENTRY: Layout = Layout::new::<[u64; 2]>();
/// Replaced entries are freed in bursts, as after a grace period.
const BURST: usize = 4096;

pub fn add(suite: &mut Suite, setup: &Setup) {
    for (suffix, topology) in [("", None), ("/4-nodes", Some(four_nodes()))] {
        let case = Case::new(format!("numa/node/calls{suffix}"), "single calls");
        let family = suite.family([case.threads(&[1]).extra()], calls());
        family.topology = topology.clone();

        for (label, entries) in SIZES {
            let entries = setup.size(entries);
            let about = format!("replacing any of {} objects", count(entries as usize));
            let case = Case::new(format!("numa/heap/overwrite/{label}{suffix}"), about);
            let contenders = [
                Contender::ours("heap", move |_| overwrite(Homes::default(), entries)),
                Contender::peer("system", move |_| overwrite(System, entries)),
            ];
            suite.family([case.extra()], contenders).topology = topology.clone();
        }
    }
    for (label, entries) in [("16", 16), ("1M", setup.size(1_000_000) as usize)] {
        let about = format!(
            "allocating {} objects and then freeing them",
            count(entries)
        );
        let case = Case::new(format!("numa/heap/fill/{label}"), about);
        let contenders = [
            Contender::ours("heap", move |_| fill(Homes::default(), entries)),
            Contender::peer("system", move |_| fill(System, entries)),
        ];
        // A turn must span several cycles.
        let stretch = if entries > BURST { 5 } else { 1 };
        suite.family([case.longer(stretch).extra()], contenders);
    }
}

fn calls() -> [Contender; 3] {
    [
        Contender::ours("current_node", |_| {
            looping((), |(), _| repeat(|| black_box(current_node()).into()))
        }),
        Contender::ours("PerNode::local", |_| {
            looping(PerNode::new(|_| 0u64), |values, _| {
                repeat(move || *black_box(values).local())
            })
        }),
        Contender::ours("trim, nothing freed", |_| {
            looping((), |(), _| repeat(|| (raw::trim(), 0).1))
        }),
    ]
}

trait Source: Copy + Send + Sync + 'static {
    fn alloc(self, key: u64) -> *mut u8;

    /// # Safety
    /// The entry came from `alloc`, and is not used again.
    unsafe fn free(self, entry: *mut u8);
}

impl Source for Homes {
    #[inline]
    fn alloc(self, key: u64) -> *mut u8 {
        let home = self.of_hash(key.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        raw::alloc(ENTRY, home).expect("out of memory").as_ptr()
    }

    #[inline]
    unsafe fn free(self, entry: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { raw::free(NonNull::new_unchecked(entry), ENTRY) }
    }
}

impl Source for System {
    #[inline]
    fn alloc(self, _key: u64) -> *mut u8 {
        // SAFETY: the size is not zero.
        let entry = unsafe { GlobalAlloc::alloc(&self, ENTRY) };
        NonNull::new(entry).expect("out of memory").as_ptr()
    }

    #[inline]
    unsafe fn free(self, entry: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { self.dealloc(entry, ENTRY) }
    }
}

/// Entries that are freed together.
struct Entries<S: Source>(Vec<AtomicPtr<u8>>, S);

impl<S: Source> Entries<S> {
    fn new(source: S, keys: u64) -> Self {
        let entries = (0..keys).map(|key| AtomicPtr::new(new_entry(source, key)));
        Self(entries.collect(), source)
    }

    fn free(&mut self) {
        // SAFETY: it owns its entries, and forgets them here.
        let free = |entry: AtomicPtr<u8>| unsafe { self.1.free(entry.into_inner()) };
        self.0.drain(..).for_each(free);
    }
}

impl<S: Source> Drop for Entries<S> {
    fn drop(&mut self) {
        self.free();
    }
}

#[inline]
fn new_entry(source: impl Source, key: u64) -> *mut u8 {
    let entry = source.alloc(key);
    // SAFETY: the memory is fresh, and has this type's layout.
    unsafe { entry.cast::<[u64; 2]>().write([key; 2]) };
    entry
}

/// Replaces the entries of random keys, so that they are freed in random order and by any thread.
fn overwrite(source: impl Source, entries: u64) -> Built {
    looping(Entries::new(source, entries), |live, thread| {
        let mut retired = Entries::new(live.1, 0);
        thread.drive(live.0.len() as u64, move |key, _| {
            // ORDERING: AcqRel pairs with itself, so an entry is written before another thread frees it.
            let old = live.0[key as usize].swap(new_entry(retired.1, key), AcqRel);
            retired.0.push(old.into());
            if retired.0.len() == BURST {
                retired.free();
            }
            0
        })
    })
}

/// Allocates this many entries and then frees them in the same order.
fn fill(source: impl Source, entries: usize) -> Built {
    looping((source, entries), |&(source, entries), _| {
        let mut made = Entries::new(source, 0);
        repeat(move || {
            made.0.push(new_entry(source, made.0.len() as u64).into());
            if made.0.len() == entries {
                black_box(&mut made).free();
            }
            0
        })
    })
}
