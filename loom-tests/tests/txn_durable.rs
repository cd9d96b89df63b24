//! Shared syncs, prepared transactions and the redo point, over a disk that can lose its power.

#![cfg(loom)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};

use loom::future::block_on;
use loom::sync::atomic::{AtomicU64, Ordering};
use nearside_loom_tests::{Plain, both, model, settle_threads_first, three};
use nearside_slru::PageStore;
use nearside_txn::Status::{Aborted, Committed, InProgress};
use nearside_txn::model::{self, Files, Group, Medium, Work};
use nearside_txn::{Builder, Recovery, Transactions, Txn};

/// Doubles each request, and records it.
#[derive(Default)]
struct Doubler {
    /// Fails the model if two batches overlap.
    alone: Plain,
    performed: RefCell<Vec<u32>>,
}

impl Work<u32, u32> for &Doubler {
    fn perform(&self, requests: &[u32]) -> Vec<u32> {
        self.alone.write();
        self.performed.borrow_mut().extend(requests);
        requests.iter().map(|request| request * 2).collect()
    }
}

const NO_HELP: Option<fn()> = None;

#[test]
fn each_request_is_performed_once_and_answered() {
    model(2, || {
        let (group, work) = (Group::new(), &Doubler::default());
        let ask = |request| group.submit(request).wait(&work);
        assert_eq!(three(|| ask(1), || ask(2), || ask(3)), (2, 4, 6));
        assert_eq!(work.performed.borrow().len(), 3);
    });
}

#[test]
fn a_request_that_is_withdrawn_or_abandoned_strands_nobody() {
    model(2, || {
        let (group, work) = (Group::new(), &Doubler::default());
        let ask = |request| block_on(group.submit(request).wait_async(&work, NO_HELP));
        let give_up = || {
            let ticket = group.submit(3);
            let mut context = Context::from_waker(Waker::noop());
            _ = pin!(ticket.wait_async(&work, NO_HELP)).poll(&mut context);
            ticket.withdraw().is_some()
        };
        let (first, second, withdrawn) = three(|| ask(1), || ask(2), give_up);
        assert_eq!((first, second), (2, 4));
        assert_ne!(work.performed.borrow().contains(&3), withdrawn);
    });
}

#[test]
fn a_helper_strands_no_thread() {
    model(2, || {
        let (group, work) = (Group::new(), &Doubler::default());
        let ask = |request| group.submit(request).wait(&work);
        let twice = || (ask(1), ask(2));
        assert_eq!(
            three(twice, || ask(3), || group.help(work)),
            ((2, 4), 6, ())
        );
    });
}

#[test]
fn a_task_that_never_leads_gets_help() {
    model(3, || {
        let (group, work) = (Group::new(), &Doubler::default());
        let help = || group.help(work);
        let ask = |request| block_on(group.submit(request).wait_async(&work, Some(help)));
        assert_eq!(both(|| ask(1), || ask(2)), (2, 4));
    });
}

/// Three files and the pages, each by offset or number: as they are, and as last synced.
#[derive(Clone, Default)]
struct Disk(Arc<Mutex<[[Contents; 2]; 4]>>);

type Contents = BTreeMap<u64, Vec<u8>>;

struct File(Disk, usize);

impl File {
    fn with<R>(&self, act: impl FnOnce(&mut [Contents; 2]) -> R) -> io::Result<R> {
        Ok(act(&mut self.0.0.lock().unwrap()[self.1]))
    }
}

impl Medium for File {
    fn path(&self) -> &Path {
        Path::new("file")
    }

    fn read_all(&self) -> io::Result<Vec<u8>> {
        self.with(|[now, _]| now.get(&0).cloned().unwrap_or_default())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.with(|[now, _]| {
            let file = now.entry(0).or_default();
            file.resize(file.len().max(offset as usize + bytes.len()), 0);
            file[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.with(|[now, synced]| synced.clone_from(now))
    }

    fn cut(&self, _: u64) -> io::Result<()> {
        unreachable!("the disk is never full")
    }
}

impl PageStore for File {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        let found = self.with(|[now, _]| now.get(&page).map(|it| buf.copy_from_slice(it)))?;
        found.ok_or(io::ErrorKind::NotFound.into())
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.with(|[now, _]| _ = now.insert(page, buf.to_vec()))
    }

    fn sync(&self) -> io::Result<()> {
        Medium::sync(self)
    }
}

impl Disk {
    fn files(&self) -> Files {
        let [control, journal, images] = [0, 1, 2].map(|at| Box::new(File(self.clone(), at)));
        Files {
            control,
            journal,
            images,
        }
    }

    fn recover(&self, builder: Builder<Transactions>) -> Recovery {
        model::recover(builder, self.files(), File(self.clone(), 3)).unwrap()
    }

    fn after_power_cut(&self) -> Self {
        let files = self.0.lock().unwrap().clone();
        Self(Arc::new(Mutex::new(files.map(|[_, it]| [it.clone(), it]))))
    }

    fn restart(&self) -> Transactions {
        self.recover(Transactions::builder()).finish().unwrap()
    }
}

fn with_hook() -> Builder<Transactions> {
    Transactions::builder().write_ahead(|_| Ok(()))
}

/// A log on disk in which 3 and 4 are running.
fn start(builder: Builder<Transactions>) -> (Disk, Transactions, [Txn; 2]) {
    settle_threads_first();
    let disk = Disk::default();
    model::format(disk.files()).unwrap();
    let txns = disk.recover(builder).finish().unwrap();
    let running = [(); 2].map(|()| txns.begin().unwrap());
    (disk, txns, running)
}

#[test]
fn no_snapshot_sees_a_commit_before_it_is_durable() {
    model(2, || {
        let (disk, txns, [txn, _second]) = start(Transactions::builder());
        let look = || (txns.snapshot().sees(3).unwrap()).then(|| disk.after_power_cut());
        if let ((), Some(wreck)) = both(|| txn.commit().unwrap(), look) {
            assert_eq!(wreck.restart().status(3).unwrap(), Committed);
        }
    });
}

#[test]
fn commits_that_share_a_sync_are_durable_and_visible_when_they_return() {
    model(1, || {
        let (disk, txns, [first, second]) = start(Transactions::builder());
        let commit = |txn: Txn| {
            let id = txn.id();
            txn.commit().unwrap();
            let wreck = disk.after_power_cut();
            assert!(txns.snapshot().sees(id).unwrap());
            (id, wreck)
        };
        for (id, wreck) in <[_; 2]>::from(both(|| commit(first), || commit(second))) {
            assert_eq!(wreck.restart().status(id).unwrap(), Committed);
        }
    });
}

#[test]
fn a_checkpoint_erases_no_record_that_is_still_needed() {
    for prepares in [false, true] {
        model(2, move || {
            let (disk, txns, [txn, _second]) = start(Transactions::builder());
            let decide = || match prepares {
                true => drop(txn.prepare().unwrap()),
                false => txn.commit().unwrap(),
            };
            both(decide, || txns.checkpoint().unwrap());
            let expected = if prepares { InProgress } else { Committed };
            assert_eq!(
                disk.after_power_cut().restart().status(3).unwrap(),
                expected
            );
        });
    }
}

#[test]
fn a_checkpoint_keeps_a_prepared_transaction_or_its_outcome() {
    model(2, || {
        let (disk, txns, [txn, _second]) = start(with_hook());
        let prepared = txn.prepare().unwrap();
        both(|| prepared.commit().unwrap(), || txns.checkpoint().unwrap());
        assert_ne!(disk.after_power_cut().restart().status(3).unwrap(), Aborted);
    });
}

#[test]
fn one_caller_gets_a_transaction_that_is_in_doubt() {
    model(2, || {
        settle_threads_first();
        let txns = Transactions::in_memory();
        let prepared = txns.begin().unwrap().prepare().unwrap();
        let leave_and_claim = || {
            drop(prepared);
            txns.in_doubt()
        };
        let (ours, theirs) = both(leave_and_claim, || txns.in_doubt());
        assert_eq!(ours.len() + theirs.len(), 1);
        drop((ours, theirs));
        assert_eq!((txns.status(3).unwrap(), txns.horizon()), (InProgress, 3));
    });
}

/// The commit record takes the positions from 10 to 20.
#[test]
fn the_redo_point_passes_no_record_whose_status_is_not_durable() {
    model(2, || {
        let (disk, txns, [txn, _second]) = start(with_hook());
        let end = AtomicU64::new(10);
        let commit = || {
            let prepared = txn.prepare().unwrap();
            end.store(20, Ordering::Release);
            prepared.commit_with_lsn(20).unwrap();
        };
        let checkpoint = || {
            let redo = txns.checkpoint_with_lsn(end.load(Ordering::Acquire));
            (redo.unwrap(), disk.after_power_cut())
        };
        let ((), (redo, wreck)) = both(commit, checkpoint);
        let recovery = wreck.recover(with_hook());
        assert_eq!(recovery.redo_point(), redo);
        assert!(redo <= 10 || recovery.status(3).unwrap() == Committed);
    });
}

#[test]
fn an_unprepared_commit_is_not_lost_behind_the_redo_point() {
    model(2, || {
        let (disk, txns, [txn, _second]) = start(with_hook());
        let checkpoint = || assert_eq!(txns.checkpoint_with_lsn(20).unwrap(), 20);
        both(|| txn.commit_with_lsn(20).unwrap(), checkpoint);
        assert_eq!(
            disk.after_power_cut().restart().status(3).unwrap(),
            Committed
        );
    });
}
