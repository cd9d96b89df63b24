//! Opening and using a damaged directory of `Transactions` or of a `CommitLog`.

use std::ffi::OsStr;

use arbitrary::Arbitrary;
use nearside::txn::{CommitLog, Error, Status, Transactions};
use nearside_fuzz::{Files, pick};

use crate::fixtures::{FIXTURES, Fixture};
use crate::harm::{Harm, Wreck};

const PAGE: usize = 8192;

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
enum Way {
    ReadOnly,
    Bare,
    Transactions,
}

#[derive(Arbitrary, Debug)]
pub struct Setup {
    fixture: u8,
    way: Way,
}

fn is_segment(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
}

/// Whether the formats can tell all of this damage. `pg_xact` has no checksums, so its segments
/// may only have been lost or cut short. Nor has a directory that has lost its geometry and every
/// file of checksums. Our other files may be anything but their earlier selves.
fn is_detectable(fixture: &Fixture, files: &Files) -> bool {
    let has_checksums = files.0.contains_key(OsStr::new("nearside.geometry"));
    files.0.iter().all(|(name, bytes)| {
        let (intact, earlier) = (fixture.files.0.get(name), fixture.earlier.0.get(name));
        match is_segment(name) {
            true => has_checksums || intact.is_some_and(|intact| intact.starts_with(bytes)),
            false => intact == earlier || earlier.is_none_or(|it| !bytes.starts_with(it)),
        }
    })
}

struct Judge<'a> {
    fixture: &'a Fixture,
    intact: bool,
    detectable: bool,
    has_lost_checksums: bool,
}

impl Judge<'_> {
    fn allow<T>(&self, result: Result<T, Error>) -> Option<T> {
        result
            .inspect_err(|error| assert!(!self.intact && !error.to_string().is_empty(), "{error}"))
            .ok()
    }

    /// A bare log that has lost a page together with its checksums makes it anew, with its ids in progress.
    fn statuses(&self, may_forget: bool, status: impl Fn(u64) -> Result<Status, Error>) {
        for (&id, &expected) in &self.fixture.statuses {
            if let Some(found) = self.allow(status(id)).filter(|_| self.detectable) {
                let forgotten = may_forget && !self.intact && found == Status::InProgress;
                assert!(
                    found == expected || forgotten,
                    "{id} is {found}, and was {expected}"
                );
            }
        }
    }

    fn use_bare(&self, log: CommitLog) {
        self.statuses(self.has_lost_checksums, |id| log.status(id));
        for &id in self.fixture.statuses.keys() {
            self.allow(log.replay(id + 100, Status::Committed));
        }
        self.allow(log.checkpoint());
        self.statuses(self.has_lost_checksums, |id| log.status(id));
    }

    fn use_transactions(&self, txns: Transactions) {
        self.statuses(false, |id| txns.status(id));
        if let Some(txn) = self.allow(txns.begin()) {
            let id = txn.id();
            let is_new = self.fixture.statuses.range(id..).next().is_none();
            assert!(is_new || !self.detectable, "{id} is reused");
            if self.allow(txn.commit()).is_some() {
                assert!(txns.snapshot().sees(id).unwrap());
            }
        }
        self.allow(txns.checkpoint());
        self.statuses(false, |id| txns.status(id));
    }
}

pub fn run(setup: &Setup, harms: &[Harm]) {
    let fixture = pick(&FIXTURES, setup.fixture).unwrap();
    let mut wreck = Wreck::new(fixture.files.clone());
    for &harm in harms.iter().take(8) {
        wreck.suffer(harm, PAGE, &fixture.earlier);
    }
    let has_control = |files: &Files| files.0.contains_key(OsStr::new("nearside.control"));
    let own_way = if fixture.is_bare {
        Way::Bare
    } else {
        Way::Transactions
    };
    let fits = setup.way == Way::ReadOnly || (setup.way == own_way && has_control(&fixture.files));
    // With the control file and every page gone, the directory is as good as new.
    let is_new = !has_control(&wreck.files)
        && wreck
            .files
            .0
            .iter()
            .all(|(name, bytes)| !is_segment(name) || bytes.is_empty());
    let judge = Judge {
        fixture,
        intact: fits && wreck.others.is_empty() && wreck.files == fixture.files,
        detectable: !is_new && is_detectable(fixture, &wreck.files),
        has_lost_checksums: (fixture.files.0.iter())
            .any(|(name, bytes)| !is_segment(name) && wreck.files.0.get(name) != Some(bytes)),
    };

    let directory = wreck.write();
    let log = CommitLog::builder().frames(4);
    let opened = match setup.way {
        Way::ReadOnly => judge
            .allow(log.open_read_only(&directory))
            .map(|log| judge.statuses(false, |id| log.status(id))),
        Way::Bare => judge
            .allow(log.open(&directory))
            .map(|log| judge.use_bare(log)),
        Way::Transactions => {
            let txns = Transactions::builder().frames(4).open(&directory);
            judge.allow(txns).map(|txns| judge.use_transactions(txns))
        }
    };
    if setup.way == Way::ReadOnly || (!fits && judge.detectable) {
        assert!(
            opened.is_none() || fits,
            "a log was opened as the wrong kind"
        );
        assert!(
            Files::of(&directory) == wreck.files,
            "the directory was written"
        );
    } else if judge.detectable {
        // Whatever the writer did, it must not have hidden the damage from the next reader.
        if let Some(log) = judge.allow(CommitLog::open_read_only(&directory)) {
            judge.statuses(fixture.is_bare && judge.has_lost_checksums, |id| {
                log.status(id)
            });
        }
    }
}
