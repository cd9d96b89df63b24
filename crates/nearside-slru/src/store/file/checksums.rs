//! Telling whole pages from damaged ones, at any moment and after any crash.
//!
//! A page and its checksum are in different files, so no write changes both at once. The
//! checksum therefore goes first, into a write-ahead log of intents. A sync then *settles* the
//! log: it makes the pages durable, moves their checksums to the table, and drops their intents.
//!
//! # Invariants
//! - *Intent first*: a page is written only after its checksum is durable in the log. So whatever
//!   whole version a crash leaves has its checksum in the log or in the table, and a torn one has
//!   it in neither.
//! - *Settled in order*: the table gets a checksum only after its page is durable, and the log
//!   drops an intent only after the table is.
//! - *Removal is announced*: a page with a checksum is missing only while the log's header says
//!   that it is being removed. Any other was lost.
//!
//! Locks are taken in the order: the store's turn to sync, `log`, a shard.
//! Models: `loom_a_read_against_settling`, `loom_a_write_against_settling`. The order of the syncs
//! is checked by `tests/power_cuts.rs`.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::time::Duration;

use foldhash::HashMap;
use nearside_sync::{CachePadded, Mutex, MutexGuard};

use super::error::error_at;
use super::files::{EVERY_PAGE, Files};
use super::intents::{Intent, Intents};
use super::open_files::FileId;
use super::sum_table::{self, BLOCK, Block, Entry, checksum};
use crate::buffer::Buffer;
use crate::hash::GOLDEN;
use crate::store::retriable;

const SHARDS: usize = if cfg!(loom) { 1 } else { 64 };
/// With 64 shards that is 16 MiB at most, for two million pages.
const BLOCKS_IN_A_SHARD: usize = 64;
/// How often a reader looks again at a page that another process may be writing.
const LOOKS: u32 = 8;

/// What a page with intents in the log holds.
#[derive(Clone)]
enum Unsettled {
    /// This process wrote it.
    Written(u32),
    /// After a crash or a failed write: one of these, or what the table says, or a mixture.
    InDoubt(Vec<u32>),
}

#[derive(Default)]
struct Shard {
    /// With each page, the end of the log after its last intent.
    unsettled: HashMap<u64, (u64, Unsettled)>,
    /// Copies of blocks of the table.
    blocks: HashMap<u64, Box<Block>>,
    /// How often the table has changed, so that a block that was read meanwhile is not kept.
    changes: u64,
}

/// What a page may hold.
struct Expected {
    entry: Entry,
    in_doubt: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Whole,
    /// It was never written, or has been removed.
    Absent,
    /// A crash or an error cut a write of it short.
    Torn,
    Damaged,
}

impl Expected {
    /// Judges a page of which the file had `filled` bytes. The others are zeros.
    #[inline]
    fn judge(&self, page: u64, bytes: &[u8], filled: usize) -> Verdict {
        if filled == 0 {
            return match self.entry {
                Entry::UNWRITTEN => Verdict::Absent,
                _ => Verdict::Damaged,
            };
        }
        let sum = checksum(page, bytes);
        let matches = self.entry == Entry::whole(sum)
            || self.in_doubt.contains(&sum)
            || (self.entry == Entry::UNWRITTEN && bytes.iter().all(|&byte| byte == 0));
        if matches && filled == bytes.len() {
            Verdict::Whole
        } else if !self.in_doubt.is_empty() || self.entry == Entry::torn(sum) {
            Verdict::Torn
        } else {
            Verdict::Damaged
        }
    }
}

pub(super) struct Checksums {
    shards: Box<[CachePadded<Mutex<Shard>>]>,
    /// Held from a write's intent until its outcome is recorded.
    log: Mutex<Intents>,
    page_size: usize,
}

impl Checksums {
    fn new(log: Intents, page_size: usize) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| CachePadded::default()).collect(),
            log: Mutex::new(log),
            page_size,
        }
    }

    /// Takes up the checksums that a directory has.
    pub(super) fn load(files: &Files, page_size: usize) -> io::Result<Self> {
        let is_writer = !files.directory.is_read_only();
        let (log, intents) = match Intents::read(files)? {
            Some(found) => found,
            None if is_writer => (Intents::create(files)?, Vec::new()),
            None => Default::default(),
        };
        let end = log.end();
        let this = Self::new(log, page_size);
        for intent in intents {
            this.doubt(intent, end);
        }
        if is_writer {
            this.end_removal(files, &mut this.log.lock())?;
        }
        Ok(this)
    }

    /// Durably computes the checksums of the pages as they are.
    pub(super) fn compute(files: &Files, page_size: usize) -> io::Result<Self> {
        Self::delete(files)?;
        let (mut bytes, mut entries) = (Buffer::new(page_size), Vec::new());
        for page in files.pages(&EVERY_PAGE, page_size)?.into_iter().flatten() {
            let (id, offset) = files.locate(page, page_size);
            let filled = files.read_padded(id, offset, &mut bytes)?;
            if offset == 0 {
                files.adopt(id)?;
            }
            entries.push(match checksum(page, &bytes) {
                sum if filled == page_size => (page, Entry::whole(sum)),
                sum => (page, Entry::torn(sum)),
            });
            if entries.len() as u64 == 16 * BLOCK {
                sum_table::store(files, &std::mem::take(&mut entries))?;
            }
        }
        sum_table::store(files, &entries)?;
        files.sync()?;
        Ok(Self::new(Intents::create(files)?, page_size))
    }

    /// Removes the files of checksums.
    pub(super) fn delete(files: &Files) -> io::Result<()> {
        let mut ids = files.sum_files()?.into_iter().map(FileId::Sums);
        ids.try_for_each(|id| files.remove(id))?;
        files.remove(FileId::Intents)
    }

    #[inline]
    fn shard(&self, page: u64) -> MutexGuard<'_, Shard> {
        self.shards[((page / BLOCK).wrapping_mul(GOLDEN) >> 32) as usize & (SHARDS - 1)].lock()
    }

    /// Nobody may be writing `page`.
    #[inline]
    fn expected(&self, files: &Files, page: u64) -> io::Result<Expected> {
        let shard = self.shard(page);
        let in_doubt = match shard.unsettled.get(&page) {
            Some(&(_, Unsettled::Written(sum))) => {
                let (entry, in_doubt) = (Entry::whole(sum), Vec::new());
                return Ok(Expected { entry, in_doubt });
            }
            Some((_, Unsettled::InDoubt(sums))) => sums.clone(),
            None => Vec::new(),
        };
        if let Some(block) = shard.blocks.get(&(page / BLOCK)) {
            let entry = block.get(page);
            return Ok(Expected { entry, in_doubt });
        }
        let changes = shard.changes;
        drop(shard);
        let block = Block::read(files, page)?;
        let entry = block.get(page);
        let mut shard = self.shard(page);
        if shard.changes == changes {
            if shard.blocks.len() == BLOCKS_IN_A_SHARD {
                let any = shard
                    .blocks
                    .keys()
                    .copied()
                    .nth(page as usize % BLOCKS_IN_A_SHARD);
                shard.blocks.retain(|&number, _| Some(number) != any);
            }
            shard.blocks.insert(page / BLOCK, block);
        }
        Ok(Expected { entry, in_doubt })
    }

    /// Judges a page of which the file had `filled` bytes; the others are zeros. It may read the
    /// page again. Returns the verdict and how many bytes the file has.
    #[inline]
    pub(super) fn check(
        &self,
        files: &Files,
        page: u64,
        bytes: &mut [u8],
        filled: usize,
    ) -> io::Result<(Verdict, usize)> {
        match self.expected(files, page)?.judge(page, bytes, filled) {
            Verdict::Torn | Verdict::Damaged if files.directory.check_writer().is_err() => {
                self.check_beside_a_writer(files, page, bytes)
            }
            verdict => Ok((verdict, filled)),
        }
    }

    /// Judges a page by the files alone, which another process may be changing. The page is read
    /// first, then the log, then the table, which is the way that its checksum travels. So a bad
    /// verdict stands once the page has stopped changing.
    #[cold]
    fn check_beside_a_writer(
        &self,
        files: &Files,
        page: u64,
        bytes: &mut [u8],
    ) -> io::Result<(Verdict, usize)> {
        self.shard(page).blocks.remove(&(page / BLOCK));
        self.shard(page).unsettled.remove(&page);
        let (id, offset) = files.locate(page, self.page_size);
        let (mut last_seen, mut looks) = (None, 0);
        loop {
            let filled = files.read_padded(id, offset, bytes)?;
            let (log, intents) = Intents::read(files)?.unwrap_or_default();
            let own = intents.into_iter().filter(|intent| intent.0 == page);
            let expected = Expected {
                in_doubt: own.map(|intent| intent.1).collect(),
                entry: Block::read(files, page)?.get(page),
            };
            let verdict = expected.judge(page, bytes, filled);
            if filled == 0 && log.removal().is_some_and(|pages| pages.contains(&page)) {
                return Ok((Verdict::Absent, 0));
            }
            let seen = Some((filled, checksum(page, bytes), expected.entry));
            looks = if seen == last_seen { looks + 1 } else { 0 };
            last_seen = seen;
            match verdict {
                // The writer may be held up in the middle of the page.
                Verdict::Torn if looks < LOOKS => {
                    nearside_sync::time::sleep(Duration::from_micros(100 << looks));
                }
                Verdict::Damaged if looks == 0 => {}
                _ => return Ok((verdict, filled)),
            }
        }
    }

    fn doubt(&self, (page, sum): Intent, end: u64) {
        let mut shard = self.shard(page);
        let mut sums = match shard.unsettled.remove(&page) {
            Some((_, Unsettled::Written(sum))) => vec![sum],
            Some((_, Unsettled::InDoubt(sums))) => sums,
            None => Vec::new(),
        };
        sums.push(sum);
        shard
            .unsettled
            .insert(page, (end, Unsettled::InDoubt(sums)));
    }

    /// Waits for the turn to write pages.
    pub(super) fn writer(&self) -> Writer<'_> {
        Writer(self, self.log.lock())
    }

    pub(super) fn try_writer(&self) -> Option<Writer<'_>> {
        Some(Writer(self, self.log.try_lock()?))
    }

    /// Makes durable the pages that were written, with their checksums. Callers take turns, and
    /// writes go on meanwhile.
    pub(super) fn settle(&self, files: &Files) -> io::Result<()> {
        let log = self.log.lock();
        let (end, entries) = (log.end(), self.unsettled_entries(files));
        drop(log);
        files.sync()?;
        // The pages are durable. Until the rest succeeds, the log speaks for them.
        let entries = entries.map_err(|error| retriable(None, error))?;
        if !entries.is_empty() {
            sum_table::store(files, &entries).map_err(|error| retriable(None, error))?;
            files.sync()?;
        }
        for entries in entries.chunk_by(|a, b| a.0 / BLOCK == b.0 / BLOCK) {
            let mut shard = self.shard(entries[0].0);
            shard.changes += 1;
            shard.blocks.remove(&(entries[0].0 / BLOCK));
            for (page, _) in entries {
                if shard.unsettled.get(page).is_some_and(|it| it.0 <= end) {
                    shard.unsettled.remove(page);
                }
            }
        }
        let dropped = self.log.lock().drop_before(files, end);
        dropped.map_err(|error| retriable(None, error))
    }

    /// What the table should say of the unsettled pages, in page order. Nobody may be writing.
    fn unsettled_entries(&self, files: &Files) -> io::Result<Vec<(u64, Entry)>> {
        let (mut entries, mut in_doubt) = (Vec::new(), Vec::new());
        for shard in &self.shards {
            for (&page, (_, unsettled)) in &shard.lock().unsettled {
                match *unsettled {
                    Unsettled::Written(sum) => entries.push((page, Entry::whole(sum))),
                    Unsettled::InDoubt(_) => in_doubt.push(page),
                }
            }
        }
        in_doubt.sort_unstable();
        let mut buffer = None;
        for page in in_doubt {
            let bytes = buffer.get_or_insert_with(|| Buffer::new(self.page_size));
            let (id, offset) = files.locate(page, self.page_size);
            let filled = files.read_padded(id, offset, bytes)?;
            files.adopt(id)?;
            let expected = self.expected(files, page)?;
            entries.push(match expected.judge(page, bytes, filled) {
                Verdict::Whole => (page, Entry::whole(checksum(page, bytes))),
                Verdict::Torn => (page, Entry::torn(checksum(page, bytes))),
                Verdict::Absent | Verdict::Damaged => (page, expected.entry),
            });
        }
        entries.sort_unstable_by_key(|entry| entry.0);
        Ok(entries)
    }

    /// Drops the checksums of the pages that an announced removal has taken, however far it got.
    fn end_removal(&self, files: &Files, log: &mut Intents) -> io::Result<()> {
        let Some(announced) = log.removal() else {
            return Ok(());
        };
        // A killed process may have left its removal unsynced.
        files.adopt(files.locate(*announced.start(), self.page_size).0)?;
        files.sync_with_names()?;
        let gone = gaps(&announced, &files.pages(&announced, self.page_size)?);
        let cleared = sum_table::clear(files, &gone);
        for shard in &self.shards {
            let mut shard = shard.lock();
            shard.changes += 1;
            let blocks = announced.start() / BLOCK..=announced.end() / BLOCK;
            shard.blocks.retain(|number, _| !blocks.contains(number));
            (shard.unsettled).retain(|page, _| !gone.iter().any(|range| range.contains(page)));
        }
        cleared?;
        files.sync()?;
        log.set_removal(files, None)
    }
}

/// The parts of `whole` that are in none of `parts`, which ascend.
fn gaps(whole: &RangeInclusive<u64>, parts: &[RangeInclusive<u64>]) -> Vec<RangeInclusive<u64>> {
    let (mut gaps, mut next) = (Vec::new(), Some(*whole.start()));
    for part in parts {
        let Some(from) = next else { break };
        if *part.start() > from {
            gaps.push(from..=(part.start() - 1).min(*whole.end()));
        }
        next = part.end().checked_add(1).map(|after| after.max(from));
    }
    gaps.extend(next.map(|from| from..=*whole.end()));
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

/// The turn to change the data files.
pub(super) struct Writer<'a>(&'a Checksums, MutexGuard<'a, Intents>);

impl Writer<'_> {
    /// Whether the log should be settled before it gets longer.
    pub(super) fn is_due(&self) -> bool {
        self.1.is_half_full()
    }

    /// Durably announces writes.
    pub(super) fn intend(&mut self, files: &Files, intents: &[Intent]) -> io::Result<()> {
        self.1.append(files, intents)
    }

    /// Records how an announced write went.
    pub(super) fn record(&self, (page, sum): Intent, succeeded: bool) {
        let (Self(checksums, log), written) = (self, Unsettled::Written(sum));
        match succeeded {
            true => _ = (checksums.shard(page).unsettled).insert(page, (log.end(), written)),
            false => checksums.doubt((page, sum), log.end()),
        }
    }

    /// Announces the removal of `pages`, calls `remove`, and makes that durable. The caller has
    /// the turn to sync.
    pub(super) fn remove(
        &mut self,
        files: &Files,
        pages: RangeInclusive<u64>,
        remove: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        self.0.end_removal(files, &mut self.1)?;
        self.1.set_removal(files, Some(pages))?;
        let removed = remove();
        removed.and(self.0.end_removal(files, &mut self.1))
    }
}

/// The error for a page that is not whole, of which the file has `filled` bytes.
#[cold]
pub(super) fn refusal(
    files: &Files,
    (page, size): (u64, usize),
    verdict: Verdict,
    filled: usize,
) -> io::Error {
    let (id, offset) = files.locate(page, size);
    let cause = match verdict {
        Verdict::Torn => "torn by a write that did not finish",
        _ => "damaged",
    };
    let (kind, problem) = match (verdict, filled) {
        (Verdict::Absent, _) => (
            ErrorKind::NotFound,
            format!("the file ends before the page at offset {offset}"),
        ),
        (_, 0) => (
            ErrorKind::InvalidData,
            format!("the page at offset {offset} is lost: the file is missing or was cut"),
        ),
        _ if filled < size => (
            ErrorKind::UnexpectedEof,
            format!("short page at offset {offset}, {cause}: {filled} of {size} bytes"),
        ),
        _ => (
            ErrorKind::InvalidData,
            format!("the page at offset {offset} is {cause}: it fails its checksum"),
        ),
    };
    error_at(&files.path(id), kind, problem)
}
