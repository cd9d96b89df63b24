//! One pool from its building to its end, beside a map of what its pages should hold.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use arbitrary::Arbitrary;
use nearside::slru::{Error, PageMut, PagePin, PageRef, Pool, WordPool};
use nearside_fuzz::take;

use crate::store::{Fault, Page, Pages, Store, WORDS, decode};

pub enum Subject {
    Bytes(Pool<Store>),
    Words(WordPool<Store>),
}

/// Calls a method that both kinds of pool have.
macro_rules! either {
    ($subject:expr, $($call:tt)*) => {
        match $subject {
            Subject::Bytes(pool) => pool.$($call)*,
            Subject::Words(pool) => pool.$($call)*,
        }
    };
}
pub(crate) use either;

/// Low pages are likely to meet again, and the last is the highest there is.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Number(u8);

impl Number {
    fn get(self) -> u64 {
        if self.0 == u8::MAX {
            u64::MAX
        } else {
            u64::from(self.0 >> (2 + self.0 % 4))
        }
    }
}

/// `try_` selects the form that does not block, and `hold` keeps a `Pool`'s guard.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Step {
    Read {
        page: Number,
        try_: bool,
        hold: bool,
    },
    /// Copies one word that many times, which makes readers announce themselves.
    ReadWord {
        page: Number,
        word: u8,
        times: u8,
        try_: bool,
    },
    Write {
        page: Number,
        word: u8,
        try_: bool,
        hold: bool,
    },
    Create {
        page: Number,
        try_: bool,
    },
    CreateIfAbsent(Number),
    /// Creates what is absent of a run of pages, and reads or writes each.
    Scan {
        from: Number,
        count: u8,
        write: bool,
    },
    DropReader(u8),
    DropWriter {
        choice: u8,
        downgrade: bool,
    },
    Prefetch(Number),
    Keep(Number),
    Unkeep(Number),
    WriteBack(u8),
    Checkpoint,
    Truncate(Number),
    /// Makes those of the next eight calls of this kind fail whose bits are set.
    Fail(Fault, u8),
    Reopen {
        crash: bool,
    },
    /// These take the pages from the first number to the second.
    ReadAhead(Number, Number),
    Flush(Number, Number),
    Discard(Number, Number),
    Pin(Number),
    DropPin(u8),
    Upgrade(u8),
}

/// What a call needs of its page.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Frame,
    Shared,
    Exclusive,
}

pub struct Session<'a> {
    pool: &'a Subject,
    store: &'a Store,
    lsn: &'a mut u64,
    pages: Pages,
    cutoff: u64,
    kept: BTreeSet<u64>,
    readers: Vec<PageRef<'a>>,
    writers: Vec<PageMut<'a>>,
    pins: Vec<PagePin<'a, Store>>,
    sync_failed: bool,
}

impl<'a> Session<'a> {
    pub fn new(pool: &'a Subject, store: &'a Store, lsn: &'a mut u64) -> Self {
        let (pages, kept) = (store.disk().cached.clone(), BTreeSet::new());
        Self {
            pool,
            store,
            lsn,
            pages,
            cutoff: 0,
            kept,
            readers: Vec::new(),
            writers: Vec::new(),
            pins: Vec::new(),
            sync_failed: false,
        }
    }

    fn guarded(&self) -> impl Iterator<Item = u64> {
        (self.readers.iter().map(PageRef::page)).chain(self.writers.iter().map(PageMut::page))
    }

    fn conflicts(&self, page: u64, need: Need) -> bool {
        match need {
            Need::Frame => false,
            Need::Shared => self.writers.iter().any(|it| it.page() == page),
            Need::Exclusive => self.guarded().any(|it| it == page),
        }
    }

    fn is_planned(&self, error: &Error) -> bool {
        let kind = match error {
            Error::Read { .. } => Fault::Read,
            Error::Write { .. } => Fault::Write,
            Error::Hook { .. } => Fault::Hook,
            Error::Sync { .. } => Fault::Sync,
            Error::Truncate { .. } => Fault::Truncate,
            _ => return false,
        };
        self.store.disk().failed[kind as usize]
    }

    /// Checks that an access which succeeded was allowed to, and that one which failed had cause.
    fn judge<T>(&self, page: u64, need: Need, try_: bool, result: Result<T, Error>) -> Option<T> {
        let justified = match &result {
            Ok(_) => page >= self.cutoff && !self.conflicts(page, need),
            Err(error) if error.is_not_found() => !self.pages.contains_key(&page),
            Err(Error::Truncated { .. }) => page < self.cutoff,
            Err(Error::TimedOut { .. } | Error::Deadlock { .. }) => {
                self.guarded().any(|it| it == page)
            }
            Err(Error::WouldBlock { .. }) => {
                try_ && (self.conflicts(page, need) || !either!(self.pool, is_resident(page)))
            }
            Err(Error::NoFreeFrame { .. }) => {
                let mut pinned =
                    BTreeSet::from_iter(self.guarded().chain(self.kept.iter().copied()));
                pinned.extend(self.pins.iter().map(PagePin::page));
                pinned.len() == either!(self.pool, frames())
            }
            Err(error) => self.is_planned(error),
        };
        assert!(justified, "page {page}: {:?}", result.err());
        result.ok()
    }

    fn read(&mut self, page: u64, try_: bool, hold: bool) {
        let Subject::Bytes(pool) = self.pool else {
            return (0..WORDS).for_each(|word| self.read_word(page, word, try_));
        };
        let result = if try_ {
            pool.try_read(page)
        } else {
            pool.read(page)
        };
        if let Some(guard) = self.judge(page, Need::Shared, try_, result) {
            assert_eq!(decode(&guard), self.pages[&page]);
            self.readers.extend(hold.then_some(guard));
        }
    }

    fn read_word(&self, page: u64, word: usize, try_: bool) {
        let mut bytes = [0; 8];
        let result = match (self.pool, try_) {
            (Subject::Bytes(pool), true) => pool.try_read_at(page, 8 * word, &mut bytes),
            (Subject::Bytes(pool), false) => pool.read_at(page, 8 * word, &mut bytes),
            (Subject::Words(pool), true) => {
                pool.try_load(page, word).map(|it| bytes = it.to_le_bytes())
            }
            (Subject::Words(pool), false) => {
                pool.load(page, word).map(|it| bytes = it.to_le_bytes())
            }
        };
        if word >= WORDS {
            assert!(matches!(
                result,
                Err(Error::OutOfBounds { .. } | Error::WordOutOfBounds { .. })
            ));
        } else if self.judge(page, Need::Shared, try_, result).is_some() {
            assert_eq!(u64::from_le_bytes(bytes), self.pages[&page][word]);
        }
    }

    fn write(&mut self, page: u64, word: usize, try_: bool, hold: bool) -> Option<()> {
        *self.lsn += 1;
        let lsn = *self.lsn;
        match self.pool {
            Subject::Bytes(pool) => {
                let result = if try_ {
                    pool.try_write(page)
                } else {
                    pool.write(page)
                };
                let mut guard = self.judge(page, Need::Exclusive, try_, result)?;
                assert_eq!(decode(&guard), self.pages[&page]);
                guard[8 * word..][..8].copy_from_slice(&lsn.to_le_bytes());
                guard.set_lsn(lsn);
                self.writers.extend(hold.then_some(guard));
            }
            Subject::Words(pool) => {
                let result = match try_ {
                    true => pool.try_update_with_lsn(page, word, lsn, |_| Some(lsn)),
                    false => pool.update_with_lsn(page, word, lsn, |_| Some(lsn)),
                };
                assert_eq!(
                    self.judge(page, Need::Exclusive, try_, result)?,
                    Ok(self.pages[&page][word])
                );
            }
        }
        self.pages.get_mut(&page).unwrap()[word] = lsn;
        Some(())
    }

    fn create(&mut self, page: u64, try_: bool) {
        let result = match try_ {
            true => either!(self.pool, try_create(page).map(drop)),
            false => either!(self.pool, create(page).map(drop)),
        };
        if self.judge(page, Need::Exclusive, try_, result).is_some() {
            self.pages.insert(page, Page::default());
        }
    }

    fn create_if_absent(&mut self, page: u64) {
        let result = either!(self.pool, create_if_absent(page));
        if let Some(created) = self.judge(page, Need::Frame, false, result) {
            assert_eq!(created, !self.pages.contains_key(&page));
            self.pages.entry(page).or_default();
        }
    }

    /// Takes a checkpoint, or flushes a range.
    fn checkpoint(&mut self, range: Option<RangeInclusive<u64>>) {
        let result = match range.clone() {
            Some(range) => either!(self.pool, flush(range)).map(drop),
            None => either!(self.pool, checkpoint()),
        };
        self.sync_failed |= self.store.disk().failed[Fault::Sync as usize];
        match result {
            Ok(()) => {
                assert!(!self.sync_failed);
                let mut pages = self.pages.clone();
                pages.retain(|page, _| range.as_ref().is_none_or(|it| it.contains(page)));
                assert_durable(self.store, &pages);
                assert!(range.is_some() || either!(self.pool, stats()).dirty == 0);
            }
            Err(Error::SyncFailedEarlier { .. }) => assert!(self.sync_failed),
            Err(Error::Deadlock { .. } | Error::TimedOut { .. }) => {
                assert!(!self.writers.is_empty())
            }
            Err(error) => assert!(self.is_planned(&error), "{error}"),
        }
    }

    /// Drops the guards and pins that a discard would wait for, and then give up halfway.
    fn release(&mut self, is_doomed: impl Fn(u64) -> bool) {
        self.readers.retain(|it| !is_doomed(it.page()));
        self.writers.retain(|it| !is_doomed(it.page()));
        self.pins.retain(|it| !is_doomed(it.page()));
    }

    fn discard(&mut self, range: RangeInclusive<u64>) {
        self.release(|page| range.contains(&page));
        either!(self.pool, discard(range.clone())).unwrap();
        self.kept.retain(|page| !range.contains(page));
        self.pages.retain(|page, _| !range.contains(page));
        let mut stored = self.store.disk().cached.clone();
        stored.retain(|page, _| range.contains(page) && *page >= self.cutoff);
        self.pages.extend(stored);
    }

    fn upgrade(&mut self, choice: u8) -> Option<()> {
        let (Subject::Bytes(pool), reader) = (self.pool, take(&mut self.readers, choice)?) else {
            return None;
        };
        let page = reader.page();
        let writer = self.judge(page, Need::Exclusive, false, pool.upgrade(reader))?;
        self.writers.push(writer);
        Some(())
    }

    fn truncate(&mut self, cutoff: u64) {
        self.release(|page| page < cutoff);
        let result = either!(self.pool, truncate(cutoff));
        if self.kept.first().is_some_and(|&page| page < cutoff) {
            return assert!(matches!(result, Err(Error::KeptResident { .. })));
        }
        assert!(result.err().is_none_or(|error| self.is_planned(&error)));
        self.cutoff = self.cutoff.max(cutoff);
        self.pages.retain(|&page, _| page >= cutoff);
    }

    pub fn step(&mut self, step: Step) {
        self.store.disk().failed = Default::default();
        match step {
            Step::Read { page, try_, hold } => self.read(page.get(), try_, hold),
            Step::ReadWord {
                page,
                word,
                times,
                try_,
            } => {
                let word = usize::from(word) % (WORDS + 1);
                (0..=times >> (times % 8)).for_each(|_| self.read_word(page.get(), word, try_));
            }
            Step::Write {
                page,
                word,
                try_,
                hold,
            } => _ = self.write(page.get(), usize::from(word) % WORDS, try_, hold),
            Step::Create { page, try_ } => self.create(page.get(), try_),
            Step::CreateIfAbsent(page) => self.create_if_absent(page.get()),
            Step::Scan { from, count, write } => {
                for page in (from.get()..=u64::MAX).take(usize::from(count >> (count % 4))) {
                    self.create_if_absent(page);
                    match write {
                        true => _ = self.write(page, 0, false, false),
                        false => self.read_word(page, 0, false),
                    }
                }
            }
            Step::DropReader(choice) => drop(take(&mut self.readers, choice)),
            Step::DropWriter { choice, downgrade } => {
                let writer = take(&mut self.writers, choice).filter(|_| downgrade);
                self.readers.extend(writer.map(PageMut::downgrade));
            }
            Step::Prefetch(page) => {
                _ = self.judge(
                    page.get(),
                    Need::Frame,
                    false,
                    either!(self.pool, prefetch(page.get())),
                )
            }
            Step::Keep(page) => {
                let result = either!(self.pool, keep_resident(page.get())).map(|()| page.get());
                self.kept
                    .extend(self.judge(page.get(), Need::Frame, false, result));
            }
            Step::Unkeep(page) => assert_eq!(
                either!(self.pool, allow_eviction(page.get())),
                self.kept.remove(&page.get())
            ),
            Step::WriteBack(limit) => match either!(self.pool, write_back(limit.into())) {
                Ok(written) => assert!(written <= limit.into()),
                Err(error) => assert!(self.is_planned(&error), "{error}"),
            },
            Step::Checkpoint => self.checkpoint(None),
            Step::Truncate(cutoff) => self.truncate(cutoff.get()),
            Step::Fail(kind, calls) => self.store.disk().plan[kind as usize] = calls.into(),
            Step::Reopen { .. } => {}
            Step::ReadAhead(first, last) => {
                let result = either!(self.pool, read_ahead(first.get()..=last.get()));
                self.judge(
                    first.get().max(self.cutoff),
                    Need::Frame,
                    false,
                    result.or_else(|error| match error {
                        Error::Truncated { .. } if first.get() < self.cutoff => Ok(0),
                        error => Err(error),
                    }),
                );
            }
            Step::Flush(first, last) => self.checkpoint(Some(first.get()..=last.get())),
            Step::Discard(first, last) => self.discard(first.get()..=last.get()),
            Step::Pin(page) => {
                if let Subject::Bytes(pool) = self.pool {
                    let pin = self.judge(page.get(), Need::Frame, false, pool.pin(page.get()));
                    self.pins.extend(pin);
                }
            }
            Step::DropPin(choice) => drop(take(&mut self.pins, choice)),
            Step::Upgrade(choice) => _ = self.upgrade(choice),
        }
        assert!((self.pins.iter()).all(|it| either!(self.pool, is_resident(it.page()))));
        assert!(
            self.kept
                .iter()
                .all(|&page| either!(self.pool, is_resident(page)))
        );
        assert!(
            self.readers
                .iter()
                .all(|it| decode(it) == self.pages[&it.page()])
        );
        assert!(
            self.writers
                .iter()
                .all(|it| decode(it) == self.pages[&it.page()])
        );
    }

    /// Drops the guards. Returns the pages, and whether a checkpoint can still succeed.
    pub fn end(self) -> (Pages, bool) {
        (self.pages, !self.sync_failed)
    }
}

pub fn assert_durable(store: &Store, pages: &Pages) {
    let disk = store.disk();
    for (number, page) in pages {
        assert_eq!(disk.durable.get(number), Some(page), "page {number}");
    }
}
