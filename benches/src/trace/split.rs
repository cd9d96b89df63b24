//! From a row's text to its fields, by the `csv` crate.
//!
//! That crate never refuses a row: it passes over a stray quote, and ends an open one at the end of
//! the input. Either would silently merge rows, so its fields are checked against the text.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{Cursor, SeekFrom};

use csv::{Position, Reader, ReaderBuilder, StringRecord, Terminator};

use super::Separator;

pub(super) type Fields<'a> = Vec<Cow<'a, str>>;

/// Why a row cannot be split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadQuote {
    #[error("a quote is opened and never closed")]
    Open,
    #[error("text follows a closing quote; inside quotes, write a quote as \"\"")]
    Stray,
}

/// A reader that takes one row at a time, since building one costs more than reading many rows.
struct RowReader(Reader<Cursor<Vec<u8>>>, StringRecord);

impl RowReader {
    fn new(separator: Separator) -> Self {
        let mut reader = (ReaderBuilder::new().has_headers(false).flexible(true))
            .delimiter(separator.byte())
            // No line has this byte.
            .terminator(Terminator::Any(0))
            .from_reader(Cursor::default());
        reader.set_headers(StringRecord::new());
        Self(reader, StringRecord::new())
    }

    fn read(&mut self, row: &str) -> &StringRecord {
        let Self(reader, record) = self;
        row.as_bytes().clone_into(reader.get_mut().get_mut());
        (reader.seek_raw(SeekFrom::Start(0), Position::new()))
            .and_then(|()| reader.read_record(record))
            .expect("the row is text in memory");
        record
    }
}

thread_local! {
    static READERS: RefCell<[Option<RowReader>; 5]> = RefCell::default();
}

/// Splits `row` at `separator`. Fields lose their quotes and the white space around them, and a run
/// of spaces is one separator. There is at least one field.
pub(super) fn split(row: &str, separator: Separator) -> Result<Fields<'_>, BadQuote> {
    let row = row.trim_start_matches('\u{feff}');
    let again = |row: String| {
        let fields = checked(&row, separator)?.into_iter();
        Ok(fields.map(|field| field.into_owned().into()).collect())
    };
    let mark = char::from(separator.byte());
    let is_padding = |c: char| c.is_whitespace() && c != mark;
    if separator == Separator::Space && row.contains(is_padding) {
        return again(row.replace(is_padding, " "));
    }
    let fields = checked(row, separator);
    let is_quoted = |field: &Cow<str>| matches!(field, Cow::Borrowed(it) if it.starts_with('"'));
    if fields.as_ref().is_ok_and(|it| !it.iter().any(is_quoted)) {
        return fields;
    }
    // People type a space between a separator and a quote, which CSV takes as part of the field.
    let parts = row.split(mark).map(|mut part| {
        if part.trim_start().starts_with('"') {
            part = part.trim_start();
        }
        if part.trim_end().ends_with('"') {
            part = part.trim_end();
        }
        part
    });
    again(Vec::from_iter(parts).join(&mark.to_string()))
}

/// The fields of `row`, if writing them out again would give it. Only quoted ones are owned.
fn checked(row: &str, separator: Separator) -> Result<Fields<'_>, BadQuote> {
    READERS.with_borrow_mut(|readers| {
        let reader = readers[separator as usize].get_or_insert_with(|| RowReader::new(separator));
        let (mut fields, mut rest) = (Fields::new(), row);
        for field in reader.read(row) {
            if let Some(inside) = rest.strip_prefix('"') {
                let after = inside.strip_prefix(&field.replace('"', "\"\""));
                rest = match after.ok_or(BadQuote::Stray)? {
                    "" => return Err(BadQuote::Open),
                    after => after.strip_prefix('"').ok_or(BadQuote::Stray)?,
                };
                fields.push(field.trim().to_owned().into());
            } else {
                let written;
                (written, rest) = rest.split_at_checked(field.len()).ok_or(BadQuote::Stray)?;
                if !(written.is_empty() && separator == Separator::Space) {
                    fields.push(written.trim().into());
                }
            }
            rest = match rest.strip_prefix(char::from(separator.byte())) {
                None if !rest.is_empty() => return Err(BadQuote::Stray),
                next => next.unwrap_or_default(),
            };
        }
        fields.extend(fields.is_empty().then(Cow::default));
        Ok(fields)
    })
}

/// Splits `line` at whichever separator it has, for the formats whose fields say what they are.
pub(super) fn split_any(line: &str) -> Result<Fields<'_>, BadQuote> {
    let present = |mark: &Separator| line.as_bytes().contains(&mark.byte());
    let divided = Separator::MARKS
        .into_iter()
        .filter(present)
        .find_map(|separator| {
            let mut fields = split(line, separator).ok()?;
            if separator == Separator::Tab {
                // Columns may be lined up with several tabs.
                fields.retain(|field| !field.is_empty());
            }
            (fields.len() > 1).then_some(fields)
        });
    divided.map_or_else(|| split(line, Separator::Space), Ok)
}

/// A whole line as one field.
pub(super) fn unquote(line: &str) -> Cow<'_, str> {
    match line.starts_with('"').then(|| split(line, Separator::Tab)) {
        Some(Ok(mut fields)) if fields.len() == 1 => fields.remove(0),
        _ => line.into(),
    }
}
