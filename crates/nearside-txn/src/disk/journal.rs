//! The journal: a redo log of what the pages will only say after the next checkpoint.
//!
//! The file is a header block, which gives the number of blocks, and blocks that are either empty
//! or a part of a *batch* of records. A batch costs one sync, and counts only if all of its parts
//! are there. Since records have no order, a batch takes whichever blocks are empty, and a
//! checkpoint empties them again. Both overwrite in place: they sync no metadata, and work on a
//! full disk.
//!
//! # Invariants
//! - Formatted first: the header counts a block only once it is durably empty. So a counted block
//!   that is missing, or has no good copy, has been damaged.
//! - Pinned until applied: a checkpoint erases only the batches whose records had been applied to
//!   the pages when it began.
//! - Reserve: only checkpoints and writes of pages may take the last [`RESERVE`] empty blocks.
//!
//! Progress: one mutex, held across I/O. Models: `txn_durable`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use nearside_sync::Mutex;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicUsize;

use super::block::{self, Magic};
use super::medium::Medium;
use super::record::{Record, Records};
use crate::error::Error;

const MAGIC: &Magic = b"NSXACTJN";

/// A block begins with its own index, its batch or 0, its place there, and the batch's words.
const PAYLOAD: usize = block::WORDS - 4;

const FIRST_BLOCKS: usize = if cfg!(loom) { 8 } else { 128 };
const RESERVE: usize = if cfg!(loom) { 1 } else { 32 };
/// Longer writes make Linux cache the file in larger folios, which slows every later sync.
const BLOCKS_PER_WRITE: usize = 4;
/// A checkpoint is due after this many blocks. It takes about six syncs.
const CHECKPOINT_BLOCKS: usize = 900;

pub(crate) struct Journal {
    file: Box<dyn Medium>,
    state: Mutex<State>,
    /// Hints that can be read while the mutex is held for a sync.
    empty_blocks: AtomicUsize,
    blocks_since_cut: AtomicUsize,
}

#[derive(Default)]
struct State {
    blocks: usize,
    empty: BTreeSet<usize>,
    /// The blocks of each batch. Batch 0 has those that a crash left half written.
    batches: BTreeMap<u64, Vec<usize>>,
    pinned: BTreeSet<u64>,
    latest: u64,
    /// Why a batch could be neither written nor erased. Nothing is written after that.
    failure: Option<Error>,
}

/// A durable batch, which checkpoints keep until it is [unpinned](Journal::unpin).
#[must_use]
pub(crate) struct Pin(u64);

/// The batches that a checkpoint makes needless.
pub(crate) struct Cut(Vec<u64>);

/// Why a batch was not added.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// Whether it may be found after a restart all the same.
    pub(crate) is_uncertain: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_uncertain = false;
        Self {
            error,
            is_uncertain,
        }
    }
}

fn offset(index: usize) -> u64 {
    index as u64 * block::BYTES as u64
}

impl Journal {
    fn new(file: Box<dyn Medium>, state: State) -> Self {
        Self {
            file,
            empty_blocks: AtomicUsize::new(state.empty.len()),
            blocks_since_cut: AtomicUsize::new(0),
            state: Mutex::new(state),
        }
    }

    /// Durably makes the empty `file` a journal of `records`.
    pub(super) fn format(file: Box<dyn Medium>, records: &Records) -> Result<(), Error> {
        let journal = Self::new(file, State::default());
        journal.write_empty(1..FIRST_BLOCKS)?;
        journal.write_header(FIRST_BLOCKS)?;
        let mut state = journal.state.lock();
        (state.blocks, state.empty) = (FIRST_BLOCKS, (1..FIRST_BLOCKS).collect());
        drop(state);
        journal.append_for_upkeep(records)
    }

    /// Reads the journal, and writes nothing.
    pub(super) fn load(file: Box<dyn Medium>) -> Result<(Self, Vec<Record>), Error> {
        let path = file.path();
        let bytes = file.read_all().map_err(Error::at(path))?;
        let read = |index: usize| {
            let rest = bytes.get(offset(index) as usize..).unwrap_or_default();
            let copies = block::decode(MAGIC, path, rest)?;
            match copies.words.iter().all(|words| words[0] == index as u64) {
                true => Ok(copies),
                false => Err(Error::damaged(path, "a block is in the wrong place")),
            }
        };
        let [first, second] = read(0)?.words;
        let mut state = State {
            blocks: usize::try_from(first[1].max(second[1])).unwrap_or(usize::MAX),
            ..State::default()
        };
        let mut parts = BTreeMap::<u64, Vec<block::Words>>::new();
        for index in 1..state.blocks {
            let copies = read(index)?;
            let words = copies.words[usize::from(copies.words[0][1] == 0)];
            match words[1] {
                0 if copies.agree => _ = state.empty.insert(index),
                batch => {
                    state.batches.entry(batch).or_default().push(index);
                    parts.entry(batch).or_default().push(words);
                    state.latest = state.latest.max(batch);
                }
            }
        }
        parts.remove(&0);
        let batches = parts.into_values().filter_map(assemble);
        let records: Option<Vec<_>> = batches.map(|batch| batch.decode()).collect();
        let records = records.ok_or_else(|| Error::damaged(path, "a record is malformed"))?;
        Ok((Self::new(file, state), records.concat()))
    }

    /// Makes durable what a killed process may have left unsynced, and the header's copies equal.
    pub(super) fn take_over(&self) -> Result<(), Error> {
        block::mend(MAGIC, &*self.file)?;
        self.write_header(self.state.lock().blocks)
    }

    /// Durably adds `records`, which have not been applied to the pages yet.
    pub(crate) fn append(&self, records: &Records) -> Result<Pin, Failure> {
        let mut state = self.state.lock();
        self.grow(&mut state, records.words().div_ceil(PAYLOAD) + RESERVE)?;
        let batch = self.write(&mut state, records)?;
        state.pinned.insert(batch);
        Ok(Pin(batch))
    }

    /// Says that the records of a batch have been applied.
    pub(crate) fn unpin(&self, pin: Pin) {
        self.state.lock().pinned.remove(&pin.0);
    }

    /// Durably adds `records`, which each checkpoint adds again for as long as they are needed.
    /// After an error they may or may not have been added.
    pub(crate) fn append_for_upkeep(&self, records: &Records) -> Result<(), Error> {
        if records.words() == 0 {
            return Ok(());
        }
        let mut state = self.state.lock();
        self.grow(&mut state, records.words().div_ceil(PAYLOAD))?;
        let written = self.write(&mut state, records);
        written.map(drop).map_err(|failure| failure.error)
    }

    /// Whether `words` would fit beside the reserve. It takes no lock.
    pub(crate) fn has_room(&self, words: usize) -> bool {
        words.div_ceil(PAYLOAD) + RESERVE <= self.empty_blocks.load(Relaxed)
    }

    /// Grows the file until `words` fit beside the reserve.
    pub(crate) fn make_room(&self, words: usize) -> Result<(), Error> {
        self.grow(&mut self.state.lock(), words.div_ceil(PAYLOAD) + RESERVE)
    }

    /// Whether the caller should make a checkpoint. Only one caller is told so.
    pub(crate) fn claim_checkpoint(&self) -> bool {
        let claim = |blocks| (blocks >= CHECKPOINT_BLOCKS).then_some(0);
        (self.blocks_since_cut.fetch_update(Relaxed, Relaxed, claim)).is_ok()
    }

    /// Begins a checkpoint. Checkpoints must not overlap.
    pub(crate) fn cut(&self) -> Result<Cut, Error> {
        let state = self.state.lock();
        state.check()?;
        self.blocks_since_cut.store(0, Relaxed);
        let batches = state.batches.keys().copied();
        Ok(Cut(Vec::from_iter(
            batches.filter(|batch| !state.pinned.contains(batch)),
        )))
    }

    /// Ends a checkpoint that has made the pages durable.
    pub(crate) fn erase(&self, cut: Cut) -> Result<(), Error> {
        self.erase_batches(&mut self.state.lock(), &cut.0)
    }

    fn erase_batches(&self, state: &mut State, batches: &[u64]) -> Result<(), Error> {
        let blocks = batches.iter().flat_map(|batch| &state.batches[batch]);
        let mut blocks = Vec::from_iter(blocks.copied());
        if blocks.is_empty() {
            return Ok(());
        }
        blocks.sort_unstable();
        let written = self.write_blocks(&blocks, |_| [0]);
        written.map_err(Error::at(self.file.path()))?;
        for batch in batches {
            state.batches.remove(batch);
        }
        state.empty.extend(blocks);
        self.empty_blocks.store(state.empty.len(), Relaxed);
        Ok(())
    }

    /// Writes a batch for which there is room. If that fails, it is erased, so that it is known to
    /// be absent.
    fn write(&self, state: &mut State, records: &Records) -> Result<u64, Failure> {
        let parts = Vec::from_iter(records.0.chunks(PAYLOAD));
        let blocks = Vec::from_iter(parts.iter().map_while(|_| state.empty.pop_first()));
        self.empty_blocks.store(state.empty.len(), Relaxed);
        self.blocks_since_cut.fetch_add(blocks.len(), Relaxed);
        state.latest += 1;
        let batch = state.latest;
        let written = self.write_blocks(&blocks, |part| {
            let head = [batch, part as u64, records.words() as u64];
            head.into_iter().chain(parts[part].iter().copied())
        });
        state.batches.insert(batch, blocks);
        let Err(error) = written.map_err(Error::at(self.file.path())) else {
            return Ok(batch);
        };
        let is_uncertain = self.erase_batches(state, &[batch]).is_err();
        state.failure = is_uncertain.then(|| error.duplicate());
        Err(Failure {
            error,
            is_uncertain,
        })
    }

    /// Durably writes the blocks at `indices`, which ascend. Neighbours share calls.
    fn write_blocks<W: IntoIterator<Item = u64>>(
        &self,
        indices: &[usize],
        contents: impl Fn(usize) -> W,
    ) -> io::Result<()> {
        let (mut bytes, mut part) = (Vec::with_capacity(block::BYTES), 0);
        let runs = indices.chunk_by(|a, b| a + 1 == *b);
        for run in runs.flat_map(|run| run.chunks(BLOCKS_PER_WRITE)) {
            bytes.clear();
            for &index in run {
                let words = [index as u64].into_iter().chain(contents(part));
                block::encode(MAGIC, words, &mut bytes);
                part += 1;
            }
            self.file.write_at(&bytes, offset(run[0]))?;
        }
        self.file.sync()
    }

    /// Makes sure that `wanted` blocks are empty, by doubling the file if need be.
    fn grow(&self, state: &mut State, wanted: usize) -> Result<(), Error> {
        state.check()?;
        if wanted <= state.empty.len() {
            return Ok(());
        }
        let new = state.blocks..state.blocks + state.blocks.max(wanted);
        // If the disk is full, its last bytes are of more use to others.
        (self.write_empty(new.clone())).inspect_err(|_| _ = self.file.cut(offset(new.start)))?;
        // After a failure the header may count the new blocks, which must then never be cut off.
        (self.write_header(new.end))
            .inspect_err(|error| state.failure = Some(error.duplicate()))?;
        state.blocks = new.end;
        state.empty.extend(new);
        self.empty_blocks.store(state.empty.len(), Relaxed);
        Ok(())
    }

    fn write_empty(&self, indices: Range<usize>) -> Result<(), Error> {
        let written = self.write_blocks(&Vec::from_iter(indices), |_| [0]);
        written.map_err(Error::at(self.file.path()))
    }

    fn write_header(&self, blocks: usize) -> Result<(), Error> {
        let written = self.write_blocks(&[0], |_| [blocks as u64]);
        written.map_err(Error::at(self.file.path()))
    }
}

impl State {
    fn check(&self) -> Result<(), Error> {
        (self.failure.as_ref()).map_or(Ok(()), |error| Err(error.duplicate()))
    }
}

/// The records of a batch, unless a crash came while it was being written or erased.
fn assemble(mut parts: Vec<block::Words>) -> Option<Records> {
    parts.sort_unstable_by_key(|words| words[2]);
    let len = usize::try_from(parts[0][3]).ok()?;
    let words = parts.iter().flat_map(|words| &words[4..]).take(len);
    (parts.len() == len.div_ceil(PAYLOAD)).then(|| Records(words.copied().collect()))
}
