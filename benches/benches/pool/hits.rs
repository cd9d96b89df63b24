//! Eight bytes at a time, from pages that are all resident.

use std::hint::black_box;

use nearside_bench::keys::Keys;
use nearside_bench::rounds::{Options, Race, Target};
use nearside_bench::table::{self, Table};
use nearside_numa::{Buffer, Placement};
use nearside_slru::{Pool, WordPool};
use page_db::{BufferPool, PageFileOptions, PageId, PageSize};

use crate::banked::Banked;
use crate::{Blank, PAGE_SIZE};

const FRAMES: usize = 1024;
/// The words of a page that are used. `page-db` keeps a header in each page.
const WORDS: u64 = 512;

/// What is accessed: a name, the pages, and the words of each. The first two fit in a core's own
/// caches and time the pool; the third, 4 MiB, times the memory system as well.
const SPANS: [(&str, u64, u64); 3] = [
    ("1-page", 1, 8),
    ("1000-pages", 1000, 8),
    ("scattered", 1000, WORDS),
];

#[derive(Clone, Copy, PartialEq)]
enum Way {
    ReadAt,
    Guard,
    Words,
}

/// A cell's name, how it reads, the percentage of writes, and the targets for two threads on one
/// page and on 1,000.
const WORKLOADS: [(&str, Way, u64, Option<[f64; 2]>); 6] = [
    ("read_at", Way::ReadAt, 0, Some([4.0, 2.0])),
    ("read", Way::Guard, 0, Some([1.5, 1.5])),
    ("mixed/10%", Way::ReadAt, 10, None),
    ("mixed/100%", Way::ReadAt, 100, None),
    ("words/0%", Way::Words, 0, None),
    ("words/100%", Way::Words, 100, None),
];

#[inline]
fn word_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..offset + 8].try_into().unwrap())
}

#[inline]
fn increment(bytes: &mut [u8], offset: usize) {
    let next = word_at(bytes, offset).wrapping_add(1);
    bytes[offset..offset + 8].copy_from_slice(&next.to_le_bytes());
}

/// Each key is a word of a page, and a number below 128 that decides whether it is written.
struct Accesses {
    keys: Keys,
    word_mask: u64,
    writes_in_128: u64,
}

impl Accesses {
    fn enter<'a>(
        &'a self,
        race: &mut Race<'a>,
        name: &str,
        read: impl Fn(u64, usize) -> u64 + Copy + Sync + 'a,
        write: impl Fn(u64, usize) + Copy + Sync + 'a,
    ) {
        race.add(name, move |thread| {
            let mut keys = self.keys.cursor(thread);
            let (word_mask, writes) = (self.word_mask, self.writes_in_128);
            move || {
                let key = keys.next_key();
                let page = key / 128 / WORDS;
                // Each page's words start at another line, or all would share a few cache sets.
                let offset = ((page * 8 + ((key / 128) & word_mask)) % WORDS * 8) as usize;
                if key % 128 < writes {
                    write(page, offset);
                } else {
                    black_box(read(page, offset));
                }
            }
        });
    }
}

pub fn run(options: &Options) {
    let pool = &Pool::builder().frames(FRAMES).build(Blank).unwrap();
    let words = &WordPool::builder().frames(FRAMES).build(Blank).unwrap();
    let mut memory = Buffer::zeroed(FRAMES * PAGE_SIZE, Placement::Interleaved).unwrap();
    let banked = &Banked::new(&mut memory);
    let dir = tempfile::tempdir().unwrap();
    let file = PageFileOptions::new().page_size(PageSize::new(PAGE_SIZE).unwrap());
    let file = file
        .direct_io(false)
        .open(dir.path().join("pages"))
        .unwrap();
    let page_db = &BufferPool::new(file, FRAMES);
    for page in 0..1000 {
        pool.create(page).unwrap();
        words.create(page).unwrap();
        banked.write(page, |bytes| bytes.fill(0));
        page_db.new_page(PageId::new(page)).unwrap();
    }

    let mut report = Table::new([
        "cell",
        "nearside",
        "banked",
        "page-db",
        "to the better",
        "target",
    ]);
    let shapes = [2, 1].map(|threads| SPANS.map(|span| (threads, span)));
    for (name, way, writes, targets) in WORKLOADS {
        for &(threads, (span, pages, words_used)) in shapes.as_flattened() {
            let cell = format!("{name}/{span}/{threads}t");
            if !options.selects(&cell) {
                continue;
            }
            let accesses = Accesses {
                keys: Keys::uniform(pages * WORDS * 128, 1 << 16, 1),
                word_mask: words_used - 1,
                writes_in_128: (writes * 128).div_ceil(100),
            };
            let race = &mut Race::new(threads, options);
            let write = |page, offset| increment(&mut pool.write(page).unwrap(), offset);
            let read_at = |page, offset| {
                let mut bytes = [0; 8];
                pool.read_at(page, offset, &mut bytes).unwrap();
                u64::from_le_bytes(bytes)
            };
            let guard = |page, offset| word_at(&pool.read(page).unwrap(), offset);
            match way {
                Way::ReadAt => accesses.enter(race, "nearside", read_at, write),
                Way::Guard => accesses.enter(race, "nearside", guard, write),
                Way::Words => accesses.enter(
                    race,
                    "nearside",
                    |page, offset| words.load(page, offset / 8).unwrap(),
                    |page, offset| {
                        _ = words
                            .update(page, offset / 8, |word| Some(word + 1))
                            .unwrap()
                    },
                ),
            }
            accesses.enter(
                race,
                "banked",
                |page, offset| banked.read(page, |bytes| word_at(bytes, offset)),
                |page, offset| banked.write(page, |bytes| increment(bytes, offset)),
            );
            let fetch = |page| page_db.fetch(PageId::new(page)).unwrap();
            accesses.enter(
                race,
                "page-db",
                move |page, offset| word_at(fetch(page).read().payload(), offset),
                move |page, offset| increment(fetch(page).write().payload_mut(), offset),
            );

            let outcome = race.run();
            let (_, ratio) = outcome.ratio_to_best("nearside");
            let target = targets.filter(|_| threads == 2);
            let target = target.map(|targets| Target::AtLeast(targets[usize::from(pages > 1)]));
            let rates = outcome.names().map(|name| table::rate(outcome.rate(name)));
            let verdict = target.map(|target| target.verdict(ratio.median));
            report.row(
                [cell]
                    .into_iter()
                    .chain(rates)
                    .chain([ratio.to_string()])
                    .chain(verdict),
            );
        }
    }
    report.print();
}
