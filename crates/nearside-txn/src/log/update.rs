//! Setting statuses. Every change is one compare-and-swap on the word that holds them.

use std::mem;
use std::ops::Range;

use super::CommitLog;
use crate::disk::{Fact, Record, Tree};
use crate::error::Error;
use crate::status::{IDS_PER_WORD, Status, locate};

/// What to do with an id whose status is final already, and not the one that is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnConflict {
    Refuse,
    /// Leaves a committed id alone, since it is further along the same way.
    SkipCommitted,
    Skip,
    Overrule,
}

fn by_word(ids: &[u64]) -> impl Iterator<Item = &[u64]> {
    ids.chunk_by(|a, b| a / IDS_PER_WORD == b / IDS_PER_WORD)
}

/// The members of a tree in ascending order, which puts the root first.
pub(crate) fn tree(root: u64, children: &[u64]) -> Result<Tree, Error> {
    if let Some(&child) = children.iter().find(|&&child| child <= root) {
        return Err(Error::NotAChild { child, root });
    }
    let mut members = [&[root], children].concat();
    members.sort_unstable();
    members.dedup();
    Ok(members.into())
}

impl CommitLog {
    /// Sets the status of `id`, whose page must [exist](Self::extend). Setting the status that it
    /// has already does nothing. The status is durable after the next [checkpoint](Self::checkpoint).
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if that would change a final status or go back to in progress,
    /// if the log is read-only, or as for [`status`](Self::status).
    #[inline]
    pub fn set_status(&self, id: u64, status: Status) -> Result<(), Error> {
        self.set_word(&[id], status, 0, OnConflict::Refuse)
    }

    /// Commits `id` together with its subtransactions, on whatever pages they are. Readers find
    /// all of them committed or none, and so does [`open`](Self::open) after a crash.
    ///
    /// On disk and without a [hook](crate::Builder::write_ahead), the commit is durable before any
    /// reader finds it, and threads that commit at once share a sync.
    ///
    /// `lsn` is the position of the commit record in your write-ahead log. The statuses will not
    /// reach the disk before the [hook](crate::Builder::write_ahead) has been given at least that.
    ///
    /// Give each child to one root only. If two trees share an id, recovery from a crash may
    /// commit one because of the other, or only a part of one.
    ///
    /// # Errors
    ///
    /// Fails if a child's id is not above `id`, or as for [`set_status`](Self::set_status) on any
    /// of them, or if the journal cannot be written. Unless the error is [`Error::Undecided`], none
    /// has then been committed, though an I/O error can leave children sub-committed.
    #[inline]
    pub fn commit(&self, id: u64, children: &[u64], lsn: Option<u64>) -> Result<(), Error> {
        match self.syncs_commits {
            true => self.commit_durably(tree(id, children)?),
            false => self.mark_committed(id, children, lsn.unwrap_or(0)),
        }
    }

    /// Commits in the pool, and leaves durability to a checkpoint.
    #[inline]
    pub(crate) fn mark_committed(&self, id: u64, children: &[u64], lsn: u64) -> Result<(), Error> {
        match children {
            [] => self.set_word(&[id], Status::Committed, lsn, OnConflict::Refuse),
            _ => self.commit_tree(&tree(id, children)?, lsn),
        }
    }

    /// Aborts `id` and its subtransactions.
    ///
    /// # Errors
    ///
    /// As for [`commit`](Self::commit). An I/O error can leave some of them aborted.
    #[inline]
    pub fn abort(&self, id: u64, children: &[u64]) -> Result<(), Error> {
        if children.is_empty() {
            return self.set_status(id, Status::Aborted);
        }
        let tree = tree(id, children)?;
        self.check_all(&tree, Status::Aborted)?;
        self.set_all(&tree, Status::Aborted, 0, OnConflict::Refuse)
    }

    /// Records a status from your write-ahead log, creating its page if need be.
    ///
    /// **Sync your log before you replay it.** A killed process can leave records that are readable
    /// but not durable, and a replayed status may reach the disk without a call of the hook.
    ///
    /// Records may be replayed any number of times: one that the log is already past does
    /// nothing, and neither does one for a truncated id.
    ///
    /// # Errors
    ///
    /// Fails if it would turn committed into aborted or the reverse, if the id is out of range or
    /// the log is read-only, or if the page cannot be read or given a frame.
    pub fn replay(&self, id: u64, status: Status) -> Result<(), Error> {
        let conflict = match status.is_final() {
            true => OnConflict::Refuse,
            false => OnConflict::Skip,
        };
        let replayed = (self.extend(id)).and_then(|()| self.set_word(&[id], status, 0, conflict));
        match replayed {
            Err(Error::Truncated { .. }) => Ok(()),
            other => other,
        }
    }

    /// Gives `id` a status whatever it had, unless it has been truncated.
    pub(crate) fn overrule(&self, id: u64, status: Status) -> Result<(), Error> {
        let rule = match status.is_final() {
            true => OnConflict::Overrule,
            false => OnConflict::Skip,
        };
        match (self.extend(id)).and_then(|()| self.set_word(&[id], status, 0, rule)) {
            Err(Error::Truncated { .. }) => Ok(()),
            other => other,
        }
    }

    fn commit_tree(&self, tree: &Tree, lsn: u64) -> Result<(), Error> {
        if by_word(tree).count() == 1 {
            return self.set_word(tree, Status::Committed, lsn, OnConflict::Refuse);
        }
        self.check_all(tree, Status::Committed)?;
        self.trees().begin(tree, lsn)?;
        let (root, children) = tree.split_at(1);
        self.set_all(children, Status::SubCommitted, 0, OnConflict::SkipCommitted)
            .and_then(|()| self.set_word(root, Status::Committed, lsn, OnConflict::Refuse))
            .inspect_err(|_| self.trees().finish(tree))?;
        // The root has decided. If a child's page is out of reach, the tree stays listed,
        // where readers find it, until a checkpoint finishes the work.
        if (self.set_all(children, Status::Committed, lsn, OnConflict::Skip)).is_ok() {
            self.trees().finish(tree);
        }
        Ok(())
    }

    /// Finishes the commits that are decided and unfinished.
    pub(super) fn finish_trees(&self) -> Result<(), Error> {
        for (tree, lsn) in self.trees().unfinished() {
            if self.recorded(tree[0])? == Status::Committed {
                self.set_all(&tree, Status::Committed, lsn, OnConflict::Skip)?;
                self.trees().finish(&tree);
            }
        }
        Ok(())
    }

    /// Applies what the journal says to the pages, and returns the trees that are still prepared.
    pub(super) fn redo(&self, records: &[Record]) -> Result<Vec<Tree>, Error> {
        let trees = |wanted| {
            let records = records.iter().filter(move |it| it.fact == wanted);
            let kept = |it: &Record| {
                it.numbers
                    .iter()
                    .copied()
                    .filter(|&id| self.covers(id))
                    .collect()
            };
            records.map(kept).collect::<Vec<Tree>>()
        };
        for tree in trees(Fact::Abort) {
            self.extend_to_each(&tree)?;
            self.set_all(&tree, Status::Aborted, 0, OnConflict::Skip)?;
        }
        for tree in trees(Fact::Commit) {
            // In a bare log an abort may have overtaken the commit, which was then refused.
            if self.has_any(&tree, Status::Committed)? || !self.has_any(&tree, Status::Aborted)? {
                self.set_all(&tree, Status::Committed, 0, OnConflict::Skip)?;
            }
        }
        self.repair_trees(trees(Fact::Together))?;
        let prepared = records.iter().filter(|it| it.fact == Fact::Prepare);
        Ok(prepared.map(|it| it.numbers.clone()).collect())
    }

    /// Commits the rest of each tree of which any member reached the disk committed.
    fn repair_trees(&self, mut trees: Vec<Tree>) -> Result<(), Error> {
        // Nothing stops a caller from putting an id in two trees, so one repair can call for another.
        loop {
            let before = trees.len();
            for tree in mem::take(&mut trees) {
                if !self.spread(&tree, Status::Committed)? {
                    trees.push(tree);
                }
            }
            if trees.len() == before {
                return Ok(());
            }
        }
    }

    /// If a member of `tree` has the final `status`, gives it to those that have none.
    pub(crate) fn spread(&self, tree: &[u64], status: Status) -> Result<bool, Error> {
        let found = self.has_any(tree, status)?;
        if found {
            self.set_all(tree, status, 0, OnConflict::Skip)?;
        }
        Ok(found)
    }

    fn has_any(&self, ids: &[u64], status: Status) -> Result<bool, Error> {
        self.extend_to_each(ids)?;
        (ids.iter()).try_fold(false, |any, &id| Ok(any || self.recorded(id)? == status))
    }

    /// Gives each id a page, which a crash may have left unwritten.
    fn extend_to_each(&self, ids: &[u64]) -> Result<(), Error> {
        ids.iter().try_for_each(|&id| self.extend(id))
    }

    /// Aborts every id in `ids` that has no final status.
    pub(crate) fn abort_undecided(&self, mut ids: Range<u64>) -> Result<(), Error> {
        let mut word = Vec::new();
        while !ids.is_empty() {
            let end = (ids.start + 1).next_multiple_of(IDS_PER_WORD).min(ids.end);
            word.clear();
            word.extend(ids.start..end);
            self.set_word(&word, Status::Aborted, 0, OnConflict::Skip)?;
            ids.start = end;
        }
        Ok(())
    }

    /// Fails as `set_all` would, without changing anything.
    pub(crate) fn check_all(&self, ids: &[u64], wanted: Status) -> Result<(), Error> {
        self.check_writable()?;
        ids.iter().try_for_each(|&id| match self.recorded(id)? {
            current if current.may_become(wanted) => Ok(()),
            current => Err(refused(id, current, wanted)),
        })
    }

    fn set_all(&self, ids: &[u64], to: Status, lsn: u64, rule: OnConflict) -> Result<(), Error> {
        by_word(ids).try_for_each(|ids| self.set_word(ids, to, lsn, rule))
    }

    /// Sets the statuses of `ids`, which ascend within one word, all at once or not at all.
    #[inline]
    fn set_word(&self, ids: &[u64], to: Status, lsn: u64, rule: OnConflict) -> Result<(), Error> {
        self.check_writable()?;
        if !self.covers(ids[0]) {
            return self.set_outside(ids, to, lsn, rule);
        }
        let changed = |old: u64| {
            ids.iter()
                .try_fold(old, |word, &id| match Status::read(word, id) {
                    current if current.may_become(to) || rule == OnConflict::Overrule => {
                        Ok(to.write(word, id))
                    }
                    current if rule.skips(current) => Ok(word),
                    current => Err((id, current)),
                })
        };
        let (page, index) = locate(ids[0]);
        let update = |old| changed(old).ok().filter(|&new| new != old);
        match self.pool.update_with_lsn(page, index, lsn, update) {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(word)) => match changed(word) {
                Ok(_) => Ok(()),
                Err((id, current)) => Err(refused(id, current, to)),
            },
            Err(error) => Err(self.explain(ids[0], error)),
        }
    }

    /// Like `set_word`, when the first id is special, truncated or out of range.
    #[cold]
    fn set_outside(
        &self,
        ids: &[u64],
        to: Status,
        lsn: u64,
        rule: OnConflict,
    ) -> Result<(), Error> {
        match (self.outside(ids[0])?, &ids[1..]) {
            (fixed, _) if fixed != to && !rule.skips(fixed) => Err(refused(ids[0], fixed, to)),
            (_, []) => Ok(()),
            (_, rest) => self.set_word(rest, to, lsn, rule),
        }
    }
}

impl OnConflict {
    #[inline]
    fn skips(self, current: Status) -> bool {
        self == Self::Skip || (self == Self::SkipCommitted && current == Status::Committed)
    }
}

fn refused(id: u64, current: Status, wanted: Status) -> Error {
    Error::Refused {
        id,
        current,
        wanted,
    }
}
