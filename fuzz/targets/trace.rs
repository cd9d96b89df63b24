//! The trace reader, on any bytes and with any hints.
//!
//! It must not panic, what it accepts must be a sound trace, and compression, encoding, line
//! endings and the sizes of reads must make no difference. What it has read must also survive being
//! written out and read again.
//!
//! An input is a line of options and then the file, so that inputs can be written by hand.

#![no_main]

use std::collections::HashMap;
use std::io::{self, Read, Write};

use flate2::{Compression, write::GzEncoder};
use nearside_bench::trace::{
    Action, Column, Event, Format, Hints, MAX_ROW_BYTES, Separator, Trace,
};

/// Reads the options: a letter for each hint, a digit for the lines to skip, and `=COLUMN` last.
fn hints(options: &str) -> Hints {
    let (letters, column) = options.split_once('=').unzip();
    let mut hints = Hints {
        column: column.map(|it| it.parse::<Column>().unwrap()),
        ..Hints::default()
    };
    for letter in letters.unwrap_or(options).chars() {
        match letter {
            'g' => hints.format = Some(Format::Catalog),
            'k' => hints.format = Some(Format::Keys),
            'l' => hints.format = Some(Format::Lis),
            'c' => hints.format = Some(Format::Csv),
            'o' => hints.format = Some(Format::OracleGeneral),
            'p' => hints.op_column = Some(Column::Number(1)),
            'r' => hints.repeat_column = Some(Column::Number(3)),
            ',' => hints.separator = Some(Separator::Comma),
            '>' => hints.separator = Some(Separator::Tab),
            ';' => hints.separator = Some(Separator::Semicolon),
            '|' => hints.separator = Some(Separator::Bar),
            '_' => hints.separator = Some(Separator::Space),
            't' => hints.text_keys = true,
            '*' => hints.skip = Some(usize::MAX),
            '0'..='9' => hints.skip = Some(letter as usize - '0' as usize),
            _ => {}
        }
    }
    hints
}

/// Gives out three bytes at a time, which splits characters and line endings.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(3).read(buffer)
    }
}

/// The same text in another wrapping.
fn disguise(text: &str) -> Vec<u8> {
    match text.len() % 4 {
        0 => {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
            encoder.write_all(text.as_bytes()).unwrap();
            encoder.finish().unwrap()
        }
        1 => format!("\u{FEFF}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        2 => format!("\u{FEFF}{text}").into_bytes(),
        _ => text.replace('\n', "\r\n").into_bytes(),
    }
}

fn check_sound(events: &[Event]) {
    assert!(events.iter().any(|event| event.action.is_lookup()));
    let mut answers = HashMap::new();
    for &Event { key, action } in events {
        assert!(!matches!(action, Action::Row(bytes) if bytes > MAX_ROW_BYTES));
        match action {
            Action::Invalidate | Action::Write => _ = answers.remove(&key),
            answer => assert_eq!(*answers.entry(key).or_insert(answer), answer),
        }
    }
}

fn check_round_trip(events: &[Event]) {
    // Only a table has writes, and its rows have no sizes.
    let is_table = events.iter().any(|event| event.action == Action::Write);
    let line = |&Event { key, action }: &Event| match action {
        Action::Write => format!("set,{key}\n"),
        Action::Row(_) if is_table => format!("get,{key}\n"),
        Action::Invalidate if is_table => format!("delete,{key}\n"),
        Action::Row(bytes) => format!("G {key} {bytes}\n"),
        Action::NoRow => format!("N {key}\n"),
        Action::Invalidate => format!("I {key}\n"),
    };
    let text = String::from_iter(events.iter().map(line));
    assert_eq!(
        Trace::read("copy", text.as_bytes(), None).unwrap().events,
        events
    );
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
        return;
    };
    let (hints, file) = (
        hints(&String::from_utf8_lossy(&input[..end])),
        &input[end + 1..],
    );
    let read =
        |source: &mut dyn Read| Trace::read("input", source, Some(&hints)).map(|it| it.events);

    let result = read(&mut &*file);
    match &result {
        Ok(events) if events.len() > 200 => return,
        Ok(events) => {
            check_sound(events);
            check_round_trip(events);
        }
        Err(error) => {
            assert!(error.file == "input" && !error.cause.is_empty() && error.line != Some(0))
        }
    }
    // Control characters and marks are left out, since they could be taken for a wrapping.
    let is_plain = |c: char| c != '\u{FEFF}' && (!c.is_control() || c == '\n' || c == '\t');
    let is_text = hints.format != Some(Format::OracleGeneral);
    match str::from_utf8(file)
        .ok()
        .filter(|text| is_text && text.chars().all(is_plain) && !text.starts_with("BZh"))
    {
        Some(text) => assert_eq!(read(&mut Trickle(&disguise(text))), result),
        None => assert_eq!(read(&mut Trickle(file)).ok(), result.ok()),
    }
});
