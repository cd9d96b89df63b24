//! Buffer pools whose pages are all resident. An operation reads or increments one word.

use nearside_slru::{Pool, WordPool};

use super::Popularity::{OneKey, Uniform};
use super::{Batch, Built, Case, Contender, Family, Site, Subject, Traffic};
use crate::subjects::pool::{self, Banked, Blank, Guarded, PAGE_SIZE, Pages};
use crate::table;

/// The words that are used in each page, since `page-db` keeps a header in it.
const WORDS: u64 = 512;

struct Filled<P> {
    pool: P,
    pages: u64,
}

impl<P: Pages> Subject for Filled<P> {
    fn batch(&self, traffic: Traffic, _: usize, seed: u64) -> Batch<'_> {
        traffic.drive(
            self.pages * WORDS,
            seed,
            #[inline(always)]
            |key, is_write| {
                let (page, offset) = (key / WORDS, (key % WORDS * 8) as usize);
                if is_write {
                    self.pool.increment(page, offset);
                    0
                } else {
                    self.pool.read(page, offset)
                }
            },
        )
    }
}

fn fill(site: &Site, pages: u64, pool: impl Pages + 'static) -> Built {
    site.fill(pages, &|page| pool.create(page));
    Ok(Box::new(Filled { pool, pages }))
}

pub fn family(pages: u64) -> Family {
    let frames = (pages as usize).next_power_of_two().max(16);
    let bytes = move |placement| {
        let builder = Pool::builder().frames(frames);
        builder.placement(placement).build(Blank)
    };
    let mut contenders = Vec::new();
    contenders.extend(Contender::placed("Pool::read_at", move |site, place| {
        fill(site, pages, bytes(place)?)
    }));
    contenders.extend(Contender::placed("Pool::read", move |site, place| {
        fill(site, pages, Guarded(bytes(place)?))
    }));
    contenders.extend(Contender::placed("WordPool", move |site, place| {
        let builder = WordPool::builder().frames(frames).placement(place);
        fill(site, pages, builder.build(Blank)?)
    }));
    contenders.extend([
        Contender::peer("PostgreSQL's design", move |site| {
            fill(site, pages, Banked::with_frames(frames)?)
        }),
        Contender::peer("page-db", move |site| {
            // The file is removed at once and stays open, so a kill leaves nothing behind.
            let pool = pool::page_db(tempfile::tempdir()?.path(), frames)?;
            fill(site, pages, pool)
        }),
    ]);
    let all = format!("any word of {}", table::counted(pages as usize, "page"));
    Family {
        cases: vec![
            Case::new("pool/read", Uniform, 0.0, format!("{all}, no writes")),
            Case::new("pool/hot-page", OneKey, 0.0, "one word, no writes".into()),
            Case::new("pool/mixed", Uniform, 0.1, format!("{all}, 10% writes")),
        ],
        bytes: contenders.len() * frames * PAGE_SIZE,
        replica_bytes: 0,
        contenders,
    }
}
