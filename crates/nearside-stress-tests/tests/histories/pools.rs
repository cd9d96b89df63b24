//! Each page of a `Pool` and each word of a `WordPool` is linearizable, across evictions.
//!
//! A checkpoint followed by a look at what the store has synced counts as a read. So whatever was
//! written or seen before the checkpoint began must be durable, or something later.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use nearside::slru::{Error, PageStore, Pool, WordPool};
use nearside_stress_tests::history::{
    Access, Content, Evidence, History, Recorder, Violation, holds, rejects,
};
use nearside_stress_tests::{Machine, Rng};

use crate::NO_ORDER;

const FRAMES: usize = 6;
const PAGES: u64 = 10;
const PAGE_SIZE: usize = 64;
/// The words of each page that a `WordPool`'s threads use.
const WORDS: u64 = 2;
/// The time limits are not under test.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    None,
    /// A page is copied in two halves.
    TornRead,
    /// A word is updated by a load and a store.
    SplitUpdate,
    /// A checkpoint writes only the pages that it need not wait for.
    ImpatientCheckpoint,
    /// The store drops one write in a hundred, so an eviction loses changes.
    LostWrite,
}

type Image = [[u8; PAGE_SIZE]; PAGES as usize];

/// A store that knows what a power cut would leave.
struct Disk {
    fault: Fault,
    /// What has been written, and how many writes there were.
    cached: Mutex<(Image, u64)>,
    synced: Mutex<Image>,
}

impl Disk {
    fn new(fault: Fault) -> Self {
        let blank = [[0; PAGE_SIZE]; PAGES as usize];
        Self {
            fault,
            cached: Mutex::new((blank, 0)),
            synced: Mutex::new(blank),
        }
    }

    fn durable(&self) -> Image {
        *self.synced.lock().unwrap()
    }
}

impl PageStore for Disk {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        buf.copy_from_slice(&self.cached.lock().unwrap().0[page as usize]);
        Ok(())
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        let (image, writes) = &mut *self.cached.lock().unwrap();
        *writes += 1;
        if self.fault != Fault::LostWrite || *writes % 100 != 0 {
            image[page as usize].copy_from_slice(buf);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut synced = self.synced.lock().unwrap();
        *synced = self.cached.lock().unwrap().0;
        Ok(())
    }
}

fn nonzero(word: u64) -> Content {
    (word != 0).then_some(word)
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let words = bytes.as_chunks().0.iter();
    words.map(|&word| u64::from_le_bytes(word))
}

/// A page is one number in every word. If it is torn, it holds one that nobody wrote.
fn content(page: &[u8]) -> Content {
    let alike = |first, next| if first == next { first } else { u64::MAX };
    words(page).reduce(alike).and_then(nonzero)
}

fn fill(page: &mut [u8], new: u64) -> Content {
    let old = content(page);
    page.as_chunks_mut().0.fill(new.to_le_bytes());
    old
}

/// A `try_` call that would block has done nothing.
fn unless_refused<T>(result: Result<T, Error>) -> Option<T> {
    match result {
        Err(error) if error.is_would_block() => None,
        result => Some(result.unwrap()),
    }
}

/// Half of the calls go to two pages, which get biased towards their readers and are fought over.
fn any_page(rng: &mut Rng) -> u64 {
    let pages = if rng.bool() { 2 } else { PAGES };
    rng.u64(..pages)
}

fn page_call(pool: &Pool<Disk>, page: u64, new: u64, rng: &mut Rng) -> Option<Access> {
    let mut copy = [0; PAGE_SIZE];
    let write = |page: &mut [u8]| Access::Swap(fill(page, new), Some(new));
    let create = |page: &mut [u8]| {
        assert_eq!(fill(page, new), None);
        Access::Store(Some(new))
    };
    // Page 0 is seldom written, so that its readers announce themselves instead of being counted.
    let first = if page == 0 && rng.u8(..16) != 0 { 8 } else { 0 };
    match rng.u8(first..15) {
        0..3 => return Some(write(&mut pool.write(page).unwrap())),
        3 => return Some(write(&mut unless_refused(pool.try_write(page))?)),
        4 => return Some(create(&mut pool.create(page).unwrap())),
        5 => return Some(create(&mut unless_refused(pool.try_create(page))?)),
        6 => return Some(write(&mut pool.pin(page).unwrap().write().unwrap())),
        // What was read under the shared guard is what the upgrade replaces.
        7 => {
            let shared = pool.read(page).unwrap();
            let seen = content(&shared);
            match pool.upgrade(shared) {
                Ok(mut bytes) => _ = fill(&mut bytes, new),
                Err(Error::UpgradeConflict { .. }) => return Some(Access::Read(seen)),
                Err(error) => panic!("{error}"),
            }
            return Some(Access::Swap(seen, Some(new)));
        }
        8 | 9 => copy.copy_from_slice(&pool.read(page).unwrap()),
        10 => {
            let _first = pool.once().read(page).unwrap();
            copy.copy_from_slice(&pool.read(page).unwrap());
        }
        11 => copy.copy_from_slice(&unless_refused(pool.try_read(page))?),
        12 => unless_refused(pool.try_read_at(page, 0, &mut copy))?,
        _ if pool.store().fault == Fault::TornRead => {
            let (front, back) = copy.split_at_mut(PAGE_SIZE / 2);
            pool.read_at(page, 0, front).unwrap();
            pool.read_at(page, PAGE_SIZE / 2, back).unwrap();
        }
        _ => pool.read_at(page, 0, &mut copy).unwrap(),
    }
    Some(Access::Read(content(&copy)))
}

fn word_call(pool: &WordPool<Disk>, key: u64, new: u64, rng: &mut Rng) -> Option<Access> {
    let (page, index) = (key / WORDS, (key % WORDS) as usize);
    let change = |old: u64| (!(old + new).is_multiple_of(4)).then_some(new);
    let updated = match rng.u8(..8) {
        0 if pool.store().fault == Fault::SplitUpdate => {
            let old = pool.load(page, index).unwrap();
            pool.update(page, index, |_| Some(new))
                .unwrap()
                .map(|_| old)
        }
        0 | 1 => pool.update(page, index, change).unwrap(),
        2 => pool.update_with_lsn(page, index, new, change).unwrap(),
        3 => unless_refused(pool.try_update(page, index, change))?,
        4 => {
            return Some(Access::Read(nonzero(unless_refused(
                pool.try_load(page, index),
            )?)));
        }
        _ => return Some(Access::Read(nonzero(pool.load(page, index).unwrap()))),
    };
    Some(match updated {
        Ok(old) => Access::Swap(nonzero(old), Some(new)),
        Err(current) => Access::Left(nonzero(current)),
    })
}

/// Runs `call`, and records the events that it returns, all with its time.
fn on_many_keys(log: &mut Recorder<Access>, call: impl FnOnce() -> Vec<(u64, Access)>) {
    let (start, events, end) = (log.now(), call(), log.now());
    for (key, access) in events {
        log.push(key, start..end, access);
    }
}

/// Records the calls that both pools have, and `$call`. `$durable` turns a page into its keys'
/// contents.
macro_rules! round {
    ($pool:ident, $fault:ident, $call:expr, $durable:expr) => {{
        let builder = $pool::builder().frames(FRAMES).page_size(PAGE_SIZE);
        let pool = builder.frame_timeout(PATIENCE).guard_timeout(PATIENCE);
        let pool = pool.build(Disk::new($fault)).unwrap();
        let checkpoint = |in_steps: bool| {
            match $fault {
                Fault::ImpatientCheckpoint => {
                    pool.write_back(FRAMES).unwrap();
                    pool.store().sync().unwrap();
                }
                _ if in_steps => {
                    let mut checkpoint = pool.begin_checkpoint();
                    while checkpoint.step(2) > 0 {}
                    checkpoint.finish().unwrap();
                }
                _ => _ = pool.flush(..PAGES).unwrap(),
            }
            let contents = pool.store().durable().into_iter().flat_map($durable);
            (0..).zip(contents.map(Access::Read)).collect()
        };
        let mut history = History::new(Machine::Real);
        history.record(|log| {
            for _ in 0..250 {
                let page = any_page(&mut log.rng);
                match log.rng.u8(..50) {
                    0 => on_many_keys(log, || checkpoint(page != 0)),
                    1 => _ = pool.write_back(2).unwrap(),
                    2 => pool.prefetch(page).unwrap(),
                    3 => assert!(!pool.create_if_absent(page).unwrap()),
                    4 => _ = pool.read_ahead(page..PAGES).unwrap(),
                    _ => $call(&pool, page, log),
                }
            }
            Ok(())
        })?;
        history.note("evictions", pool.stats().evictions);
        history.note("checkpoints", pool.stats().checkpoints);
        history.check::<Access>()
    }};
}

fn page_round(fault: Fault) -> Result<Evidence, Violation> {
    let call = |pool: &_, page, log: &mut Recorder<Access>| {
        log.call(page, |new, rng| page_call(pool, page, new, rng));
    };
    round!(Pool, fault, call, |page: [u8; PAGE_SIZE]| [content(&page)])
}

fn word_round(fault: Fault) -> Result<Evidence, Violation> {
    let call = |pool: &WordPool<Disk>, page, log: &mut Recorder<Access>| {
        let keys = page * WORDS..(page + 1) * WORDS;
        if log.rng.u8(..32) == 0 {
            return on_many_keys(log, || {
                pool.create(page).unwrap();
                keys.map(|key| (key, Access::Store(None))).collect()
            });
        }
        let key = log.rng.u64(keys);
        log.call(key, |new, rng| word_call(pool, key, new, rng));
    };
    let durable =
        |page: [u8; PAGE_SIZE]| Vec::from_iter(words(&page).take(WORDS as usize).map(nonzero));
    round!(WordPool, fault, call, durable)
}

const QUOTA: &[(&str, u64)] = &[
    ("calls", 20_000),
    ("overlaps", 1_000),
    ("evictions", 2_000),
    ("checkpoints", 200),
];

#[test]
fn pages_are_linearizable_and_checkpoints_durable() {
    holds(QUOTA, || page_round(Fault::None));
}

#[test]
fn words_are_linearizable_and_checkpoints_durable() {
    holds(QUOTA, || word_round(Fault::None));
}

#[test]
fn rejects_a_torn_read() {
    rejects(NO_ORDER, || page_round(Fault::TornRead));
}

#[test]
fn rejects_a_word_update_in_two_steps() {
    rejects(NO_ORDER, || word_round(Fault::SplitUpdate));
}

#[test]
fn rejects_a_checkpoint_that_skips_busy_pages() {
    rejects(NO_ORDER, || page_round(Fault::ImpatientCheckpoint));
    rejects(NO_ORDER, || word_round(Fault::ImpatientCheckpoint));
}

#[test]
fn rejects_a_lost_write_back() {
    rejects(NO_ORDER, || page_round(Fault::LostWrite));
    rejects(NO_ORDER, || word_round(Fault::LostWrite));
}
