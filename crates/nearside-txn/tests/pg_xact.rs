//! Directories written by PostgreSQL, against the server's own answers.

#![cfg(unix)]

mod common;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use common::{crash_image, file_names};
use nearside_txn::{CommitLog, Error, Status, Transactions};

fn sample(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/data/pg_xact").join(name)
}

fn answers(file: impl Read) -> impl Iterator<Item = (u64, Status)> {
    BufReader::new(file).lines().map(|line| {
        let line = line.unwrap();
        let (id, status) = line.split_once(' ').unwrap();
        let status = match status {
            "committed" => Status::Committed,
            "aborted" => Status::Aborted,
            "in-progress" => Status::InProgress,
            other => panic!("unknown status {other}"),
        };
        (id.parse().unwrap(), status)
    })
}

/// Returns how many answers it checked.
fn check(folder: &Path, expected: impl Read) -> usize {
    let log = CommitLog::open_read_only(folder.join("pg_xact")).unwrap();
    let agree = |&(id, status): &(u64, Status)| assert_eq!(log.status(id).unwrap(), status, "{id}");
    answers(expected).inspect(agree).count()
}

/// `NEARSIDE_PG_XACT` may name a folder with `plain` and `wrapped`, each of which has `pg_xact`
/// and the server's answer for every id in `expected.txt.gz`.
#[test]
fn every_answer_is_the_servers() {
    for name in ["plain", "wrapped"] {
        let expected = File::open(sample(name).join("expected-sample.txt")).unwrap();
        assert!(check(&sample(name), expected) > 1000);

        if let Some(root) = std::env::var_os("NEARSIDE_PG_XACT") {
            let folder = Path::new(&root).join(name);
            let expected = File::open(folder.join("expected.txt.gz")).unwrap();
            let count = check(&folder, flate2::read::GzDecoder::new(expected));
            assert!(count > 1_000_000);
            println!("{name}: {count} ids agree");
        }
    }
}

#[test]
fn special_ids_bypass_the_log() {
    let empty = tempfile::tempdir().unwrap();
    for directory in [&sample("wrapped/pg_xact"), empty.path()] {
        let log = CommitLog::open_read_only(directory).unwrap();
        let statuses = [0, 1, 2].map(|id| log.status(id).unwrap());
        assert_eq!(
            statuses,
            [Status::Aborted, Status::Committed, Status::Committed]
        );
    }
}

#[test]
fn an_id_without_a_page_is_an_error() {
    let log = CommitLog::open_read_only(sample("wrapped/pg_xact")).unwrap();
    // Past the end of a short segment, and in a segment that is not there.
    assert_fails!(
        log.status(65_536),
        Error::NoPage { id: 65_536, .. },
        "no page"
    );
    assert_fails!(log.status(5 << 20), Error::NoPage { .. }, "0005");
    assert_fails!(log.status(1 << 32), Error::OutOfRange { .. }, "4294967295");
    assert_fails!(
        log.status(u64::MAX),
        Error::OutOfRange { .. },
        "out of range"
    );
}

#[test]
fn a_servers_directory_is_never_changed() {
    let copy = crash_image(&sample("plain/pg_xact"));
    let log = CommitLog::open_read_only(&copy).unwrap();
    for result in [
        log.set_status(1_130_737, Status::Committed),
        log.commit(800, &[90_000], None),
        log.abort(800, &[]),
        log.replay(800, Status::Committed),
        log.extend(1 << 25),
        log.truncate(1 << 20),
        log.checkpoint(),
    ] {
        assert_fails!(result, Error::ReadOnly, "read-only");
    }
    drop(log);
    assert_fails!(
        CommitLog::open(&copy),
        Error::WrongDirectory { .. },
        "PostgreSQL"
    );
    assert_fails!(
        Transactions::open(&copy),
        Error::WrongDirectory { .. },
        "PostgreSQL"
    );

    assert_eq!(file_names(copy.path()), ["0000", "0001"]);
    for name in ["0000", "0001"] {
        let original = fs::read(sample("plain/pg_xact").join(name)).unwrap();
        assert!(fs::read(copy.path().join(name)).unwrap() == original);
    }
    let missing = copy.path().join("missing");
    assert_fails!(
        CommitLog::open_read_only(&missing),
        Error::Io { .. },
        "missing"
    );
    assert!(!missing.exists());
}

#[test]
fn the_same_statuses_make_the_same_bytes() {
    let theirs = CommitLog::open_read_only(sample("plain/pg_xact")).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let ours = CommitLog::open(&directory).unwrap();
    for id in (1 << 20)..=1_130_736 {
        ours.replay(id, theirs.status(id).unwrap()).unwrap();
    }
    ours.checkpoint().unwrap();
    let written = fs::read(directory.path().join("000000000000001")).unwrap();
    assert!(written == fs::read(sample("plain/pg_xact/0001")).unwrap());
}

#[test]
fn another_block_size_is_refused() {
    let open = |segments: &[(&str, usize)], recorded: Option<u32>| {
        let cluster = tempfile::tempdir().unwrap();
        let [directory, global] = ["pg_xact", "global"].map(|it| cluster.path().join(it));
        fs::create_dir(&directory)
            .and(fs::create_dir(&global))
            .unwrap();
        for &(name, kib) in segments {
            fs::write(directory.join(name), vec![0x55; kib << 10]).unwrap();
        }
        if let Some(size) = recorded {
            let control = [
                &[7; 208][..],
                &1_234_567_f64.to_ne_bytes(),
                &size.to_ne_bytes(),
            ];
            fs::write(global.join("pg_control"), control.concat()).unwrap();
        }
        CommitLog::open_read_only(directory)
    };
    for (segments, recorded) in [
        (&[("0000", 1024), ("0001", 32)][..], None),
        (&[("0003", 272)], None),
        (&[("0000", 128), ("0001", 8)], None),
        (&[("0005", 12)], None),
        (&[("1000", 8)], None),
        (&[("0001", 32)], Some(32_768)),
    ] {
        assert_fails!(
            open(segments, recorded),
            Error::WrongDirectory { .. },
            "block size"
        );
    }
    open(&[("0000", 256), ("0001", 128)], None).unwrap();
    open(&[("0000", 128), ("0001", 8)], Some(8192)).unwrap();
}

#[test]
fn a_stray_long_name_does_not_hide_a_servers_segments() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("0000"), [0x55; 8192]).unwrap();
    fs::write(directory.path().join("000000000000000"), []).unwrap();
    assert_fails!(
        CommitLog::open(&directory),
        Error::WrongDirectory { .. },
        "PostgreSQL"
    );
    let log = CommitLog::open_read_only(&directory).unwrap();
    assert_eq!(log.status(7).unwrap(), Status::Committed);
}
