//! What the pool keeps, and what that costs: hit ratios, a hot set across scans, and memory.

use std::sync::mpsc;
use std::thread;

use nearside_slru::Pool;

use crate::memory;
use crate::report::{Section, Unit};
use crate::subjects::caches::{Subject, quick};
use crate::subjects::pool::Blank;
use crate::sweep::case::{Setup, Studied, Suite};
use crate::sweep::hit_ratios::{HitRatios, NewCache};

const POOLS: [(&str, NewCache); 2] = [
    ("nearside", |frames| {
        let pool = pool(frames);
        Box::new(move |page| (pool.is_resident(page), use_pages(&pool, [page])).0)
    }),
    ("quick_cache", |frames| {
        let cache = quick(frames, None);
        Box::new(move |page| cache.get_or_insert(page))
    }),
];

pub fn add(suite: &mut Suite) {
    let about = "hit ratios on the published traces";
    suite.study("pool/hit-ratio", about, |_, table| {
        HitRatios::new(table, &POOLS).published()
    });
    let about = "a hot set of half the frames, after scans of ten times the frames";
    suite.study("pool/scan", about, scans);
    suite.study("pool/overhead", "memory beyond the pages", overhead);
}

fn pool(frames: usize) -> Pool<Blank> {
    let builder = Pool::builder().frames(frames).page_size(8);
    builder.build(Blank).unwrap()
}

fn use_pages(pool: &Pool<Blank>, pages: impl IntoIterator<Item = u64>) {
    (pages.into_iter()).for_each(|page| drop(pool.read(page).unwrap()));
}

/// The first pages of two tables.
const TABLES: [u64; 2] = [1 << 50, 1 << 51];
/// How many rows a scan reads from a page, with a call for each.
const ROWS: usize = 4;

/// Each scans this many pages of a table.
type Scan = (&'static str, fn(&Pool<Blank>, u64));

const SCANS: [Scan; 6] = [
    ("one scan", |pool, pages| {
        use_pages(pool, (0..pages).map(|page| TABLES[0] + page));
    }),
    ("two scans in turn", |pool, pages| {
        let rows = (0..pages).flat_map(|page| [TABLES.map(|first| first + page); ROWS]);
        use_pages(pool, rows.flatten());
    }),
    ("two connections", |pool, pages| {
        let (leader, follower) = mpsc::sync_channel(4);
        thread::scope(|scope| {
            scope.spawn(move || use_pages(pool, follower));
            let pages = (0..pages).map(|page| TABLES[0] + page);
            pages.for_each(move |page| (use_pages(pool, [page]), leader.send(page).unwrap()).0);
        });
    }),
    ("misses on another thread", |pool, pages| {
        let (blocking, inline) = mpsc::sync_channel(4);
        thread::scope(|scope| {
            scope.spawn(move || inline.iter().for_each(|page| drop(pool.try_read(page))));
            let pages = (0..pages).map(|page| TABLES[0] + page);
            pages.for_each(move |page| (use_pages(pool, [page]), blocking.send(page).unwrap()).0);
        });
    }),
    ("three scans far apart, with the hint", |pool, pages| {
        let places = (0..pages).flat_map(|page| [0, 1, 2].map(|nth| page + nth * pages / 50));
        places.for_each(|page| drop(pool.once().read(TABLES[0] + page).unwrap()));
    }),
    ("INSERT...SELECT", |pool, pages| {
        for page in (0..pages).flat_map(|page| [page; ROWS]) {
            use_pages(pool, [TABLES[0] + page]);
            drop(pool.write(TABLES[1] + page).unwrap());
        }
    }),
];

fn scans(setup: &Setup, table: Section) -> Studied {
    let mut table = table
        .column("scan", "scan", Unit::Text)
        .column("frames", "frames", Unit::Count)
        .column("left", "hot set left, at worst", Unit::Share);
    for (name, scan) in SCANS {
        for frames in [16, 1_000, 30_000].map(|frames| setup.size(frames)) {
            // Scattered page numbers collide in the page table, and dense ones do not.
            let starts = [(false, 1), (true, 1), (true, 1 << 20)];
            let left = starts.map(|(is_full, stride)| {
                let pool = pool(frames as usize);
                use_pages(&pool, (100 * frames..102 * frames).filter(|_| is_full));
                let hot = (0..frames / 2).map(|nth| nth * stride);
                (0..3).for_each(|_| use_pages(&pool, hot.clone()));
                scan(&pool, 10 * frames);
                hot.filter(|&page| pool.is_resident(page)).count() as f64 / (frames / 2) as f64
            });
            let worst = left.into_iter().fold(1.0, f64::min);
            table.row([name.into(), frames.into(), worst.into()]);
        }
    }
    Ok(table)
}

fn overhead(setup: &Setup, table: Section) -> Studied {
    const PAGE_SIZE: usize = 512;
    let mut table = table.column("frames", "frames", Unit::Count).column(
        "overhead",
        "bytes for each frame",
        Unit::Number,
    );
    // The table doubles just above a power of two.
    for frames in [1_000, 1_025, 100_000, 1 << 20, (1 << 20) + 1].map(|it| setup.size(it)) {
        let builder = Pool::builder().frames(frames as usize).page_size(PAGE_SIZE);
        let (pool, bytes) = memory::measure(|| {
            (builder.build(Blank)).inspect(|pool| use_pages(pool, 0..2 * frames))
        });
        pool?;
        let each = bytes as f64 / frames as f64 - PAGE_SIZE as f64;
        table.row([frames.into(), each.into()]);
    }
    Ok(table)
}
