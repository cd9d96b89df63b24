//! A bare `CommitLog`, whose ids may be anywhere: four frames serve many pages and segments.

use std::collections::BTreeMap;

use arbitrary::Arbitrary;
use nearside::txn::{CommitLog, Error, Status};
use nearside_fuzz::Files;
use tempfile::TempDir;

const IDS_PER_PAGE: u64 = 32_768;
const LAST_PAGE: u64 = i64::MAX as u64 / IDS_PER_PAGE;
const PAGES: [u64; 10] = [0, 1, 2, 3, 4, 32, 33, 64, 1 << 17, LAST_PAGE - 31];
const STATUSES: [Status; 4] = [
    Status::InProgress,
    Status::Committed,
    Status::Aborted,
    Status::SubCommitted,
];

/// One of the first ids of a page, or of the last of the page before.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Id(u8, i8);

impl Id {
    fn get(self) -> u64 {
        let page = PAGES[usize::from(self.0) % PAGES.len()];
        // Going back from the start of a segment would make a whole file for one id.
        let offset = if page.is_multiple_of(32) {
            i64::from(self.1 / 3).abs()
        } else {
            i64::from(self.1 / 3)
        };
        (page * IDS_PER_PAGE).saturating_add_signed(offset).max(3)
    }
}

#[derive(Arbitrary, Clone, Debug)]
pub enum Step {
    Set(Id, u8),
    Replay(Id, u8),
    EndTree {
        root: Id,
        child: Id,
        more: Vec<Id>,
        commit: bool,
    },
    Read(Id),
    Checkpoint,
    Truncate(Id),
    Reopen {
        crash: bool,
    },
}

type Statuses = BTreeMap<u64, Status>;

fn may_become(current: Status, next: Status) -> bool {
    current == next || !(current.is_final() || next == Status::InProgress)
}

struct World {
    log: CommitLog,
    directory: TempDir,
    statuses: Statuses,
    durable: Statuses,
    /// The trees since the last checkpoint that had no committed member before.
    trees: Vec<Vec<u64>>,
    oldest: u64,
    may_lose: bool,
}

fn open(directory: &TempDir, may_lose: bool) -> CommitLog {
    let builder = CommitLog::builder().frames(4).may_lose_commits(may_lose);
    builder.open(directory).unwrap()
}

impl World {
    /// Gives `id` a page, and returns its status unless it has been truncated.
    fn extend(&mut self, id: u64) -> Option<Status> {
        if id < self.oldest {
            assert!(matches!(self.log.extend(id), Err(Error::Truncated { .. })));
            return None;
        }
        self.log.extend(id).unwrap();
        Some(*self.statuses.entry(id).or_insert(Status::InProgress))
    }

    fn allows(&mut self, id: u64, next: Status) -> bool {
        self.extend(id)
            .is_some_and(|current| may_become(current, next))
    }

    fn read(&self, log: &CommitLog, id: u64) {
        match (log.status(id), self.statuses.get(&id)) {
            (result, _) if id < self.oldest => {
                assert!(matches!(result, Err(Error::Truncated { .. })))
            }
            (result, Some(&status)) => assert_eq!(result.unwrap(), status, "{id}"),
            (result, None) => assert!(matches!(
                result,
                Ok(Status::InProgress) | Err(Error::NoPage { .. })
            )),
        }
    }

    fn end_tree(&mut self, members: Vec<u64>, commit: bool) {
        let status = if commit {
            Status::Committed
        } else {
            Status::Aborted
        };
        let (&root, children) = members.split_first().unwrap();
        let refused = members
            .iter()
            .filter(|&&id| !self.allows(id, status))
            .count();
        let result = match commit {
            true => self.log.commit(root, children, None),
            false => self.log.abort(root, children),
        };
        assert_eq!(
            result.is_ok(),
            refused == 0 && children.iter().all(|&it| it > root),
            "{result:?}"
        );
        if result.is_ok() {
            if commit && members.iter().all(|id| !self.statuses[id].is_final()) {
                self.trees.push(members.clone());
            }
            if commit && !self.may_lose {
                self.durable.extend(members.iter().map(|&id| (id, status)));
            }
            self.statuses
                .extend(members.into_iter().map(|id| (id, status)));
        }
    }

    fn note_checkpoint(&mut self) {
        self.durable = self.statuses.clone();
        self.trees.clear();
    }

    /// Each id must be somewhere between its last checkpoint and the crash, and each tree whole.
    fn adopt_survivors(&mut self) {
        for (&id, latest) in self.statuses.range_mut(self.oldest..) {
            let durable = self.durable.get(&id).copied();
            if durable.is_none() {
                self.log.extend(id).unwrap();
            }
            let found = self.log.status(id).unwrap();
            assert!(
                durable.is_none_or(|it| may_become(it, found)),
                "{id} went back to {found}"
            );
            assert!(
                may_become(found, *latest),
                "{id} is {found}, and was {latest}"
            );
            *latest = found;
        }
        for tree in &self.trees {
            let committed = tree
                .iter()
                .filter(|id| self.statuses[id] == Status::Committed)
                .count();
            assert!(
                committed == 0 || committed == tree.len(),
                "{tree:?} is split"
            );
        }
    }

    fn reopen(mut self, crash: bool) -> Self {
        let copy = crash.then(|| Files::of(&self.directory).restore());
        drop(self.log);
        self.directory = copy.unwrap_or(self.directory);
        self.may_lose = !self.may_lose;
        self.log = open(&self.directory, self.may_lose);
        if crash {
            self.adopt_survivors();
            self.log.checkpoint().unwrap();
        }
        self.note_checkpoint();
        let reader = CommitLog::builder()
            .frames(4)
            .open_read_only(&self.directory)
            .unwrap();
        for &id in self.statuses.keys() {
            self.read(&self.log, id);
            self.read(&reader, id);
        }
        self
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Set(id, status) => {
                let (id, status) = (id.get(), STATUSES[usize::from(status % 4)]);
                let allowed = self.allows(id, status);
                assert_eq!(self.log.set_status(id, status).is_ok(), allowed);
                self.statuses.extend(allowed.then_some((id, status)));
            }
            Step::Replay(id, status) => {
                let (id, status) = (id.get(), STATUSES[usize::from(status % 4)]);
                let (result, allowed) = (self.log.replay(id, status), self.allows(id, status));
                assert_eq!(
                    result.is_ok(),
                    allowed || id < self.oldest || !status.is_final()
                );
                self.statuses.extend(allowed.then_some((id, status)));
            }
            Step::EndTree {
                root,
                child,
                ref more,
                commit,
            } => {
                self.end_tree(
                    [root, child]
                        .iter()
                        .chain(more)
                        .map(|id| id.get())
                        .collect(),
                    commit,
                );
            }
            Step::Read(id) => self.read(&self.log, id.get()),
            Step::Checkpoint => {
                self.log.checkpoint().unwrap();
                self.note_checkpoint();
            }
            Step::Truncate(before) => {
                self.extend(before.get());
                self.log.truncate(before.get()).unwrap();
                self.oldest = self.oldest.max(before.get());
                self.note_checkpoint();
            }
            Step::Reopen { .. } => {}
        }
        assert_eq!(self.log.oldest(), self.oldest);
    }
}

pub fn run(steps: &[Step]) {
    let directory = Files::default().restore();
    let mut world = World {
        log: open(&directory, true),
        may_lose: true,
        directory,
        statuses: Statuses::new(),
        durable: Statuses::new(),
        trees: Vec::new(),
        oldest: 3,
    };
    for steps in steps
        .split_inclusive(|step| matches!(step, Step::Reopen { .. }))
        .take(8)
    {
        steps.iter().for_each(|step| world.step(step));
        world = world.reopen(matches!(steps.last(), Some(Step::Reopen { crash: true })));
    }
}
