//! Takes a file's lines to a trace: looks at the first, then reads them all.

use std::io::BufRead;

use super::columns::Layout;
use super::events::Events;
use super::fields::{content, is_comment, quote};
use super::lines::{Line, Lines};
use super::sample::Rows;
use super::split::unquote;
use super::{Fault, Format, Hints, Trace, detect};
use crate::table::count;

/// How many lines are looked at before any is read, not counting comments.
const SAMPLE_LINES: usize = 64;
/// The same, counting them.
const MAX_SAMPLE_LINES: usize = 1024;

pub(super) fn trace(
    name: &str,
    mut lines: Lines<impl BufRead>,
    hints: &Hints,
) -> Result<Trace, Fault> {
    let mut skipped = Skipped::default();
    let sample = sample(&mut lines, hints, &mut skipped)?;
    let mut parser = Parser::new(name, &sample, hints, skipped)?;
    sample.iter().try_for_each(|line| parser.line(line))?;
    let mut line = Line::default();
    while lines.next(&mut line)? {
        parser.line(&line)?;
    }
    parser.finish(name, hints)
}

/// The first lines. Of the comments and skipped lines before them, it keeps only the last, which
/// may name the columns.
fn sample(
    lines: &mut Lines<impl BufRead>,
    hints: &Hints,
    skipped: &mut Skipped,
) -> Result<Vec<Line>, Fault> {
    let (mut sample, mut line, mut data) = (Vec::<Line>::new(), Line::default(), 0);
    while data < SAMPLE_LINES && sample.len() < MAX_SAMPLE_LINES && lines.next(&mut line)? {
        let is_data = is_data(&line, hints);
        if data == 0
            && !is_data
            && let Some(earlier) = sample.pop()
            && is_comment(&earlier.text)
        {
            skipped.comments.add(&earlier);
        }
        data += usize::from(is_data);
        sample.push(line.clone());
    }
    match data {
        0 => Err(Fault::whole("it has no events")),
        _ => Ok(sample),
    }
}

fn is_data(line: &Line, hints: &Hints) -> bool {
    line.number > hints.skip.unwrap_or(0) && !is_comment(&line.text)
}

/// Lines of one kind.
#[derive(Default)]
struct Tally {
    first: Option<Line>,
    lines: usize,
}

impl Tally {
    fn add(&mut self, line: &Line) {
        self.first.get_or_insert_with(|| line.clone());
        self.lines += 1;
    }

    fn note(&self, kind: &str) -> Option<Fault> {
        let first = self.first.as_ref()?;
        let more = match self.lines - 1 {
            0 => String::new(),
            more => format!(", and {} more like it", count(more)),
        };
        let cause = format!("skipped {} as {kind}{more}", quote(&first.text));
        Some(Fault::at(first.number, cause))
    }
}

/// The lines that gave no event.
#[derive(Default)]
struct Skipped {
    comments: Tally,
    headings: Vec<Line>,
    repeats: Tally,
    idle: Tally,
}

enum Grammar {
    Catalog,
    Keys,
    Lis,
    Table(Box<Layout>, Rows),
}

struct Parser {
    grammar: Grammar,
    events: Events,
    /// The line of the last title or header, or 0.
    last_heading: usize,
    skipped: Skipped,
    first_event: Option<Line>,
}

impl Parser {
    fn new(name: &str, sample: &[Line], hints: &Hints, skipped: Skipped) -> Result<Self, Fault> {
        let data: Vec<_> = sample.iter().filter(|line| is_data(line, hints)).collect();
        let format = match hints.format {
            Some(format) => format,
            None if hints.imply_a_table() => Format::Csv,
            None => detect::format(name, &data)?,
        };
        let grammar = match format {
            Format::Catalog => Grammar::Catalog,
            Format::Keys => Grammar::Keys,
            Format::Lis => Grammar::Lis,
            Format::OracleGeneral => unreachable!("it has no lines"),
            Format::Csv => {
                let layout = Layout::detect(sample, hints)?;
                let rows = Rows::new(layout.separator);
                Grammar::Table(Box::new(layout), rows)
            }
        };
        let (text_keys, last_heading) = if let Grammar::Table(layout, _) = &grammar {
            (layout.text_keys, layout.last_heading)
        } else {
            let is_text = detect::has_text_keys(format, &data);
            let last = data[..detect::headings(format, is_text, &data)].last();
            let last = hints.skip.or(last.map(|line| line.number));
            (is_text || hints.text_keys, last.unwrap_or(0))
        };
        Ok(Self {
            grammar,
            events: Events::new(text_keys),
            last_heading,
            skipped,
            first_event: None,
        })
    }

    fn line(&mut self, line: &Line) -> Result<(), Fault> {
        let row = match &mut self.grammar {
            Grammar::Table(_, rows) if line.number > self.last_heading => rows.push(line)?,
            _ => Some(std::borrow::Cow::Borrowed(line)),
        };
        let Some(line) = row.as_deref() else {
            return Ok(());
        };
        let Skipped {
            comments,
            headings,
            repeats,
            ..
        } = &mut self.skipped;
        let follows_header = line.number == self.last_heading + 1 && !headings.is_empty();
        let is_footer = is_row_count(&line.text)
            || matches!(&self.grammar, Grammar::Table(layout, _) if layout.is_total(&line.text));
        if is_comment(&line.text) {
            comments.add(line);
        } else if line.number <= self.last_heading || (follows_header && is_rule(&line.text)) {
            headings.push(line.clone());
        } else if headings.iter().any(|it| it.text == line.text) || is_footer {
            // Files joined end to end repeat their header.
            repeats.add(line);
        } else {
            self.first_event.get_or_insert_with(|| line.clone());
            self.event(line).map_err(|it| Fault::at(line.number, it))?;
        }
        Ok(())
    }

    fn event(&mut self, line: &Line) -> Result<(), String> {
        let (Line { number, text }, events) = (line, &mut self.events);
        match &self.grammar {
            Grammar::Catalog => events.catalog(*number, content(text, events.text_keys)),
            Grammar::Keys => events.lookup(&unquote(content(text, events.text_keys))),
            Grammar::Lis => events.block_range(content(text, false)),
            Grammar::Table(layout, _) => {
                if !events.row(layout, *number, text)? {
                    self.skipped.idle.add(line);
                }
                Ok(())
            }
        }
    }

    fn finish(self, name: &str, hints: &Hints) -> Result<Trace, Fault> {
        let mut notes = Vec::new();
        if hints.skip.is_none() {
            notes.extend(self.skipped.headings.iter().map(|line| {
                let cause = format!("skipped {} as a title or a header", quote(&line.text));
                Fault::at(line.number, cause)
            }));
            notes.extend(self.doubtful_start());
        }
        notes.extend(self.skipped.repeats.note("a header or a footer"));
        notes.extend(self.skipped.comments.note("a comment"));
        notes.extend(self.skipped.idle.note("an operation that changes no entry"));

        let kind = if self.events.text_keys {
            "text"
        } else {
            "numeric"
        };
        let description = match self.grammar {
            Grammar::Catalog => "catalog events".to_owned(),
            Grammar::Keys => format!("{kind} keys"),
            Grammar::Lis => "ARC block ranges".to_owned(),
            Grammar::Table(layout, rows) => {
                rows.finish()?;
                let columns = layout.describe();
                notes.extend(layout.doubts);
                format!("{kind} keys from {columns}")
            }
        };
        let trace = Trace {
            name: name.to_owned(),
            description,
            events: self.events.list,
            notes: Vec::from_iter(notes.into_iter().map(|it| it.in_file(name).to_string())),
        };
        if trace.keys().next().is_none() {
            return Err(Fault::whole("it has no lookups"));
        }
        Ok(trace)
    }

    /// A first line of plain words, whose key never comes again, may be a header.
    fn doubtful_start(&self) -> Option<Fault> {
        let line = self.first_event.as_ref()?;
        let (first, rest) = self.events.list.split_first()?;
        let is_doubtful = self.events.text_keys
            && self.last_heading == 0
            && !matches!(self.grammar, Grammar::Catalog)
            && !line.text.contains(|c: char| c.is_ascii_digit() || c == '/')
            && rest.iter().all(|event| event.key != first.key);
        is_doubtful.then(|| {
            let (text, number) = (quote(&line.text), line.number);
            let cause = format!("read {text} as data; if it is a header, pass `--skip {number}`");
            Fault::at(number, cause)
        })
    }
}

/// Whether the line is the rule that database clients draw under a header.
fn is_rule(line: &str) -> bool {
    line.contains("---") && line.chars().all(|c| "-+|: \t".contains(c))
}

/// Whether the line is the footer that database clients print, such as `(12 rows)`.
fn is_row_count(line: &str) -> bool {
    let inside = line.strip_prefix('(').and_then(|it| it.split_once(' '));
    matches!(inside, Some((rows, "row)" | "rows)")) if rows.parse::<u64>().is_ok())
}
