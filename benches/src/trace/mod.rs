//! The one reader of cache traces.
//!
//! | [`Format`] | A line |
//! |---|---|
//! | `Catalog` | `G KEY BYTES` (a row), `N KEY` (no such row) or `I KEY` (an invalidation) |
//! | `Keys` | One key |
//! | `Lis` | ARC's four columns: first block, block count and two that are ignored |
//! | `Csv` | A row of a table, one of whose columns has the key. Others may have an operation and a repeat count |
//! | `OracleGeneral` | None: the file has libCacheSim's binary records |
//!
//! Compression (gzip, zstd), encoding (UTF-8, or UTF-16 with a byte-order mark) and format are
//! told from the content, and so is whether keys are numbers or text. Line endings, blank lines,
//! `#` comments, separators, quotes and leading titles or headers make no difference. Anything
//! else is an [`Error`] that names the file, the line and the cause. [`Hints`] settle what the
//! content leaves open.
//!
//! ```
//! use nearside_bench::trace::{Action, Trace};
//!
//! let trace = Trace::read("example", &b"op,key,bytes\r\nG,7,112\r\nI,7,\r\nN,7,\r\n"[..], None)?;
//! assert_eq!(trace.events[0].action, Action::Row(112));
//! assert_eq!(trace.keys().collect::<Vec<_>>(), [7, 7]);
//! # Ok::<(), nearside_bench::trace::Error>(())
//! ```
//!
//! [`embedded`] holds four catalog traces. [`public`] loads the published traces on which hit ratios are compared.

mod columns;
mod decode;
mod detect;
pub mod embedded;
mod events;
mod fields;
mod hints;
mod lines;
mod operations;
mod parse;
pub mod public;
mod records;
mod sample;
mod split;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use hints::{Column, Format, Hints, Separator};

/// The longest line, in bytes.
pub const MAX_LINE_BYTES: usize = 1 << 16;
/// The most events in a trace, and the most lines. Each event takes 16 bytes of memory.
pub const MAX_EVENTS: usize = if cfg!(fuzzing) { 5_000 } else { 50_000_000 };
/// The largest row.
pub const MAX_ROW_BYTES: u32 = 1 << 20;
/// The most text that the distinct keys may have together, in bytes.
pub const MAX_KEY_TEXT_BYTES: usize = 1 << 30;

/// What happens to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A lookup whose answer is a row of this many bytes: 0 in formats that give no sizes.
    Row(u32),
    /// A lookup whose answer is "no such row".
    NoRow,
    /// An invalidation, after which the key's answer may change.
    Invalidate,
    /// A write, which puts a new version of the key's row in the cache. Only tables have them.
    Write,
}

impl Action {
    /// Whether it asks for the key.
    pub fn is_lookup(self) -> bool {
        matches!(self, Self::Row(_) | Self::NoRow)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Row(bytes) => write!(f, "a row of {bytes} bytes"),
            Self::NoRow => f.write_str("absent"),
            Self::Invalidate => f.write_str("invalidated"),
            Self::Write => f.write_str("written"),
        }
    }
}

/// One step of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The key. Text keys are numbered in order of first appearance.
    pub key: u64,
    /// What happens to it.
    pub action: Action,
}

/// A trace, read whole.
///
/// It has at least one lookup, and a key's answer changes only across an invalidation or a write.
#[derive(Clone, Debug)]
pub struct Trace {
    /// What to call it in messages.
    pub name: String,
    /// How it was read, as in `text keys from column 2 ("url")`.
    pub description: String,
    /// Its events, in order.
    pub events: Vec<Event>,
    /// What was skipped, or may have been misread. Each starts with its file and line.
    pub notes: Vec<String>,
}

impl Trace {
    /// Reads the file at `path`, or standard input if that is `-`.
    ///
    /// Without `hints`, everything is told from the first lines.
    pub fn open(path: impl AsRef<Path>, hints: Option<&Hints>) -> Result<Self, Error> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Self::read("standard input", io::stdin().lock(), hints);
        }
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => Self::read(&name, file, hints),
            Err(error) => Err(Fault::whole(format!("cannot open it: {error}")).in_file(&name)),
        }
    }

    /// Reads a trace from `source`, and calls it `name`.
    pub fn read(name: &str, source: impl Read, hints: Option<&Hints>) -> Result<Self, Error> {
        Self::decode(name, source, hints.unwrap_or(&Hints::default()))
            .map_err(|fault| fault.in_file(name))
    }

    fn decode(name: &str, source: impl Read, hints: &Hints) -> Result<Self, Fault> {
        if let Some(cause) = hints.contradiction() {
            return Err(Fault::whole(cause));
        }
        let bytes = decode::unpacked(source)?;
        let (head, bytes) = decode::peek(bytes, records::HEAD).map_err(Fault::unreadable)?;
        let is_open = hints.format.is_none() && !hints.imply_a_table();
        if hints.format == Some(Format::OracleGeneral) || (is_open && records::are_in(name, &head))
        {
            return records::trace(name, bytes);
        }
        parse::trace(name, lines::Lines::new(decode::text(bytes)), hints)
    }

    /// The key of each lookup, in order.
    pub fn keys(&self) -> impl Iterator<Item = u64> {
        let lookups = self.events.iter().filter(|event| event.action.is_lookup());
        lookups.map(|event| event.key)
    }
}

/// Why a trace could not be read. It prints as `FILE:LINE: CAUSE`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {cause}", .line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    /// The trace's name.
    pub file: String,
    /// The line at fault, counted from 1, unless the fault is the whole file's.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

/// An [`Error`] that does not yet know its file.
struct Fault {
    line: Option<usize>,
    cause: String,
}

impl Fault {
    fn whole(cause: impl Into<String>) -> Self {
        Self {
            line: None,
            cause: cause.into(),
        }
    }

    fn unreadable(error: io::Error) -> Self {
        Self::whole(format!("cannot read it: {error}"))
    }

    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            cause: cause.into(),
        }
    }

    fn in_file(self, file: &str) -> Error {
        Error {
            file: file.to_owned(),
            line: self.line,
            cause: self.cause,
        }
    }
}
