//! Closing or crashing `Transactions`, and checking what the next one finds.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arbitrary::Arbitrary;
use nearside::txn::{Builder, Status, Transactions};
use nearside_fuzz::Files;

use crate::session::{Fate, History, Session, Step};

const MOST_RESTARTS: usize = 8;

#[derive(Arbitrary, Debug)]
pub struct Setup {
    in_memory: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Restart {
    crash: bool,
    /// Whether to replay the commits since the last checkpoint.
    replay: bool,
}

/// A write-ahead log, of which only the flushed position matters.
#[derive(Default)]
pub struct Wal {
    flushed: AtomicU64,
    failing: AtomicBool,
}

impl Wal {
    pub fn is_failing(&self) -> bool {
        self.failing.load(Relaxed)
    }

    pub fn set_failing(&self, failing: bool) {
        self.failing.store(failing, Relaxed);
    }

    fn builder(self: &Arc<Self>) -> Builder<Transactions> {
        let wal = self.clone();
        Transactions::builder().frames(4).write_ahead(move |lsn| {
            if wal.is_failing() {
                return Err(io::Error::other("a planned fault"));
            }
            wal.flushed.fetch_max(lsn, Relaxed);
            Ok(())
        })
    }
}

/// Learns which of the commits after the last checkpoint survived. Each must have done so whole,
/// and only if its record had been flushed.
fn adopt_survivors(txns: &Transactions, history: &mut History, flushed: u64) {
    let in_doubt = Vec::from_iter(txns.in_doubt().iter().map(|it| Vec::from_iter(it.ids())));
    for (ids, &saved) in &history.prepared {
        let is_lost = txns.status(ids[0]).unwrap() == Status::Aborted;
        let was_aborted = history.fates[&ids[0]] == Fate::Aborted;
        assert!(!(saved && is_lost) || was_aborted, "{ids:?} was prepared");
    }
    assert!(
        in_doubt
            .iter()
            .all(|ids| history.prepared.contains_key(ids))
    );
    let mut survived = BTreeMap::new();
    for (&id, fate) in history.fates.range_mut(history.oldest..) {
        let kept = txns.status(id).unwrap() == Status::Committed;
        match *fate {
            Fate::Committed(lsn) if lsn > history.durable => {
                assert!(!kept || lsn <= flushed, "{id} is ahead of the log");
                assert_eq!(
                    *survived.entry(lsn).or_insert(kept),
                    kept,
                    "{id} left its tree"
                );
                if !kept {
                    *fate = Fate::Aborted;
                }
            }
            Fate::Running => *fate = Fate::Aborted,
            _ => {}
        }
    }
    (history.fates).extend(in_doubt.concat().into_iter().map(|id| (id, Fate::Running)));
    history.note_checkpoint();
}

pub fn run(setup: &Setup, steps: &[Step]) {
    let (wal, mut history) = (Arc::new(Wal::default()), History::default());
    if setup.in_memory {
        let mut session = Session::new(wal.builder().in_memory().unwrap(), &mut history, &wal);
        steps.iter().for_each(|&step| session.step(step));
        wal.set_failing(false);
        return session.audit();
    }
    let mut directory = Files::default().restore();
    let mut txns = wal.builder().open(&directory).unwrap();
    for steps in steps
        .split_inclusive(|step| matches!(step, Step::Restart(_)))
        .take(MOST_RESTARTS)
    {
        let mut session = Session::new(txns, &mut history, &wal);
        session.audit();
        steps.iter().for_each(|&step| session.step(step));
        let (crash, replay) = match steps.last() {
            Some(Step::Restart(restart)) => (restart.crash, restart.replay),
            _ => (false, false),
        };
        let (image, mut flushed) = (
            crash.then(|| Files::of(&directory)),
            wal.flushed.load(Relaxed),
        );
        wal.set_failing(false);
        session.audit();
        drop(session);
        match image {
            Some(image) => directory = image.restore(),
            None => history.note_checkpoint(),
        }

        let recovery = wal.builder().recover(&directory).unwrap();
        if replay {
            for (&id, fate) in &history.fates {
                if matches!(*fate, Fate::Committed(lsn) if lsn > history.durable) {
                    recovery.replay(id, Status::Committed).unwrap();
                }
            }
            (history.durable, flushed) = (history.commits, history.commits);
        }
        txns = recovery.finish().unwrap();
        adopt_survivors(&txns, &mut history, flushed);
    }
    Session::new(txns, &mut history, &wal).audit();
}
