//! Misses that evict a clean page and read another from the operating system's cache.
//!
//! Every access is to a random page number that has not been seen before, so every one misses.
//! The numbers are folded onto 64 MiB of segment files. The yardstick reads the same files, which
//! it holds open, into each of as many frames in turn.
//!
//! The pool refills only its probation frames during such a scan, which the CPU's caches reward.
//! A second yardstick, which reads into one buffer, takes that advantage away and more.

use std::fs::File;
use std::hint::black_box;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use nearside_bench::rounds::{Options, Race, Target};
use nearside_bench::subjects::pool::PAGE_SIZE;
use nearside_bench::table::{self, Table};
use nearside_numa::{Buffer, Placement};
use nearside_slru::{PageStore, Pool, SegmentStore};

const SEGMENTS: u64 = 256;
const FILE_PAGES: u64 = SEGMENTS * 32;

struct Folded(SegmentStore);

impl PageStore for Folded {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        self.0.read(page % FILE_PAGES, buf)
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.0.write(page % FILE_PAGES, buf)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}

/// Frames, threads, and whether the store may keep all its files open.
const CELLS: [(usize, usize, bool); 5] = [
    (1_000, 1, true),
    (1_000, 2, true),
    (100_000, 1, true),
    (100_000, 2, true),
    (1_000, 1, false),
];

pub fn run(options: &Options) {
    let name = |(frames, threads, stay_open)| {
        let files = if stay_open { "" } else { "/reopening" };
        format!("miss/{frames}-frames/{threads}t{files}")
    };
    let cells: Vec<_> = CELLS
        .into_iter()
        .filter(|&cell| options.selects(&name(cell)))
        .collect();
    if cells.is_empty() {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let writer = SegmentStore::open(&dir).unwrap();
    (0..FILE_PAGES).for_each(|page| writer.write(page, &[1; PAGE_SIZE]).unwrap());
    writer.sync().unwrap();
    let open = |segment| File::open(dir.path().join(format!("{segment:04X}"))).unwrap();
    let files: &Vec<_> = &(0..SEGMENTS).map(open).collect();

    let header = [
        "cell",
        "nearside",
        "pread",
        "ratio",
        "target",
        "to one buffer",
    ];
    let mut report = Table::new(header);
    for cell @ (frames, threads, stay_open) in cells {
        let open_files = if stay_open { SEGMENTS as usize } else { 8 };
        let store = SegmentStore::options()
            .max_open_files(open_files)
            .read_only(true);
        let store = Folded(store.open(&dir).unwrap());
        let pool = &Pool::builder().frames(frames).build(store).unwrap();
        (0..2 * frames as u64).for_each(|page| drop(pool.read(page).unwrap()));
        let mut memory = Buffer::zeroed(frames * PAGE_SIZE, Placement::Interleaved).unwrap();
        memory.fill(1);
        let parts = memory.chunks_mut(frames / threads * PAGE_SIZE);
        let parts: &Vec<_> = &parts.map(|part| Mutex::new(Some(part))).collect();

        let mut race = Race::new(threads, options);
        race.add("nearside", |thread| {
            let mut rng = fastrand::Rng::with_seed(thread as u64);
            move || _ = black_box(pool.read(rng.u64(..)).unwrap()[0])
        });
        let pread = |page: u64, frame: &mut [u8]| {
            let (file, offset) = (&files[(page / 32) as usize], page % 32 * PAGE_SIZE as u64);
            file.read_exact_at(frame, offset).unwrap();
            black_box(frame[0]);
        };
        race.add("pread", move |thread| {
            let mut rng = fastrand::Rng::with_seed(100 + thread as u64);
            let part = parts[thread].lock().unwrap().take().unwrap();
            let (frames, mut next) = (part.as_chunks_mut::<PAGE_SIZE>().0, 0);
            move || {
                next = if next + 1 == frames.len() {
                    0
                } else {
                    next + 1
                };
                pread(rng.u64(..FILE_PAGES), &mut frames[next]);
            }
        });
        race.add("one buffer", move |thread| {
            let mut rng = fastrand::Rng::with_seed(200 + thread as u64);
            let mut frame = Buffer::zeroed(PAGE_SIZE, Placement::Interleaved).unwrap();
            move || pread(rng.u64(..FILE_PAGES), &mut frame)
        });
        let outcome = race.run();
        assert_eq!(pool.stats().hits, 0);
        let ratio = outcome.ratio("nearside", "pread");
        let verdict = stay_open.then(|| Target::AtLeast(0.8).verdict(ratio.median));
        report.row([
            name(cell),
            table::rate(outcome.rate("nearside")),
            table::rate(outcome.rate("pread")),
            ratio.to_string(),
            verdict.unwrap_or_default(),
            outcome.ratio("nearside", "one buffer").to_string(),
        ]);
    }
    report.print();
}
