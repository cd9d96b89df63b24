//! From text to numbered lines of bounded length, without the blank ones.

use std::io::{self, BufRead};

use super::{Fault, MAX_EVENTS, MAX_LINE_BYTES, fields};
use crate::table::count;

#[derive(Clone, Default)]
pub(super) struct Line {
    /// Counted from 1.
    pub(super) number: usize,
    pub(super) text: String,
}

pub(super) struct Lines<R> {
    text: R,
    number: usize,
    raw: Vec<u8>,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_return: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(text: R) -> Self {
        Self {
            text,
            number: 0,
            raw: Vec::new(),
            after_return: false,
        }
    }

    /// Puts the next line that is not blank in `line`. Returns false at the end of the text.
    pub(super) fn next(&mut self, line: &mut Line) -> Result<bool, Fault> {
        while self.read_raw()? {
            if self.number > MAX_EVENTS {
                let cause = format!(
                    "a trace may have at most {} lines; replay its start, with `head`",
                    count(MAX_EVENTS)
                );
                return Err(Fault::at(self.number, cause));
            }
            // Joining files with `cat` leaves byte-order marks inside the result.
            let raw = self.raw.strip_prefix("\u{feff}".as_bytes());
            let raw = raw.unwrap_or(&self.raw);
            line.number = self.number;
            line.text.clear();
            match str::from_utf8(raw) {
                Ok(text) => line.text.push_str(text),
                // Escaping keeps keys in a legacy encoding distinct.
                Err(_) => line.text.push_str(&escape_invalid(raw)),
            }
            // A lone quote may end a field that began on an earlier line.
            if !fields::is_blank(&line.text) || line.text.matches('"').count() % 2 == 1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads up to the next LF, CRLF or CR. Returns false at the end of the text.
    fn read_raw(&mut self) -> Result<bool, Fault> {
        self.raw.clear();
        let number = self.number + 1;
        loop {
            let chunk = match self.text.fill_buf() {
                Ok(chunk) => chunk,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(Fault::at(number, format!("cannot read it: {error}"))),
            };
            if std::mem::take(&mut self.after_return) && chunk.first() == Some(&b'\n') {
                self.text.consume(1);
                continue;
            }
            if chunk.is_empty() {
                self.number = number;
                return Ok(!self.raw.is_empty());
            }
            let stop = chunk
                .iter()
                .position(|byte| matches!(byte, b'\n' | b'\r' | 0));
            let (length, ending) = stop.map_or((chunk.len(), None), |at| (at, Some(chunk[at])));
            if ending == Some(0) {
                let cause = "a zero byte: this is UTF-16 without a byte-order mark, or binary data; \
                             for libCacheSim's records, pass `--format oracleGeneral`";
                return Err(Fault::at(number, cause));
            }
            if self.raw.len() + length > MAX_LINE_BYTES {
                let cause = format!("a line may have at most {} bytes", count(MAX_LINE_BYTES));
                return Err(Fault::at(number, cause));
            }
            self.raw.extend_from_slice(&chunk[..length]);
            self.text.consume(length + usize::from(ending.is_some()));
            if let Some(ending) = ending {
                self.after_return = ending == b'\r';
                self.number = number;
                return Ok(true);
            }
        }
    }
}

fn escape_invalid(bytes: &[u8]) -> String {
    let escape =
        |chunk: std::str::Utf8Chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    bytes.utf8_chunks().map(escape).collect()
}
