//! A store whose reads fail on demand.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use nearside_slru::{MemoryStore, PageStore};

use crate::status::IDS_PER_PAGE;
use crate::{Builder, CommitLog, Status, Transactions};

/// Every read fails once this many have been served.
struct Failing(MemoryStore, Arc<AtomicU64>);

impl PageStore for Failing {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        match self
            .1
            .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
        {
            Ok(_) => self.0.read(page, buf),
            Err(_) => Err(io::Error::other("injected")),
        }
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.0.write(page, buf)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

fn small<T>(builder: Builder<T>) -> (Builder<T>, Arc<AtomicU64>) {
    let reads = Arc::new(AtomicU64::new(u64::MAX));
    let store = Failing(MemoryStore::new(), reads.clone());
    (builder.frames(4).store(store), reads)
}

#[test]
fn a_tree_is_atomic_whichever_read_fails() {
    let tree: Vec<_> = (0..8).map(|page| page * IDS_PER_PAGE + 5).collect();
    let (mut failed, mut stranded) = (0, 0);
    for allowed in 0..30 {
        let (builder, reads) = small(CommitLog::builder());
        let log = builder.in_memory().unwrap();
        tree.iter().for_each(|&id| log.extend(id).unwrap());
        reads.store(allowed, SeqCst);
        let committed = log.commit(tree[0], &tree[1..], None).is_ok();
        reads.store(u64::MAX, SeqCst);
        failed += usize::from(!committed);
        stranded += log.unfinished_trees();

        for _ in 0..2 {
            for &id in &tree {
                assert_eq!(log.status(id).unwrap() == Status::Committed, committed);
            }
            log.checkpoint().unwrap();
            assert_eq!(log.unfinished_trees(), 0);
        }
    }
    assert!(failed > 0 && stranded > 0 && failed + stranded < 30);
}

#[test]
fn a_transaction_whose_page_is_out_of_reach_aborts() {
    let (builder, reads) = small(Transactions::builder());
    let txns = builder.in_memory().unwrap();
    let [committing, dropped] = [(); 2].map(|()| txns.begin().unwrap());
    let prepared = txns.begin().unwrap().prepare().unwrap();
    let ids = [committing.id(), dropped.id()];
    let log = &txns.engine().log;
    for page in 1..=4 {
        log.extend(page * IDS_PER_PAGE).unwrap();
        log.pool().keep_resident(page).unwrap();
    }
    log.pool().allow_eviction(4);
    assert!(!log.pool().is_resident(0));

    reads.store(0, SeqCst);
    let error = committing.commit().unwrap_err();
    assert!(error.to_string().contains("injected"), "{error}");
    drop(dropped);
    prepared.commit().unwrap_err();
    reads.store(u64::MAX, SeqCst);

    txns.in_doubt().pop().unwrap().commit().unwrap();
    assert_eq!(txns.horizon(), txns.next_id());
    for _ in 0..2 {
        assert_eq!(ids.map(|id| txns.status(id).unwrap()), [Status::Aborted; 2]);
        (0..3000).for_each(|_| txns.begin().unwrap().abort());
    }
}
