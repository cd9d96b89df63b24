//! A pool over files: misses from the operating system's cache, checkpoints, and scans.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Barrier, OnceLock};

use nearside_numa::{Buffer, Placement};
use nearside_slru::{PageStore, Pool, SegmentStore};
use tempfile::TempDir;

use crate::subjects::pool::PAGE_SIZE;
use crate::sweep::Popularity::Fresh;
use crate::sweep::case::{Built, Case, Contender, Setup, Site, Suite, Thread, looping, once};
use crate::table;

/// The pages that misses read: 64 MiB.
const MISS_PAGES: u64 = 8_192;
const CHECKPOINT_FRAMES: u64 = 1_024;
const PLAIN: &str = "pages";

pub fn add(suite: &mut Suite, setup: &Setup) {
    let pages = setup.size(MISS_PAGES);
    let misses = [
        ("pool/miss", 1_000, None),
        ("pool/miss/100000-frames", 100_000, None),
        ("pool/miss/reopening", 1_000, Some(8)),
    ];
    for (nth, (name, frames, open_files)) in misses.into_iter().enumerate() {
        let frames = setup.size(frames) as usize;
        let mut about = format!(
            "misses of {} that evict a clean page and read from the OS's cache",
            table::counted(frames, "frame")
        );
        about.extend(open_files.map(|files| format!(", with {files} open files")));
        let case = Case::new(name, about).keys(Fresh);
        let contenders = [
            Contender::ours("Pool", move |site| {
                miss(site, pages, frames, open_files, true)
            }),
            Contender::peer("pread", move |site| pread(site, pages, frames)),
            // A pool refills only a few of its frames in a scan, which the CPU's caches reward.
            // This takes that advantage away and more.
            Contender::yardstick("pread, one buffer", move |site| pread(site, pages, 1)),
        ];
        let case = if nth > 0 { case.extra() } else { case };
        suite.family([case], contenders).bytes = 2 * frames * PAGE_SIZE;
    }

    let frames = setup.size(1_000) as usize;
    let about = "misses from the OS's cache, with checksums and without";
    let contenders = [
        Contender::ours("with checksums", move |site| {
            miss(site, pages, frames, None, true)
        }),
        Contender::peer("without", move |site| {
            miss(site, pages, frames, None, false)
        }),
    ];
    let case = Case::new("pool/checksums", about).keys(Fresh).extra();
    suite.family([case], contenders).bytes = 2 * frames * PAGE_SIZE;

    let about = "pages of a scan with direct I/O";
    let contenders = [
        Contender::ours("read_ahead", move |site| {
            scan(site, pages / 4, frames, true)
        }),
        Contender::peer("page by page", move |site| {
            scan(site, pages / 4, frames, false)
        }),
    ];
    let case = Case::new("pool/read-ahead", about).threads(&[1]).extra();
    suite.family([case.most_rounds(3)], contenders);

    for (name, pages) in [
        ("pool/checkpoint", 1 << 14),
        ("pool/checkpoint/1GiB", 1 << 17),
    ] {
        let case = if pages > 1 << 14 {
            Case::extra
        } else {
            |case| case
        };
        let (pages, frames) = (setup.size(pages), setup.size(CHECKPOINT_FRAMES));
        let about = format!(
            "random writes over {} through {}, and a checkpoint after {}",
            table::bytes(pages as usize * PAGE_SIZE),
            table::counted(frames as usize, "frame"),
            table::count(Writes::EACH_FRAME * frames as usize),
        );
        let writes = Writes { pages, frames };
        let contenders = [
            Contender::ours("Pool", move |site| writes.through_a_pool(site)),
            Contender::peer("pread, pwrite and fsync", move |site| writes.bare(site)),
        ];
        let case = case(Case::new(name, about).threads(&[1]).most_rounds(3));
        suite.family([case], contenders);
    }
}

/// A directory of segments that has the first `pages` pages.
fn segments(site: &Site, pages: u64) -> io::Result<TempDir> {
    let directory = site.setup.scratch()?;
    let store = SegmentStore::open(&directory)?;
    (0..pages).try_for_each(|page| store.write_pages(page, &[&[1; PAGE_SIZE]]).map(drop))?;
    store.sync().map(|()| directory)
}

/// A directory with one file, named [`PLAIN`], of `pages` pages.
fn plain_file(site: &Site, pages: u64) -> io::Result<TempDir> {
    let directory = site.setup.scratch()?;
    let mut file = File::create(directory.path().join(PLAIN))?;
    (0..pages).try_for_each(|_| file.write_all(&[1; PAGE_SIZE]))?;
    file.sync_all().map(|()| directory)
}

fn open_plain(directory: &TempDir) -> io::Result<File> {
    (File::options().read(true).write(true)).open(directory.path().join(PLAIN))
}

/// Folds all page numbers onto the few that exist, so that every access can be to a new one.
struct Folded {
    store: SegmentStore,
    pages: u64,
}

impl PageStore for Folded {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        self.store.read(page % self.pages, buf)
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.store.write(page % self.pages, buf)
    }

    fn sync(&self) -> io::Result<()> {
        self.store.sync()
    }
}

fn miss(
    site: &Site,
    pages: u64,
    frames: usize,
    open_files: Option<usize>,
    checksums: bool,
) -> Built {
    let directory = segments(site, pages)?;
    let options = SegmentStore::options().max_open_files(open_files.unwrap_or(pages as usize));
    let store = options
        .read_only(true)
        .checksums(checksums)
        .open(&directory)?;
    let pool = Pool::builder()
        .frames(frames)
        .build(Folded { store, pages })?;
    (0..2 * frames as u64).try_for_each(|page| pool.read(page).map(drop))?;
    looping((pool, directory), |(pool, _), thread| {
        thread.drive(1, |page, _| pool.read(page).unwrap()[0].into())
    })
}

/// In a turn the threads read `pages` from the device, each a part in order.
fn scan(site: &Site, pages: u64, frames: usize, reads_ahead: bool) -> Built {
    let directory = segments(site, pages)?;
    let options = SegmentStore::options().read_only(true).direct_io(true);
    let builder = Pool::builder().frames(frames);
    let state = Arc::new((builder.build(options.open(&directory)?)?, directory));
    let step = (frames as u64 / 8).max(1);
    once(move || {
        let state = Arc::clone(&state);
        state.0.discard(..).unwrap();
        move |thread: Thread| {
            let read = |page| {
                if reads_ahead && page % step == 0 {
                    state.0.read_ahead(page..page + step).unwrap();
                }
                u64::from(state.0.once().read(page).unwrap()[0])
            };
            let bound = |index| pages * index as u64 / thread.count as u64;
            (bound(thread.index)..bound(thread.index + 1))
                .map(read)
                .sum()
        }
    })
}

/// Reads into each of `frames` buffers in turn. Each thread has the file open for itself.
fn pread(site: &Site, pages: u64, frames: usize) -> Built {
    let state = (plain_file(site, pages)?, pages, frames);
    looping(state, |(directory, pages, frames), thread| {
        let (file, frames) = (
            open_plain(directory).unwrap(),
            frames.div_ceil(thread.count),
        );
        let mut memory = Buffer::zeroed(frames * PAGE_SIZE, Placement::Interleaved).unwrap();
        memory.fill(1);
        let mut next = 0;
        thread.drive(1, move |page, _| {
            next = if next + 1 == frames { 0 } else { next + 1 };
            let frame = &mut memory[next * PAGE_SIZE..][..PAGE_SIZE];
            (file.read_exact_at(frame, page % pages * PAGE_SIZE as u64)).unwrap();
            frame[0].into()
        })
    })
}

#[derive(Clone, Copy)]
struct Writes {
    pages: u64,
    frames: u64,
}

impl Writes {
    /// The writes of one turn, for each frame.
    const EACH_FRAME: usize = 8;

    fn through_a_pool(self, site: &Site) -> Built {
        let directory = segments(site, self.pages)?;
        let builder = Pool::builder().frames(self.frames as usize);
        let pool = builder.build(SegmentStore::open(&directory)?)?;
        self.turns(
            (pool, directory),
            |(pool, _), page| pool.write(page).unwrap()[0] ^= 1,
            |(pool, _)| pool.checkpoint().unwrap(),
        )
    }

    fn bare(self, site: &Site) -> Built {
        let write = |file: &File, page| {
            let (mut bytes, offset) = ([0; PAGE_SIZE], page * PAGE_SIZE as u64);
            file.read_exact_at(&mut bytes, offset).unwrap();
            bytes[0] ^= 1;
            file.write_all_at(&bytes, offset).unwrap();
        };
        let file = open_plain(&plain_file(site, self.pages)?)?;
        self.turns(file, write, |file| file.sync_all().unwrap())
    }

    /// In a turn the threads share the writes, and then one of them calls `sync`.
    fn turns<S: Send + Sync + 'static>(self, state: S, write: fn(&S, u64), sync: fn(&S)) -> Built {
        let state = Arc::new(state);
        once(move || {
            let (state, written) = (Arc::clone(&state), OnceLock::new());
            move |thread: Thread| {
                let mut random = fastrand::Rng::with_seed(thread.seed);
                let share = thread.share(Self::EACH_FRAME as u64 * self.frames);
                let writes = share
                    .map(|_| write(&state, random.u64(..self.pages)))
                    .count();
                if written
                    .get_or_init(|| Barrier::new(thread.count))
                    .wait()
                    .is_leader()
                {
                    sync(&state);
                }
                writes as u64
            }
        })
    }
}
