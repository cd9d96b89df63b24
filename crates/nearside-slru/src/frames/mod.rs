//! The frames' descriptors, and the latch in each.
//!
//! # Invariants
//! - F1: while an [`Exclusive`] exists for a frame, no [`Shared`] and no other `Exclusive` does.
//!   Each latch happens after every conflicting latch before it.
//! - F2: a frame's `page`, its `MAPPED` flag and its `version` change only under an `Exclusive`.
//!   A latch is handed out only after `page` has been checked under it.
//! - F3: a reader is either counted in `state` or announced in its CPU's slot. An announcement is
//!   valid only if the reader then saw `BIASED` without `EXCLUSIVE`, and `BIASED` is cleared only
//!   when an `Exclusive` ends. So whoever sets `EXCLUSIVE` and finds no `BIASED` need not look at
//!   the slots.
//! - F4: `state` changes only by read-modify-write, so an acquiring load of it synchronises with
//!   every earlier release.
//! - F5: `version` is odd exactly while the frame holds the whole of `page`, and never repeats.
//!
//! Progress: readers of a frame that nobody writes or tries to evict are lock-free. Writers go before
//! new readers.
//! Models: `loom_hit_against_evict`, `loom_announced_reader_against_writer`,
//! `loom_word_load_against_refill`.

mod announce;
mod latch;
mod park;
mod save;

use std::time::Duration;

use nearside_numa::Homes;
use nearside_sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use nearside_sync::cell::UnsafeCell;
use nearside_sync::unmodelled;

use self::announce::Announcements;
pub(crate) use self::latch::{Claim, Exclusive, Shared};
use self::park::Parking;
pub(crate) use self::park::Wait;
pub(crate) use self::save::Saving;
use crate::policy::Standing;
use crate::slab::Slab;
use crate::table::Link;

/// The frame is in the table, under its `page`.
const MAPPED: u64 = 1;
/// A thread has the exclusive latch, or is waiting for the readers to leave.
const EXCLUSIVE: u64 = 1 << 1;
/// The exclusive latch is held for a read from the store.
const LOADING: u64 = 1 << 2;
/// The page has changed since the last write-back copied it.
const DIRTY: u64 = 1 << 3;
/// A copy of the page is on its way to the store.
const SAVING: u64 = 1 << 4;
/// The page must not be evicted.
const KEPT: u64 = 1 << 5;
/// Readers may announce themselves instead of being counted.
const BIASED: u64 = 1 << 6;
/// A thread may be asleep until `EXCLUSIVE` or `SAVING` clears.
const PARKED: u64 = 1 << 7;
/// One in the field that counts reads since the last exclusive latch, until `BIASED` is set.
const STREAK: u64 = 1 << 8;
const STREAKS: u64 = 0xFF * STREAK;
/// One in the field that counts readers.
const READER: u64 = 1 << 16;
const READERS: u64 = 0xFFFF_FFFF * READER;
/// One in the field that counts hits along with their latch, to spare them a second atomic
/// operation. It wraps, and whoever wraps it adds `HITS_IN_A_WRAP` to a counter of its CPU.
const HIT: u64 = 1 << 48;
const HITS_IN_A_WRAP: u64 = 1 << 16;

/// The index of a frame. It fits in 28 bits.
pub(crate) type FrameId = usize;

/// A frame with its index, which spares a hit from looking it up again.
pub(crate) type Found<'a> = (FrameId, &'a Frame);

/// What is known about one frame, on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Frame {
    state: AtomicU64,
    page: AtomicU64,
    version: AtomicU64,
    lsn: AtomicU64,
    /// The thread that has the exclusive latch, or 0. It only turns a hang into an error.
    owner: unmodelled::AtomicUsize,
    /// A waiter has been passed over, so writers should pause before they try. Only a hint.
    hungry: unmodelled::AtomicBool,
    /// A word may have been changed under a shared latch since the page came in.
    updated: AtomicBool,
    /// The next frame in the table's chain.
    pub(crate) chain: Link,
    pub(crate) standing: Standing,
    contents: Contents,
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Frame>() == 64);

/// Stands for the frame's bytes under loom. Every latch touches it when it begins and ends, so
/// latches that conflict and are not ordered fail the model. Otherwise it is nothing.
#[derive(Default)]
struct Contents(UnsafeCell<()>);

// SAFETY: the cell holds no data, and its pointer is never dereferenced.
unsafe impl Sync for Contents {}

impl Contents {
    #[inline]
    fn read(&self) {
        self.0.with(|_| ());
    }

    #[inline]
    fn write(&self) {
        self.0.with_mut(|_| ());
    }
}

/// A frame's flags at one moment.
#[derive(Clone, Copy)]
pub(crate) struct State(u64);

impl State {
    pub(crate) fn is_mapped(self) -> bool {
        self.0 & MAPPED != 0
    }

    pub(crate) fn is_kept(self) -> bool {
        self.0 & KEPT != 0
    }

    /// Whether the page has changes that the store has not taken yet.
    pub(crate) fn is_unsaved(self) -> bool {
        self.0 & (DIRTY | SAVING) != 0
    }

    pub(crate) fn is_in_io(self) -> bool {
        self.0 & (LOADING | SAVING) != 0
    }
}

impl Frame {
    /// The page that the frame is for. Without a latch or the shard's lock this is only a hint.
    #[inline]
    pub(crate) fn page(&self) -> u64 {
        self.page.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        // ORDERING: Acquire pairs with the release in `Exclusive::assign`, so that `page` is at
        // least as new as the flags, and with the one that ends a `Saving`.
        State(self.state.load(Ordering::Acquire))
    }

    /// Takes a latch, by replacing `state` with `next` unless it has changed.
    #[inline]
    fn acquire(&self, state: u64, next: u64) -> bool {
        // ORDERING: Acquire pairs with the release of every earlier latch (F4).
        self.state
            .compare_exchange(state, next, Ordering::Acquire, Ordering::Relaxed)
            .is_ok()
    }

    /// The highest log position set since the page came in.
    #[inline]
    pub(crate) fn lsn(&self) -> u64 {
        self.lsn.load(Ordering::Relaxed)
    }

    /// Call this under a latch, before the change is published: the latch's release, or the
    /// word's, carries the position to the write-back that copies the change.
    #[inline]
    pub(crate) fn raise_lsn(&self, lsn: u64) {
        if self.lsn() < lsn {
            self.lsn.fetch_max(lsn, Ordering::Relaxed);
        }
    }

    /// Runs `load` without a latch, and returns its result if the frame held `page` throughout.
    /// `load` must touch only atomics.
    #[inline]
    pub(crate) fn validated<T>(&self, page: u64, load: impl FnOnce() -> T) -> Option<T> {
        // ORDERING: Acquire pairs with the release in `Exclusive::end_refill`: we see that refill.
        let version = self.version.load(Ordering::Acquire);
        let holds_page = self.page() == page;
        let value = load();
        // ORDERING: pairs with the fence in `Exclusive::begin_refill`: if we read anything that a
        // later refill wrote, we now see its version (F5).
        fence(Ordering::Acquire);
        // ORDERING: SeqCst pairs with the store in `Exclusive::begin_refill`.
        let unchanged = self.version.load(Ordering::SeqCst) == version;
        (holds_page && unchanged && version % 2 == 1).then_some(value)
    }

    /// Lets `page` be evicted again, and tells whether it was kept. The caller holds the lock of
    /// the page's shard, so the frame cannot pass to another page.
    pub(crate) fn stop_keeping(&self) -> bool {
        self.state.fetch_and(!KEPT, Ordering::Relaxed) & KEPT != 0
    }
}

/// Every frame of a pool.
pub(crate) struct Frames {
    frames: Slab<Frame>,
    announcements: Announcements,
    parking: Parking,
    /// How many counted reads in a row make a frame biased, in units of `STREAK`.
    bias_after: u64,
    /// The most hits that have been reported.
    reported_hits: unmodelled::AtomicU64,
    /// How long a call waits for another thread's guard.
    pub(crate) guard_timeout: Duration,
}

impl Frames {
    pub(crate) fn new(len: usize, homes: Homes, guard_timeout: Duration) -> Option<Self> {
        let announcements = Announcements::new();
        // Revoking the bias reads a line for each CPU, so on a larger machine it takes more reads
        // to be worth granting. A model cannot afford that many.
        let reads = (announcements.cpus() as u64 / 2).clamp(if cfg!(loom) { 2 } else { 16 }, 128);
        Some(Self {
            frames: Slab::new(len, homes, Frame::default)?,
            announcements,
            parking: Parking::new(len),
            bias_after: reads * STREAK,
            reported_hits: unmodelled::AtomicU64::new(0),
            guard_timeout,
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.frames.len()
    }

    #[inline]
    pub(crate) fn get(&self, id: FrameId) -> Option<&Frame> {
        self.frames.get(id)
    }

    /// About how many CPUs the machine has.
    pub(crate) fn cpus(&self) -> usize {
        self.announcements.cpus()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Found<'_>> {
        self.frames.iter().enumerate()
    }

    /// Counts hits that were not counted along with their latch.
    #[inline]
    pub(crate) fn count_hits(&self, hits: u64) {
        self.announcements.local().count_hits(hits);
    }

    /// Counts a hit with plain loads and stores, which threads on one CPU may overwrite.
    #[inline]
    pub(crate) fn count_hit_roughly(&self) {
        self.announcements.local().count_hit_roughly();
    }

    pub(crate) fn hits(&self) -> u64 {
        let elsewhere = self.announcements.hits();
        let in_frames = self.frames.iter().map(|f| f.state().0 / HIT).sum::<u64>();
        // A field that has just wrapped is missing from both sums, and the count must not go back.
        // With a hit that was taken back, the total could even be negative for that moment.
        let hits = in_frames
            .wrapping_add(elsewhere)
            .cast_signed()
            .max(0)
            .cast_unsigned();
        hits.max(self.reported_hits.fetch_max(hits, Ordering::Relaxed))
    }
}

impl std::ops::Index<FrameId> for Frames {
    type Output = Frame;

    #[inline]
    fn index(&self, id: FrameId) -> &Frame {
        &self.frames[id]
    }
}
