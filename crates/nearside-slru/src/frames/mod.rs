//! The frames' descriptors, and the reader-writer latch in each.
//!
//! # Invariants
//! - *Latches exclude*: while an [`Exclusive`] exists for a frame, no [`Shared`] and no other
//!   `Exclusive` does. Each latch happens after every conflicting latch before it.
//! - *Checked under the latch*: a frame's `page`, its `MAPPED` flag and its `version` change only
//!   under an `Exclusive`, and its `page` not while it is pinned or a writer is `WAITING`. A latch
//!   or pin is handed out only after `page` has been checked under it.
//! - *Counted or announced*: a reader is either counted in `state` or announced in its CPU's slot.
//!   An announcement is valid only if the reader then saw `BIASED` and no `WRITER`, and `BIASED` is
//!   cleared only when an `Exclusive` ends. So a writer that finds no `BIASED` need not look at the
//!   slots.
//! - *One release sequence*: `state` changes only by read-modify-write, so an acquiring load of it
//!   synchronises with every earlier release.
//! - *Odd is whole*: `version` is odd exactly while the frame holds the whole of `page`. It rises
//!   before each change under an `Exclusive`, and never repeats.
//!
//! Progress: readers of a frame that nobody writes or tries to evict are lock-free. An upgrade goes
//! before writers, and writers go before threads that do not read the frame yet.
//!
//! Models: `loom_hit_against_evict`, `loom_announced_reader_against_writer`,
//! `loom_a_second_guard_passes_a_waiting_writer`, `loom_upgrade_against_a_writer`,
//! `loom_pin_against_evict`, `loom_a_waiting_reader_looks_at_the_page_again`,
//! `loom_word_load_against_refill`.

mod announce;
mod guards;
mod holders;
mod latch;
mod park;
mod save;
mod standing;
mod state;

use std::time::Duration;

use nearside_numa::Homes;
use nearside_sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering, fence};
use nearside_sync::cell::UnsafeCell;
use nearside_sync::unmodelled;

use self::announce::Announcements;
pub(crate) use self::guards::{Exclusive, Pinned, Shared};
use self::holders::Holders;
pub(crate) use self::latch::Claim;
use self::park::Parking;
pub(crate) use self::save::Saving;
pub(crate) use self::standing::Standing;
pub(crate) use self::state::State;
use self::state::{HIT, KEPT, STREAK};
use crate::slab::Slab;

/// In place of the lowest of no log positions.
const NO_LSN: u64 = u64::MAX;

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
    /// The highest log position set since the page came in.
    lsn: AtomicU64,
    /// The lowest one set since a write-back last copied it.
    first_lsn: AtomicU64,
    /// The thread that has the exclusive latch, or 0. It only turns a hang into an error.
    owner: unmodelled::AtomicU32,
    /// A waiter has been passed over, so writers should pause before they try. Only a hint.
    starving: unmodelled::AtomicBool,
    /// A word may have been changed under a shared latch since the page came in.
    updated: AtomicBool,
    /// The link to the next frame in the table's chain.
    pub(crate) chain: AtomicU32,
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
        // ORDERING: Acquire pairs with the release of every earlier latch.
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
    fn raise_lsn(&self, lsn: u64) {
        if self.lsn() < lsn {
            self.lsn.fetch_max(lsn, Ordering::Relaxed);
        }
    }

    /// Call this under a latch: for a word, after its change. Position 0 stands for none.
    #[inline]
    fn lower_first_lsn(&self, lsn: u64) {
        // ORDERING: SeqCst pairs with the fence in `Saving::begin`: either we see that it has taken
        // the position, or its copy sees our word.
        if lsn != 0 && self.first_lsn.load(Ordering::SeqCst) > lsn {
            self.first_lsn.fetch_min(lsn, Ordering::Relaxed);
        }
    }

    /// A number that changes whenever the frame's bytes may.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        // ORDERING: Acquire pairs with `Exclusive::mark_dirty`, so that two checks stay in order.
        self.version.load(Ordering::Acquire)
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
        // later refill wrote, we now see its version.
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
    /// For each frame, the lowest log position in copies that the store has not taken.
    saving_lsns: Slab<AtomicU64>,
    announcements: Announcements,
    holders: Holders,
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
        let reads = (announcements.cpus() as u64 / 2).clamp(if cfg!(loom) { 2 } else { 16 }, 127);
        Some(Self {
            frames: Slab::new(len, homes, Frame::default)?,
            saving_lsns: Slab::new(len, homes, || AtomicU64::new(NO_LSN))?,
            holders: Holders::new(announcements.cpus()),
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
