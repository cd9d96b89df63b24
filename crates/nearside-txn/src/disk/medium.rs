//! What the log needs of a file. Tests and models put a simulated disk behind it.

use std::io;
use std::path::Path;

/// A file. After a power cut, any of the bytes that were written since the last sync may be old.
pub trait Medium: Send + Sync {
    /// The name to give in errors.
    fn path(&self) -> &Path;
    /// The whole contents.
    fn read_all(&self) -> io::Result<Vec<u8>>;
    /// Overwrites or extends the file.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Makes every write durable.
    fn sync(&self) -> io::Result<()>;
    /// Drops what follows the first `len` bytes.
    fn cut(&self, len: u64) -> io::Result<()>;
}

#[cfg(unix)]
pub(super) struct OpenFile {
    pub(super) file: std::fs::File,
    pub(super) path: std::path::PathBuf,
}

#[cfg(unix)]
impl Medium for OpenFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read_all(&self) -> io::Result<Vec<u8>> {
        use std::io::{Read, Seek};
        let (mut file, mut bytes) = (&self.file, Vec::new());
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.file, bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn cut(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }
}
