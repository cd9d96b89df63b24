//! Reading runs of neighbouring pages with one call each.
//!
//! A run's frames are all entered in the table, latched, before the call. Only its first page may
//! wait for a frame, so two runs never wait for each other's.
//! Model: `loom_read_ahead_against_a_miss`.

use std::io;
use std::ops::RangeInclusive;

use super::fault::{Fault, Loading, Need};
use super::{Engine, count};
use crate::memory::Memory;
use crate::patience::Wait;
use crate::policy::Use;
use crate::{Error, PageStore};

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// Reads the pages of `range` that are not resident, and returns how many. It stops at one that
    /// the store does not have, and after as many pages as may wait for their first use.
    pub(crate) fn read_ahead(&self, range: RangeInclusive<u64>) -> Result<usize, Error> {
        let mut pages = range.take(self.frames() / 2).peekable();
        let longest = self.longest_run().min(self.frames() / 4).max(2);
        let mut read = 0;
        while let Some(&first) = pages.peek() {
            let mut run = Vec::new();
            while let Some(&page) = pages.peek().filter(|_| run.len() < longest) {
                let need = Need {
                    usage: Use::Ahead,
                    is_optional: !run.is_empty(),
                };
                match self.fault(page, need, &mut Wait::new(true)) {
                    Ok(Fault::Vacant(loading)) => run.push(loading),
                    Ok(Fault::Resident(_)) if run.is_empty() => {
                        pages.next();
                        break;
                    }
                    Err(error) if run.is_empty() => return Err(error),
                    Ok(Fault::Resident(_)) | Err(_) => break,
                }
                pages.next();
            }
            match self.load_run(first, run, &mut read) {
                Err(error) if error.is_not_found() => break,
                result => result?,
            }
        }
        Ok(read)
    }

    fn load_run(
        &self,
        mut page: u64,
        mut run: Vec<Loading<'_, S, M>>,
        read: &mut usize,
    ) -> Result<(), Error> {
        while !run.is_empty() {
            let latches = run.iter_mut().map(Loading::latch).collect();
            let fill = |bufs: &mut [&mut [u8]]| match self.store.read_pages(page, bufs)? {
                0 => Err(io::Error::other("the store read no page")),
                filled => Ok(filled.min(bufs.len())),
            };
            // SAFETY: the latches are of `self.frames`.
            let filled = unsafe { self.memory.fill_run(latches, fill) }
                .map_err(|source| Error::Read { page, source })
                .inspect_err(|_| count(&self.counters.failed_reads))?;
            run.drain(..filled).for_each(|it| drop(it.finish()));
            *read += filled;
            page = page.wrapping_add(filled as u64);
        }
        Ok(())
    }
}
