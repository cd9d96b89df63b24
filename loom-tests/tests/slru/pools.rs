//! Small pools, and the calls that the models make on them.

use std::sync::Arc;

use nearside_slru::{Pool, WordPool};

use crate::disk::{Disk, value};

/// Pages that are kept resident, to leave the others fewer frames. They are never written.
pub const BALLAST: [u64; 3] = [100, 101, 102];

/// Builds a pool of the given kind in which `$free` frames are not ballast.
macro_rules! build {
    ($kind:ident, $free:expr) => {
        build!($kind, $free, 1)
    };
    ($kind:ident, $free:expr, $shards:expr) => {{
        let disk = std::sync::Arc::new(crate::disk::Disk::default());
        let log = disk.clone();
        let builder = $kind::builder().frames(4).page_size(8).shards($shards);
        let builder = builder.before_write(move |_, lsn| {
            let mut records = log.records();
            records.flushed = records.flushed.max(lsn);
            Ok(())
        });
        let pool = builder.build(disk).unwrap();
        for &page in &crate::pools::BALLAST[..4 - $free] {
            pool.keep_resident(page).unwrap();
        }
        pool.store().records().reads.clear();
        pool
    }};
}
pub(crate) use build;

pub type Bytes = Pool<Arc<Disk>>;
pub type Words = WordPool<Arc<Disk>>;

pub fn get(pool: &Bytes, page: u64) -> u64 {
    let mut bytes = [0; 8];
    pool.read_at(page, 0, &mut bytes).unwrap();
    value(&bytes)
}

/// Each value is its own log position, which the store checks.
pub fn set(pool: &Bytes, page: u64, value: u64) {
    let mut bytes = pool.write(page).unwrap();
    bytes.copy_from_slice(&value.to_le_bytes());
    bytes.set_lsn(value);
}

pub fn set_word(pool: &Words, page: u64, value: u64) {
    let updated = pool.update_with_lsn(page, 0, value, |_| Some(value));
    updated.unwrap().unwrap();
}

/// Makes `page` resident, and has later readers announce themselves instead of being counted.
pub fn bias(pool: &Bytes, page: u64) {
    (0..4).for_each(|_| drop(pool.read(page).unwrap()));
}
