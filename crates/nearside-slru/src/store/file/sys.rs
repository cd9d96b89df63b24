//! The system calls that std does not wrap.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::ptr;

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
use libc::{preadv, pwritev};
#[cfg(all(target_os = "linux", target_env = "gnu"))]
use libc::{preadv64 as preadv, pwritev64 as pwritev};
use nearside_sync::atomic::Ordering;
use nearside_sync::unmodelled::AtomicUsize;

use super::open_files::Descriptor;

/// The most buffers in one call. Every system takes this many.
pub(super) const MOST_BUFFERS: usize = 256;

/// Half of the mappings that Linux allows a process by default.
const MOST_ANCHORS: usize = 32 << 10;
static ANCHORS: AtomicUsize = AtomicUsize::new(0);

fn bytes_moved(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Fills `bufs` from `offset` on, and returns how many bytes the file had for them. It stops at a
/// count that is not a multiple of `unit`, from where direct I/O could not go on.
pub(super) fn read_at(
    file: &File,
    mut bufs: &mut [IoSliceMut<'_>],
    offset: u64,
    unit: usize,
) -> io::Result<usize> {
    let mut filled = 0;
    while !bufs.is_empty() && filled % unit == 0 {
        let (at, count) = (offset + filled as u64, bufs.len().min(MOST_BUFFERS));
        let result = match bufs {
            [only] => file.read_at(only, at),
            // SAFETY: an `IoSliceMut` is laid out as an `iovec`, and we borrow `count` of them,
            // with their bytes, mutably.
            _ => bytes_moved(unsafe {
                preadv(file.as_raw_fd(), bufs.as_ptr().cast(), count as _, at as _)
            }),
        };
        match result {
            Ok(0) => break,
            Ok(read) => {
                filled += read;
                IoSliceMut::advance_slices(&mut bufs, read);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

pub(super) fn write_at(
    file: &File,
    mut bufs: &mut [IoSlice<'_>],
    mut offset: u64,
) -> io::Result<()> {
    while !bufs.is_empty() {
        let (fd, count) = (file.as_raw_fd(), bufs.len().min(MOST_BUFFERS));
        let result = match &*bufs {
            [only] => file.write_at(only, offset),
            // SAFETY: an `IoSlice` is laid out as an `iovec`, and we borrow `count` of them.
            _ => bytes_moved(unsafe { pwritev(fd, bufs.as_ptr().cast(), count as _, offset as _) }),
        };
        match result {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => {
                offset += written as u64;
                IoSlice::advance_slices(&mut bufs, written);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Opens a file whose reads and writes bypass the system's cache.
pub(super) fn open_direct(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    #[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd"))]
    return std::os::unix::fs::OpenOptionsExt::custom_flags(options, libc::O_DIRECT).open(path);
    #[cfg(target_vendor = "apple")]
    return options.open(path).and_then(|file| {
        // SAFETY: the descriptor is open, and this command takes an integer.
        bytes_moved(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_NOCACHE, 1) } as isize)?;
        Ok(file)
    });
    #[allow(unreachable_code, reason = "only other systems get here")]
    Err(io::Error::new(
        ErrorKind::Unsupported,
        "this system has no direct I/O",
    ))
}

/// How many descriptors the process may have.
pub(super) fn descriptor_limit() -> usize {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call writes only `limit`. If it fails, the answer stays 0.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

/// Makes a directory's entries durable. Some file systems have no such call, and need none.
pub(super) fn sync_directory(directory: &File) -> io::Result<()> {
    let unsupported = [libc::EINVAL, libc::EBADF, libc::ENOTSUP, libc::ENOSYS];
    match directory.sync_all() {
        Err(error) if unsupported.map(Some).contains(&error.raw_os_error()) => Ok(()),
        result => result,
    }
}

/// A mapping of a file that is never touched. It takes no descriptor, and keeps the file's inode
/// in the kernel's memory, where a failure to write it is recorded.
#[derive(Debug)]
pub struct Anchor(usize);

impl Drop for Anchor {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `anchor` made, and nothing refers to it.
        unsafe { libc::munmap(ptr::without_provenance_mut(self.0), 1) };
        ANCHORS.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Descriptor for File {
    type Anchor = Anchor;

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn start_sync(&self) {
        // SAFETY: the descriptor is open. This flag waits for nothing and consumes no error, so
        // the sync that follows reports any.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::sync_file_range(self.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
        };
    }

    fn anchor(&self) -> Option<Anchor> {
        let more = |count| (count < MOST_ANCHORS).then_some(count + 1);
        (ANCHORS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, more)).ok()?;
        let (fd, anywhere) = (self.as_raw_fd(), ptr::null_mut());
        // SAFETY: the kernel picks an unused address, and the mapping allows no access.
        let start = unsafe { libc::mmap(anywhere, 1, libc::PROT_NONE, libc::MAP_PRIVATE, fd, 0) };
        if start == libc::MAP_FAILED {
            ANCHORS.fetch_sub(1, Ordering::Relaxed);
            return None;
        }
        Some(Anchor(start.addr()))
    }

    fn close(self) -> io::Result<()> {
        // SAFETY: we own the descriptor, and this is its only close.
        match bytes_moved(unsafe { libc::close(self.into_raw_fd()) } as isize) {
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }
}
