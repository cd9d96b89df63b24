//! The traffic of a map's 16-byte entries, with nothing else of a map.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::AcqRel;

use nearside_bench::keys::Keys;
use nearside_bench::rounds::{Options, Race};
use nearside_bench::table::{self, Table};
use nearside_numa::{Homes, Topology, raw};

const ENTRY: Layout = Layout::new::<[u64; 2]>();
/// Replaced entries are freed in bursts, as after a grace period.
const BURST: usize = 4096;
const OURS: &str = "nearside";
const PEER: &str = "system";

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
struct Batch<S: Source>(Vec<AtomicPtr<u8>>, S);

impl<S: Source> Batch<S> {
    fn new(source: S, keys: u64) -> Self {
        let entries = (0..keys).map(|key| AtomicPtr::new(new_entry(source, key)));
        Self(entries.collect(), source)
    }

    fn free(&mut self) {
        // SAFETY: the batch owns its entries, and forgets them here.
        let free = |entry: AtomicPtr<u8>| unsafe { self.1.free(entry.into_inner()) };
        self.0.drain(..).for_each(free);
    }
}

impl<S: Source> Drop for Batch<S> {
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
fn overwrite<'a, S: Source>(race: &mut Race<'a>, name: &str, live: &'a Batch<S>, keys: &'a Keys) {
    race.add(name, move |thread| {
        let (mut keys, mut retired) = (keys.cursor(thread), Batch::new(live.1, 0));
        move || {
            let key = keys.next_key();
            let old = live.0[key as usize].swap(new_entry(retired.1, key), AcqRel);
            retired.0.push(old.into());
            if retired.0.len() == BURST {
                retired.free();
            }
        }
    });
}

/// Allocates this many entries and then frees them in the same order.
fn fill(race: &mut Race<'_>, name: &str, source: impl Source, count: u64) {
    race.add_batched(name, move |_| {
        let mut batch = Batch::new(source, 0);
        move || {
            let entries = (0..count).map(|key| AtomicPtr::new(new_entry(source, key)));
            batch.0.extend(entries);
            black_box(&mut batch).free();
            count
        }
    });
}

fn four_made_up_nodes() -> Homes {
    let nodes = (0..4).fold(Topology::builder(), |nodes, id| nodes.node(id, [id]));
    let _entered = nodes.build().unwrap().enter(0).unwrap();
    Homes::default()
}

pub fn run(options: &Options) {
    let mut report = Table::new(["cell", OURS, PEER, "ratio"]);
    let mut finish = |cell: String, race: Race<'_>| {
        let outcome = race.run();
        let [ours, peer] = [OURS, PEER].map(|name| table::rate(outcome.rate(name)));
        report.row([cell, ours, peer, outcome.ratio(OURS, PEER).to_string()]);
    };
    for (kind, homes) in [("", Homes::default()), ("/4-nodes", four_made_up_nodes())] {
        for (label, count) in [("1k", 1000), ("100k", 100_000), ("4M", 4_000_000)] {
            let cell = format!("heap/overwrite/{label}{kind}");
            if options.selects(&cell) {
                let keys = Keys::uniform(count, 1 << 22, 1);
                let (ours, peer) = (Batch::new(homes, count), Batch::new(System, count));
                let mut race = Race::new(2, options);
                overwrite(&mut race, OURS, &ours, &keys);
                overwrite(&mut race, PEER, &peer, &keys);
                finish(cell, race);
            }
        }
    }
    for (label, count) in [("16", 16), ("1M", 1_000_000)] {
        let cell = format!("heap/fill/{label}");
        if options.selects(&cell) {
            let mut race = Race::new(2, options);
            fill(&mut race, OURS, Homes::default(), count);
            fill(&mut race, PEER, System, count);
            finish(cell, race);
        }
    }
    report.print();
}
