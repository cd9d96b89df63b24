//! Rows and their versions. A row's list of versions is never changed, only replaced whole.

use std::sync::Arc;

use nearside_map::{Compute, HashMap, Operation};
use nearside_txn::{Snapshot, Status, Transactions};

use super::catalog::TableId;
use super::error::Error;

/// An id that every snapshot sees, and that needs no commit log.
const FROZEN: u64 = 2;

pub type RowId = (TableId, u64);

#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    pub writer: u64,
    /// `None` marks a deletion.
    pub value: Option<i64>,
}

/// Oldest first.
pub type Versions = Arc<[Version]>;

#[derive(Default)]
pub struct Rows(HashMap<RowId, Versions>);

fn visible(versions: &[Version], snapshot: &Snapshot) -> Result<Option<i64>, Error> {
    for version in versions.iter().rev() {
        if snapshot.sees(version.writer)? {
            return Ok(version.value);
        }
    }
    Ok(None)
}

impl Rows {
    /// `sees` may read the log from disk, so this holds the row by a `Ref`, not under a guard.
    pub fn read(&self, row: RowId, snapshot: &Snapshot) -> Result<Option<i64>, Error> {
        (self.0.get(&row)).map_or(Ok(None), |versions| visible(&versions, snapshot))
    }

    pub fn scan(&self, table: TableId, snapshot: &Snapshot) -> Result<Vec<(u64, i64)>, Error> {
        let mut found = Vec::new();
        for entry in self.0.iter().filter(|entry| entry.0.0 == table) {
            let ((_, key), versions) = &*entry;
            found.extend(visible(versions, snapshot)?.map(|value| (*key, value)));
        }
        found.sort_unstable();
        Ok(found)
    }

    pub fn versions(&self, row: RowId) -> Versions {
        self.0.get_cloned(&row).unwrap_or_default()
    }

    /// Replaces the row's versions with `new`, unless they are no longer `old`.
    pub fn replace(&self, row: RowId, old: &[Version], new: &[Version]) -> bool {
        let rows = self.0.pin();
        let outcome = rows.compute(row, |entry| {
            if entry.map_or(&[][..], |(_, versions)| versions) != old {
                Operation::Abort(())
            } else if new.is_empty() {
                Operation::Remove
            } else {
                Operation::Insert(new.into())
            }
        });
        !matches!(outcome, Compute::Aborted(()))
    }

    /// Removes every id below `horizon` from the rows. Returns how many versions that dropped.
    pub fn prune(&self, txns: &Transactions, horizon: u64) -> Result<usize, Error> {
        let mut dropped = 0;
        for row in self.0.iter().map(|entry| entry.0) {
            dropped += loop {
                let old = self.versions(row);
                let new = pruned(&old, txns, horizon)?;
                if new == *old || self.replace(row, &old, &new) {
                    break old.len() - new.len();
                }
            };
        }
        Ok(dropped)
    }

    pub fn count_versions(&self) -> usize {
        self.0.iter().map(|entry| entry.1.len()).sum()
    }
}

fn pruned(versions: &[Version], txns: &Transactions, horizon: u64) -> Result<Vec<Version>, Error> {
    let mut kept = Vec::new();
    for &version in versions {
        if version.writer >= horizon {
            kept.push(version);
        } else if txns.status(version.writer)? == Status::Committed {
            // Every snapshot sees this one, so none needs an older one, or a deletion's mark.
            kept.clear();
            kept.extend(version.value.map(|_| Version {
                writer: FROZEN,
                ..version
            }));
        }
    }
    Ok(kept)
}
