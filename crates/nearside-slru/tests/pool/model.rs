//! Random calls on one thread, against a map of what each page should hold.

use std::collections::{BTreeMap, BTreeSet};

use nearside_slru::Error;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

const PAGES: u64 = 24;

#[derive(Clone, Debug)]
enum Step {
    Create(u64, u64),
    CreateIfAbsent(u64),
    Write(u64, u64),
    Read(u64),
    TryRead(u64),
    Prefetch(u64),
    Keep(u64),
    Release(u64),
    WriteBack(usize),
    Checkpoint,
    ReadAhead(u64, u64),
    Flush(u64, u64),
    Discard(u64, u64),
    Truncate(u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (0..PAGES, any::<u64>()).prop_map(|(page, value)| Step::Create(page, value)),
        2 => (0..PAGES).prop_map(Step::CreateIfAbsent),
        6 => (0..PAGES, any::<u64>()).prop_map(|(page, value)| Step::Write(page, value)),
        9 => (0..PAGES).prop_map(Step::Read),
        3 => (0..PAGES).prop_map(Step::TryRead),
        4 => (0..PAGES).prop_map(Step::Prefetch),
        2 => (0..PAGES).prop_map(Step::Keep),
        3 => (0..PAGES).prop_map(Step::Release),
        1 => (0..4_usize).prop_map(Step::WriteBack),
        1 => Just(Step::Checkpoint),
        2 => (0..PAGES, 0..PAGES).prop_map(|(first, end)| Step::ReadAhead(first, end)),
        2 => (0..PAGES, 0..PAGES).prop_map(|(first, end)| Step::Flush(first, end)),
        2 => (0..PAGES, 0..PAGES).prop_map(|(first, end)| Step::Discard(first, end)),
        1 => (0..PAGES / 3).prop_map(Step::Truncate),
    ]
}

#[derive(Default)]
struct Model {
    values: BTreeMap<u64, u64>,
    kept: BTreeSet<u64>,
    cutoff: u64,
}

impl Model {
    /// Checks that a call on `page` succeeded, or failed for the right reason.
    fn expect<T>(&self, page: u64, creates: bool, result: Result<T, Error>) -> Option<T> {
        match &result {
            Ok(_) => assert!(page >= self.cutoff && (creates || self.values.contains_key(&page))),
            Err(Error::Truncated { .. }) => assert!(page < self.cutoff),
            Err(error) => {
                assert!(error.is_not_found(), "{error}");
                assert!(page >= self.cutoff && !creates && !self.values.contains_key(&page));
            }
        }
        result.ok()
    }
}

fn run(frames: usize, batches: bool, steps: Vec<Step>) {
    let disk = Disk::default().with_batches(batches);
    let pool = pool(frames, &disk);
    let mut model = Model::default();
    for step in steps {
        match step {
            Step::Create(page, value) | Step::Write(page, value) => {
                let creates = matches!(step, Step::Create(..));
                let result = if creates {
                    pool.create(page)
                } else {
                    pool.write(page)
                };
                if let Some(mut bytes) = model.expect(page, creates, result) {
                    let old = model.values.insert(page, value).filter(|_| !creates);
                    assert_eq!(stamp_of(&bytes), old.unwrap_or(0));
                    stamp(&mut bytes, value);
                }
            }
            Step::CreateIfAbsent(page) => {
                if let Some(created) = model.expect(page, true, pool.create_if_absent(page)) {
                    assert_eq!(created, !model.values.contains_key(&page));
                    model.values.entry(page).or_insert(0);
                }
            }
            Step::Read(page) => {
                if let Some(bytes) = model.expect(page, false, pool.read(page)) {
                    assert_eq!(stamp_of(&bytes), model.values[&page]);
                }
            }
            Step::TryRead(page) => {
                let found = pool.try_read(page).ok().map(|bytes| stamp_of(&bytes));
                assert_eq!(found, pool.is_resident(page).then(|| model.values[&page]));
            }
            Step::Prefetch(page) => {
                let fetched = model.expect(page, false, pool.prefetch(page));
                assert_eq!(fetched.is_some(), pool.is_resident(page));
            }
            Step::Keep(page) if model.kept.len() + 1 < frames => {
                if model
                    .expect(page, false, pool.keep_resident(page))
                    .is_some()
                {
                    model.kept.insert(page);
                }
            }
            Step::Keep(page) | Step::Release(page) => {
                assert_eq!(pool.allow_eviction(page), model.kept.remove(&page));
            }
            Step::WriteBack(limit) => {
                let dirty = pool.stats().dirty;
                assert_eq!(pool.write_back(limit).unwrap(), limit.min(dirty));
            }
            Step::Checkpoint => {
                pool.checkpoint().unwrap();
                disk.lose_power();
                for page in 0..PAGES {
                    assert_eq!(stored(&disk, page), model.values.get(&page).copied());
                }
            }
            Step::ReadAhead(first, end) => match pool.read_ahead(first..end) {
                Ok(read) => assert!(read <= model.values.range(first..end.max(first)).count()),
                Err(error) => assert!(first < model.cutoff, "{error}"),
            },
            Step::Flush(first, end) => {
                pool.flush(first..end).unwrap();
                for page in first..end {
                    assert_eq!(
                        stored(&disk.durable, page),
                        model.values.get(&page).copied()
                    );
                }
            }
            Step::Discard(first, end) => {
                let resident = (first..end).filter(|&page| pool.is_resident(page)).count();
                let writes = pool.stats().writes;
                assert_eq!(pool.discard(first..end).unwrap(), resident);
                assert_eq!(pool.stats().writes, writes);
                for page in first..end {
                    model.kept.remove(&page);
                    model.values.remove(&page);
                    model
                        .values
                        .extend(stored(&disk, page).map(|it| (page, it)));
                }
            }
            Step::Truncate(cutoff) if model.kept.range(..cutoff).next().is_some() => {
                assert!(matches!(
                    pool.truncate(cutoff),
                    Err(Error::KeptResident { .. })
                ));
            }
            Step::Truncate(cutoff) => {
                pool.truncate(cutoff).unwrap();
                model.cutoff = model.cutoff.max(cutoff);
                model.values = model.values.split_off(&cutoff);
            }
        }
        assert!(model.kept.iter().all(|&page| pool.is_resident(page)));
        let listed = pool.pages().unwrap().into_iter().flatten();
        assert!(listed.eq(model.values.keys().copied()));
    }
    let resident = (0..PAGES).filter(|&page| pool.is_resident(page)).count();
    assert_eq!(pool.stats().resident, resident);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_pool_behaves_like_a_map(frames in 4..12_usize, batches: bool, steps in prop::collection::vec(step(), 0..200)) {
        run(frames, batches, steps);
    }
}
