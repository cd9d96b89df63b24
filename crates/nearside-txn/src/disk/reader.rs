//! The pages of a log that is open read-only, as a writer would find them after opening it.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use nearside_slru::PageStore;

use super::images::Found;
use super::pages::may_be_torn;
use super::record::{Fact, Record};
use crate::status::{IDS_PER_PAGE, Status, locate};

pub(super) struct Reader {
    store: Box<dyn PageStore>,
    images: Found,
    new_pages: BTreeSet<u64>,
    /// The statuses that the journal has, by id.
    decided: Vec<(u64, Status)>,
}

impl Reader {
    pub(super) fn new(
        store: Box<dyn PageStore>,
        images: Found,
        new_pages: BTreeSet<u64>,
        records: &[Record],
    ) -> Self {
        let mut decided = Vec::new();
        for Record { fact, numbers } in records {
            let status = match fact {
                Fact::Commit => Status::Committed,
                Fact::Abort => Status::Aborted,
                _ => continue,
            };
            decided.extend(numbers.iter().map(|&id| (id, status)));
        }
        decided.sort_unstable_by_key(|&(id, _)| id);
        Self {
            store,
            images,
            new_pages,
            decided,
        }
    }
}

impl PageStore for Reader {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        let first = (self.decided).partition_point(|(id, _)| id / IDS_PER_PAGE < page);
        let on_page = |(id, _): &&(u64, Status)| id / IDS_PER_PAGE == page;
        let mut decided = self.decided[first..].iter().take_while(on_page).peekable();
        if let Err(error) = self.store.read(page, buf) {
            match (self.images.get(&page), self.new_pages.contains(&page)) {
                _ if !may_be_torn(&error) => return Err(error),
                (Some(image), _) => buf.copy_from_slice(image),
                (None, true) if decided.peek().is_some() => buf.fill(0),
                (None, true) => return Err(io::Error::new(ErrorKind::NotFound, error)),
                (None, false) => return Err(error),
            }
        }
        for &(id, status) in decided {
            let bytes = &mut buf.as_chunks_mut().0[locate(id).1];
            let word = u64::from_le_bytes(*bytes);
            if Status::read(word, id).may_become(status) {
                *bytes = status.write(word, id).to_le_bytes();
            }
        }
        Ok(())
    }

    fn attach(&self, page_size: usize) -> io::Result<()> {
        self.store.attach(page_size)
    }

    fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
