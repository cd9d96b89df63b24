//! Commits that wait for the disk: from threads, from tasks, and in a forked child.

#![cfg(unix)]

mod common;

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread;

use common::{commit_one, crash_image, file_names};
use nearside_slru::MemoryStore;
use nearside_testkit::in_own_process;
use nearside_txn::Status::{Aborted, Committed, InProgress};
use nearside_txn::{CommitLog, Error, Placement, Transactions};
use tempfile::TempDir;

fn assert_kept(directory: &TempDir, ids: &[u64]) {
    let image = crash_image(directory.path());
    let reader = CommitLog::open_read_only(&image).unwrap();
    assert!(
        ids.iter()
            .all(|&id| reader.status(id).unwrap() == Committed)
    );
    let txns = Transactions::open(&image).unwrap();
    assert!(ids.iter().all(|&id| txns.status(id).unwrap() == Committed));
}

fn poll<F: Future>(future: &mut Pin<Box<F>>) -> Poll<F::Output> {
    future
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn the_commits_of_many_threads_survive_a_kill() {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::open(&directory).unwrap();
    let ids = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for number in 0..16 {
            let (txns, ids) = (&txns, &ids);
            scope.spawn(move || {
                for _ in 0..25 {
                    let id = commit_one(txns);
                    assert!(txns.snapshot().sees(id).unwrap());
                    ids.lock().unwrap().push(id);
                    if number == 0 {
                        txns.checkpoint().unwrap();
                    }
                }
            });
        }
    });
    assert_kept(&directory, &ids.lock().unwrap());
}

#[test]
fn a_commit_to_a_bare_log_survives_a_kill() {
    let directory = tempfile::tempdir().unwrap();
    let log = CommitLog::open(&directory).unwrap();
    log.extend(7).unwrap();
    log.commit(7, &[70], None).unwrap();
    let image = crash_image(directory.path());
    let log = CommitLog::open(&image).unwrap();
    assert_eq!([7, 70].map(|id| log.status(id).unwrap()), [Committed; 2]);
}

#[test]
fn tasks_commit_with_and_without_a_blocking_pool() {
    for has_pool in [false, true] {
        let (directory, jobs) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
        let (mut builder, count) = (Transactions::builder(), jobs.clone());
        if has_pool {
            builder = builder.spawn_blocking(move |job| {
                count.fetch_add(1, SeqCst);
                tokio::task::spawn_blocking(job);
            });
        }
        let txns = builder.open(&directory).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let tasks = Vec::from_iter((0..100).map(|number| {
            let txn = txns.begin().unwrap();
            runtime.spawn(async move {
                let id = txn.id();
                match number % 2 {
                    0 => txn.commit_async().await?,
                    _ => txn.prepare_async().await?.commit_async().await?,
                }
                Ok::<_, Error>(id)
            })
        }));
        let ids = Vec::from_iter(
            tasks
                .into_iter()
                .map(|it| runtime.block_on(it).unwrap().unwrap()),
        );
        assert_kept(&directory, &ids);
        assert_eq!(jobs.load(SeqCst) > 0, has_pool);
        // No job that has answered still keeps the directory locked.
        drop(txns);
        Transactions::open(&directory).unwrap();
    }
}

#[test]
fn one_job_serves_all_who_wait_even_if_it_is_discarded() {
    let (directory, jobs) = (
        tempfile::tempdir().unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let queue = jobs.clone();
    let builder =
        Transactions::builder().spawn_blocking(move |job| queue.lock().unwrap().push(job));
    let txns = builder.open(&directory).unwrap();
    let mut commits = [(); 3].map(|()| Box::pin(txns.begin().unwrap().commit_async()));
    assert!(commits.iter_mut().all(|it| poll(it).is_pending()));
    assert!(!txns.snapshot().sees(3).unwrap());
    let [job] = std::mem::take(&mut *jobs.lock().unwrap())
        .try_into()
        .ok()
        .unwrap();
    drop(job);
    assert!(
        commits
            .iter_mut()
            .all(|it| matches!(poll(it), Poll::Ready(Ok(()))))
    );
    assert_kept(&directory, &[3, 4, 5]);
}

#[test]
fn a_future_that_is_dropped_or_left_unpolled_holds_up_nobody() {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::open(&directory).unwrap();
    let [withdrawn, unpolled, unprepared, prepared] = [(); 4].map(|()| txns.begin().unwrap());
    let mut undecided = Box::pin(prepared.prepare().unwrap().commit_async());
    let mut unprepared = Box::pin(unprepared.prepare_async());
    let [mut withdrawn, mut unpolled] = [withdrawn, unpolled].map(|it| Box::pin(it.commit_async()));
    assert!(poll(&mut undecided).is_pending() && poll(&mut unprepared).is_pending());
    assert!(poll(&mut withdrawn).is_pending() && poll(&mut unpolled).is_pending());
    drop((undecided, unprepared, withdrawn));
    commit_one(&txns);
    drop(unpolled);

    let image = crash_image(directory.path());
    for txns in [&txns, &Transactions::open(&image).unwrap()] {
        let statuses = [3, 4, 5, 6].map(|id| txns.status(id).unwrap());
        assert_eq!(statuses, [Aborted, Committed, Aborted, InProgress]);
        assert_eq!(
            Vec::from_iter(txns.in_doubt().iter().map(|it| it.id())),
            [6]
        );
    }
}

#[test]
fn a_forked_child_writes_and_unlocks_nothing() {
    in_own_process(&[], || {
        let directory = tempfile::tempdir().unwrap();
        let txns = Transactions::open(&directory).unwrap();
        let [txn, running] = [(); 2].map(|()| txns.begin().unwrap());
        let contents = || {
            let read = |name| std::fs::read(directory.path().join(name)).unwrap();
            Vec::from_iter(file_names(directory.path()).into_iter().map(read))
        };
        commit_one(&txns);
        let before = contents();
        // SAFETY: no other thread of this process is at work.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let results = [txn.commit(), txns.checkpoint(), txns.truncate(3)];
            let is_refused = results.iter().all(|it| matches!(it, Err(Error::Forked)));
            drop((running, txns));
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(i32::from(!is_refused)) };
        }
        let mut status = -1;
        // SAFETY: the pointer is to a local.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert!(status == 0 && contents() == before);
        assert_fails!(Transactions::open(&directory), Error::Io { .. }, "locked");
        txn.commit().unwrap();
        assert_kept(&directory, &[3, 5]);
    });
}

#[test]
fn the_pages_can_be_in_a_store_of_the_users() {
    let [directory, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let store = Arc::new(MemoryStore::new());
    let with_store = || Transactions::builder().store(store.clone());
    let txns = with_store().open(&directory).unwrap();
    let id = commit_one(&txns);
    assert_fails!(with_store().open(&directory), Error::Io { .. }, "locked");
    drop(txns);
    assert!(
        file_names(directory.path())
            .iter()
            .all(|it| it.starts_with("nearside."))
    );
    assert_eq!(
        with_store().open(&directory).unwrap().status(id).unwrap(),
        Committed
    );
    let reader = CommitLog::builder()
        .store(store.clone())
        .open_read_only(&directory);
    assert_eq!(reader.unwrap().status(id).unwrap(), Committed);

    let empty = Transactions::builder().store(MemoryStore::new());
    assert_fails!(empty.open(&directory), Error::NoPage { .. }, "no page");
    assert_fails!(
        Transactions::open(&directory),
        Error::WrongDirectory { .. },
        "store"
    );
    assert_fails!(
        with_store().open(&other),
        Error::WrongDirectory { .. },
        "has pages"
    );
    assert_fails!(with_store().in_memory(), Error::StoreNotEmpty, "empty");
}

#[test]
fn the_builder_takes_a_placement() {
    let placed = |placement| Transactions::builder().placement(placement).in_memory();
    let homes = nearside_txn::Homes::resolve(Placement::Node(0)).unwrap();
    assert_eq!(placed(Placement::Node(0)).unwrap().homes(), homes);
    assert_fails!(placed(Placement::Node(5000)), Error::Settings(_), "5000");
}
