//! A disk that is full, or whose writes and syncs fail.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::disk::Disk;
use crate::Status::{Aborted, Committed, InProgress};
use crate::status::IDS_PER_PAGE as PAGE;
use crate::{CommitLog, Error, Transactions};

fn commit_one(txns: &Transactions) -> u64 {
    let txn = txns.begin().unwrap();
    let id = txn.id();
    txn.commit().map(|()| id).unwrap()
}

/// Makes the next `count` syncs of `file` fail.
fn fail_syncs(disk: &Disk, file: &'static str, mut count: usize) {
    disk.state().watcher = Some(Box::new(move |_, name, is_sync| {
        let fails = is_sync && name == file && count > 0;
        count -= usize::from(fails);
        if fails {
            Err(io::Error::other("injected"))
        } else {
            Ok(())
        }
    }));
}

#[test]
fn a_commit_whose_record_can_be_erased_aborts_for_good() {
    let disk = Disk::for_transactions();
    let txns = disk.open();
    let [txn, other] = [(); 2].map(|()| txns.begin().unwrap());
    let (ids, prepared) = ([txn.id(), other.id()], other.prepare().unwrap());
    fail_syncs(&disk, "journal", 1);
    assert!(matches!(txn.commit(), Err(Error::Io { .. })));
    fail_syncs(&disk, "journal", 1);
    assert!(matches!(prepared.commit(), Err(Error::Io { .. })));
    assert_eq!(txns.in_doubt().len(), 1);
    let later = commit_one(&txns);
    for txns in [txns, disk.after_power_cut(0).open()] {
        let statuses = [ids[0], ids[1], later].map(|id| txns.status(id).unwrap());
        assert_eq!(statuses, [Aborted, InProgress, Committed]);
    }
}

#[test]
fn a_commit_whose_record_may_be_durable_is_left_to_the_next_start() {
    let disk = Disk::for_transactions();
    let txns = disk.open();
    let (before, txn) = (commit_one(&txns), txns.begin().unwrap());
    let id = txn.id();
    let mut context = Context::from_waker(Waker::noop());
    let mut wait = pin!(txns.wait_async(id));
    assert!(wait.as_mut().poll(&mut context).is_pending());

    fail_syncs(&disk, "journal", 2);
    assert!(matches!(txn.commit(), Err(Error::Undecided { .. })));
    let waited = wait.poll(&mut context);
    assert!(matches!(waited, Poll::Ready(Err(Error::Undecided { .. }))));
    assert_eq!((txns.status(id).unwrap(), txns.horizon()), (InProgress, id));
    assert!(txns.in_doubt().is_empty());
    assert!(matches!(
        txns.begin().unwrap().commit(),
        Err(Error::Io { .. })
    ));
    assert!(txns.checkpoint().is_err());

    let outcomes = Vec::from_iter((0..24).map(|seed| {
        let txns = disk.after_power_cut(seed).open();
        let statuses = [before, id + 1].map(|id| txns.status(id).unwrap());
        assert_eq!(statuses, [Committed, Aborted]);
        txns.status(id).unwrap()
    }));
    assert!(outcomes.contains(&Committed) && outcomes.contains(&Aborted));
}

#[test]
fn a_failed_sync_of_the_pages_erases_no_record() {
    let disk = Disk::for_transactions();
    let txns = disk.open();
    let id = commit_one(&txns);
    fail_syncs(&disk, "pages", 1);
    assert!(txns.checkpoint().is_err() && txns.checkpoint().is_err());
    for seed in 0..4 {
        assert_eq!(
            disk.after_power_cut(seed).open().status(id).unwrap(),
            Committed
        );
    }
}

#[test]
fn the_journal_stays_small_without_a_call_of_checkpoint() {
    let disk = Disk::for_transactions();
    let txns = disk.open();
    let ids = Vec::from_iter((0..3000).map(|_| commit_one(&txns)));
    assert_eq!(disk.journal_len(), 1 << 20);
    assert!(disk.state().syncs < 3050);
    let txns = disk.after_power_cut(0).open();
    assert!(ids.iter().all(|&id| txns.status(id).unwrap() == Committed));
}

#[test]
fn on_a_full_disk_only_new_pages_are_refused() {
    for may_lose in [false, true] {
        let disk = Disk::for_transactions();
        let builder = Transactions::builder().may_lose_commits(may_lose);
        let txns = disk.recover(builder).unwrap().finish().unwrap();
        let first = commit_one(&txns);
        disk.state().is_full = true;
        let last = (0..300).fold(first, |_, _| commit_one(&txns));
        let in_doubt = txns.begin().unwrap().prepare().unwrap().id();
        let refusal = std::iter::repeat_with(|| txns.begin()).find_map(Result::err);
        assert_eq!(
            io::Error::from(refusal.unwrap()).kind(),
            io::ErrorKind::StorageFull
        );
        txns.truncate(first + 1).unwrap();

        let disk = disk.after_power_cut(0);
        disk.state().is_full = true;
        let txns = disk.open();
        txns.in_doubt().pop().unwrap().commit().unwrap();
        txns.truncate(last).unwrap();
        assert_eq!(
            [last, in_doubt].map(|id| txns.status(id).unwrap()),
            [Committed; 2]
        );
        assert!(txns.begin().is_err());
        disk.state().is_full = false;
        assert_eq!(commit_one(&txns), PAGE);
    }
}

#[test]
fn a_bare_log_is_truncated_and_opened_on_a_full_disk() {
    let disk = Disk::for_bare_log();
    let builder = || CommitLog::builder().may_lose_commits(true);
    let log = disk.open_bare(builder());
    log.extend(PAGE).unwrap();
    disk.state().is_full = true;
    assert!(log.extend(2 * PAGE).is_err());
    let refused = (3..PAGE).find(|&id| log.commit(id, &[PAGE + id], None).is_err());
    let last = refused.unwrap() - 1;
    log.truncate(last).unwrap();

    let disk = disk.after_power_cut(0);
    disk.state().is_full = true;
    let log = disk.open_bare(builder());
    let statuses = [last, PAGE + last, last + 1].map(|id| log.status(id).unwrap());
    assert_eq!(statuses, [Committed, Committed, InProgress]);
    assert!(matches!(log.status(2 * PAGE), Err(Error::NoPage { .. })));
    disk.state().is_full = false;
    log.replay(2 * PAGE, Committed).unwrap();
}
