//! Writing pages to the store.
//!
//! A page is copied under a shared latch and written from the copy, so its users wait neither for
//! the hook nor for the store.
//!
//! # Invariants
//! - *A batch never waits*: while a thread has pages that are being saved, it waits for no latch
//!   and no other write-back. So whoever waits for those pages cannot deadlock with it.
//!
//! Models: `loom_checkpoint_against_eviction`, `loom_two_flushes_and_a_writer_never_deadlock`.

use std::io;

use nearside_sync::atomic::Ordering;

use super::{Engine, count};
use crate::buffer::Buffer;
use crate::frames::{FrameId, Saving, Shared};
use crate::memory::Memory;
use crate::patience::Wait;
use crate::store::Retriable;
use crate::{Error, PageStore};

/// How far into each queue the background writer looks while it holds a shard's lock.
const LOOK_AHEAD: usize = 256;
/// The most bytes that the store gets before it is told to submit them.
const BATCH_BYTES: usize = 4 << 20;

/// How many pages were written, and what went wrong first.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(super) written: usize,
    failures: usize,
    first_failure: Option<Error>,
}

impl Outcome {
    pub(super) fn fail(&mut self, error: Error) {
        self.failures += 1;
        self.first_failure.get_or_insert(error);
    }

    pub(super) fn into_result(self) -> Result<usize, Error> {
        self.first_failure.map_or(Ok(self.written), Err)
    }
}

/// Pages on their way to the store together.
struct Batch<'a, S: PageStore, M: Memory> {
    engine: &'a Engine<S, M>,
    outcome: &'a mut Outcome,
    /// The copies of `run`.
    copies: Buffer,
    /// Consecutive pages that the store has not been given yet.
    run: Vec<(u64, Saving<'a>)>,
    /// Pages that it has been given, and may be holding back.
    given: Vec<(u64, Saving<'a>)>,
}

impl<'a, S: PageStore, M: Memory> Batch<'a, S, M> {
    fn add(&mut self, saving: Saving<'a>, latch: Shared<'a>) {
        let (engine, size) = (self.engine, self.engine.page_size);
        let (page, place) = (latch.frame().page(), self.run.len());
        let copy = &mut self.copies[place * size..][..size];
        if let Err(error) = engine.copy_out(latch, copy) {
            return self.outcome.fail(error);
        }
        if (self.run.last()).is_some_and(|last| last.0.checked_add(1) != Some(page)) {
            self.give_run();
            (self.copies).copy_within(place * size..(place + 1) * size, 0);
        }
        self.run.push((page, saving));
        if self.run.len() * size == self.copies.len() {
            self.give_run();
        }
        // Frames that are being saved cannot be evicted.
        if self.run.len() + self.given.len() >= (BATCH_BYTES / size).min(engine.frames() / 2) {
            self.finish();
        }
    }

    fn give_run(&mut self) {
        let copies = self.copies.chunks(self.engine.page_size);
        let copies: Vec<_> = copies.take(self.run.len()).collect();
        while let Some(&(first, _)) = self.run.first() {
            match (self.engine).write_pages(first, &copies[copies.len() - self.run.len()..]) {
                Ok(taken) => self.given.extend(self.run.drain(..taken)),
                Err(error) => {
                    self.outcome.fail(error);
                    self.run.remove(0);
                }
            }
        }
    }

    /// Leaves the batch empty, with each of its pages written or dirty again.
    fn finish(&mut self) {
        self.give_run();
        let Some(&(first, _)) = self.given.first() else {
            return;
        };
        let (counters, pages) = (&self.engine.counters, self.given.len());
        match self.engine.store.submit() {
            Ok(()) => {
                counters.writes.fetch_add(pages as u64, Ordering::Relaxed);
                self.outcome.written += pages;
                self.given
                    .drain(..)
                    .for_each(|(_, saving)| saving.succeed());
            }
            Err(source) => {
                count(&counters.failed_writes);
                let page = Retriable::of(&source).and_then(|it| it.page);
                let page = page.unwrap_or(first);
                self.outcome.fail(Error::Write { page, source });
                self.outcome.failures += pages - 1;
                self.given.clear();
            }
        }
    }
}

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// Copies a page that is being saved, releases it, and has the log flushed for the copy.
    fn copy_out(&self, latch: Shared<'_>, copy: &mut [u8]) -> Result<(), Error> {
        // SAFETY: the latch is one of `self.frames`.
        unsafe { self.memory.copy_out(&latch, copy) };
        // Words may change during the copy, so the position is read after it.
        let (page, lsn) = (latch.frame().page(), latch.frame().lsn());
        drop(latch);
        let hook = self.before_write.as_ref();
        hook.map_or(Ok(()), |hook| hook(page, lsn))
            .map_err(|source| Error::Hook { page, lsn, source })
            .inspect_err(|_| count(&self.counters.failed_writes))
    }

    /// Gives the store some of `copies`, at least one, and returns how many.
    fn write_pages(&self, page: u64, copies: &[&[u8]]) -> Result<usize, Error> {
        match self.store.write_pages(page, copies) {
            Ok(0) => Err(io::ErrorKind::WriteZero.into()),
            result => result.map(|taken| taken.min(copies.len())),
        }
        .map_err(|source| Error::Write { page, source })
        .inspect_err(|_| count(&self.counters.failed_writes))
    }

    /// Gives the store a victim, which it may hold back until it has more.
    pub(super) fn write_victim(&self, saving: Saving<'_>, latch: Shared<'_>) -> Result<(), Error> {
        let (page, mut copy) = (latch.frame().page(), Buffer::new(self.page_size));
        self.copy_out(latch, &mut copy)?;
        self.write_pages(page, &[&copy])?;
        count(&self.counters.writes);
        saving.succeed();
        Ok(())
    }

    /// Writes those of `pages`, which ascend, that are still dirty in their frames. One bad page
    /// does not keep the others from being saved. Unless it `may_block`, it skips those that it
    /// cannot have at once.
    pub(super) fn write_all(&self, pages: &[(u64, FrameId)], may_block: bool, to: &mut Outcome) {
        let mut batch = Batch {
            engine: self,
            outcome: to,
            copies: Buffer::new(self.page_size * self.longest_run().min(pages.len()).max(1)),
            run: Vec::new(),
            given: Vec::new(),
        };
        for &(page, id) in pages {
            let mut begun = self.frames.save(id, page, &mut Wait::new(false));
            if may_block && begun.as_ref().is_err_and(Error::is_would_block) {
                batch.finish();
                begun = self.frames.save(id, page, &mut Wait::new(true));
            }
            match begun {
                Ok(Some((saving, latch))) => batch.add(saving, latch),
                Err(error) if may_block => batch.outcome.fail(error),
                Ok(None) | Err(_) => {}
            }
        }
        batch.finish();
    }

    pub(super) fn unsaved_page(&self, id: FrameId) -> Option<(u64, FrameId)> {
        let frame = &self.frames[id];
        frame.state().is_unsaved().then(|| (frame.page(), id))
    }

    pub(crate) fn write_back(&self, limit: usize) -> Result<usize, Error> {
        let next_victims = (self.shards.iter())
            .flat_map(|shard| shard.lock().next_victims(&self.frames, LOOK_AHEAD));
        let (len, sweep) = (self.frames.len(), &self.counters.sweep);
        let start = sweep.load(Ordering::Relaxed);
        let others = (start..len).chain(0..start);
        let others = others.inspect(|id| sweep.store(id + 1, Ordering::Relaxed));
        let mut dirty = (next_victims.chain(others)).filter_map(|id| self.unsaved_page(id));
        let mut outcome = Outcome::default();
        loop {
            let wanted = limit.saturating_sub(outcome.written + outcome.failures);
            let mut pages: Vec<_> = dirty.by_ref().take(wanted).collect();
            if pages.is_empty() {
                return outcome.into_result();
            }
            pages.sort_unstable();
            pages.dedup();
            self.write_all(&pages, false, &mut outcome);
        }
    }
}
