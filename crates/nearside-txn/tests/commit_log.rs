//! `CommitLog` on its own.

#![cfg(unix)]

mod common;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use common::{PAGE, SEGMENT, crash_image, segment_names};
use nearside_txn::Status::{Aborted, Committed, InProgress, SubCommitted};
use nearside_txn::{CommitLog, Error};

fn with_pages(log: CommitLog, pages: u64) -> CommitLog {
    (0..pages).for_each(|page| log.extend(page * PAGE + 3).unwrap());
    log
}

#[test]
fn statuses_only_move_forward() {
    let log = with_pages(CommitLog::in_memory(), 1);
    let all = [InProgress, SubCommitted, Committed, Aborted];
    for (id, (from, to)) in (3..).zip(all.iter().flat_map(|&a| all.map(|b| (a, b)))) {
        log.set_status(id, from).unwrap();
        let allowed = from == to || from == InProgress || (from == SubCommitted && to.is_final());
        if allowed {
            log.set_status(id, to).unwrap();
        } else {
            let text = format!("is {from} and cannot become {to}");
            assert_fails!(log.set_status(id, to), Error::Refused { .. }, &text);
        }
        assert_eq!(log.status(id).unwrap(), if allowed { to } else { from });
    }
    log.set_status(2, Committed).unwrap();
    assert_fails!(
        log.set_status(2, Aborted),
        Error::Refused { id: 2, .. },
        "committed"
    );
    assert_fails!(
        log.commit(0, &[30], None),
        Error::Refused { id: 0, .. },
        "aborted"
    );
    assert_eq!(log.status(30).unwrap(), InProgress);
}

#[test]
fn an_id_needs_a_page() {
    let log = CommitLog::in_memory();
    assert_fails!(log.status(3), Error::NoPage { id: 3, .. }, "no page");
    assert_fails!(
        log.set_status(3, Committed),
        Error::NoPage { .. },
        "no page"
    );
    log.extend(3).unwrap();
    log.set_status(3, Committed).unwrap();
    log.extend(4).unwrap();
    assert_eq!(log.status(3).unwrap(), Committed);
    assert_fails!(
        log.extend(u64::MAX),
        Error::OutOfRange { .. },
        "out of range"
    );
    assert_fails!(
        CommitLog::builder().frames(0).in_memory(),
        Error::Settings(_),
        "frames"
    );
}

#[test]
fn ids_do_not_wrap() {
    let directory = tempfile::tempdir().unwrap();
    let ids = [
        (5, Aborted),
        ((1 << 32) + 5, Committed),
        ((1 << 63) - 1, Committed),
    ];
    let log = CommitLog::open(&directory).unwrap();
    ids.iter()
        .for_each(|&(id, status)| log.replay(id, status).unwrap());
    drop(log);

    let names = segment_names(directory.path());
    assert_eq!(
        names,
        ["000000000000000", "000000000001000", "00007FFFFFFFFFF"]
    );
    for log in [
        CommitLog::open(&directory),
        CommitLog::open_read_only(&directory),
    ] {
        let log = log.unwrap();
        ids.iter()
            .for_each(|&(id, status)| assert_eq!(log.status(id).unwrap(), status));
    }
}

#[test]
fn a_refused_tree_changes_nothing() {
    let log = with_pages(CommitLog::in_memory(), 2);
    for child in [11, PAGE + 1] {
        log.set_status(child, Aborted).unwrap();
        assert_fails!(
            log.commit(5, &[6, child], None),
            Error::Refused { .. },
            "aborted"
        );
        log.set_status(child + 1, Committed).unwrap();
        assert_fails!(
            log.abort(5, &[6, child + 1]),
            Error::Refused { .. },
            "committed"
        );
    }
    assert_fails!(
        log.commit(5, &[6, 9 * PAGE], None),
        Error::NoPage { .. },
        "no page"
    );
    assert_fails!(
        log.commit(5, &[6, 4], None),
        Error::NotAChild { child: 4, .. },
        "lower"
    );
    assert_eq!([5, 6].map(|id| log.status(id).unwrap()), [InProgress; 2]);

    for _ in 0..2 {
        log.commit(5, &[PAGE + 9, 6, 6], None).unwrap();
    }
    log.abort(7, &[PAGE + 10]).unwrap();
    assert_eq!(
        [5, 6, PAGE + 9].map(|id| log.status(id).unwrap()),
        [Committed; 3]
    );
    assert_eq!(
        [7, PAGE + 10].map(|id| log.status(id).unwrap()),
        [Aborted; 2]
    );
}

#[test]
fn replaying_is_idempotent_but_not_contradictory() {
    let log = CommitLog::in_memory();
    for status in [InProgress, SubCommitted, Committed].repeat(2) {
        log.replay(3 * PAGE, status).unwrap();
    }
    assert_eq!(log.status(3 * PAGE).unwrap(), Committed);
    assert_fails!(
        log.replay(3 * PAGE, Aborted),
        Error::Refused { .. },
        "committed"
    );
    log.truncate(3 * PAGE + 1).unwrap();
    log.replay(7, Committed).unwrap();
}

#[test]
fn readers_find_a_tree_whole_and_neighbours_lose_nothing() {
    let log = &with_pages(CommitLog::in_memory(), 3);
    thread::scope(|scope| {
        for first in [3, 4] {
            let roots = (first..4000).step_by(2);
            let tree = |root| [root, PAGE + root, 2 * PAGE + root];
            let theirs = roots.clone();
            scope
                .spawn(move || theirs.for_each(|it| log.commit(it, &tree(it)[1..], None).unwrap()));
            scope.spawn(move || {
                for root in roots {
                    while log.status(tree(root)[root as usize % 3]).unwrap() != Committed {
                        thread::yield_now();
                    }
                    assert_eq!(tree(root).map(|id| log.status(id).unwrap()), [Committed; 3]);
                }
            });
        }
    });
}

#[test]
fn a_tree_survives_a_crash_whole_or_not_at_all() {
    let directory = tempfile::tempdir().unwrap();
    let builder = CommitLog::builder().frames(4).may_lose_commits(true);
    let log = with_pages(builder.open(&directory).unwrap(), 12);
    log.checkpoint().unwrap();
    let tree = |root: u64| {
        (0..6)
            .map(|step| (root % 6 + step) * PAGE + root)
            .collect::<Vec<_>>()
    };
    let mut repaired = 0;
    for root in 3..9 {
        log.commit(tree(root)[0], &tree(root)[1..], None).unwrap();
        let image = crash_image(directory.path());
        let committed = |log: &CommitLog, root| {
            let members = tree(root).into_iter();
            members
                .filter(|&id| log.status(id).unwrap() == Committed)
                .count()
        };
        let on_disk = committed(&CommitLog::open_read_only(&image).unwrap(), root);
        repaired += usize::from(on_disk % 6 != 0);
        let reopened = CommitLog::open(&image).unwrap();
        (3..=root).for_each(|root| assert_eq!(committed(&reopened, root) % 6, 0));
    }
    assert!(repaired > 0, "no image had part of a tree");
}

#[test]
fn trees_that_share_a_child_are_both_whole_after_a_crash() {
    let directory = tempfile::tempdir().unwrap();
    // No page of the first tree can be written.
    let builder = CommitLog::builder().write_ahead(|_| Err(io::Error::other("refused")));
    let log = builder.open(&directory).unwrap();
    let first = [PAGE + 3, SEGMENT + 3];
    let second = [3, first[1], 3 * SEGMENT, 2 * SEGMENT];
    for (tree, lsn) in [(&first[..], Some(1)), (&second, None)] {
        tree.iter().for_each(|&id| log.extend(id).unwrap());
        log.commit(tree[0], &tree[1..], lsn).unwrap();
    }
    log.checkpoint().unwrap_err();
    let image = crash_image(directory.path());
    let committed = |log: &CommitLog, tree: &[u64]| {
        let statuses = tree.iter().map(|&id| log.status(id));
        statuses.filter(|it| matches!(it, Ok(Committed))).count()
    };
    let on_disk = CommitLog::open_read_only(&image).unwrap();
    assert_eq!(committed(&on_disk, &first), 0);
    assert!(committed(&on_disk, &second) > 0);
    let reopened = CommitLog::open(&image).unwrap();
    assert_eq!(committed(&reopened, &first), first.len());
    assert_eq!(committed(&reopened, &second), second.len());
}

#[test]
fn the_write_ahead_log_is_flushed_first() {
    let directory = tempfile::tempdir().unwrap();
    let (flushes, broken) = (
        Arc::new(Mutex::new(Vec::new())),
        Arc::new(AtomicBool::new(true)),
    );
    let (seen, fails) = (flushes.clone(), broken.clone());
    let builder = CommitLog::builder().write_ahead(move |lsn| match fails.load(SeqCst) {
        true if lsn == 70 => panic!("a hook that panics"),
        true => Err(io::Error::other("the log's disk is full")),
        false => {
            seen.lock().unwrap().push(lsn);
            Ok(())
        }
    });
    let log = with_pages(builder.open(&directory).unwrap(), 4);
    log.checkpoint().unwrap();
    log.commit(3, &[], Some(90)).unwrap();
    log.commit(4, &[], Some(80)).unwrap();
    log.commit(PAGE, &[2 * PAGE], Some(70)).unwrap();
    log.set_status(3 * PAGE, Aborted).unwrap();

    let on_disk = |id| {
        CommitLog::open_read_only(&directory)
            .unwrap()
            .status(id)
            .unwrap()
    };
    assert_fails!(log.checkpoint(), Error::Pool(_), "disk is full");
    assert_eq!([3, PAGE, 2 * PAGE].map(on_disk), [InProgress; 3]);

    broken.store(false, SeqCst);
    log.checkpoint().unwrap();
    assert_eq!(*flushes.lock().unwrap(), [90, 70, 70]);
    assert_eq!([3, PAGE, 2 * PAGE].map(on_disk), [Committed; 3]);
}

#[test]
fn truncation_is_exact_and_durable() {
    let directory = tempfile::tempdir().unwrap();
    let log = with_pages(CommitLog::open(&directory).unwrap(), 66);
    assert_fails!(log.truncate(66 * PAGE + 1), Error::NoPage { .. }, "no page");
    assert_eq!(log.oldest(), 3);

    for (before, segments) in [
        (SEGMENT - 1, 3),
        (SEGMENT, 2),
        (SEGMENT + 1, 2),
        (2 * SEGMENT, 1),
    ] {
        log.set_status(before, Committed).unwrap();
        log.truncate(before).unwrap();
        log.truncate(5).unwrap();
        assert_eq!(segment_names(directory.path()).len(), segments);
        let image = crash_image(directory.path());
        for log in [&log, &CommitLog::open(&image).unwrap()] {
            assert_eq!(log.status(before).unwrap(), Committed);
            assert_eq!(log.status(1).unwrap(), Committed);
            assert_fails!(log.status(before - 1), Error::Truncated { .. }, "truncated");
            assert_fails!(
                log.set_status(before - 1, Aborted),
                Error::Truncated { .. },
                "truncated"
            );
            assert_fails!(log.extend(3), Error::Truncated { .. }, "truncated");
        }
    }
}

#[test]
fn truncating_under_traffic_loses_no_live_page() {
    const PAGES: u64 = 300;
    let log = CommitLog::builder().frames(8).in_memory().unwrap();
    log.replay(PAGE, Committed).unwrap();
    let newest = AtomicU64::new(1);
    let until_done = |step: &(dyn Fn(u64) + Sync)| {
        while let page @ ..PAGES = newest.load(SeqCst) {
            step(page);
            thread::yield_now();
        }
    };
    let truncate = |page: u64| match log.truncate(page.saturating_sub(3).max(1) * PAGE) {
        Ok(()) | Err(Error::Truncated { .. }) => {}
        Err(error) => panic!("{error}"),
    };
    let read = |page: u64| {
        for id in (page.saturating_sub(9).max(1)..=page).map(|page| page * PAGE) {
            match log.status(id) {
                Err(Error::Truncated { .. }) => assert!(id < log.oldest()),
                status => assert_eq!(status.unwrap(), Committed),
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| until_done(&truncate));
        scope.spawn(|| until_done(&truncate));
        scope.spawn(|| until_done(&read));
        for page in 2..=PAGES {
            let replayed = log.replay(page * PAGE, Committed);
            newest.store(if replayed.is_ok() { page } else { PAGES }, SeqCst);
            replayed.unwrap();
        }
    });
    assert_eq!(log.status((PAGES - 3) * PAGE).unwrap(), Committed);
}
