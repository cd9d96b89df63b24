//! From text to numbered lines of bounded length, without blanks and comments.

use std::io::{self, BufRead};

use super::{Fault, MAX_EVENTS, MAX_LINE_BYTES, fields};
use crate::table::count;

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

    /// Puts the next line that has content in `line`, and returns its number.
    pub(super) fn next(&mut self, line: &mut String) -> Result<Option<usize>, Fault> {
        while self.read_raw()? {
            if self.number > MAX_EVENTS {
                let cause = format!("a trace may have at most {} lines", count(MAX_EVENTS));
                return Err(Fault::at(self.number, cause));
            }
            line.clear();
            match str::from_utf8(&self.raw) {
                Ok(text) => line.push_str(fields::content(text)),
                // Escaping keeps keys in a legacy encoding distinct.
                Err(_) => line.push_str(fields::content(&escape_invalid(&self.raw))),
            }
            if !line.is_empty() {
                return Ok(Some(self.number));
            }
        }
        Ok(None)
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
                let cause = "a zero byte: this is binary data, or UTF-16 without a byte-order mark";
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
