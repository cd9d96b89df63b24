//! Outcomes that go to the journal before they go to the pages.
//!
//! # Invariants
//! - Durable before visible: a record is applied only after its sync.
//! - No false abort: a caller is told of a plain failure only if its record is known to be absent.
//!   Otherwise the outcome is left to the next start.
//!
//! Models: `txn_durable`.

use super::CommitLog;
use crate::disk::{Fact, Failure, Record, Records, Tree};
use crate::error::Error;
use crate::group::Work;
use crate::status::Status;

impl CommitLog {
    #[inline]
    pub(crate) fn syncs_commits(&self) -> bool {
        self.syncs_commits
    }

    /// Fails if a record about `tree` plainly cannot be written or applied.
    pub(crate) fn check_undecided(&self, tree: &[u64]) -> Result<(), Error> {
        self.check_process()?;
        self.check_all(tree, Status::Committed)
    }

    /// Makes `records` durable with one sync, and applies them. On a full disk, `checkpoint` is
    /// called to make room.
    pub(crate) fn write_and_apply<'r>(
        &self,
        records: impl Iterator<Item = &'r Record> + Clone,
        checkpoint: impl FnOnce() -> Result<(), Error>,
    ) -> Vec<Result<(), Error>> {
        let journal = &self.disk().expect("the log syncs commits").journal;
        let mut batch = Records::default();
        for record in records.clone() {
            batch.push(record.fact, record.numbers.iter().copied());
        }
        let appended = journal.append(&batch).or_else(|failure| {
            match failure.error.is_out_of_space() && checkpoint().is_ok() {
                true => journal.append(&batch),
                false => Err(failure),
            }
        });
        let pin = match appended {
            Ok(pin) => pin,
            Err(failure) => return records.map(|it| Err(explain(it, &failure))).collect(),
        };
        let outcomes = Vec::from_iter(records.map(|record| self.apply(record)));
        if !(outcomes.iter()).any(|it| matches!(it, Err(Error::Undecided { .. }))) {
            journal.unpin(pin);
        }
        outcomes
    }

    fn apply(&self, record: &Record) -> Result<(), Error> {
        let (root, children) = (record.numbers[0], &record.numbers[1..]);
        let applied = match record.fact {
            Fact::Commit => self.mark_committed(root, children, 0),
            Fact::Abort => self.abort(root, children),
            _ => Ok(()),
        };
        applied.map_err(|error| match error {
            Error::Refused { .. } | Error::Truncated { .. } => error,
            _ => undecided(root, &error),
        })
    }

    /// Whether the journal has grown enough for the caller to make a checkpoint.
    pub(crate) fn claim_checkpoint(&self) -> bool {
        self.disk().is_some_and(|it| it.journal.claim_checkpoint())
    }

    #[cold]
    pub(super) fn commit_durably(&self, numbers: Tree) -> Result<(), Error> {
        self.check_undecided(&numbers)?;
        let (root, fact) = (numbers[0], Fact::Commit);
        let outcome = self.group.submit(Record { fact, numbers }).wait(self);
        if matches!(outcome, Err(Error::Refused { .. })) {
            // An abort came first. It must be as durable as the record that it refutes.
            self.checkpoint().map_err(|error| undecided(root, &error))?;
        } else if self.claim_checkpoint() {
            // The journal keeps the commits meanwhile, and a later one tries again.
            _ = self.checkpoint();
        }
        outcome
    }
}

impl Work<Record, Result<(), Error>> for CommitLog {
    fn perform(&self, records: &[Record]) -> Vec<Result<(), Error>> {
        self.write_and_apply(records.iter(), || self.checkpoint())
    }
}

fn explain(record: &Record, failure: &Failure) -> Error {
    // A prepared transaction that is found again after it has aborted is merely aborted again.
    match failure.is_uncertain && record.fact != Fact::Prepare {
        true => undecided(record.numbers[0], &failure.error),
        false => failure.error.duplicate(),
    }
}

pub(crate) fn undecided(id: u64, cause: &Error) -> Error {
    let cause = cause.to_string();
    Error::Undecided { id, cause }
}
