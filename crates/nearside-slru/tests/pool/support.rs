//! Stores that misbehave on demand, and pages whose contents can be checked.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use nearside_slru::{Builder, MemoryStore, PageStore, Pool, WordPool};

pub const PAGE: usize = 64;
/// Long enough that only a hang reaches it.
pub const FOREVER: Duration = Duration::from_secs(300);
/// Long enough for another thread to get where it is going, as a rule. No test fails if it does not.
pub const A_MOMENT: Duration = Duration::from_millis(30);

pub fn builder<S: PageStore>(frames: usize) -> Builder<Pool<S>> {
    Pool::builder().frames(frames).page_size(PAGE)
}

pub fn pool<S: PageStore>(frames: usize, store: S) -> Pool<S> {
    builder(frames).frame_timeout(FOREVER).build(store).unwrap()
}

pub fn word_pool<S: PageStore>(frames: usize, store: S) -> WordPool<S> {
    let builder = WordPool::builder().frames(frames).page_size(PAGE);
    builder.frame_timeout(FOREVER).build(store).unwrap()
}

/// Fills a page with copies of one word.
pub fn stamp(bytes: &mut [u8], value: u64) {
    bytes.as_chunks_mut().0.fill(value.to_le_bytes());
}

/// The word that a page is filled with. Panics if the page is torn.
pub fn stamp_of(bytes: &[u8]) -> u64 {
    let words = bytes.as_chunks().0;
    assert!(words.iter().all(|word| *word == words[0]), "a torn page");
    u64::from_le_bytes(words[0])
}

pub fn put<S: PageStore>(pool: &Pool<S>, page: u64, value: u64) {
    stamp(&mut pool.create(page).unwrap(), value);
}

pub fn get<S: PageStore>(pool: &Pool<S>, page: u64) -> u64 {
    stamp_of(&pool.read(page).unwrap())
}

pub fn stored(store: &impl PageStore, page: u64) -> Option<u64> {
    let mut bytes = [0; PAGE];
    store.read(page, &mut bytes).ok().map(|()| stamp_of(&bytes))
}

/// A store in which every page exists and is stamped with its number. It discards writes.
pub struct Numbered;

impl PageStore for Numbered {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        stamp(buf, page);
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read(u64),
    Write(u64),
    Submit,
    Sync,
    Truncate(u64),
}

type Script = Arc<dyn Fn(Call) -> io::Result<()> + Send + Sync>;

/// A store that logs its calls, lets a script delay or fail them, and can lose power.
///
/// It is as unkind as a real one may be: a failed read leaves rubbish in the buffer, a failed write
/// leaves rubbish in the page, and a failed sync forgets the unsynced writes.
#[derive(Default)]
pub struct Disk {
    pub durable: MemoryStore,
    unsynced: Mutex<BTreeMap<u64, Vec<u8>>>,
    /// Whether it takes runs of pages, and holds written ones back until they are submitted.
    batches: bool,
    held_back: Mutex<BTreeMap<u64, Vec<u8>>>,
    /// The length of each run that it was asked for.
    pub runs: Mutex<Vec<usize>>,
    calls: Mutex<Vec<Call>>,
    script: Mutex<Option<Script>>,
}

pub const RUBBISH: u64 = 0xDEAD_DEAD_DEAD_DEAD;

impl Disk {
    /// Makes a disk with `pages` pages, each stamped with its number.
    pub fn with_pages(pages: u64) -> Self {
        let disk = Self::default();
        for page in 0..pages {
            let mut bytes = [0; PAGE];
            stamp(&mut bytes, page);
            disk.durable.write(page, &bytes).unwrap();
        }
        disk
    }

    pub fn with_batches(self, batches: bool) -> Self {
        Self { batches, ..self }
    }

    /// Calls `each` for the pages of a run, until one fails.
    fn run(&self, len: usize, mut each: impl FnMut(usize) -> io::Result<()>) -> io::Result<usize> {
        self.runs.lock().unwrap().push(len);
        each(0)?;
        let rest = (1..len).take_while(|&at| self.batches && each(at).is_ok());
        Ok(1 + rest.count())
    }

    pub fn script(&self, script: impl Fn(Call) -> io::Result<()> + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Some(Arc::new(script));
    }

    pub fn fail(&self, kind: io::ErrorKind, when: impl Fn(Call) -> bool + Send + Sync + 'static) {
        self.script(move |call| if when(call) { Err(kind.into()) } else { Ok(()) });
    }

    pub fn heal(&self) {
        self.script(|_| Ok(()));
    }

    /// Holds up every call equal to `held` until the gate is opened.
    pub fn hold(&self, held: Call) -> Arc<Gate> {
        let gate = Arc::new(Gate::default());
        let inside = gate.clone();
        self.script(move |call| {
            if call == held {
                inside.pass();
            }
            Ok(())
        });
        gate
    }

    pub fn lose_power(&self) {
        self.held_back.lock().unwrap().clear();
        self.unsynced.lock().unwrap().clear();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub fn count(&self, call: Call) -> usize {
        self.calls().into_iter().filter(|&c| c == call).count()
    }

    fn begin(&self, call: Call) -> io::Result<()> {
        self.calls.lock().unwrap().push(call);
        let script = self.script.lock().unwrap().clone();
        script.map_or(Ok(()), |script| script(call))
    }
}

impl PageStore for Disk {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        stamp(buf, RUBBISH);
        self.begin(Call::Read(page))?;
        let held_back = self.held_back.lock().unwrap();
        let unsynced = self.unsynced.lock().unwrap();
        match held_back.get(&page).or(unsynced.get(&page)) {
            Some(bytes) => buf.copy_from_slice(bytes),
            None => self.durable.read(page, buf)?,
        }
        Ok(())
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        let result = self.begin(Call::Write(page));
        let mut bytes = buf.to_vec();
        if result.is_err() {
            stamp(&mut bytes, RUBBISH);
        }
        self.unsynced.lock().unwrap().insert(page, bytes);
        result
    }

    fn read_pages(&self, first: u64, bufs: &mut [&mut [u8]]) -> io::Result<usize> {
        bufs.iter_mut().for_each(|buf| stamp(buf, RUBBISH));
        self.run(bufs.len(), |at| self.read(first + at as u64, bufs[at]))
    }

    fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
        self.run(bufs.len(), |at| {
            let page = first + at as u64;
            if !self.batches {
                return self.write(page, bufs[at]);
            }
            self.begin(Call::Write(page))?;
            self.held_back.lock().unwrap().insert(page, bufs[at].into());
            Ok(())
        })
    }

    fn submit(&self) -> io::Result<()> {
        if self.batches {
            self.begin(Call::Submit)?;
            let mut held_back = self.held_back.lock().unwrap();
            self.unsynced.lock().unwrap().append(&mut held_back);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.begin(Call::Sync).inspect_err(|_| self.lose_power())?;
        let mut held_back = self.held_back.lock().unwrap();
        let mut unsynced = self.unsynced.lock().unwrap();
        unsynced.append(&mut held_back);
        let mut writes = std::mem::take(&mut *unsynced).into_iter();
        writes.try_for_each(|(page, bytes)| self.durable.write(page, &bytes))
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        self.begin(Call::Truncate(cutoff))?;
        for pages in [&self.held_back, &self.unsynced] {
            pages.lock().unwrap().retain(|&page, _| page >= cutoff);
        }
        self.durable.truncate(cutoff)
    }

    fn pages(&self, page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
        let held_back = self.held_back.lock().unwrap();
        let unsynced = self.unsynced.lock().unwrap();
        let mut pages = self.durable.pages(page_size)?;
        pages.extend(
            held_back
                .keys()
                .chain(unsynced.keys())
                .map(|&page| page..=page),
        );
        Ok(pages)
    }
}

/// Stops threads until it is opened.
#[derive(Default)]
pub struct Gate {
    /// Whether a thread has arrived, and whether the gate is open.
    state: Mutex<(bool, bool)>,
    changed: Condvar,
}

impl Gate {
    pub fn pass(&self) {
        self.state.lock().unwrap().0 = true;
        self.changed.notify_all();
        self.wait_until(|&(_, open)| open);
    }

    pub fn wait_for_arrival(&self) {
        self.wait_until(|&(arrived, _)| arrived);
    }

    pub fn open(&self) {
        self.state.lock().unwrap().1 = true;
        self.changed.notify_all();
    }

    fn wait_until(&self, done: impl Fn(&(bool, bool)) -> bool) {
        let state = self.state.lock().unwrap();
        let waited = self
            .changed
            .wait_timeout_while(state, FOREVER, |s| !done(s));
        assert!(!waited.unwrap().1.timed_out(), "stuck at a gate");
    }
}
