//! The write-ahead log. nearside has none: this is the part that an engine brings.
//!
//! A position counts the bytes since the log began. Each file is named by the position of its
//! first record. A record is a length, a CRC-32, and that many bytes of 64-bit words.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

pub enum Record {
    /// The whole contents of a page, so that replaying also repairs one that a crash has torn. A
    /// larger engine logs that once after each checkpoint, and then only the changes.
    Page {
        page: u64,
        words: Vec<u64>,
    },
    Commit {
        ids: Vec<u64>,
    },
}

pub struct Wal {
    directory: PathBuf,
    /// Keeps a second process out.
    _lock: File,
    tail: Mutex<Tail>,
    /// Held during a flush. Those who wait for it mostly find their records flushed.
    head: Mutex<Head>,
}

/// The records that have not been written.
struct Tail {
    bytes: Vec<u8>,
    end: u64,
}

struct Head {
    /// `None` after a failure, when what the file holds is unknown.
    file: Option<File>,
    flushed: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics in the log")
}

impl Wal {
    /// Opens the log, and cuts off a last record that a crash left incomplete.
    pub fn open(directory: &Path) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let held = File::open(directory)?;
        held.try_lock()?;
        File::open(directory.join(".."))?.sync_all()?;
        let start = starts(directory)?.last().copied().unwrap_or(0);
        let file = open_file(directory, start)?;
        let bytes = fs::read(path(directory, start))?;
        let mut rest = &bytes[..];
        while decode(&mut rest).is_some() {}
        let len = (bytes.len() - rest.len()) as u64;
        file.set_len(len)?;
        // A killed process may have left records unsynced, and only durable ones may be replayed.
        // Each earlier file was synced before the next began.
        file.sync_all()?;
        let (file, end) = (Some(file), start + len);
        Ok(Self {
            directory: directory.to_owned(),
            _lock: held,
            tail: Mutex::new(Tail {
                bytes: Vec::new(),
                end,
            }),
            head: Mutex::new(Head { file, flushed: end }),
        })
    }

    /// The records from `position` on.
    pub fn read_from(&self, position: u64) -> io::Result<Vec<Record>> {
        let (mut records, mut next) = (Vec::new(), position);
        for start in starts(&self.directory)? {
            let bytes = fs::read(path(&self.directory, start))?;
            let skipped = next
                .checked_sub(start)
                .and_then(|it| bytes.get(it as usize..));
            if let Some(mut rest) = skipped {
                records.extend(std::iter::from_fn(|| decode(&mut rest)));
                next = start + (bytes.len() - rest.len()) as u64;
            }
        }
        match next == lock(&self.tail).end {
            true => Ok(records),
            false => Err(io::Error::other(format!("the log is damaged at {next}"))),
        }
    }

    /// Returns the position of the record's end, which is its log sequence number.
    pub fn append(&self, record: &Record) -> u64 {
        let bytes = encode(record);
        let mut tail = lock(&self.tail);
        tail.bytes.extend(&bytes);
        tail.end += bytes.len() as u64;
        tail.end
    }

    /// Makes the log durable up to `lsn`.
    pub fn flush(&self, lsn: u64) -> io::Result<()> {
        let mut head = lock(&self.head);
        match head.flushed < lsn {
            true => self.write_tail(&mut head),
            false => Ok(()),
        }
    }

    /// Flushes the log and begins a new file. Returns the position of the next record.
    pub fn begin_file(&self) -> io::Result<u64> {
        let mut head = lock(&self.head);
        self.write_tail(&mut head)?;
        head.file = None;
        head.file = Some(open_file(&self.directory, head.flushed)?);
        Ok(head.flushed)
    }

    /// Removes the files that have nothing from `position` on.
    pub fn discard_before(&self, position: u64) -> io::Result<()> {
        let starts = starts(&self.directory)?;
        let mut needless = starts.windows(2).filter(|pair| pair[1] <= position);
        needless.try_for_each(|pair| fs::remove_file(path(&self.directory, pair[0])))
    }

    fn write_tail(&self, head: &mut Head) -> io::Result<()> {
        let failed = || io::Error::other("an earlier write of the log failed");
        let mut file = head.file.take().ok_or_else(failed)?;
        let mut tail = lock(&self.tail);
        let (bytes, end) = (std::mem::take(&mut tail.bytes), tail.end);
        drop(tail);
        file.write_all(&bytes)?;
        file.sync_data()?;
        (head.file, head.flushed) = (Some(file), end);
        Ok(())
    }
}

fn path(directory: &Path, start: u64) -> PathBuf {
    directory.join(format!("{start:020}"))
}

fn open_file(directory: &Path, start: u64) -> io::Result<File> {
    let file = File::options()
        .create(true)
        .append(true)
        .open(path(directory, start))?;
    File::open(directory)?.sync_all()?;
    Ok(file)
}

/// Where each file begins, in order.
fn starts(directory: &Path) -> io::Result<Vec<u64>> {
    let mut starts = Vec::new();
    for entry in fs::read_dir(directory)? {
        starts.extend(entry?.file_name().to_string_lossy().parse::<u64>());
    }
    starts.sort_unstable();
    Ok(starts)
}

const PAGE: u64 = 1;
const COMMIT: u64 = 2;

fn encode(record: &Record) -> Vec<u8> {
    let words = match record {
        Record::Page { page, words } => [&[PAGE, *page], &words[..]].concat(),
        Record::Commit { ids } => [&[COMMIT], &ids[..]].concat(),
    };
    let body = Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes));
    let header = [body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes);
    [header.as_flattened(), &body].concat()
}

/// Takes a record from the front of `bytes`, if a whole one is there.
fn decode(bytes: &mut &[u8]) -> Option<Record> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let words = Vec::from_iter(body.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)));
    let record = match words[..] {
        [PAGE, page, ref words @ ..] => Record::Page {
            page,
            words: words.to_vec(),
        },
        [COMMIT, ref ids @ ..] => Record::Commit { ids: ids.to_vec() },
        _ => return None,
    };
    *bytes = rest;
    Some(record)
}
