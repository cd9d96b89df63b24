//! Commit logs, asked for the status of committed ids. The transaction cases write to them.

use nearside_txn::{CommitLog, Status};

use crate::subjects::txn::{Clog, IDS_PER_PAGE};
use crate::sweep::Popularity::Skewed;
use crate::sweep::case::{Built, Case, Contender, Site, Suite, looping};
use crate::table::count;

/// The ids fill these pages, one for each bank of the current design.
const PAGES: std::ops::Range<u32> = 1..9;
const IDS: u32 = (PAGES.end - PAGES.start) * IDS_PER_PAGE;
const NEWEST: u32 = PAGES.end * IDS_PER_PAGE - 1;

fn statuses(is_committed: impl Fn(u32) -> bool + Sync + 'static) -> Built {
    looping(is_committed, |is_committed, thread| {
        thread.drive(IDS.into(), |age, _| {
            is_committed(NEWEST - age as u32).into()
        })
    })
}

fn ours(_: &Site) -> Built {
    let log = CommitLog::in_memory();
    for page in PAGES {
        log.extend((page * IDS_PER_PAGE).into())?;
    }
    for age in 0..IDS {
        log.commit((NEWEST - age).into(), &[], None)?;
    }
    let is_committed = move |id: u32| log.status(id.into()).unwrap() == Status::Committed;
    statuses(is_committed)
}

fn baseline<const BANKS: usize>(_: &Site) -> Built {
    let log = Clog::<BANKS>::default();
    PAGES.for_each(|page| log.zero_page(page * IDS_PER_PAGE));
    (0..IDS).for_each(|age| log.commit(NEWEST - age));
    statuses(move |id| log.is_committed(id))
}

pub fn add(suite: &mut Suite) {
    let any = format!("the status of any of {} ids", count(IDS as usize));
    let recent = format!("{any}, skewed to the newest");
    let cases = [
        Case::new("commit-log/status", any),
        Case::new("commit-log/recent", recent).keys(Skewed),
    ];
    let contenders = [
        Contender::ours("CommitLog", ours),
        Contender::peer("PostgreSQL's classic design", baseline::<1>),
        Contender::peer("PostgreSQL's current design", baseline::<8>),
    ];
    suite.family(cases, contenders);
}
