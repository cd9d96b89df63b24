//! The example's log, with faults that a test can plant in a process of its own.

use std::ops::Deref;
use std::path::Path;
use std::{env, io};

use super::real_wal;
pub use super::real_wal::Record;

pub const FAULT: &str = "NEARSIDE_TEST_FAULT";

pub struct Wal {
    real: real_wal::Wal,
    fault: String,
}

impl Wal {
    pub fn open(directory: &Path) -> io::Result<Self> {
        Ok(Self {
            real: real_wal::Wal::open(directory)?,
            fault: env::var(FAULT).unwrap_or_default(),
        })
    }

    pub fn flush(&self, lsn: u64) -> io::Result<()> {
        match &*self.fault {
            "no flush" => Ok(()),
            _ => self.real.flush(lsn),
        }
    }

    pub fn append(&self, record: &Record) -> u64 {
        match (&*self.fault, record) {
            ("no page records", Record::Page { .. }) => 0,
            _ => self.real.append(record),
        }
    }
}

impl Deref for Wal {
    type Target = real_wal::Wal;

    fn deref(&self) -> &real_wal::Wal {
        &self.real
    }
}
