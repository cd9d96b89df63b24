//! What can happen to the files of a directory.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use arbitrary::Arbitrary;
use nearside_fuzz::{Files, pick, skewed};

/// Names that are a log's own, or nearly.
const NAMES: [&[u8]; 16] = [
    b"0000",
    b"0001",
    b"000a",
    b"00001",
    b"FFFFFF",
    b"+001",
    b"000000000000000",
    b"000000000000002",
    b"00000000000000a",
    b"FFFFFFFFFFFFFFF",
    b"0000000000000000",
    b"nearside.control",
    b"nearside.control.new",
    b"nearside.trees",
    b"nearside.journal",
    b"\xFF\xFE00",
];

/// Selects one of the files that are there.
type File = u8;
/// Selects one of [`NAMES`].
type Name = u8;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Harm {
    Delete(File),
    CutTo(File, u16),
    CutPages(File, u8),
    Append(File, u16, u8),
    Flip(File, u16, u8),
    Copy(File, Name),
    Rename(File, Name),
    /// Brings back the file as it was earlier.
    Revert(File),
    MakeDirectory(Name),
    /// A link that points to itself.
    MakeLoop(Name),
}

fn name(choice: Name) -> &'static OsStr {
    OsStr::from_bytes(pick(&NAMES, choice).unwrap())
}

/// Files that have been harmed, and are about to be written out.
pub struct Wreck {
    pub files: Files,
    /// The names that are not files, and whether each is a directory.
    pub others: Vec<(OsString, bool)>,
}

impl Wreck {
    pub fn new(files: Files) -> Self {
        Self {
            files,
            others: Vec::new(),
        }
    }

    pub fn suffer(&mut self, harm: Harm, page_size: usize, earlier: &Files) -> Option<()> {
        let files = &mut self.files.0;
        let names = Vec::from_iter(files.keys().cloned());
        let file = |choice| pick(&names, choice);
        match harm {
            Harm::Delete(at) => _ = files.remove(file(at)?),
            Harm::CutTo(at, length) => files.get_mut(file(at)?)?.truncate(skewed(length)),
            Harm::CutPages(at, pages) => {
                let bytes = files.get_mut(file(at)?)?;
                bytes.truncate(
                    bytes
                        .len()
                        .saturating_sub(page_size * usize::from(1 + pages % 4)),
                );
            }
            Harm::Append(at, length, byte) => {
                let bytes = files.get_mut(file(at)?)?;
                bytes.resize(bytes.len() + skewed(length) % (2 * page_size + 1), byte);
            }
            Harm::Flip(at, offset, bits) => {
                *files.get_mut(file(at)?)?.get_mut(skewed(offset))? ^= bits
            }
            Harm::Copy(at, to) => _ = files.insert(name(to).into(), files[file(at)?].clone()),
            Harm::Rename(at, to) => {
                let bytes = files.remove(file(at)?)?;
                files.insert(name(to).into(), bytes);
            }
            Harm::Revert(at) => {
                _ = files.insert(file(at)?.clone(), earlier.0.get(file(at)?)?.clone())
            }
            Harm::MakeDirectory(at) | Harm::MakeLoop(at) => {
                self.others.retain(|other| other.0 != name(at));
                self.others
                    .push((name(at).into(), matches!(harm, Harm::MakeDirectory(_))));
            }
        }
        files.retain(|name, _| self.others.iter().all(|other| other.0 != *name));
        Some(())
    }

    pub fn write(&self) -> tempfile::TempDir {
        let directory = self.files.restore();
        for (name, is_directory) in &self.others {
            let path = directory.path().join(name);
            match is_directory {
                true => fs::create_dir(path).unwrap(),
                false => symlink(Path::new(name), path).unwrap(),
            }
        }
        directory
    }
}
