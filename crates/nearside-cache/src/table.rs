//! A shard's hash table: one writer, and any number of readers that take no lock.
//!
//! A bucket is a cache line of seven fingerprints, an overflow count and seven pointers, as in
//! Folly's F14. The count says how many entries passed the bucket because it was full, so a removal
//! leaves no tombstone and its slot is reused at once. Readers hold the array and the entry with
//! hazard pointers.
//!
//! # Invariants
//! - STAYS: an entry never moves within an array, a replacement takes its slot, and every bucket
//!   that it passed counts it. So a reader finds a key that is there throughout its search.
//! - SEALED: an array that has been replaced is never written again, and its pointers may dangle.
//!   So a reader checks both the slot and the root before it uses an entry.
//!
//! Progress: lookups are wait-free. Models: `loom_hit_against_evict`, `loom_hit_against_growth`.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::{self, NonNull};
use std::{array, iter, slice};

use nearside_numa::raw::{self as heap, Home, prefetch, prefetch_to_write};
use nearside_rcu::Ref;
use nearside_rcu::raw::{ATTEMPTS, Domain, Hazard};
use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicPtr, AtomicU64};
use nearside_sync::cold;

use crate::entry::{Header, Node};

const SLOTS: usize = if cfg!(loom) { 2 } else { 7 };
const OVERFLOW_SHIFT: u32 = 56;
/// A count that reaches this stays there until the array is replaced.
const SATURATED: u64 = 0xFF;
/// Arrays with fewer buckets are kept emptier, since that costs little and shortens searches.
const LARGE: usize = 1024;
/// How many buckets ahead of a walk the entries are being fetched.
const LOOKAHEAD: usize = 6;

type Slot = AtomicPtr<Header>;

#[repr(C, align(64))]
struct Bucket {
    /// A fingerprint for each slot from the lowest byte up, zero if it is empty; then the count.
    /// It publishes nothing, so it needs no ordering.
    control: AtomicU64,
    slots: [Slot; SLOTS],
}

/// The slots that have `fingerprint`, and seldom one more.
#[inline(always)]
fn matching(control: u64, fingerprint: u8) -> impl Iterator<Item = usize> {
    // One bit for each slot. Vector registers spare the others, which limit how many lookups overlap.
    #[cfg(all(target_arch = "x86_64", not(nearside_portable)))]
    // SAFETY: SSE2 is part of x86-64.
    let (mut equal, stride) = unsafe {
        use std::arch::x86_64::{
            _mm_cmpeq_epi8, _mm_cvtsi64_si128, _mm_movemask_epi8, _mm_set1_epi8,
        };
        let wanted = _mm_set1_epi8(fingerprint.cast_signed());
        let equal = _mm_cmpeq_epi8(_mm_cvtsi64_si128(control.cast_signed()), wanted);
        (_mm_movemask_epi8(equal) & ((1 << SLOTS) - 1), 1)
    };
    #[cfg(not(all(target_arch = "x86_64", not(nearside_portable))))]
    let (mut equal, stride) = {
        const ONES: u64 = u64::MAX / 0xFF;
        const HIGH_BITS: u64 = (ONES << 7) >> (8 * (8 - SLOTS));
        let differences = control ^ (ONES * u64::from(fingerprint));
        (differences.wrapping_sub(ONES) & !differences & HIGH_BITS, 8)
    };
    iter::from_fn(move || {
        let slot = (equal != 0).then(|| equal.trailing_zeros() as usize / stride)?;
        equal &= equal - 1;
        Some(slot)
    })
}

impl Bucket {
    /// For the writer, whose lock orders the load.
    #[inline]
    fn node(&self, slot: usize) -> Option<Node> {
        // SAFETY: the shard lists the entry, and the caller has its lock.
        unsafe { Node::from_ptr(self.slots[slot].load(Relaxed)) }
    }

    #[inline]
    fn edit(&self, change: impl FnOnce(u64) -> u64) {
        (self.control).store(change(self.control.load(Relaxed)), Relaxed);
    }

    fn count_overflow(&self, change: i64) {
        self.edit(|control| match control >> OVERFLOW_SHIFT {
            SATURATED => control,
            _ => control.wrapping_add_signed(change << OVERFLOW_SHIFT),
        });
    }
}

/// An array of buckets. The low bits of the address say how far to shift a hash for its bucket.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Array(NonNull<Bucket>);

impl Array {
    const SHIFT: usize = 63;

    fn layout(buckets: usize) -> Layout {
        Layout::array::<Bucket>(buckets).expect("the table fits in memory")
    }

    fn new(buckets: usize, home: Home) -> Self {
        let layout = Self::layout(buckets);
        let memory = heap::alloc(layout, home).unwrap_or_else(|| handle_alloc_error(layout));
        let first = memory.cast::<Bucket>();
        for index in 0..buckets {
            let slots = array::from_fn(|_| Slot::new(ptr::null_mut()));
            let control = AtomicU64::new(0);
            // SAFETY: the memory is fresh, and has room for this many.
            unsafe { first.add(index).write(Bucket { control, slots }) };
        }
        Self(first.map_addr(|address| address | (32 - buckets.ilog2()) as usize))
    }

    #[inline(always)]
    fn start(self) -> *mut Bucket {
        self.0.as_ptr().map_addr(|address| address & !Self::SHIFT)
    }

    #[inline(always)]
    fn index_of(self, hash: u32) -> usize {
        (u64::from(hash) >> (self.0.addr().get() & Self::SHIFT)) as usize
    }

    /// # Safety
    /// The array stays allocated for `'a`.
    #[inline(always)]
    unsafe fn buckets<'a>(self) -> &'a [Bucket] {
        // SAFETY: `new` initialised this many, and the caller's promise.
        unsafe { slice::from_raw_parts(self.start(), self.index_of(u32::MAX) + 1) }
    }

    /// The bucket to try after `index`. The step is odd, so a search can reach them all.
    #[inline(always)]
    fn next(self, index: usize, hash: u32) -> usize {
        (index + 2 * usize::from(hash as u8) + 1) & self.index_of(u32::MAX)
    }

    /// Shows `visit` each slot that may hold `hash`, with its bucket's index and its own, until
    /// that returns something.
    ///
    /// # Safety
    /// The array stays allocated meanwhile.
    #[inline(always)]
    unsafe fn search<R>(
        self,
        hash: u32,
        mut visit: impl FnMut(&Slot, usize, usize) -> Option<R>,
    ) -> Option<R> {
        let mut index = self.index_of(hash);
        loop {
            // SAFETY: the caller's promise. `index_of` and `next` stay below the length.
            let bucket = unsafe { &*self.start().add(index) };
            let control = bucket.control.load(Relaxed);
            for slot in matching(control, hash as u8) {
                // SAFETY: `matching` yields only indices below `SLOTS`.
                let found = visit(unsafe { bucket.slots.get_unchecked(slot) }, index, slot);
                if found.is_some() {
                    return found;
                }
            }
            if control >> OVERFLOW_SHIFT == 0 {
                return None;
            }
            cold();
            index = self.next(index, hash);
            if index == self.index_of(hash) {
                return None;
            }
        }
    }

    /// Puts `node` in the first free slot of its search, and returns the bucket's index.
    ///
    /// # Safety
    /// The caller is the array's writer. It has a free slot.
    #[inline(always)]
    unsafe fn insert(self, node: Node) -> usize {
        // SAFETY: only the writer frees the array.
        let (buckets, hash) = (unsafe { self.buckets() }, node.hash);
        let mut index = self.index_of(hash);
        loop {
            let bucket = &buckets[index];
            let control = bucket.control.load(Relaxed);
            if let Some(slot) = matching(control, 0).find(|&slot| bucket.node(slot).is_none()) {
                // ORDERING: Release pairs with the Acquire in `Root::validate`: readers see the entry.
                bucket.slots[slot].store(node.as_ptr().as_ptr(), Release);
                (bucket.control).store(control | u64::from(hash as u8) << (8 * slot), Relaxed);
                return index;
            }
            cold();
            bucket.count_overflow(1);
            index = self.next(index, hash);
        }
    }
}

/// An array that no root shows any more.
pub(crate) struct OldArray(Array);

impl OldArray {
    /// Frees the array once no reader holds it.
    pub(crate) fn retire(self, domain: &Domain) {
        /// The engine passes on only an address, so there is a destructor for each size.
        unsafe fn free<const BITS: u32>(start: *mut ()) {
            // SAFETY: `retire` chose this function by the array's size, and nobody holds the array.
            unsafe {
                heap::free(
                    NonNull::new_unchecked(start.cast()),
                    Array::layout(1 << BITS),
                )
            }
        }
        macro_rules! by_size {
            ($($bits:literal)+) => { [$(free::<$bits>),+] };
        }
        const FREE: [unsafe fn(*mut ()); 31] = by_size!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);

        let buckets = self.0.index_of(u32::MAX) + 1;
        let (free, bytes) = (
            FREE[buckets.ilog2() as usize],
            Array::layout(buckets).size(),
        );
        // SAFETY: it is unlinked, is retired once, and readers protect it by this address.
        unsafe { domain.retire_table(NonNull::new_unchecked(self.0.start().cast()), free, bytes) };
    }
}

/// The outcome of one attempt at a lookup.
pub(crate) enum Probe {
    /// The hazard holds it.
    Found(Node),
    Missing,
    /// A writer changed what was about to be read, or a quick look was not enough.
    Unsure,
}

/// Where readers find a table's array. It is null until the first insertion.
#[derive(Default)]
pub(crate) struct Root(AtomicPtr<Bucket>);

impl Root {
    #[inline(always)]
    fn load(&self) -> Option<Array> {
        // ORDERING: Acquire pairs with the Release in `Table::resize`: we see the array's buckets.
        NonNull::new(self.0.load(Acquire)).map(Array)
    }

    /// Has `hazard` hold the entry in `slot`, which is part of `array`.
    #[inline(always)]
    fn protect(&self, array: Array, slot: &Slot, hazard: &mut Hazard<'_>) -> Probe {
        let seen = slot.load(Relaxed);
        if seen.is_null() {
            return Probe::Missing;
        }
        hazard.protect(seen);
        self.validate(array, slot, seen)
            .map_or(Probe::Unsure, Probe::Found)
    }

    /// The entry at `seen`, which a hazard shows, if it is still in `slot` and `array` is still live.
    #[inline(always)]
    fn validate(&self, array: Array, slot: &Slot, seen: *mut Header) -> Option<Node> {
        // ORDERING: Acquire pairs with the Releases in `Array::insert` and `Table::replace`. This
        // is the load to use, as the address may have been freed and used again since the first.
        let current = slot.load(Acquire);
        if current != seen || self.load() != Some(array) {
            return None;
        }
        // SAFETY: it was still in the live array after the hazard was published.
        unsafe { Node::from_ptr(current) }
    }

    /// Like `probe`, but it calls nothing and tries one slot only, which as a rule settles the matter.
    #[inline(always)]
    pub(crate) fn probe_once(
        &self,
        hash: u32,
        hazard: &mut Hazard<'_>,
        is_it: impl FnOnce(Node) -> bool,
    ) -> Probe {
        let seen = self
            .load()
            .filter(|seen| hazard.try_protect_table(seen.start()));
        let Some(array) = seen.and_then(|seen| self.load().filter(|&array| array == seen)) else {
            return Probe::Unsure;
        };
        // SAFETY: it was still the live array after the hazard was published.
        let bucket = unsafe { &*array.start().add(array.index_of(hash)) };
        let control = bucket.control.load(Relaxed);
        let Some(slot) = matching(control, hash as u8).next() else {
            return if control >> OVERFLOW_SHIFT == 0 {
                Probe::Missing
            } else {
                Probe::Unsure
            };
        };
        let slot = &bucket.slots[slot];
        let seen = slot.load(Relaxed);
        match hazard
            .try_protect(seen)
            .then(|| self.validate(array, slot, seen))
        {
            Some(Some(node)) if is_it(node) => Probe::Found(node),
            _ => Probe::Unsure,
        }
    }

    /// One attempt to find the entry for which `is_it` is true.
    #[inline(always)]
    pub(crate) fn probe(
        &self,
        hash: u32,
        hazard: &mut Hazard<'_>,
        mut is_it: impl FnMut(Node) -> bool,
    ) -> Probe {
        let Some(seen) = self.load() else {
            return Probe::Missing;
        };
        hazard.protect_table(seen.start());
        let Some(array) = self.load().filter(|&array| array == seen) else {
            return Probe::Unsure;
        };
        // SAFETY: it was still the live array after the hazard was published.
        let outcome = unsafe {
            array.search(
                hash,
                #[inline(always)]
                |slot, _, _| match self.protect(array, slot, hazard) {
                    Probe::Found(node) if !is_it(node) => None,
                    Probe::Missing => None,
                    outcome => Some(outcome),
                },
            )
        };
        outcome.unwrap_or(Probe::Missing)
    }

    /// Finds and holds the entry for which `is_it` is true, in a bounded number of steps.
    pub(crate) fn find<'d>(
        &self,
        domain: &'d Domain,
        hash: u32,
        is_it: &mut dyn FnMut(Node) -> bool,
    ) -> Option<(Node, Ref<'d, Header>)> {
        let mut hazard = domain.hazard();
        for _ in 0..ATTEMPTS {
            match self.probe(hash, &mut hazard, &mut *is_it) {
                Probe::Found(node) => {
                    // SAFETY: the hazard protects this entry.
                    return Some((node, unsafe { hazard.into_ref(node.as_ptr()) }));
                }
                Probe::Missing => return None,
                Probe::Unsure => {}
            }
        }
        let _view = domain.view();
        // SAFETY: nothing that is reachable after the view has opened is freed until it closes.
        unsafe {
            // ORDERING: Acquire pairs with the Releases in `Array::insert` and `Table::replace`.
            let entry =
                |slot: &Slot, _, _| Node::from_ptr(slot.load(Acquire)).filter(|&it| is_it(it));
            let node = self.load()?.search(hash, entry)?;
            Some((node, domain.hold(node.as_ptr())))
        }
    }

    /// Shows `visit` every entry that is there throughout, some perhaps twice. It holds one entry at
    /// a time, and starts again if the array is replaced.
    pub(crate) fn walk(&self, domain: &Domain, mut visit: impl FnMut(Node)) {
        let mut hazard = domain.hazard();
        'again: while let Some(seen) = self.load() {
            hazard.protect_table(seen.start());
            let Some(array) = self.load().filter(|&array| array == seen) else {
                continue;
            };
            // SAFETY: it was still the live array after the hazard was published.
            let buckets = unsafe { array.buckets() };
            for (index, bucket) in buckets.iter().enumerate() {
                for slot in buckets
                    .get(index + LOOKAHEAD)
                    .iter()
                    .flat_map(|it| &it.slots)
                {
                    // An empty slot's null would cost a walk of the page tables.
                    let entry = slot.load(Relaxed).cast_const();
                    prefetch(if entry.is_null() {
                        ptr::from_ref(bucket).cast()
                    } else {
                        entry
                    });
                }
                let is_full = |slot: usize| u32::from(!bucket.slots[slot].load(Relaxed).is_null());
                let mut full = (0..SLOTS).fold(0, |full, slot| full | is_full(slot) << slot);
                while full != 0 {
                    let slot = &bucket.slots[full.trailing_zeros() as usize];
                    match self.protect(array, slot, &mut hazard) {
                        Probe::Found(node) => visit(node),
                        Probe::Missing => {}
                        Probe::Unsure if self.load() == Some(array) => continue,
                        Probe::Unsure => continue 'again,
                    }
                    full &= full - 1;
                }
            }
            return;
        }
    }

    /// Starts to fetch the bucket of `hash`.
    #[inline]
    pub(crate) fn prefetch(&self, hash: u32) {
        if let Some(array) = NonNull::new(self.0.load(Relaxed)).map(Array) {
            prefetch_to_write(array.start().wrapping_add(array.index_of(hash)));
        }
    }
}

/// The writer's side of a table. It does not own the entries.
pub(crate) struct Table {
    array: Option<Array>,
    len: u32,
    /// How many entries the array may hold.
    capacity: u32,
}

// SAFETY: it owns its array, which any thread may free.
unsafe impl Send for Table {}

impl Table {
    /// The most memory that a table takes for each entry: it shrinks below 1.5 entries a bucket.
    pub(crate) const BYTES_PER_ENTRY: usize = 43;
    /// The most entries that it can hold.
    pub(crate) const LONGEST: usize = 1 << 30;

    pub(crate) fn new() -> Self {
        Self {
            array: None,
            len: 0,
            capacity: 0,
        }
    }

    fn capacity_of(buckets: usize) -> usize {
        if buckets < LARGE {
            buckets * SLOTS / 2
        } else {
            buckets * SLOTS / 7 * 5
        }
    }

    #[inline]
    fn buckets(&self) -> &[Bucket] {
        // SAFETY: the array is ours until `resize` or the drop, which take `&mut self`.
        self.array.map_or(&[], |array| unsafe { array.buckets() })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    pub(crate) fn bucket_count(&self) -> usize {
        self.buckets().len()
    }

    pub(crate) fn nodes_in(&self, bucket: usize) -> [Option<Node>; SLOTS] {
        array::from_fn(|slot| self.buckets()[bucket].node(slot))
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = Node> {
        (0..self.bucket_count())
            .flat_map(|bucket| self.nodes_in(bucket))
            .flatten()
    }

    /// The entry for which `is_it` is true, with its bucket and its slot.
    #[inline(always)]
    fn locate(
        &self,
        hash: u32,
        mut is_it: impl FnMut(Node) -> bool,
    ) -> Option<(Node, usize, usize)> {
        // SAFETY: the array is ours, the shard lists its entries, and the caller has the lock.
        unsafe {
            self.array?.search(hash, |place, bucket, slot| {
                let node = Node::from_ptr(place.load(Relaxed))?;
                is_it(node).then_some((node, bucket, slot))
            })
        }
    }

    /// It compares whole hashes, because a faulty key may equal one that hashes differently, and an
    /// entry can be replaced only by one with its hash.
    #[inline]
    pub(crate) fn find(&self, hash: u32, mut is_it: impl FnMut(Node) -> bool) -> Option<Node> {
        self.locate(hash, |node| node.hash == hash && is_it(node))
            .map(|(node, ..)| node)
    }

    pub(crate) fn contains(&self, node: Node) -> bool {
        self.locate(node.hash, |other| other == node).is_some()
    }

    #[inline(always)]
    fn place_of(&self, node: Node) -> (usize, usize) {
        let place = self.locate(node.hash, |other| other == node);
        let (_, bucket, slot) = place.expect("the entry is in the table");
        (bucket, slot)
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    #[inline]
    pub(crate) fn is_sparse(&self) -> bool {
        let buckets = self.bucket_count();
        buckets > 8 && 14 * u64::from(self.len) < 3 * (buckets * SLOTS) as u64
    }

    /// Adds an entry to a table that is not full, and returns its bucket.
    #[inline(always)]
    pub(crate) fn insert(&mut self, node: Node) -> usize {
        let array = self.array.filter(|_| !self.is_full());
        self.len += 1;
        // SAFETY: we are the writer, and the capacity is less than the number of slots.
        unsafe { array.expect("the table has room").insert(node) }
    }

    /// Puts `new`, which has the same hash, in the place of `old`, and returns the bucket.
    #[inline]
    pub(crate) fn replace(&mut self, old: Node, new: Node) -> usize {
        let (bucket, slot) = self.place_of(old);
        // ORDERING: Release pairs with the Acquire in `Root::validate`: readers see the entry.
        self.buckets()[bucket].slots[slot].store(new.as_ptr().as_ptr(), Release);
        bucket
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, node: Node) {
        let ((index, slot), buckets) = (self.place_of(node), self.buckets());
        buckets[index].slots[slot].store(ptr::null_mut(), Relaxed);
        buckets[index].edit(|control| control & !(0xFF << (8 * slot)));
        if let Some(array) = self.array {
            let mut passed = array.index_of(node.hash);
            while passed != index {
                buckets[passed].count_overflow(-1);
                passed = array.next(passed, node.hash);
            }
        }
        self.len -= 1;
    }

    /// Shows readers an empty table, and returns what was there.
    pub(crate) fn take(&mut self, root: &Root) -> Self {
        // ORDERING: Release pairs with the Acquire in `Root::load`: who misses here finds no copy either.
        root.0.store(ptr::null_mut(), Release);
        std::mem::replace(self, Self::new())
    }

    /// Shows `visit` every entry, having fetched it ahead.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(Node)) {
        for index in 0..self.bucket_count() {
            if index + LOOKAHEAD < self.bucket_count() {
                let ahead = self.nodes_in(index + LOOKAHEAD).into_iter().flatten();
                ahead.for_each(|node| prefetch(node.as_ptr().as_ptr()));
            }
            self.nodes_in(index)
                .into_iter()
                .flatten()
                .for_each(&mut visit);
        }
    }

    /// Gives up the array of a table that `take` has returned.
    pub(crate) fn into_array(mut self) -> Option<OldArray> {
        self.array.take().map(OldArray)
    }

    /// Moves to the smallest array that has room for another entry. `moved` hears of each entry's
    /// new bucket, and of how many buckets there are.
    #[cold]
    pub(crate) fn resize(
        &mut self,
        root: &Root,
        home: Home,
        mut moved: impl FnMut(Node, usize, usize),
    ) -> Option<OldArray> {
        let mut buckets = 1;
        while Self::capacity_of(buckets) <= self.len() {
            buckets *= 2;
        }
        let array = Array::new(buckets, home);
        // SAFETY: nobody else knows of the array, which has room for all.
        self.for_each(|node| moved(node, unsafe { array.insert(node) }, buckets));
        // ORDERING: Release pairs with the Acquire in `Root::load`.
        root.0.store(array.0.as_ptr(), Release);
        self.capacity = Self::capacity_of(buckets) as u32;
        self.array.replace(array).map(OldArray)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Some(array) = self.array {
            let layout = Array::layout(self.bucket_count());
            // SAFETY: a table is dropped with its cache, which no reader is then using.
            unsafe { heap::free(NonNull::new_unchecked(array.start().cast()), layout) };
        }
    }
}
