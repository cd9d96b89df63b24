//! Commits that take more than one word update: a root with its subtransactions.
//!
//! Such a commit marks the children sub-committed, then the root committed, then the children
//! committed. A reader that meets a sub-committed id finds its root here. Pages reach the disk
//! in any order and at any of those steps, so the journal says which ids belong together, and
//! opening the log commits the whole of each tree that has a committed member.
//!
//! # Invariants
//! - T1: a tree is *in flight* from before its first status changes until after its last has.
//! - T2: before a page is written, the journal has every tree that may have changed it.
//! - T3: a record leaves the journal only after a checkpoint that began when its tree was no
//!   longer in flight.
//!
//! Progress: the list has a mutex that is never held across I/O; the journal has another.
//! Model: `a_tree_commits_at_once_across_pages`.

use std::mem;
use std::sync::Arc;

use nearside_sync::Mutex;

use super::journal::{self, Journal};
use crate::Error;

/// Records are saved once there are this many bytes of them, even if no page is written.
const MOST_UNSAVED: usize = 4 << 20;

/// A root and then its children, in ascending order.
pub(super) type Tree = Arc<[u64]>;

pub(super) struct Trees {
    list: Mutex<List>,
    /// Locked before `list`, and held while records are on their way from there to the file.
    journal: Option<Mutex<Journal>>,
}

#[derive(Default)]
struct List {
    /// Each with the position of its commit record.
    in_flight: Vec<(Tree, u64)>,
    unsaved: Vec<u8>,
}

/// The records that a checkpoint makes needless, as they stood when it began.
struct Cut {
    before: u64,
    except: Vec<u8>,
}

impl Trees {
    pub(super) fn new(journal: Option<Journal>) -> Self {
        Self {
            list: Mutex::default(),
            journal: journal.map(Mutex::new),
        }
    }

    /// Puts `tree` in flight, unless there is an error.
    pub(super) fn take_off(&self, tree: &Tree, lsn: u64) -> Result<(), Error> {
        let mut list = self.list.lock();
        if list.unsaved.len() >= MOST_UNSAVED {
            drop(list);
            self.save()?;
            list = self.list.lock();
        }
        if self.journal.is_some() {
            journal::encode(tree, &mut list.unsaved);
        }
        list.in_flight.push((tree.clone(), lsn));
        Ok(())
    }

    pub(super) fn land(&self, tree: &Tree) {
        (self.list.lock().in_flight).retain(|(other, _)| !Arc::ptr_eq(other, tree));
    }

    pub(super) fn in_flight(&self) -> Vec<(Tree, u64)> {
        self.list.lock().in_flight.clone()
    }

    /// The root of `child`, if their tree is in flight.
    pub(super) fn root_of(&self, child: u64) -> Option<u64> {
        let list = self.list.lock();
        let has_child = |tree: &&Tree| tree[1..].binary_search(&child).is_ok();
        let mut trees = list.in_flight.iter().map(|(tree, _)| tree);
        trees.find(has_child).map(|tree| tree[0])
    }

    /// Makes the record of every tree so far durable (T2).
    pub(super) fn save(&self) -> Result<(), Error> {
        let Some(journal) = &self.journal else {
            return Ok(());
        };
        let mut journal = journal.lock();
        let mut records = mem::take(&mut self.list.lock().unsaved);
        if records.is_empty() {
            return Ok(());
        }
        journal.append(&records).inspect_err(|_| {
            let mut list = self.list.lock();
            records.append(&mut list.unsaved);
            list.unsaved = records;
        })
    }

    /// Runs `checkpoint`, and then drops the records that it has made needless (T3). Calls must
    /// not overlap.
    pub(super) fn around(
        &self,
        checkpoint: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(journal) = &self.journal else {
            return checkpoint();
        };
        let cut = self.cut(&journal.lock())?;
        checkpoint()?;
        if cut.before == 0 {
            return Ok(());
        }
        self.save()?;
        let mut journal = journal.lock();
        let mut kept = cut.except;
        kept.extend(journal.records()?.iter().skip(cut.before as usize));
        journal.rewrite(&kept)
    }

    fn cut(&self, journal: &Journal) -> Result<Cut, Error> {
        let saved = journal.len()?;
        let list = self.list.lock();
        let mut except = Vec::new();
        for (tree, _) in &list.in_flight {
            journal::encode(tree, &mut except);
        }
        Ok(Cut {
            before: saved + list.unsaved.len() as u64,
            except,
        })
    }
}
