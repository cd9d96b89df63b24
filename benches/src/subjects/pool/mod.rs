//! Buffer pools whose pages are all resident, behind one interface that moves eight bytes.

mod banked;

use std::io;
use std::path::Path;

use nearside_slru::{PageStore, Pool, WordPool};
use page_db::{BufferPool, PageFileOptions, PageId, PageSize};

pub use banked::Banked;

/// The bytes of a page, in every pool.
pub const PAGE_SIZE: usize = 8192;

/// A store in which every page exists and costs nothing.
pub struct Blank;

impl PageStore for Blank {
    fn read(&self, _: u64, buf: &mut [u8]) -> io::Result<()> {
        buf.fill(1);
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

/// A pool of pages of 64-bit words. Offsets are in bytes. Any failure panics.
pub trait Pages: Sync {
    /// Makes the page resident and zero.
    fn create(&self, page: u64);
    /// Reads a word of a resident page.
    fn read(&self, page: u64, offset: usize) -> u64;
    /// Adds one to a word of a resident page.
    fn increment(&self, page: u64, offset: usize);
}

#[inline]
fn word_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..offset + 8].try_into().unwrap())
}

#[inline]
fn increment(bytes: &mut [u8], offset: usize) {
    let next = word_at(bytes, offset).wrapping_add(1);
    bytes[offset..offset + 8].copy_from_slice(&next.to_le_bytes());
}

/// Reads with `read_at`.
impl Pages for Pool<Blank> {
    fn create(&self, page: u64) {
        self.create(page).unwrap();
    }

    #[inline(always)]
    fn read(&self, page: u64, offset: usize) -> u64 {
        let mut bytes = [0; 8];
        self.read_at(page, offset, &mut bytes).unwrap();
        u64::from_le_bytes(bytes)
    }

    #[inline(always)]
    fn increment(&self, page: u64, offset: usize) {
        increment(&mut self.write(page).unwrap(), offset);
    }
}

/// A `Pool` that is read through the guard of its `read`.
pub struct Guarded(pub Pool<Blank>);

impl Pages for Guarded {
    fn create(&self, page: u64) {
        Pages::create(&self.0, page);
    }

    #[inline(always)]
    fn read(&self, page: u64, offset: usize) -> u64 {
        word_at(&self.0.read(page).unwrap(), offset)
    }

    #[inline(always)]
    fn increment(&self, page: u64, offset: usize) {
        self.0.increment(page, offset);
    }
}

impl Pages for WordPool<Blank> {
    fn create(&self, page: u64) {
        self.create(page).unwrap();
    }

    #[inline(always)]
    fn read(&self, page: u64, offset: usize) -> u64 {
        self.load(page, offset / 8).unwrap()
    }

    #[inline(always)]
    fn increment(&self, page: u64, offset: usize) {
        let updated = self.update(page, offset / 8, |word| Some(word + 1));
        _ = updated.unwrap();
    }
}

/// `page-db`'s pool, over a new file in `directory`. Each of its pages starts with a header, so
/// offsets must stay well short of [`PAGE_SIZE`].
///
/// # Errors
/// If the file cannot be made.
pub fn page_db(directory: &Path, frames: usize) -> io::Result<BufferPool> {
    let size = PageSize::new(PAGE_SIZE).expect("it is a power of two");
    let options = PageFileOptions::new().page_size(size).direct_io(false);
    let file = options.open(directory.join("pages"));
    Ok(BufferPool::new(file.map_err(io::Error::other)?, frames))
}

impl Pages for BufferPool {
    fn create(&self, page: u64) {
        self.new_page(PageId::new(page)).unwrap();
    }

    #[inline(always)]
    fn read(&self, page: u64, offset: usize) -> u64 {
        let page = self.fetch(PageId::new(page)).unwrap();
        word_at(page.read().payload(), offset)
    }

    #[inline(always)]
    fn increment(&self, page: u64, offset: usize) {
        let page = self.fetch(PageId::new(page)).unwrap();
        increment(page.write().payload_mut(), offset);
    }
}
