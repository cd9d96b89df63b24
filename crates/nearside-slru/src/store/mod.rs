//! Where pages live when they are not in a pool.

mod memory;
#[cfg(unix)]
mod names;
#[cfg(unix)]
mod open_files;
#[cfg(unix)]
mod segment;

#[cfg(unix)]
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;

pub use self::memory::MemoryStore;
#[cfg(unix)]
pub use self::names::SegmentNames;
#[cfg(unix)]
pub use self::segment::{SegmentOptions, SegmentStore};

/// Numbered pages of one size, which is the length of every buffer passed in.
///
/// A pool calls its store from many threads, but never reads or writes one page from two at once.
/// Its buffers are aligned to the largest power of two that divides the page size, up to 4,096.
/// The store's methods must not take a checkpoint of that pool or truncate it, since both wait
/// for calls to the store.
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
    /// nothing else may be: `create_if_absent` replaces such a page with zeros.
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()>;

    /// Stores `buf` as `page`. Later reads must see it; it need not be durable yet.
    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()>;

    /// Makes durable every write that has returned.
    fn sync(&self) -> io::Result<()>;

    /// Removes pages below `cutoff`, as many as is convenient, and no others.
    ///
    /// A pool first calls this with 0, which removes nothing, to learn whether the store can
    /// truncate before it drops any page of its own. The default cannot.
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
