//! One shard's table: buckets of seven cells, with many readers and one writer.
//!
//! Each bucket has a control word, with a byte of hash for each cell. These lie together, so they
//! stay in the cache when the cells do not. The buckets are in the order of the positions. An entry
//! that finds its *first bucket* full goes to the next with room, and is counted as *overflow* in
//! each that it passes, as in F14. A lookup ends at a bucket without overflow, so a removal leaves
//! no tombstone, and its cell is reused at once.
//!
//! Within the bucket an entry prefers one *likely cell*, which a lookup starts to fetch before it has
//! the control word. In a large table the two cache misses then overlap.
//!
//! # Invariants
//! - Entries stay put: an entry keeps its cell for as long as it is in this table.
//! - Tags follow starts: a cell gets its tag after it has been started.
//! - Overflow covers: each bucket from an entry's first to the one before its own has overflow.
//!   A count that reaches 255 stays there.

use std::alloc::Layout;
use std::iter;
use std::marker::PhantomData;
use std::ptr::NonNull;

use nearside_numa::raw::{Home, Region, prefetch, prefetch_to_write};
use nearside_sync::atomic::AtomicU64;
use nearside_sync::atomic::Ordering::{Acquire, Release};

use super::cell::Cell;
use crate::TryReserveError;

const CELLS: usize = if cfg!(loom) { 1 } else { 7 };
const CACHE_LINE: usize = 64;

const EACH_TAG: u64 = 0x0101_0101_0101_0101 >> (64 - 8 * CELLS);
/// Set in every tag. A free cell has 0.
pub(super) const TAKEN_TAG: u8 = 0x80;
const EACH_TAKEN: u64 = EACH_TAG * TAKEN_TAG as u64;
const OVERFLOW: u64 = 1 << 56;
const MOST_OVERFLOW: u64 = 0xFF * OVERFLOW;

/// The parts of a hash that a table uses.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub(super) position: u32,
    /// It has `TAKEN_TAG`.
    pub(super) tag: u8,
}

/// A bucket's tags, and its overflow in the top byte.
#[derive(Clone, Copy)]
struct Control(u64);

impl Control {
    #[inline]
    fn tag(self, slot: usize) -> u8 {
        (self.0 >> (8 * slot)) as u8
    }

    /// The top bit of each byte that is `tag`, and perhaps of some other bytes above the first.
    #[inline]
    fn matches(self, tag: u8) -> u64 {
        let difference = self.0 ^ (EACH_TAG * u64::from(tag));
        difference.wrapping_sub(EACH_TAG) & !difference & EACH_TAKEN
    }

    #[inline]
    fn taken(self) -> u64 {
        self.0 & EACH_TAKEN
    }

    /// A free slot, and if possible `wanted` or the one that shares a cache line with it.
    #[inline]
    fn free_slot(self, wanted: usize, neighbour: usize) -> Option<usize> {
        let free = !self.0 & EACH_TAKEN;
        let mut choices = [0xFF << (8 * wanted), 0xFF << (8 * neighbour), free].into_iter();
        choices.find_map(|choice| slots(free & choice).next())
    }

    #[inline]
    fn has_overflow(self) -> bool {
        self.0 >= OVERFLOW
    }
}

/// The slots of some of the bits of `EACH_TAKEN`. Each is below `CELLS`.
#[inline]
fn slots(mut matches: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let slot = (matches != 0).then(|| matches.trailing_zeros() as usize / 8)?;
        matches &= matches - 1;
        Some(slot)
    })
}

/// The start of a table's memory. The control words follow it, and then the cells.
#[repr(C, align(64))]
pub(super) struct Front {
    cells: NonNull<()>,
    buckets: u32,
    cell_count: u32,
    memory: Region,
}

/// Where a cell is in its table.
#[derive(Clone, Copy)]
pub(super) struct Place {
    bucket: usize,
    slot: usize,
}

/// A table that stays allocated for `'t`. The methods that write are for one thread at a time.
pub(super) struct Table<'t, K, V>(NonNull<Front>, PhantomData<&'t Cell<K, V>>);

impl<K, V> Clone for Table<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Table<'_, K, V> {}

/// How many entries this many buckets take. A quarter of the cells stay free.
#[inline]
fn capacity_of(buckets: usize) -> usize {
    match cfg!(loom) {
        true => buckets,
        false => (buckets as u64 * CELLS as u64 * 3 / 4) as usize,
    }
}

/// The fewest buckets that take this many entries.
pub(super) fn buckets_for(entries: usize) -> usize {
    match cfg!(loom) {
        true => entries,
        false => (entries as u128 * 4).div_ceil(CELLS as u128 * 3) as usize,
    }
}

/// # Safety
/// `table` came from `Table::as_raw`, and nobody uses it again. Its entries are not dropped.
pub(super) unsafe fn free(table: *mut ()) {
    // SAFETY: the caller's promise. The region is moved out of its own memory before it frees that.
    drop(unsafe { (&raw const (*table.cast::<Front>()).memory).read() });
}

impl<'t, K, V> Table<'t, K, V> {
    /// The layout, and where in it the cells begin.
    fn layout(buckets: usize) -> Option<(Layout, usize)> {
        let controls = Layout::array::<AtomicU64>(buckets).ok()?;
        let cells = Layout::array::<Cell<K, V>>(buckets.checked_mul(CELLS)?).ok()?;
        let (start, _) = Layout::new::<Front>().extend(controls).ok()?;
        start.extend(cells.align_to(CACHE_LINE).ok()?).ok()
    }

    /// Allocates an empty table of at least one bucket.
    pub(super) fn new(buckets: usize, home: Home) -> Result<Self, TryReserveError> {
        let (Ok(cell_count @ 1..), Some((layout, offset))) = (
            u32::try_from(buckets.saturating_mul(CELLS)),
            Self::layout(buckets),
        ) else {
            return Err(TryReserveError::CapacityOverflow);
        };
        let bytes = layout.size();
        let memory = Region::zeroed(layout, home.into());
        let memory = memory.map_err(|_| TryReserveError::OutOfMemory { bytes })?;
        let front = memory.as_ptr().cast::<Front>();
        // SAFETY: these lie where the layout has them. Zeros are free cells and empty control words,
        // except under loom, whose types must be made.
        unsafe {
            let cells = memory.as_ptr().add(offset).cast::<Cell<K, V>>();
            #[cfg(loom)]
            for nth in 0..buckets {
                (front.add(1).cast().add(nth)).write(AtomicU64::new(0));
                cells.add(nth).write(Cell::default());
            }
            front.write(Front {
                cells: cells.cast(),
                buckets: buckets as u32,
                cell_count,
                memory,
            });
        }
        Ok(Self(front, PhantomData))
    }

    /// # Safety
    /// `raw` came from `as_raw` on a table of this type, which is allocated whenever it is used.
    #[inline]
    pub(super) unsafe fn from_raw(raw: NonNull<Front>) -> Self {
        Self(raw, PhantomData)
    }

    #[inline]
    pub(super) fn as_raw(self) -> NonNull<Front> {
        self.0
    }

    #[inline]
    fn front(self) -> &'t Front {
        // SAFETY: `new` wrote it, and it is allocated for `'t`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(super) fn buckets(self) -> usize {
        self.front().buckets as usize
    }

    #[inline]
    pub(super) fn capacity(self) -> usize {
        capacity_of(self.buckets())
    }

    pub(super) fn bytes(self) -> usize {
        self.front().memory.size()
    }

    #[inline]
    pub(super) fn first_bucket(self, position: u32) -> usize {
        ((u64::from(position) * u64::from(self.front().buckets)) >> 32) as usize
    }

    /// The cell in its first bucket that an entry takes if it can.
    #[inline]
    fn likely_cell(self, position: u32) -> usize {
        ((u64::from(position) * u64::from(self.front().cell_count)) >> 32) as usize
    }

    /// The highest position whose first bucket is this one or an earlier one.
    pub(super) fn last_position(self, bucket: usize) -> u32 {
        let end = (bucket + 1).min(self.buckets()) as u64;
        ((end << 32).div_ceil(self.buckets() as u64) - 1) as u32
    }

    #[inline]
    fn bucket_after(self, bucket: usize) -> usize {
        match bucket + 1 {
            next if next == self.buckets() => 0,
            next => next,
        }
    }

    #[inline]
    fn control_word(self, bucket: usize) -> &'t AtomicU64 {
        debug_assert!(bucket < self.buckets());
        // SAFETY: buckets come from `first_bucket` or `bucket_after`, or are checked. The words
        // follow the front.
        unsafe { self.0.add(1).cast::<AtomicU64>().add(bucket).as_ref() }
    }

    #[inline]
    fn control(self, bucket: usize) -> Control {
        // ORDERING: Acquire pairs with the Release in `set_control`: we see the start of each cell
        // that has a tag, and for one that has lost it, what the remover did before.
        Control(self.control_word(bucket).load(Acquire))
    }

    #[inline]
    fn set_control(self, bucket: usize, control: u64) {
        // ORDERING: Release pairs with the Acquire in `control`.
        self.control_word(bucket).store(control, Release);
    }

    #[inline]
    fn cell(self, Place { bucket, slot }: Place) -> &'t Cell<K, V> {
        let cells = self.front().cells.cast::<Cell<K, V>>();
        // SAFETY: the bucket is in range as for `control_word`, and the slot comes from `slots`.
        unsafe { cells.add(bucket * CELLS + slot).as_ref() }
    }

    /// The tag of a cell, if it lies in this table.
    #[inline]
    pub(super) fn tag_of(self, cell: &Cell<K, V>) -> Option<u8> {
        let front = self.front();
        let offset = (cell.as_ptr().addr().get()).wrapping_sub(front.cells.addr().get());
        let nth = offset / size_of::<Cell<K, V>>();
        let group = nth / CELLS;
        (nth < front.cell_count as usize).then(|| self.control(group).tag(nth - group * CELLS))
    }

    /// Offers `visit` the cells with the probe's tag, until it answers.
    #[inline(always)]
    pub(super) fn find_map<R>(
        self,
        probe: Probe,
        mut visit: impl FnMut(Place, &'t Cell<K, V>) -> Option<R>,
    ) -> Option<R> {
        let first = self.first_bucket(probe.position);
        let mut bucket = first;
        loop {
            let control = self.control(bucket);
            for slot in slots(control.matches(probe.tag)).filter(|&it| control.tag(it) == probe.tag)
            {
                let place = Place { bucket, slot };
                if let Some(answer) = visit(place, self.cell(place)) {
                    return Some(answer);
                }
            }
            bucket = self.bucket_after(bucket);
            if !control.has_overflow() || bucket == first {
                return None;
            }
        }
    }

    /// The first cell with the probe's tag and position. `writes` says that the caller will write it.
    #[inline(always)]
    pub(super) fn first_at(self, probe: Probe, writes: bool) -> Option<&'t Cell<K, V>> {
        let cells = self.front().cells.cast::<Cell<K, V>>().as_ptr();
        let likely = cells.wrapping_add(self.likely_cell(probe.position));
        match writes {
            true => prefetch_to_write(likely),
            false => prefetch(likely),
        }
        let bucket = self.first_bucket(probe.position);
        let control = self.control(bucket);
        if let Some(slot) = slots(control.matches(probe.tag)).next() {
            let cell = self.cell(Place { bucket, slot });
            if writes {
                prefetch_to_write(cell);
            }
            if cell.header().position() == probe.position {
                return Some(cell);
            }
        } else if !control.has_overflow() {
            return None;
        }
        self.search_for(probe)
    }

    #[cold]
    #[inline(never)]
    fn search_for(self, probe: Probe) -> Option<&'t Cell<K, V>> {
        let has_position = |cell: &&Cell<K, V>| cell.header().position() == probe.position;
        self.find_map(probe, |_, cell| Some(cell).filter(has_position))
    }

    /// The cells of one bucket that are taken, with their tags.
    #[inline]
    pub(super) fn entries_in(self, bucket: usize) -> impl Iterator<Item = (u8, &'t Cell<K, V>)> {
        assert!(bucket < self.buckets());
        let control = self.control(bucket);
        slots(control.taken())
            .map(move |slot| (control.tag(slot), self.cell(Place { bucket, slot })))
    }

    /// The buckets that may have an entry whose position is in `first..=last`.
    pub(super) fn buckets_covering(self, first: u32, last: u32) -> impl Iterator<Item = usize> {
        let start = self.first_bucket(first);
        let more = self.first_bucket(last) - start;
        let next = move |&(step, bucket): &(usize, usize)| {
            let goes_on = step < more || self.control(bucket).has_overflow();
            goes_on.then(|| (step + 1, self.bucket_after(bucket)))
        };
        let steps = iter::successors(Some((0, start)), next).take(self.buckets());
        steps.map(|(_, bucket)| bucket)
    }

    /// Has `start` fill a free cell, in a table that is below its capacity.
    #[inline]
    pub(super) fn insert(self, probe: Probe, start: impl FnOnce(&'t Cell<K, V>)) -> &'t Cell<K, V> {
        let mut bucket = self.first_bucket(probe.position);
        let (likely, first) = (self.likely_cell(probe.position), bucket * CELLS);
        let (wanted, neighbour) = (likely - first, (likely ^ 1).wrapping_sub(first).min(CELLS));
        loop {
            let control = self.control(bucket);
            if let Some(slot) = control.free_slot(wanted, neighbour) {
                let cell = self.cell(Place { bucket, slot });
                start(cell);
                self.set_control(bucket, control.0 | u64::from(probe.tag) << (8 * slot));
                return cell;
            }
            if control.0 < MOST_OVERFLOW {
                self.set_control(bucket, control.0 + OVERFLOW);
            }
            bucket = self.bucket_after(bucket);
        }
    }

    /// Frees the first cell with the probe's tag that passes `is_entry`, and returns it.
    #[inline]
    pub(super) fn remove(
        self,
        probe: Probe,
        is_entry: impl Fn(&Cell<K, V>) -> bool,
    ) -> Option<&'t Cell<K, V>> {
        let place = self.find_map(probe, |place, cell| is_entry(cell).then_some(place))?;
        let Control(control) = self.control(place.bucket);
        self.set_control(place.bucket, control & !(0xFF << (8 * place.slot)));
        let mut bucket = self.first_bucket(probe.position);
        while bucket != place.bucket {
            let Control(control) = self.control(bucket);
            if control < MOST_OVERFLOW {
                self.set_control(bucket, control - OVERFLOW);
            }
            bucket = self.bucket_after(bucket);
        }
        Some(self.cell(place))
    }

    /// Frees some cell of a bucket, for the owner of a table that will serve no more lookups.
    #[inline]
    pub(super) fn take_any(self, bucket: usize) -> Option<&'t Cell<K, V>> {
        assert!(bucket < self.buckets());
        let control = self.control(bucket);
        let slot = slots(control.taken()).next()?;
        self.set_control(bucket, control.0 & !(0xFF << (8 * slot)));
        Some(self.cell(Place { bucket, slot }))
    }
}
