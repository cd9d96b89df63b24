//! Telling what a directory holds, starting a log in one that holds none, and migrating.
//!
//! The control file is renamed into place last, so a crash leaves the directory as it was, with a
//! draft of that file, or else whole in the new format.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use nearside_slru::{PageStore, SegmentNames, SegmentStore};

use super::control::{Control, Kind};
use super::medium::{Medium, OpenFile};
use super::pages::has_pages;
use super::record::Records;
use super::{Files, Opened, Viewed, pg_xact, version1};
use crate::error::Error;
use crate::status::{PAGE_BYTES, PAGES_PER_SEGMENT};

const CONTROL: &str = "nearside.control";
const DRAFT: &str = "nearside.control.new";
const JOURNAL: &str = "nearside.journal";
const IMAGES: &str = "nearside.images";

type OwnStore = Option<Box<dyn PageStore>>;

/// Opens the log in `directory` for writing, or starts one there.
pub(crate) fn open(directory: &Path, kind: Kind, store: OwnStore) -> Result<Opened, Error> {
    let directory = Directory::new(directory)?;
    // A directory that is not ours is refused before the store adds its files.
    directory.check_holds(kind, &store)?;
    let segments = SegmentStore::options().names(SegmentNames::Long);
    let segments = segments
        .open(&directory.0)
        .map_err(Error::at(&directory.0))?;
    match directory.check_holds(kind, &store)? {
        Some(Found::Current(_)) => {}
        Some(Found::Version1(control)) => directory.migrate(&control)?,
        None => {
            let control = Control {
                has_own_store: store.is_some(),
                ..Control::new(kind)
            };
            directory.install(&control, &Records::default())?;
        }
    }
    directory.sync_segments()?;
    let files = directory.files(CONTROL, File::options().read(true).write(true))?;
    let opened = match store {
        Some(store) => files.open(store, Some(Box::new(segments))),
        None => files.open(Box::new(segments), None),
    }?;
    _ = fs::remove_file(directory.0.join(version1::TREES));
    Ok(opened)
}

/// Opens a log or a `pg_xact` directory, and writes and locks nothing.
pub(crate) fn view(directory: &Path, store: OwnStore) -> Result<Viewed, Error> {
    let directory = Directory::new(directory)?;
    let found = directory.find()?;
    let control = found.as_ref().map(Found::control);
    directory.check_store(control.is_some_and(|it| it.has_own_store), &store)?;
    if found.is_none() {
        directory.check_control_is_not_lost()?;
    }
    let is_pg_xact = found.is_none() && !directory.has_segments(SegmentNames::Long)?;
    if is_pg_xact {
        pg_xact::check_block_size(&directory.0)?;
    }
    let mut pages = match store {
        Some(store) => store,
        None if is_pg_xact => Box::new(directory.read_segments(SegmentNames::Short)?),
        None => Box::new(directory.read_segments(SegmentNames::Long)?),
    };
    if let Some(Found::Current(control)) = found {
        let files = directory.files(CONTROL, File::options().read(true))?;
        pages = Box::new(files.view(&control, pages)?);
    }
    Ok(Viewed {
        pages,
        control,
        is_pg_xact,
    })
}

enum Found {
    Version1(Control),
    Current(Control),
}

impl Found {
    fn control(&self) -> Control {
        let (Self::Version1(control) | Self::Current(control)) = self;
        *control
    }
}

/// An absolute path: segments are opened later, when the working directory may have changed.
struct Directory(PathBuf);

impl Directory {
    fn new(path: &Path) -> Result<Self, Error> {
        std::path::absolute(path).map(Self).map_err(Error::at(path))
    }

    fn wrong<T>(&self, problem: &'static str) -> Result<T, Error> {
        Err(Error::wrong_directory(&self.0, problem))
    }

    /// Reads the control file, if there is one.
    fn find(&self) -> Result<Option<Found>, Error> {
        let path = self.0.join(CONTROL);
        Ok(match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(Error::at(&path)(error)),
            Ok(bytes) if version1::is_control(&bytes) => {
                Some(Found::Version1(version1::control(&path, &bytes)?))
            }
            Ok(bytes) => Some(Found::Current(Control::decode(&path, &bytes)?.0)),
        })
    }

    /// Fails unless the directory holds such a log, or none.
    fn check_holds(&self, kind: Kind, store: &OwnStore) -> Result<Option<Found>, Error> {
        let Some(found) = self.find()? else {
            return self.check_is_new(store).map(|()| None);
        };
        self.check_store(found.control().has_own_store, store)?;
        match found.control().kind {
            found_kind if found_kind == kind => Ok(Some(found)),
            Kind::Bare => {
                self.wrong("it holds a bare CommitLog, which does not know the ids in use")
            }
            Kind::Transactions => {
                self.wrong("it belongs to Transactions, so a CommitLog can only read it")
            }
        }
    }

    fn check_is_new(&self, store: &OwnStore) -> Result<(), Error> {
        self.check_control_is_not_lost()?;
        let names = [SegmentNames::Long, SegmentNames::Short];
        for names in names.into_iter().filter(|_| self.0.exists()) {
            if self.has_segments(names)? {
                return self.wrong(
                    "it has a log without a nearside.control file; either that file is lost, or \
                     the log is PostgreSQL's and can only be opened read-only",
                );
            }
        }
        match store {
            Some(store) if has_pages(store)? => {
                self.wrong("it has no log, but the store has pages")
            }
            _ => Ok(()),
        }
    }

    fn check_control_is_not_lost(&self) -> Result<(), Error> {
        let has = |name| self.0.join(name).exists();
        match has(version1::TREES) || (has(JOURNAL) && !has(DRAFT) && !has(CONTROL)) {
            true => self.wrong("it has a log whose nearside.control file is lost"),
            false => Ok(()),
        }
    }

    fn check_store(&self, has_own_store: bool, store: &OwnStore) -> Result<(), Error> {
        match (has_own_store, store) {
            (true, None) => self.wrong("its pages are in a store, which the builder must be given"),
            (false, Some(_)) => self.wrong("it was not made with a store"),
            _ => Ok(()),
        }
    }

    fn read_segments(&self, names: SegmentNames) -> Result<SegmentStore, Error> {
        let options = SegmentStore::options().names(names).read_only(true);
        options.open(&self.0).map_err(Error::at(&self.0))
    }

    fn has_segments(&self, names: SegmentNames) -> Result<bool, Error> {
        let lengths: &[usize] = match names {
            SegmentNames::Long => &[15],
            _ => &[4, 5, 6],
        };
        let has_bytes = |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.len() > 0);
        Ok(self.segments(lengths)?.iter().any(has_bytes))
    }

    /// The files whose names are that many hexadecimal digits.
    fn segments(&self, lengths: &[usize]) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(&self.0).map_err(Error::at(&self.0))? {
            let name = entry.map_err(Error::at(&self.0))?.file_name();
            let digits = name.as_encoded_bytes();
            let is_digit = |digit: &u8| matches!(digit, b'0'..=b'9' | b'A'..=b'F');
            if lengths.contains(&digits.len()) && digits.iter().all(is_digit) {
                paths.push(self.0.join(name));
            }
        }
        Ok(paths)
    }

    fn files(&self, control: &str, options: &fs::OpenOptions) -> Result<Files, Error> {
        let open = |name| -> Result<Box<dyn Medium>, Error> {
            let path = self.0.join(name);
            let file = options.open(&path).map_err(Error::at(&path))?;
            Ok(Box::new(OpenFile { file, path }))
        };
        Ok(Files {
            control: open(control)?,
            journal: open(JOURNAL)?,
            images: open(IMAGES)?,
        })
    }

    /// Makes the files of a log in the current format.
    fn install(&self, control: &Control, records: &Records) -> Result<(), Error> {
        let draft = self.0.join(DRAFT);
        File::create(&draft).map_err(Error::at(&draft))?;
        self.sync()?;
        let mut options = File::options();
        let files = self.files(DRAFT, options.write(true).create(true).truncate(true))?;
        files.format(control, records)?;
        self.sync()?;
        fs::rename(&draft, self.0.join(CONTROL)).map_err(Error::at(&draft))
    }

    fn migrate(&self, control: &Control) -> Result<(), Error> {
        let path = self.0.join(version1::TREES);
        let is_new = *control == Control::new(control.kind) && self.segments(&[15])?.is_empty();
        let trees = match fs::read(&path) {
            // Version 1 made this file after the control file, and could be killed in between.
            Err(error) if error.kind() == ErrorKind::NotFound && is_new => Records::default(),
            read => version1::trees(&path, &read.map_err(Error::at(&path))?)?,
        };
        for path in self.segments(&[15])? {
            complete_last_page(&path, control).map_err(Error::at(&path))?;
        }
        self.sync_segments()?;
        self.install(control, &trees)
    }

    /// Makes durable the segments and names that a killed process may have left unsynced. A
    /// checkpoint syncs only what this one has written, and replaying a status that is there
    /// already writes nothing.
    fn sync_segments(&self) -> Result<(), Error> {
        for path in self.segments(&[15])? {
            let synced = File::open(&path).and_then(|file| file.sync_all());
            synced.map_err(Error::at(&path))?;
        }
        self.sync()
    }

    /// A file system that cannot sync a directory has no need to.
    fn sync(&self) -> Result<(), Error> {
        match File::open(&self.0).and_then(|directory| directory.sync_all()) {
            Err(it) if matches!(it.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
                Ok(())
            }
            other => other.map_err(Error::at(&self.0)),
        }
    }
}

/// In version 1, a crash could cut the first write of a page short. Its other ids are undecided.
fn complete_last_page(path: &Path, control: &Control) -> io::Result<()> {
    let (len, page_bytes) = (fs::metadata(path)?.len(), PAGE_BYTES as u64);
    let name = path.file_name().and_then(|name| name.to_str());
    let segment = name.and_then(|name| u64::from_str_radix(name, 16).ok());
    let first = segment.and_then(|it| it.checked_mul(PAGES_PER_SEGMENT));
    let page = first.and_then(|it| it.checked_add(len / page_bytes));
    if len.is_multiple_of(page_bytes) || page.is_none_or(|page| control.vouches_for(page)) {
        return Ok(());
    }
    let mut file = File::options().append(true).open(path)?;
    file.write_all(&vec![0; (page_bytes - len % page_bytes) as usize])
}
