//! From lines to events.

use std::io::BufRead;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::fields::{Fields, number, quote};
use super::lines::Lines;
use super::{Action, Event, Fault, Format, MAX_EVENTS, MAX_ROW_BYTES, Trace, detect};
use crate::table::count;

pub(super) fn trace(
    name: &str,
    mut lines: Lines<impl BufRead>,
    format: Option<Format>,
) -> Result<Trace, Fault> {
    let mut line = String::new();
    let mut sample = Vec::new();
    while sample.len() < detect::SAMPLE_LINES
        && let Some(number) = lines.next(&mut line)?
    {
        sample.push((number, line.clone()));
    }
    if sample.is_empty() {
        return Err(Fault::whole("it has no events"));
    }
    let format = format.map_or_else(|| detect::format(name, &sample), Ok)?;
    let (headings, first) = sample.split_at(detect::headings(format, &sample));

    let mut parser = Parser {
        format,
        events: Vec::new(),
        answers: HashMap::new(),
        words: HashMap::new(),
    };
    let mut feed = |number, line: &str| {
        // Files joined end to end repeat their header.
        if headings.iter().any(|(_, heading)| heading == line) && format != Format::Text {
            return Ok(());
        }
        parser
            .line(number, line)
            .map_err(|cause| Fault::at(number, cause))
    };
    for (number, line) in first {
        feed(*number, line)?;
    }
    while let Some(number) = lines.next(&mut line)? {
        feed(number, &line)?;
    }

    let trace = Trace {
        name: name.to_owned(),
        format,
        events: parser.events,
        headings: headings.iter().map(|(number, _)| *number).collect(),
    };
    if trace.keys().next().is_none() {
        return Err(Fault::whole("it has no lookups"));
    }
    Ok(trace)
}

struct Parser {
    format: Format,
    events: Vec<Event>,
    /// Each catalog key's answer since its last invalidation, and the line that first gave it.
    answers: HashMap<u64, (Action, usize)>,
    /// The number given to each text key.
    words: HashMap<String, u64>,
}

impl Parser {
    fn line(&mut self, line_number: usize, line: &str) -> Result<(), String> {
        let fields = Fields::of(line);
        let expected = |shape| Err(format!("expected {shape}, but found {}", quote(line)));
        match (self.format, fields.as_slice()) {
            (Format::Catalog, &[letter, key, ref rest @ ..]) => {
                let action = match (letter, rest) {
                    ("G" | "g", [bytes]) => Action::Row(row_size(bytes)?),
                    ("G" | "g", _) => return expected("`G KEY BYTES`"),
                    ("N" | "n", []) => Action::NoRow,
                    ("N" | "n", _) => return expected("`N KEY`"),
                    ("I" | "i", []) => Action::Invalidate,
                    ("I" | "i", _) => return expected("`I KEY`"),
                    _ => return expected("`G KEY BYTES`, `N KEY` or `I KEY`"),
                };
                let key = number(key, "key")?;
                self.catalog_event(line_number, Event { key, action })
            }
            (Format::Catalog, _) => expected("`G KEY BYTES`, `N KEY` or `I KEY`"),
            (Format::Keys, &[key]) => {
                // Programs without unsigned integers write half of all hashes as negative.
                let key = number(key, "key")
                    .or_else(|cause| key.parse().map(i64::cast_unsigned).map_err(|_| cause))
                    .map_err(|cause| format!("{cause}; if keys are words, pass `--format text`"))?;
                self.lookups(key, 1)
            }
            (Format::Text, &[word]) => {
                let unused = self.words.len() as u64;
                let key = *self.words.entry_ref(word).or_insert(unused);
                self.lookups(key, 1)
            }
            (Format::Keys | Format::Text, _) => expected("one key, with no separator in it"),
            (Format::Lis, &[first, blocks, _, _]) => self.lookups(
                number(first, "first block")?,
                number(blocks, "block count")?,
            ),
            (Format::Lis, _) => expected("four columns: first block, block count and two more"),
        }
    }

    /// Adds lookups of `keys` consecutive keys.
    fn lookups(&mut self, first: u64, keys: u64) -> Result<(), String> {
        if keys > (MAX_EVENTS - self.events.len()) as u64 {
            return Err(format!(
                "a trace may have at most {} events",
                count(MAX_EVENTS)
            ));
        }
        if first.checked_add(keys.saturating_sub(1)).is_none() {
            return Err("the last block does not fit in 64 bits".to_owned());
        }
        let action = Action::Row(0);
        self.events.extend((0..keys).map(|step| Event {
            key: first + step,
            action,
        }));
        Ok(())
    }

    fn catalog_event(&mut self, line: usize, event: Event) -> Result<(), String> {
        match (event.action, self.answers.entry(event.key)) {
            (Action::Invalidate, Entry::Occupied(known)) => _ = known.remove(),
            (Action::Invalidate, Entry::Vacant(_)) => {}
            (answer, Entry::Vacant(unknown)) => _ = unknown.insert((answer, line)),
            (answer, Entry::Occupied(known)) => {
                let (earlier, earlier_line) = *known.get();
                if answer != earlier {
                    return Err(format!(
                        "the trace contradicts itself: key {key} is {answer} here but {earlier} \
                         on line {earlier_line}, with no `I {key}` between them",
                        key = event.key,
                    ));
                }
            }
        }
        self.events.push(event);
        Ok(())
    }
}

fn row_size(field: &str) -> Result<u32, String> {
    let bytes = number(field, "row size")?;
    u32::try_from(bytes)
        .ok()
        .filter(|&bytes| bytes <= MAX_ROW_BYTES)
        .ok_or_else(|| {
            format!(
                "a row may have at most {} bytes, not {bytes}",
                count(MAX_ROW_BYTES as usize)
            )
        })
}
