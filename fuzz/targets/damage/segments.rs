//! A pool over a damaged `SegmentStore`, against the bytes of its files, or with checksums
//! against what was written.

use std::ffi::OsString;
use std::io::ErrorKind;

use arbitrary::Arbitrary;
use nearside::slru::{Error, Pool, SegmentNames, SegmentStore};
use nearside_fuzz::{Files, pick};

use crate::harm::{Harm, Wreck};

const GEOMETRY: &str = "nearside.geometry";
const PAGE: usize = 16;
const PAGES_PER_SEGMENT: u64 = 4;
const SEGMENTS: [u64; 7] = [0, 1, 2, 10, 0xFF_FFFF, 0x100_0000, (1 << 60) - 1];

#[derive(Arbitrary, Debug)]
pub struct Setup {
    long_names: bool,
    open_files: u8,
}

/// The pool is closed before each of these, so that the files are all there is.
#[derive(Arbitrary, Debug)]
pub enum Step {
    Harm(Harm),
    Create(u8, u8),
    CreateIfAbsent(u8),
    Truncate(u8),
}

fn page(choice: u8) -> u64 {
    pick(&SEGMENTS, choice / 4).unwrap() * PAGES_PER_SEGMENT + u64::from(choice % 4)
}

impl Setup {
    fn has_checksums(&self) -> bool {
        self.open_files >= 128
    }

    fn open(&self, directory: &tempfile::TempDir, read_only: bool) -> Pool<SegmentStore> {
        self.try_open(directory, read_only).unwrap()
    }

    fn try_open(
        &self,
        directory: &tempfile::TempDir,
        read_only: bool,
    ) -> Option<Pool<SegmentStore>> {
        let store = SegmentStore::options()
            .names(if self.long_names {
                SegmentNames::Long
            } else {
                SegmentNames::Short
            })
            .pages_per_segment(PAGES_PER_SEGMENT as u32)
            .max_open_files(1 + usize::from(self.open_files % 3))
            .checksums(self.has_checksums())
            .trust_layout(true)
            .read_only(read_only);
        Pool::builder()
            .frames(4)
            .page_size(PAGE)
            .build(store.open(directory).ok()?)
            .ok()
    }

    /// The file of `page`, if it has a name, and its offset there.
    fn place(&self, page: u64) -> Option<(OsString, usize)> {
        let segment = page / PAGES_PER_SEGMENT;
        let name = match self.long_names {
            true => format!("{segment:015X}"),
            false if segment <= 0xFF_FFFF => format!("{segment:04X}"),
            false => return None,
        };
        Some((name.into(), (page % PAGES_PER_SEGMENT) as usize * PAGE))
    }

    /// What reading `page` should give. `Other` stands for any kind but `NotFound`.
    fn expected<'a>(&self, wreck: &'a Wreck, page: u64) -> Result<&'a [u8], ErrorKind> {
        let (name, offset) = self.place(page).ok_or(ErrorKind::NotFound)?;
        if wreck.others.iter().any(|other| other.0 == name) {
            return Err(ErrorKind::Other);
        }
        let rest = wreck
            .files
            .0
            .get(&name)
            .and_then(|bytes| bytes.get(offset..));
        let rest = rest
            .filter(|rest| !rest.is_empty())
            .ok_or(ErrorKind::NotFound)?;
        rest.get(..PAGE).ok_or(ErrorKind::UnexpectedEof)
    }

    fn check_reads(&self, wreck: &Wreck) {
        let directory = wreck.write();
        let pool = self.open(&directory, true);
        let listed = pool.pages();
        assert!(listed.is_ok() || !wreck.others.is_empty());
        for page in (0..4 * SEGMENTS.len() as u8).map(page) {
            let expected = self.expected(wreck, page);
            match (pool.read(page), expected) {
                (Ok(bytes), _) => assert_eq!(Ok(&*bytes), expected),
                (Err(error), Err(ErrorKind::Other)) => assert!(!error.is_not_found()),
                (Err(error), _) => assert_eq!(Err(kind(&error)), expected, "{error}"),
            }
            if let Ok(listed) = &listed {
                let exists = matches!(expected, Ok(_) | Err(ErrorKind::UnexpectedEof));
                assert_eq!(listed.iter().any(|range| range.contains(&page)), exists);
            }
        }
        assert!(Files::of(&directory) == wreck.files, "a reader wrote");
    }

    fn store(&self, files: &mut Files, page: u64, byte: u8) {
        let (name, offset) = self.place(page).unwrap();
        let bytes = files.0.entry(name).or_default();
        bytes.resize(bytes.len().max(offset + PAGE), 0);
        bytes[offset..][..PAGE].fill(byte);
    }

    /// Makes a change through a pool, which must alter exactly the bytes that it names.
    fn change(&self, wreck: &mut Wreck, step: &Step) {
        let directory = wreck.write();
        let pool = self.open(&directory, false);
        let writable = |page| {
            self.place(page).is_some() && self.expected(wreck, page) != Err(ErrorKind::Other)
        };
        match *step {
            Step::Create(choice, byte) => {
                let result = pool.create(page(choice)).map(|mut it| it.fill(byte));
                let written = result.and(pool.close()).is_ok();
                assert_eq!(written, writable(page(choice)));
                if written {
                    self.store(&mut wreck.files, page(choice), byte);
                }
            }
            Step::CreateIfAbsent(choice) => {
                let absent = self.expected(wreck, page(choice)) == Err(ErrorKind::NotFound);
                let created = pool.create_if_absent(page(choice)).unwrap_or(false);
                assert_eq!(created, absent && writable(page(choice)));
                pool.close().unwrap();
                if created {
                    self.store(&mut wreck.files, page(choice), 0);
                }
            }
            Step::Truncate(choice) => match pool.truncate(page(choice)) {
                Ok(()) => {
                    for segment in SEGMENTS
                        .into_iter()
                        .filter(|&it| it < page(choice) / PAGES_PER_SEGMENT)
                    {
                        let name = self.place(segment * PAGES_PER_SEGMENT).map(|it| it.0);
                        wreck
                            .files
                            .0
                            .retain(|other, _| Some(other) != name.as_ref());
                    }
                }
                Err(error) => assert!(!wreck.others.is_empty(), "{error}"),
            },
            Step::Harm(_) => {}
        }
        let mut files = Files::of(&directory).0;
        files.remove(&OsString::from(GEOMETRY));
        assert_eq!(files, wreck.files.0);
    }

    /// Whatever befalls a directory with checksums, a page is as it was written or an error. Only
    /// if the checksums are harmed too can a lost page pass for a hole.
    fn check_checksums(&self, unchecked: &Files, steps: &[Step]) {
        let directory = unchecked.restore();
        drop(self.open(&directory, false));
        let intact = Wreck::new(Files::of(&directory));
        let mut wreck = Wreck::new(intact.files.clone());
        for step in steps.iter().take(24) {
            if let Step::Harm(harm) = *step {
                wreck.suffer(harm, PAGE, &intact.files);
            }
        }
        let is_unharmed = |prefix: &str| {
            let mut files = intact.files.0.iter();
            files.all(|(name, bytes)| {
                !name.as_encoded_bytes().starts_with(prefix.as_bytes())
                    || wreck.files.0.get(name) == Some(bytes)
            })
        };
        let directory = wreck.write();
        for read_only in [true, false] {
            let pool = self.try_open(&directory, read_only);
            let Some(pool) = pool.filter(|_| is_unharmed(GEOMETRY)) else {
                return assert!(!is_unharmed(GEOMETRY));
            };
            for page in (0..4 * SEGMENTS.len() as u8).map(page) {
                let (written, now) = (self.expected(&intact, page), self.expected(&wreck, page));
                let has_sums = is_unharmed("nearside.sums");
                match pool.read(page) {
                    Ok(bytes) if written == Ok(&bytes) => {}
                    Ok(bytes) => assert!(*bytes == [0; PAGE] && (written.is_err() || !has_sums)),
                    Err(error) => {
                        assert!(written.is_err() || written != now || !has_sums, "{error}")
                    }
                }
            }
        }
    }
}

fn kind(error: &Error) -> ErrorKind {
    error.io_error().unwrap().kind()
}

pub fn run(setup: &Setup, steps: &[Step]) {
    let mut intact = Files::default();
    for choice in (0..16).filter(|choice| choice % 5 != 2) {
        setup.store(&mut intact, page(choice), choice + 1);
    }
    if setup.has_checksums() {
        return setup.check_checksums(&intact, steps);
    }
    let mut wreck = Wreck::new(intact.clone());
    for step in steps.iter().take(24) {
        match *step {
            Step::Harm(harm) => _ = wreck.suffer(harm, PAGE, &intact),
            _ => setup.change(&mut wreck, step),
        }
    }
    setup.check_reads(&wreck);
}
