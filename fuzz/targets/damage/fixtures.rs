//! Intact log directories, made once for the process.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::sync::LazyLock;

use nearside::txn::{Builder, CommitLog, Status, Transactions};
use nearside_fuzz::Files;
use tempfile::TempDir;

const IDS_PER_PAGE: u64 = 32_768;

#[derive(Clone)]
pub struct Fixture {
    pub files: Files,
    /// The same directory at an earlier checkpoint.
    pub earlier: Files,
    /// Statuses that are on disk.
    pub statuses: BTreeMap<u64, Status>,
    pub is_bare: bool,
}

/// Each kind of log as a crash leaves it, with a tree in its journal, and as closing leaves it.
/// Then a directory with `pg_xact`'s names.
pub static FIXTURES: LazyLock<Vec<Fixture>> = LazyLock::new(|| {
    let [crashed, closed] = bare();
    let short = |(name, bytes): (&OsString, &Vec<u8>)| {
        Some((
            name.to_str()?.strip_prefix("00000000000")?.into(),
            bytes.clone(),
        ))
    };
    let pg_xact = Fixture {
        files: Files(closed.files.0.iter().filter_map(short).collect()),
        earlier: Files(closed.earlier.0.iter().filter_map(short).collect()),
        statuses: closed.statuses.clone(),
        is_bare: true,
    };
    transactions()
        .into_iter()
        .chain([crashed, closed, pg_xact])
        .collect()
});

/// Four frames, and a hook that refuses any page with a log position. A checkpoint that meets one
/// stops with the other pages written and the journal still full.
fn configure<T>(builder: Builder<T>) -> Builder<T> {
    builder
        .frames(4)
        .write_ahead(|_| Err(ErrorKind::Other.into()))
}

/// A crashed directory, and the same after `reopen` has opened and closed it.
fn both(crashed: Fixture, reopen: impl FnOnce(&TempDir)) -> [Fixture; 2] {
    let directory = crashed.files.restore();
    reopen(&directory);
    let closed = Fixture {
        files: Files::of(&directory),
        ..crashed.clone()
    };
    let journal = OsStr::new("nearside.journal");
    assert!(
        crashed.files.0[journal] != closed.files.0[journal],
        "no tree was in the journal"
    );
    [crashed, closed]
}

fn bare() -> [Fixture; 2] {
    let directory = Files::default().restore();
    let log = configure(CommitLog::builder()).open(&directory).unwrap();
    let (mut statuses, mut earlier) = (BTreeMap::new(), Files::default());
    for page in [0, 1, 2, 32, 33, 64] {
        earlier = Files::of(&directory);
        for (offset, status) in [(5, Status::Committed), (6, Status::Aborted)] {
            log.replay(page * IDS_PER_PAGE + offset, status).unwrap();
            statuses.insert(page * IDS_PER_PAGE + offset, status);
        }
        log.checkpoint().unwrap();
    }
    log.commit(9, &[IDS_PER_PAGE + 9, 32 * IDS_PER_PAGE + 9], None)
        .unwrap();
    log.commit(IDS_PER_PAGE + 10, &[], Some(1)).unwrap();
    log.checkpoint().unwrap_err();
    let crashed = Fixture {
        files: Files::of(&directory),
        earlier,
        statuses,
        is_bare: true,
    };
    both(crashed, |directory| {
        CommitLog::open(directory).unwrap().checkpoint().unwrap()
    })
}

fn transactions() -> [Fixture; 2] {
    let directory = Files::default().restore();
    let recover = || {
        configure(Transactions::builder())
            .recover(&directory)
            .unwrap()
    };
    let (mut statuses, mut earlier) = (BTreeMap::new(), Files::default());
    // Replaying leaps to the second segment.
    for page in [0, 26] {
        earlier = Files::of(&directory);
        let (recovery, replayed) = (recover(), page * IDS_PER_PAGE + 5);
        recovery.replay(replayed, Status::Committed).unwrap();
        let txns = recovery.finish().unwrap();
        let [kept, undone] = [(); 2].map(|()| txns.begin().unwrap());
        statuses.extend([replayed, kept.id()].map(|id| (id, Status::Committed)));
        statuses.insert(undone.id(), Status::Aborted);
        kept.commit().unwrap();
    }
    let txns = recover().finish().unwrap();
    let mut txn = txns.begin().unwrap();
    (0..40).for_each(|_| _ = txn.savepoint().unwrap());
    txn.commit().unwrap();
    (0..IDS_PER_PAGE).for_each(|_| txns.begin().unwrap().abort());
    txns.begin().unwrap().commit_with_lsn(1).unwrap();
    txns.checkpoint().unwrap_err();
    let crashed = Fixture {
        files: Files::of(&directory),
        earlier,
        statuses,
        is_bare: false,
    };
    both(crashed, |directory| {
        drop(Transactions::open(directory).unwrap())
    })
}
