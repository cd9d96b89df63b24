//! What a file store leaves on a disk that loses power before any one of its syncs.
//!
//! This program has its own `fsync` and `fdatasync`, which std calls in place of the C library's.
//! They note what has become durable. Of everything else a cut keeps any version of each sector,
//! of each file's length, and of each name.

#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use nearside_slru::{Pool, SegmentStore};
use tempfile::{TempDir, tempdir};

const SECTOR: usize = 512;
const PAGE: usize = 2 * SECTOR;
const PAGES: u64 = 24;
const PAGES_PER_SEGMENT: u64 = 4;

/// The versions of a name since the directory's last sync, and of its file since that one's.
#[derive(Clone)]
struct History {
    may_be_absent: bool,
    may_be_present: bool,
    versions: Vec<Vec<u8>>,
}

/// What the pool has been told.
#[derive(Clone, Default)]
struct Promises {
    /// Each page's value at the last checkpoint, if it had one, and its values since. A page that
    /// had none may be missing or zeros.
    values: BTreeMap<u64, Vec<u64>>,
    /// Pages below this may be gone.
    cutoff: u64,
}

#[derive(Default)]
struct Machine {
    dir: PathBuf,
    files: BTreeMap<String, History>,
    promises: Promises,
    /// How things stood before each sync.
    cuts: Vec<(BTreeMap<String, History>, Promises)>,
    /// The name of each file that was synced, which is empty for the directory.
    syncs: Vec<String>,
    /// A name whose next sync fails.
    failing: Option<String>,
}

thread_local! {
    static MACHINE: RefCell<Option<Machine>> = const { RefCell::new(None) };
}

fn with_machine<T>(work: impl FnOnce(&mut Machine) -> T) -> T {
    MACHINE.with_borrow_mut(|machine| work(machine.as_mut().unwrap()))
}

impl Machine {
    /// Starts watching `dir`, whose files are durable.
    fn watch(dir: &Path) {
        let mut machine = Self {
            dir: dir.canonicalize().unwrap(),
            ..Self::default()
        };
        machine.look();
        for history in machine.files.values_mut() {
            history.may_be_absent = false;
            history.versions.remove(0);
        }
        MACHINE.set(Some(machine));
    }

    fn look(&mut self) -> BTreeSet<String> {
        let entries = fs::read_dir(&self.dir).unwrap().map(Result::unwrap);
        let names: BTreeSet<_> = entries
            .map(|it| it.file_name().into_string().unwrap())
            .collect();
        for name in &names {
            let bytes = fs::read(self.dir.join(name)).unwrap();
            // A file that was renamed into place is as durable as its draft was.
            let draft = self.files.get(&format!("{name}.new")).cloned();
            let draft = draft.filter(|_| !names.contains(&format!("{name}.new")));
            let history = self.files.entry(name.clone()).or_insert(History {
                may_be_absent: true,
                may_be_present: true,
                versions: draft.map_or(vec![Vec::new()], |it| it.versions),
            });
            history.may_be_present = true;
            history.versions.push(bytes);
        }
        for (name, history) in &mut self.files {
            history.may_be_absent |= !names.contains(name);
        }
        names
    }

    fn sync(&mut self, path: &Path) -> bool {
        let names = self.look();
        self.cuts.push((self.files.clone(), self.promises.clone()));
        let name = match self.dir.parent() == Some(path) {
            true => "..",
            false => path.strip_prefix(&self.dir).unwrap().to_str().unwrap(),
        };
        self.syncs.push(name.into());
        if self.failing.take_if(|it| it == name).is_some() {
            return false;
        }
        if let Some(history) = self.files.get_mut(name) {
            history.versions.drain(..history.versions.len() - 1);
        } else if name.is_empty() {
            self.files.retain(|name, _| names.contains(name));
            for (name, history) in &mut self.files {
                history.may_be_absent = false;
                // This one is only ever replaced by renaming.
                if name == "nearside.geometry" {
                    history.versions.drain(..history.versions.len() - 1);
                }
            }
        }
        true
    }
}

#[unsafe(no_mangle)]
extern "C" fn fsync(fd: libc::c_int) -> libc::c_int {
    let path = fs::read_link(format!("/proc/self/fd/{fd}")).unwrap();
    if MACHINE.with_borrow_mut(|machine| machine.as_mut().is_none_or(|it| it.sync(&path))) {
        return 0;
    }
    // SAFETY: this is the calling thread's own `errno`.
    unsafe { *libc::__errno_location() = libc::EIO };
    -1
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: libc::c_int) -> libc::c_int {
    fsync(fd)
}

/// One of the directories that a cut may leave.
fn wreck(files: &BTreeMap<String, History>, rng: &mut fastrand::Rng) -> TempDir {
    let dir = tempdir().unwrap();
    for (name, history) in files {
        if !history.may_be_present || (history.may_be_absent && rng.bool()) {
            continue;
        }
        let mut bytes = rng.choice(&history.versions).unwrap().clone();
        if rng.bool() {
            for (at, sector) in bytes.chunks_mut(SECTOR).enumerate() {
                let version = rng.choice(&history.versions).unwrap();
                let from = version
                    .iter()
                    .skip(at * SECTOR)
                    .chain(std::iter::repeat(&0));
                sector
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, from)| *to = *from);
            }
        }
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    dir
}

fn open(dir: &Path, read_only: bool) -> Pool<SegmentStore> {
    let options = SegmentStore::options().pages_per_segment(PAGES_PER_SEGMENT as u32);
    let store = options.max_open_files(3).read_only(read_only).open(dir);
    let builder = Pool::builder().frames(6).page_size(PAGE);
    builder.build(store.unwrap()).unwrap()
}

fn filled(value: u64) -> Vec<u8> {
    value.to_le_bytes().repeat(PAGE / 8)
}

/// Returns how many pages were torn.
fn check(dir: &Path, promises: &Promises) -> usize {
    let raw = |page: u64| {
        let name = format!("{:04X}", page / PAGES_PER_SEGMENT);
        let file = fs::read(dir.join(name)).unwrap_or_default();
        let offset = (page % PAGES_PER_SEGMENT) as usize * PAGE;
        file.into_iter().skip(offset).take(PAGE).collect::<Vec<_>>()
    };
    let mut torn = BTreeSet::new();
    for read_only in [true, false, false] {
        let pool = open(dir, read_only);
        for page in 0..PAGES {
            let (raw, values) = (raw(page), &promises.values[&page]);
            let is_whole = values.iter().any(|&value| raw == filled(value));
            match pool.read(page) {
                Ok(bytes) => assert!(is_whole && *bytes == raw, "page {page} is wrong"),
                Err(error) if raw.is_empty() => {
                    let may_be_missing = values[0] == 0 || page < promises.cutoff;
                    assert!(error.is_not_found() && may_be_missing, "{error}");
                }
                Err(error) => {
                    assert!(
                        error.is_damaged() && !is_whole && values.len() > 1,
                        "{error}"
                    );
                    torn.insert(page);
                }
            }
        }
        pool.close().unwrap();
    }
    torn.len()
}

#[test]
fn after_any_cut_whole_pages_read_and_torn_ones_do_not() {
    let dir = tempdir().unwrap();
    // The first two segments are as the first release wrote them, so the upgrade is cut too.
    for name in ["0000", "0001"] {
        fs::write(dir.path().join(name), filled(1).repeat(4)).unwrap();
    }
    Machine::watch(dir.path());
    let at_first = (0..PAGES).map(|page| (page, vec![u64::from(page < 8)]));
    with_machine(|machine| machine.promises.values = at_first.collect());

    let (pool, mut rng) = (open(dir.path(), false), fastrand::Rng::with_seed(1));
    let mut cutoff = 0;
    for value in 2..=120 {
        let page = rng.u64(cutoff..PAGES);
        with_machine(|it| it.promises.values.get_mut(&page).unwrap().push(value));
        pool.create(page).unwrap().copy_from_slice(&filled(value));
        if value % 7 == 0 {
            pool.write_back(3).unwrap();
        }
        if value % 30 == 0 {
            pool.checkpoint().unwrap();
            with_machine(|machine| {
                let values = machine.promises.values.values_mut();
                values.for_each(|values| drop(values.drain(..values.len() - 1)));
            });
        }
        if value % 60 == 0 {
            cutoff += 8;
            with_machine(|machine| machine.promises.cutoff = cutoff);
            pool.truncate(cutoff).unwrap();
        }
    }
    drop(pool);

    let mut machine = MACHINE.take().unwrap();
    machine.look();
    machine.cuts.push((machine.files, machine.promises));
    let mut torn = 0;
    for (files, promises) in &machine.cuts {
        for _ in 0..3 {
            torn += check(wreck(files, &mut rng).path(), promises);
        }
    }
    assert!(machine.cuts.len() > 60 && torn > 20, "{torn} torn pages");
}

#[test]
fn victims_share_a_sync_and_a_closed_file_costs_none_before_the_checkpoint() {
    let dir = tempdir().unwrap();
    let pool = open(dir.path(), false);
    Machine::watch(dir.path());
    let mut rng = fastrand::Rng::with_seed(1);
    (0..3000).for_each(|_| pool.create(rng.u64(..2000)).unwrap().fill(1));
    let syncs = MACHINE.take().unwrap().syncs;
    assert_eq!(syncs, ["nearside.intents"; 2]);
}

#[test]
fn a_failed_sync_of_a_file_that_was_closed_meanwhile_is_final() {
    let dir = tempdir().unwrap();
    let pool = open(dir.path(), false);
    Machine::watch(dir.path());
    for page in (0..40).step_by(4) {
        pool.create(page).unwrap();
        pool.write_back(1).unwrap();
    }
    with_machine(|machine| machine.failing = Some("0000".into()));
    for _ in 0..2 {
        let error = pool.checkpoint().unwrap_err();
        assert!(error.to_string().contains("0000: Input/output"), "{error}");
    }
    MACHINE.take();
}

/// The syncs that opening `dir` for writing makes.
fn syncs_of_opening(dir: &Path) -> Vec<String> {
    Machine::watch(dir);
    let _pool = open(dir, false);
    MACHINE.take().unwrap().syncs
}

#[test]
fn a_writer_syncs_the_names_that_a_killed_one_may_have_left() {
    let dir = tempdir().unwrap();
    assert_eq!(syncs_of_opening(dir.path())[0], "..");
    assert_eq!(syncs_of_opening(dir.path()), [""]);
}

#[test]
fn checksums_that_a_killed_removal_cleared_are_synced_before_it_ends() {
    let dir = tempdir().unwrap();
    let pool = open(dir.path(), false);
    (0..8).for_each(|page| pool.create(page).unwrap().fill(1));
    pool.checkpoint().unwrap();
    Machine::watch(dir.path());
    with_machine(|machine| machine.failing = Some("nearside.sums.0".into()));
    pool.truncate(4).unwrap_err();
    drop(pool);

    let mut syncs = syncs_of_opening(dir.path());
    syncs.retain(|name| name.starts_with("nearside."));
    assert_eq!(syncs, ["nearside.sums.0", "nearside.intents"]);
}
