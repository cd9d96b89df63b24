//! CREATE, DROP and vacuum, without crashes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use super::db::Db;
use super::error::Error;
use super::session::Session;

fn open() -> (Db, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    (Db::open(directory.path(), 64).unwrap(), directory)
}

fn commit(db: &Db, work: impl FnOnce(&mut Session) -> Result<(), Error>) {
    let mut session = Session::begin(db).unwrap();
    work(&mut session).unwrap();
    session.commit().unwrap();
}

fn exists(db: &Db, table: &str) -> bool {
    match Session::begin(db).unwrap().get(table, 0) {
        Err(Error::NoSuchTable(_)) => false,
        row => row.map(|_| true).unwrap(),
    }
}

#[test]
fn create_and_drop_are_private_until_they_commit() {
    let (db, _directory) = open();
    for commits in [false, true] {
        let [mut session, mut rival] = [(); 2].map(|()| Session::begin(&db).unwrap());
        session.create_table("t").unwrap();
        session.set("t", 1, Some(1)).unwrap();
        assert!(!exists(&db, "t"));
        assert!(matches!(rival.create_table("t"), Err(Error::Conflict)));
        commits.then(|| session.commit().unwrap());
        assert_eq!(exists(&db, "t"), commits);
    }
    for commits in [false, true] {
        let mut session = Session::begin(&db).unwrap();
        assert!(matches!(
            session.create_table("t"),
            Err(Error::TableExists(_))
        ));
        assert!(matches!(
            session.create_table("too long!"),
            Err(Error::BadName(_))
        ));
        session.drop_table("t").unwrap();
        assert!(matches!(session.get("t", 1), Err(Error::NoSuchTable(_))) && exists(&db, "t"));
        commits.then(|| session.commit().unwrap());
        assert_eq!(exists(&db, "t"), !commits);
    }
}

#[test]
fn whoever_sees_a_commit_finds_its_table() {
    let (db, _directory) = open();
    commit(&db, |it| it.create_table("latest"));
    let is_done = Arc::new(AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                let latest = Session::begin(&db).unwrap().get("latest", 0).unwrap();
                assert!(latest.is_none_or(|it| exists(&db, &format!("t{it}"))));
                // The cache now remembers that the next one is absent.
                exists(&db, &format!("t{}", latest.map_or(0, |it| it + 1)));
            }
        });
        let flag = is_done.clone();
        let _done = nearside_testkit::on_drop(move || flag.store(true, SeqCst));
        for number in 0..60 {
            commit(&db, |session| {
                session.create_table(&format!("t{number}"))?;
                session.set("latest", 0, Some(number))
            });
        }
    });
}

#[test]
fn vacuum_keeps_what_a_snapshot_needs_and_then_nothing() {
    let (db, directory) = open();
    for table in ["kept", "dropped"] {
        commit(&db, |it| {
            it.create_table(table)
                .and_then(|()| it.set(table, 1, Some(1)))
        });
    }
    let old = Session::begin(&db).unwrap();
    commit(&db, |it| {
        it.set("kept", 1, Some(2))
            .and_then(|()| it.drop_table("dropped"))
    });
    let relations = || db.heap.pool.store().relations().unwrap();

    (0..2).for_each(|_| assert_eq!(db.vacuum().unwrap(), 0));
    assert_eq!(
        (old.get("kept", 1).unwrap(), relations()),
        (Some(1), vec![0, 1, 2])
    );
    drop(old);
    assert_eq!((db.vacuum().unwrap(), relations()), (3, vec![0, 1]));
    assert_eq!(db.txns.oldest(), db.txns.next_id());
    assert_eq!(directory.path().join("wal").read_dir().unwrap().count(), 1);
    assert!(Db::open(directory.path(), 64).is_err());
    drop(db);

    let db = Db::open(directory.path(), 64).unwrap();
    assert_eq!(
        Session::begin(&db).unwrap().get("kept", 1).unwrap(),
        Some(2)
    );
}
