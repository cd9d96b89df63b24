//! Where pages live when they are not in a pool.

#[cfg(unix)]
pub(crate) mod file;
mod memory;

use std::io;
use std::ops::RangeInclusive;

#[cfg(unix)]
pub use self::file::{RelationOptions, RelationStore, SegmentNames, SegmentOptions, SegmentStore};
pub use self::memory::MemoryStore;

/// Numbered pages of one size, which is the length of every buffer passed in.
///
/// A pool calls its store from many threads, but never reads or writes one page from two at once.
/// Its buffers are aligned to the largest power of two that divides the page size, up to 4,096.
/// The store's methods must not take a checkpoint of that pool, or flush, discard or truncate its
/// pages, since those wait for calls to the store.
///
/// Only `read`, `write` and `sync` are required. A store that wraps another should forward the
/// other methods too: without `write_pages` and `submit`, each write to a file store with
/// checksums costs a sync.
///
/// ```
/// use std::io;
/// use nearside_slru::{PageStore, Pool};
///
/// /// Every page exists, and is full of its own number.
/// struct Pattern;
///
/// impl PageStore for Pattern {
///     fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
///         buf.fill(page as u8);
///         Ok(())
///     }
///
///     fn write(&self, _page: u64, _buf: &[u8]) -> io::Result<()> {
///         Err(io::ErrorKind::ReadOnlyFilesystem.into())
///     }
///
///     fn sync(&self) -> io::Result<()> {
///         Ok(())
///     }
/// }
///
/// assert_eq!(Pool::builder().build(Pattern)?.read(7)?[..3], [7, 7, 7]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait PageStore: Send + Sync {
    /// Fills the whole of `buf` with `page`.
    ///
    /// A page that does not exist must be an error of the kind [`io::ErrorKind::NotFound`], and
    /// nothing else may be: `create_if_absent` replaces such a page with zeros. A damaged page
    /// should be [`io::ErrorKind::InvalidData`].
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()>;

    /// Stores `buf` as `page`. Later reads must see it; it need not be durable yet.
    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()>;

    /// Makes durable every write that has returned.
    fn sync(&self) -> io::Result<()>;

    /// Fills some of `bufs`, at least one, with the pages from `first` on, and returns how many.
    /// An error is that of the first page. The default reads one page.
    fn read_pages(&self, first: u64, bufs: &mut [&mut [u8]]) -> io::Result<usize> {
        (bufs.first_mut()).map_or(Ok(0), |buf| self.read(first, buf).map(|()| 1))
    }

    /// Stores some of `bufs`, at least one, as the pages from `first` on, and returns how many.
    /// The default writes one page.
    ///
    /// The store may hold copies back until [`submit`](Self::submit) or `sync`, to write them
    /// together, as long as reads see them.
    fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
        (bufs.first()).map_or(Ok(0), |buf| self.write(first, buf).map(|()| 1))
    }

    /// Writes the pages that `write_pages` has held back. If it fails, the store must keep them,
    /// and try again at the next call. The default does nothing.
    fn submit(&self) -> io::Result<()> {
        Ok(())
    }

    /// Learns the page size of a pool that is being built over the store, or refuses it. The
    /// default accepts any.
    fn attach(&self, page_size: usize) -> io::Result<()> {
        let _ = page_size;
        Ok(())
    }

    /// Fails if [`truncate`](Self::truncate) would refuse `cutoff`. A pool asks before it drops
    /// any page of its own. The default calls `truncate(0)`, which removes nothing.
    fn check_truncate(&self, cutoff: u64) -> io::Result<()> {
        let _ = cutoff;
        self.truncate(0)
    }

    /// Removes pages below `cutoff`, as many as is convenient, and no others. The default cannot.
    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        let _ = cutoff;
        Err(unsupported("truncation"))
    }

    /// Lists the pages that can be read, as ascending ranges. The default cannot.
    fn pages(&self, page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
        let _ = page_size;
        Err(unsupported("listing its pages"))
    }

    /// Fails if a write of `page` could never succeed. A pool asks before every change, so that it
    /// does not accept one that it cannot save; this must be quick. The default accepts all pages.
    #[inline]
    fn check_writable(&self, page: u64) -> io::Result<()> {
        let _ = page;
        Ok(())
    }
}

fn unsupported(what: &str) -> io::Error {
    let message = format!("the store does not support {what}");
    io::Error::new(io::ErrorKind::Unsupported, message)
}

macro_rules! forward_page_store {
    ($($pointer:ty),+) => {$(
        impl<S: PageStore + ?Sized> PageStore for $pointer {
            #[inline]
            fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
                (**self).read(page, buf)
            }

            #[inline]
            fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
                (**self).write(page, buf)
            }

            fn sync(&self) -> io::Result<()> {
                (**self).sync()
            }

            fn read_pages(&self, first: u64, bufs: &mut [&mut [u8]]) -> io::Result<usize> {
                (**self).read_pages(first, bufs)
            }

            fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
                (**self).write_pages(first, bufs)
            }

            fn submit(&self) -> io::Result<()> {
                (**self).submit()
            }

            fn attach(&self, page_size: usize) -> io::Result<()> {
                (**self).attach(page_size)
            }

            fn check_truncate(&self, cutoff: u64) -> io::Result<()> {
                (**self).check_truncate(cutoff)
            }

            fn truncate(&self, cutoff: u64) -> io::Result<()> {
                (**self).truncate(cutoff)
            }

            fn pages(&self, page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
                (**self).pages(page_size)
            }

            #[inline]
            fn check_writable(&self, page: u64) -> io::Result<()> {
                (**self).check_writable(page)
            }
        }
    )+};
}

forward_page_store!(&S, Box<S>, std::sync::Arc<S>);

/// A failure of a file store that has lost nothing, so a later sync may yet succeed.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Retriable {
    /// The page that could not be written, if it was that.
    pub(crate) page: Option<u64>,
    cause: io::Error,
}

impl Retriable {
    pub(crate) fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

#[cfg(unix)]
fn retriable(page: Option<u64>, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), Retriable { page, cause })
}

/// Sorts ranges, drops the empty ones and joins those that overlap or touch.
pub(crate) fn merge_ranges(mut ranges: Vec<RangeInclusive<u64>>) -> Vec<RangeInclusive<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| *range.start());
    ranges.dedup_by(|next, kept| {
        let joins = *next.start() <= kept.end().saturating_add(1);
        if joins {
            *kept = *kept.start()..=*kept.end().max(next.end());
        }
        joins
    });
    ranges
}
