//! Eight bytes at a time, from pages that are all resident.

use std::hint::black_box;

use nearside_bench::keys::Keys;
use nearside_bench::rounds::{Options, Race, Target};
use nearside_bench::subjects::pool::{self, Banked, Blank, Guarded, Pages};
use nearside_bench::table::{self, Table};
use nearside_slru::{Pool, WordPool};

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

/// Each key is a word of a page, and a number below 128 that decides whether it is written.
struct Accesses {
    keys: Keys,
    word_mask: u64,
    writes_in_128: u64,
}

impl Accesses {
    fn enter<'a>(&'a self, race: &mut Race<'a>, name: &str, pool: &'a impl Pages) {
        race.add(name, move |thread| {
            let mut keys = self.keys.cursor(thread);
            let (word_mask, writes) = (self.word_mask, self.writes_in_128);
            move || {
                let key = keys.next_key();
                let page = key / 128 / WORDS;
                // Each page's words start at another line, or all would share a few cache sets.
                let offset = ((page * 8 + ((key / 128) & word_mask)) % WORDS * 8) as usize;
                if key % 128 < writes {
                    pool.increment(page, offset);
                } else {
                    black_box(pool.read(page, offset));
                }
            }
        });
    }
}

pub fn run(options: &Options) {
    let ours = &Guarded(Pool::builder().frames(FRAMES).build(Blank).unwrap());
    let words = &WordPool::builder().frames(FRAMES).build(Blank).unwrap();
    let banked = &Banked::with_frames(FRAMES).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let page_db = &pool::page_db(dir.path(), FRAMES).unwrap();
    for pool in [ours as &dyn Pages, words, banked, page_db] {
        (0..1000).for_each(|page| pool.create(page));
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
            match way {
                Way::ReadAt => accesses.enter(race, "nearside", &ours.0),
                Way::Guard => accesses.enter(race, "nearside", ours),
                Way::Words => accesses.enter(race, "nearside", words),
            }
            accesses.enter(race, "banked", banked);
            accesses.enter(race, "page-db", page_db);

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
