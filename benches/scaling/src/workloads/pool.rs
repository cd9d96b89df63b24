//! Pools over a store that takes no time and touches nothing.

use std::io;

use nearside::slru::{PageStore, Pool, WordPool};

use super::Promise::{Reported, WritesNothing};
use super::{Length, Row, SHORT, length, on};

const FRAMES: u64 = 1 << 14;
const PAGE_SIZE: usize = 512;
const HOT_PAGES: u64 = 64;
/// A frame lets readers announce themselves only after a streak of reads.
const WARM: Length = length(512, 256);

/// Every page exists, and is full of ones.
struct Ones;

impl PageStore for Ones {
    fn read(&self, _: u64, buf: &mut [u8]) -> io::Result<()> {
        buf.fill(u8::MAX);
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

fn bytes(resident: u64) -> Pool<Ones> {
    let builder = Pool::builder().frames(FRAMES as usize).page_size(PAGE_SIZE);
    let pool = builder.build(Ones).unwrap();
    (0..resident).for_each(|page| pool.prefetch(page).unwrap());
    pool
}

pub(super) const BYTES: &[Row] = &[
    ("read_at", WritesNothing, WARM, || {
        on(bytes(HOT_PAGES), |pool, caller| {
            let mut buf = [0; 16];
            pool.read_at(caller.below(HOT_PAGES), 8, &mut buf).unwrap();
            assert_eq!(buf, [u8::MAX; 16]);
        })
    }),
    ("read", Reported, WARM, || {
        on(bytes(HOT_PAGES), |pool, caller| {
            assert_eq!(pool.read(caller.below(HOT_PAGES)).unwrap()[0], u8::MAX);
        })
    }),
    ("write", Reported, SHORT, || {
        on(bytes(FRAMES / 2), |pool, caller| {
            pool.write(caller.below(FRAMES / 2)).unwrap()[0] = 0;
        })
    }),
    ("evicting read", Reported, length(256, 256), || {
        on(bytes(FRAMES), |pool, caller| {
            assert_eq!(pool.read(caller.below(1 << 32)).unwrap()[0], u8::MAX);
        })
    }),
];

fn words(resident: u64) -> WordPool<Ones> {
    let builder = WordPool::builder().frames(FRAMES as usize);
    let pool = builder.page_size(PAGE_SIZE).build(Ones).unwrap();
    (0..resident).for_each(|page| pool.prefetch(page).unwrap());
    pool
}

pub(super) const WORDS: &[Row] = &[
    ("load", WritesNothing, SHORT, || {
        on(words(HOT_PAGES), |pool, caller| {
            assert_eq!(pool.load(caller.below(HOT_PAGES), 3).unwrap(), u64::MAX);
        })
    }),
    ("update", Reported, WARM, || {
        on(words(HOT_PAGES), |pool, caller| {
            let (page, word) = (caller.below(HOT_PAGES), caller.below(PAGE_SIZE as u64 / 8));
            let updated = pool.update(page, word as usize, |word| Some(!word));
            assert!(updated.unwrap().is_ok());
        })
    }),
];
