//! Buffer pools whose pages are all resident. An operation reads or increments one word.

use nearside_numa::Placement;
use nearside_slru::{Pool, WordPool};

use crate::subjects::pool::{self, Banked, Blank, Guarded, PAGE_SIZE, Pages};
use crate::sweep::Popularity::OneKey;
use crate::sweep::case::{Built, Case, Contender, Setup, Site, Suite, looping};
use crate::table;

/// The words that can be used in each page, since `page-db` keeps a header in it.
const WORDS: u64 = 512;
const WORDS_IN_A_LINE: u64 = 8;

/// What is accessed.
#[derive(Clone, Copy)]
struct Span {
    pages: u64,
    /// How many words of each page: a power of two.
    words: u64,
}

impl Span {
    fn frames(self) -> usize {
        (self.pages as usize).next_power_of_two().max(16)
    }
}

pub fn add(suite: &mut Suite, setup: &Setup) {
    let mut family = |cases: Vec<Case>, span: Span, ours: Vec<Contender>| {
        let family = suite.family(cases, ours.into_iter().chain(peers(span)));
        family.bytes = family.contenders.len() * span.frames() * PAGE_SIZE;
    };
    let (pages, words) = (setup.keys / 1000, WORDS);
    let span = Span { pages, words };
    let all = format!("any word of {}", table::counted(pages as usize, "page"));
    let hot_write = Case::new("pool/hot-write", "one word, 100% writes").keys(OneKey);
    let cases = vec![
        Case::new("pool/read", format!("{all}, no writes")).alias("read_at/scattered"),
        (Case::new("pool/hot-page", "one word, no writes").keys(OneKey)).alias("read_at/1-page"),
        Case::new("pool/mixed", format!("{all}, 10% writes")).writes(0.1),
        (Case::new("pool/write", format!("{all}, 100% writes")).writes(1.0)).extra(),
        hot_write.writes(1.0).extra(),
    ];
    let placed = WAYS.map(|(name, build)| Contender::placed(name, move |s, p| build(s, span, p)));
    family(cases, span, placed.into_iter().flatten().collect());

    let crowded = Case::new("pool/crowded", format!("{all}, 10% writes"));
    family(vec![crowded.writes(0.1).crowded()], span, ours(span, &WAYS));

    // These lines fit in a core's own caches, so only the pool is timed.
    let (pages, words) = (setup.size(1000), WORDS_IN_A_LINE);
    let span = Span { pages, words };
    let lines = [0, 10, 100].map(|percent: u32| {
        let pages = table::counted(pages as usize, "page");
        let about = format!("one cache line in each of {pages}, {percent}% writes");
        let case = Case::new(format!("pool/lines/{percent}%"), about);
        case.writes(f64::from(percent) / 100.0).extra()
    });
    family(lines.into(), span, ours(span, &WAYS));

    let (pages, words) = ((setup.pool_bytes / PAGE_SIZE).max(1) as u64, WORDS);
    let span = Span { pages, words };
    let size = table::bytes(pages as usize * PAGE_SIZE);
    let large = Case::new("pool/large", format!("any word of {size}, no writes"));
    family(vec![large], span, ours(span, &WAYS[..2]));
}

type Way = (&'static str, fn(&Site, Span, Placement) -> Built);

const WAYS: [Way; 3] = [
    ("Pool::read_at", |site, span, place| {
        fill(site, span, bytes(span, place)?)
    }),
    ("Pool::read", |site, span, place| {
        fill(site, span, Guarded(bytes(span, place)?))
    }),
    ("WordPool", |site, span, place| {
        let builder = WordPool::builder().frames(span.frames()).placement(place);
        fill(site, span, builder.build(Blank)?)
    }),
];

fn bytes(span: Span, placement: Placement) -> Result<Pool<Blank>, nearside_slru::BuildError> {
    let builder = Pool::builder().frames(span.frames());
    builder.placement(placement).build(Blank)
}

fn ours(span: Span, ways: &[Way]) -> Vec<Contender> {
    let contender = |&(name, build): &Way| {
        Contender::ours(name, move |site| build(site, span, Placement::Interleaved))
    };
    ways.iter().map(contender).collect()
}

fn peers(span: Span) -> [Contender; 2] {
    [
        Contender::peer("PostgreSQL's SLRU", move |site| {
            fill(site, span, Banked::with_frames(span.frames())?)
        }),
        Contender::peer("page-db", move |site| {
            // The file is removed at once and stays open, so a kill leaves nothing behind.
            let pool = pool::page_db(site.setup.scratch()?.path(), span.frames())?;
            fill(site, span, pool)
        }),
    ]
}

fn fill(site: &Site, span: Span, pool: impl Pages + 'static) -> Built {
    site.fill(span.pages, &|page| pool.create(page));
    looping((pool, span), |(pool, span), thread| {
        let mask = span.words - 1;
        thread.drive(
            span.pages * WORDS,
            #[inline(always)]
            move |key, is_write| {
                let page = key / WORDS;
                // Each page's words start at another line, or all would share a few cache sets.
                let offset = ((page * WORDS_IN_A_LINE + (key & mask)) % WORDS * 8) as usize;
                if is_write {
                    pool.increment(page, offset);
                    0
                } else {
                    pool.read(page, offset)
                }
            },
        )
    })
}
