//! Giving a directory a geometry and checksums, or taking the checksums away.

use std::io::{self, ErrorKind};

use super::checksums::Checksums;
use super::error::{at, error_at};
use super::files::{EVERY_PAGE, Files};
use super::geometry::{GEOMETRY, Geometry, Sums, contradiction};
use super::options::Options;

/// Brings the directory to the state that the options ask for. The geometry file changes
/// last when checksums come, and first when they go, so a crash leaves none that is wrong.
pub(super) fn take_up(
    files: &Files,
    options: &Options,
    recorded: Option<Geometry>,
    page_size: usize,
) -> io::Result<Option<Checksums>> {
    if !options.read_only {
        // A killed process may have renamed the geometry or the log into place, and not synced that.
        (files.directory.sync()).map_err(|error| at(files.directory.path(), error))?;
    }
    let layout = files.layout;
    let had = recorded.map(|geometry| geometry.sums);
    if had.is_none()
        && !options.trust_layout
        && let Some(problem) = contradiction(&files.data_files(&EVERY_PAGE)?, layout, page_size)
    {
        return Err(error_at(
            files.directory.path(),
            ErrorKind::InvalidInput,
            problem,
        ));
    }
    let wanted = options.checksums.unwrap_or(had != Some(Sums::None));
    if wanted && had == Some(Sums::Kept) {
        return Checksums::load(files, page_size).map(Some);
    }
    if options.read_only || (had.is_none() && files.directory.is_postgresqls()) {
        return Ok(None);
    }
    files.directory.check_writer()?;
    let record = |sums| {
        let geometry = Geometry {
            page_size,
            layout,
            sums,
        };
        files.replace(GEOMETRY, &geometry.encode())
    };
    if !wanted {
        if had != Some(Sums::None) {
            record(Sums::None)?;
        }
        return Checksums::delete(files).map(|()| None);
    }
    if had.is_none() && files.data_files(&EVERY_PAGE)?.is_empty() {
        record(Sums::Kept)?;
        return Checksums::load(files, page_size).map(Some);
    }
    record(Sums::Incomplete)?;
    let checksums = Checksums::compute(files, page_size)?;
    record(Sums::Kept).map(|()| Some(checksums))
}
