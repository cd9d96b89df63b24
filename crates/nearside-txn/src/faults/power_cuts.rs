//! The power fails before each sync in turn, in recovery too.

use std::io;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::disk::Disk;
use crate::Status::{self, Aborted, Committed, InProgress};
use crate::status::IDS_PER_PAGE as PAGE;
use crate::{CommitLog, Error, Transactions, Txn};

/// Trees, each with the statuses that it may have after a crash.
type Promises = Vec<(Vec<u64>, &'static [Status])>;

/// Collects what a power cut would leave at each sync, with what had been promised by then.
#[derive(Clone, Default)]
struct Witness {
    promises: Arc<Mutex<Promises>>,
    wrecks: Arc<Mutex<Vec<(Disk, Promises)>>>,
}

impl Witness {
    fn of(disk: &Disk, cuts_per_sync: usize) -> Self {
        let (witness, mut random) = (Self::default(), Rng::with_seed(17));
        let inside = witness.clone();
        disk.state().watcher = Some(Box::new(move |state, _, is_sync| {
            for _ in 0..cuts_per_sync * usize::from(is_sync) {
                let promises = inside.promises.lock().unwrap().clone();
                let wreck = (state.after_power_cut(&mut random), promises);
                inside.wrecks.lock().unwrap().push(wreck);
            }
            Ok(())
        }));
        witness
    }

    fn promise(&self, tree: &[u64], statuses: &'static [Status]) {
        let mut promises = self.promises.lock().unwrap();
        promises.retain(|(other, _)| other != tree);
        promises.push((tree.to_vec(), statuses));
    }

    fn wrecks(&self) -> Vec<(Disk, Promises)> {
        std::mem::take(&mut self.wrecks.lock().unwrap())
    }
}

/// Returns the promises with the statuses that were found, which must not change again.
fn check(promises: &Promises, status: impl Fn(u64) -> Result<Status, Error>) -> Promises {
    let narrow = |(tree, allowed): &(Vec<u64>, &'static [Status])| {
        let found = Vec::from_iter(tree.iter().map(|&id| status(id).unwrap()));
        let at = allowed.iter().position(|&it| found == vec![it; tree.len()]);
        let at = at.unwrap_or_else(|| panic!("{tree:?} is {found:?}, not one of {allowed:?}"));
        (tree.clone(), &allowed[at..=at])
    };
    promises.iter().map(narrow).collect()
}

fn check_transactions(disk: &Disk, promises: &Promises) -> Promises {
    let txns = disk.open();
    let found = check(promises, |id| txns.status(id));
    let mut running = Vec::from_iter(
        found
            .iter()
            .filter(|it| it.1 == [InProgress])
            .map(|it| &it.0),
    );
    running.sort();
    let in_doubt = Vec::from_iter(txns.in_doubt().iter().map(|it| Vec::from_iter(it.ids())));
    assert_eq!(Vec::from_iter(&in_doubt), running);
    assert_eq!(
        txns.horizon(),
        running.first().map_or(txns.next_id(), |it| it[0])
    );
    found
}

/// A transaction whose savepoints are in another word of the log, and the ids that it owns.
fn tree(txns: &Transactions, savepoints: usize) -> (Txn, Vec<u64>) {
    let mut txn = txns.begin().unwrap();
    (0..32).for_each(|_| txns.begin().unwrap().abort());
    let mut ids = vec![txn.id()];
    ids.extend((0..savepoints).map(|_| txn.savepoint().unwrap().id()));
    (txn, ids)
}

#[test]
fn a_power_cut_keeps_what_was_acknowledged() {
    let disk = Disk::for_transactions();
    let witness = Witness::of(&disk, 3);
    let txns = disk.open();
    // The record of the largest takes three blocks.
    for savepoints in [0, 2, 130] {
        let (txn, ids) = tree(&txns, savepoints);
        witness.promise(&ids, &[Aborted, Committed]);
        txn.commit().unwrap();
        witness.promise(&ids, &[Committed]);

        let [kept, undone, left] = [(); 3].map(|()| {
            let (txn, ids) = tree(&txns, savepoints);
            witness.promise(&ids, &[Aborted, InProgress]);
            let prepared = txn.prepare().unwrap();
            witness.promise(&ids, &[InProgress]);
            (prepared, ids)
        });
        drop(left);
        if savepoints == 2 {
            txns.checkpoint().unwrap();
        }
        witness.promise(&kept.1, &[InProgress, Committed]);
        kept.0.commit().unwrap();
        witness.promise(&kept.1, &[Committed]);
        witness.promise(&undone.1, &[InProgress, Aborted]);
        undone.0.abort().unwrap();
        witness.promise(&undone.1, &[Aborted]);
    }
    drop(txns);

    let wrecks = witness.wrecks();
    assert!(wrecks.len() > 90);
    for (number, (disk, promises)) in wrecks.into_iter().enumerate() {
        let in_recovery = Witness::of(&disk, usize::from(number % 8 == 0));
        let found = check_transactions(&disk, &promises);
        for (disk, _) in in_recovery.wrecks() {
            check_transactions(&disk, &promises);
        }
        check_transactions(&disk.after_power_cut(1), &found);
    }
}

#[test]
fn without_synced_commits_a_power_cut_keeps_the_checkpoint_and_splits_no_tree() {
    let disk = Disk::for_transactions();
    let witness = Witness::of(&disk, 4);
    let builder = Transactions::builder().may_lose_commits(true);
    let txns = disk.recover(builder).unwrap().finish().unwrap();
    for _ in 0..3 {
        let [(txn, committed), (other, prepared)] = [(); 2].map(|()| tree(&txns, 70));
        let syncs = disk.state().syncs;
        witness.promise(&committed, &[Aborted, Committed]);
        witness.promise(&prepared, &[Aborted, InProgress]);
        txn.commit().unwrap();
        drop(other.prepare().unwrap());
        assert_eq!(disk.state().syncs, syncs);
        txns.checkpoint().unwrap();
        witness.promise(&committed, &[Committed]);
        witness.promise(&prepared, &[InProgress]);
    }
    drop(txns);
    for (disk, promises) in witness.wrecks() {
        check_transactions(&disk, &promises);
    }
}

#[test]
fn a_bare_log_opens_after_any_power_cut() {
    for may_lose in [false, true] {
        let builder = || CommitLog::builder().frames(4).may_lose_commits(may_lose);
        let disk = Disk::for_bare_log();
        let witness = Witness::of(&disk, 3);
        let log = disk.open_bare(builder());
        for round in 0..3 {
            let tree = Vec::from_iter((0..6).map(|page| (round + page) * PAGE + 10 + round));
            tree.iter().for_each(|&id| log.extend(id).unwrap());
            witness.promise(&tree, &[InProgress, Committed]);
            log.commit(tree[0], &tree[1..], None).unwrap();
            if may_lose {
                log.checkpoint().unwrap();
            }
            witness.promise(&tree, &[Committed]);
        }
        drop(log);
        for (disk, promises) in witness.wrecks() {
            let log = disk.open_bare(builder());
            (0..8).for_each(|page| log.extend(page * PAGE + 3).unwrap());
            let undecided_or = |it: Status| if it.is_final() { it } else { InProgress };
            check(&promises, |id| log.status(id).map(undecided_or));
        }
    }
}

/// Commits `id` in a bare log, and promises that it stays so.
fn commit(log: &CommitLog, witness: &Witness, id: u64) {
    log.extend(id).unwrap();
    log.commit(id, &[], None).unwrap();
    witness.promise(&[id], &[Committed]);
}

fn check_bare_logs(witness: &Witness) {
    let wrecks = witness.wrecks();
    assert!(!wrecks.is_empty());
    for (disk, promises) in wrecks {
        let log = disk.open_bare(CommitLog::builder().frames(4));
        check(&promises, |id| log.status(id));
    }
}

#[test]
fn a_page_that_a_failed_write_tore_survives_a_power_cut_in_the_retry() {
    // Sixteen pages take every place for an image.
    for pages in [1, 16] {
        let disk = Disk::for_bare_log();
        let log = disk.open_bare(CommitLog::builder());
        let set_on_each_page = |id| {
            for id in (0..pages).map(|page| page * PAGE + id) {
                log.replay(id, Committed).unwrap();
            }
        };
        set_on_each_page(5);
        log.checkpoint().unwrap();
        set_on_each_page(6);
        disk.state().write_fault = Some(|file, _, len| (file == "pages").then_some(len / 2));
        assert!(log.checkpoint().is_err() && log.checkpoint().is_err());
        disk.state().write_fault = None;

        set_on_each_page(20_000);
        let witness = Witness::of(&disk, if pages == 1 { 16 } else { 2 });
        (0..pages).for_each(|page| witness.promise(&[page * PAGE + 5], &[Committed]));
        log.checkpoint().unwrap();
        check_bare_logs(&witness);
    }
}

#[test]
fn an_image_that_could_not_be_cleared_is_never_restored_over_later_commits() {
    let disk = Disk::for_bare_log();
    let log = disk.open_bare(CommitLog::builder());
    let witness = Witness::of(&disk, 8);
    commit(&log, &witness, 5);
    commit(&log, &witness, PAGE + 5);
    // Only the first place can be cleared, so the second keeps its image of page 1.
    disk.state().write_fault =
        Some(|file, offset, len| (file == "images" && offset > 0 && len < 512).then_some(0));
    log.checkpoint().unwrap();
    witness.wrecks();
    let refused = [PAGE + 6, PAGE + 20_000].map(|id| {
        commit(&log, &witness, id);
        log.checkpoint().is_err()
    });
    disk.state().write_fault = None;
    log.checkpoint().unwrap();
    check_bare_logs(&witness);
    assert_eq!(refused, [true; 2]);
}

#[test]
fn a_passing_read_error_in_recovery_is_not_taken_for_a_torn_page() {
    let disk = Disk::for_bare_log();
    let log = disk.open_bare(CommitLog::builder());
    log.replay(5, Committed).unwrap();
    // The page becomes durable, but the journal goes on calling it new.
    disk.state().write_fault = Some(|file, _, _| (file == "journal").then_some(0));
    assert!(log.checkpoint().is_err());
    for seed in 0..8 {
        let disk = disk.after_power_cut(seed);
        disk.state().failing_reads = 1;
        let opened = disk.try_open_bare(CommitLog::builder());
        assert!(matches!(opened, Err(Error::Store { .. })));
        let log = disk.open_bare(CommitLog::builder());
        log.extend(6).unwrap();
        assert_eq!(log.status(5).unwrap(), Committed);
    }
}

#[test]
fn no_redo_point_is_stored_before_the_write_ahead_log_is_durable_up_to_it() {
    let disk = Disk::for_transactions();
    let flushed = Arc::new(Mutex::new(0));
    let inside = flushed.clone();
    let builder = Transactions::builder().write_ahead(move |lsn| match lsn {
        ..=100 => {
            *inside.lock().unwrap() = lsn;
            Ok(())
        }
        101..=200 => Err(io::Error::other("injected")),
        _ => panic!("injected"),
    });
    let txns = disk.recover(builder).unwrap().finish().unwrap();
    assert_eq!(txns.checkpoint_with_lsn(100).unwrap(), 100);
    assert_eq!(*flushed.lock().unwrap(), 100);
    for end in [200, 300] {
        let refused = txns.checkpoint_with_lsn(end);
        assert!(matches!(refused, Err(Error::Hook { lsn, .. }) if lsn == end));
    }
    drop(txns);
    let recovery = disk.after_power_cut(0).recover(Transactions::builder());
    assert_eq!(recovery.unwrap().redo_point(), 100);
}
