//! Pools of 1,024 frames, over a store that does no I/O.

use nearside_bench::subjects::pool::{Blank, Guarded, Pages};
use nearside_slru::{Pool, WordPool};

use crate::{Group, time, time_keys};

const FRAMES: usize = 1024;
const PAGES: u64 = 1000;

/// Each page is used at another line, or all would share a few cache sets.
fn offset(page: u64) -> usize {
    (page % 128 * 64) as usize
}

fn hits(group: &mut Group, pool: &impl Pages, read: &str, write: Option<&str>) {
    (0..PAGES).for_each(|page| pool.create(page));
    time_keys(group, read, PAGES, |page| pool.read(page, offset(page)));
    if let Some(write) = write {
        time_keys(group, write, PAGES, |page| {
            pool.increment(page, offset(page))
        });
    }
}

pub fn run(group: &mut Group) {
    let pool = || Pool::builder().frames(FRAMES).build(Blank).unwrap();
    hits(group, &pool(), "Pool/read_at", Some("Pool/write"));
    hits(group, &Guarded(pool()), "Pool/read", None);
    let words = WordPool::builder().frames(FRAMES).build(Blank).unwrap();
    hits(group, &words, "WordPool/load", Some("WordPool/update"));

    let (pool, mut fresh) = (pool(), 0);
    time(group, "Pool/evicting-miss", || {
        fresh += 1;
        pool.read(fresh).unwrap()
    });
}
