//! Telling whether a PostgreSQL server was built with the usual block size.
//!
//! A segment has 32 blocks of whatever size, so with another one the same name covers other ids.

use std::fs;
use std::path::Path;

use crate::error::Error;

const BLOCK: u64 = 8192;
const SEGMENT: u64 = 32 * BLOCK;
/// The segment of the last 32-bit id.
const LAST_SEGMENT: u32 = 0xFFF;

/// Refuses `directory` if it is known or seen to have another block size.
pub(super) fn check_block_size(directory: &Path) -> Result<(), Error> {
    let is_usual = match recorded_block_size(directory) {
        Some(size) => size == BLOCK,
        None => has_usual_segments(directory).map_err(Error::at(directory))?,
    };
    let problem = "it is the pg_xact of a server whose block size is not 8 KiB";
    (is_usual.then_some(())).ok_or_else(|| Error::wrong_directory(directory, problem))
}

/// The size in the cluster's `pg_control`, if that is there. Its layout changes between versions,
/// but the block size always follows the number that tests the format of floats.
fn recorded_block_size(directory: &Path) -> Option<u64> {
    let bytes = fs::read(directory.parent()?.join("global/pg_control")).ok()?;
    let marker = 1_234_567_f64.to_ne_bytes();
    let mut fields = bytes.windows(12).step_by(4);
    let size = fields.find_map(|it| it.strip_prefix(&marker))?;
    Some(u32::from_ne_bytes(size.try_into().ok()?).into())
}

fn has_usual_segments(directory: &Path) -> std::io::Result<bool> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().into_string().unwrap_or_default();
        let number = u32::from_str_radix(&name, 16).ok();
        if let Some(number) = number.filter(|it| name.len() == 4 && format!("{it:04X}") == name)
            // A running server may have removed it since.
            && let Ok(metadata) = fs::metadata(entry.path())
            && metadata.is_file()
        {
            segments.push((number, metadata.len()));
        }
    }
    segments.sort_unstable();
    let is_odd = |&(number, len): &(u32, u64)| {
        let has_part_of_a_block = len % 1024 == 0 && len % BLOCK != 0;
        len > SEGMENT || number > LAST_SEGMENT || (number > 0 && has_part_of_a_block)
    };
    let is_full_but_small = |pair: &[(u32, u64)]| {
        pair[0].0 + 1 == pair[1].0 && [SEGMENT / 8, SEGMENT / 4, SEGMENT / 2].contains(&pair[0].1)
    };
    Ok(!segments.iter().any(is_odd) && !segments.windows(2).any(is_full_but_small))
}
