//! Commits that take more than one word update: a root with its subtransactions.
//!
//! Such a commit marks the children sub-committed, then the root committed, then the children
//! committed. A reader that meets a sub-committed id finds its root here. Pages reach the disk
//! in any order and at any of those steps, so the journal says which ids belong together, and
//! opening the log commits the whole of each tree that has a committed member.
//!
//! # Invariants
//! - Listed throughout: a tree is listed from before its first status changes until after its
//!   last has.
//! - Journal first: before a page is written, the journal has every tree that may have changed it.
//!   A checkpoint writes the record again if the tree is still listed.
//!
//! Progress: the list has a mutex that is never held across I/O.
//! Model: `a_tree_commits_at_once_across_pages`.

use std::mem;
use std::sync::Arc;

use nearside_sync::Mutex;

use crate::disk::{Disk, Fact, Records, Tree};
use crate::error::Error;

/// Records are saved once they have this many words, even if no page is written.
const MOST_UNSAVED: usize = 1 << 19;

pub(super) struct Trees {
    list: Mutex<List>,
    /// `None` if there is no journal, or if it has each commit already.
    disk: Option<Arc<Disk>>,
    /// Locked before `list`, and held while records are on their way from there to the journal.
    saving: Mutex<()>,
}

#[derive(Default)]
struct List {
    /// Each with the position of its commit record.
    unfinished: Vec<(Tree, u64)>,
    unsaved: Records,
}

impl Trees {
    pub(super) fn new(disk: Option<Arc<Disk>>) -> Self {
        Self {
            list: Mutex::default(),
            disk,
            saving: Mutex::new(()),
        }
    }

    /// Lists `tree`, unless there is an error.
    pub(super) fn begin(&self, tree: &Tree, lsn: u64) -> Result<(), Error> {
        let mut list = self.list.lock();
        if let Some(disk) = &self.disk {
            // The room is made now, so that a checkpoint can save the record on a full disk.
            let words = list.unsaved.words() + 1 + tree.len();
            if words >= MOST_UNSAVED || !disk.journal.has_room(words) {
                drop(list);
                disk.check_process()?;
                self.save()?;
                disk.journal.make_room(1 + tree.len())?;
                list = self.list.lock();
            }
            list.unsaved.push(Fact::Together, tree.iter().copied());
        }
        list.unfinished.push((tree.clone(), lsn));
        Ok(())
    }

    pub(super) fn finish(&self, tree: &Tree) {
        (self.list.lock().unfinished).retain(|(other, _)| !Arc::ptr_eq(other, tree));
    }

    pub(super) fn unfinished(&self) -> Vec<(Tree, u64)> {
        self.list.lock().unfinished.clone()
    }

    /// The root of `child`, if their tree is listed.
    pub(super) fn root_of(&self, child: u64) -> Option<u64> {
        let list = self.list.lock();
        let has_child = |tree: &&Tree| tree[1..].binary_search(&child).is_ok();
        let mut trees = list.unfinished.iter().map(|(tree, _)| tree);
        trees.find(has_child).map(|tree| tree[0])
    }

    /// Makes the record of every tree so far durable.
    pub(super) fn save(&self) -> Result<(), Error> {
        let Some(disk) = &self.disk else {
            return Ok(());
        };
        let _saving = self.saving.lock();
        let records = mem::take(&mut self.list.lock().unsaved);
        let saved = disk.journal.append_for_upkeep(&records);
        saved.inspect_err(|_| self.list.lock().unsaved.append(records))
    }

    /// Adds the records that a checkpoint must keep.
    pub(super) fn carry(&self, records: &mut Records) {
        for (tree, _) in &self.list.lock().unfinished {
            records.push(Fact::Together, tree.iter().copied());
        }
    }
}
