//! Commit logs, asked for the status of committed ids. The transaction cases write to them.

use nearside_txn::{CommitLog, Status};

use super::Popularity::{Skewed, Uniform};
use super::{Batch, Built, Case, Contender, Family, Site, Subject, Traffic};
use crate::subjects::txn::{Clog, IDS_PER_PAGE};

/// The ids fill these pages, one for each bank of the current design.
const PAGES: std::ops::Range<u32> = 1..9;
const IDS: u32 = (PAGES.end - PAGES.start) * IDS_PER_PAGE;
const NEWEST: u32 = PAGES.end * IDS_PER_PAGE - 1;

/// Says whether an id has committed.
struct Log<F>(F);

impl<F: Fn(u32) -> bool + Sync> Subject for Log<F> {
    fn batch(&self, traffic: Traffic, _: usize, seed: u64) -> Batch<'_> {
        traffic.drive(IDS.into(), seed, |age, _| {
            (self.0)(NEWEST - age as u32).into()
        })
    }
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
    Ok(Box::new(Log(is_committed)))
}

fn baseline<const BANKS: usize>(_: &Site) -> Built {
    let log = Clog::<BANKS>::default();
    PAGES.for_each(|page| log.zero_page(page * IDS_PER_PAGE));
    (0..IDS).for_each(|age| log.commit(NEWEST - age));
    Ok(Box::new(Log(move |id| log.is_committed(id))))
}

pub fn family() -> Family {
    let any = format!(
        "the status of any of {} ids",
        crate::table::count(IDS as usize)
    );
    let recent = format!("{any}, skewed to the newest");
    Family {
        cases: vec![
            Case::new("commit-log/status", Uniform, 0.0, any),
            Case::new("commit-log/recent", Skewed, 0.0, recent),
        ],
        contenders: vec![
            Contender::ours("CommitLog", ours),
            Contender::peer("PostgreSQL's classic design", baseline::<1>),
            Contender::peer("PostgreSQL's current design", baseline::<8>),
        ],
        ..Family::default()
    }
}
