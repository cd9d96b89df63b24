//! From fields to events, within the limits.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::columns::{Layout, Operations};
use super::fields::{bare, digits, is_cell_error, number, quote};
use super::operations;
use super::split::split_any;
use super::{Action, Event, MAX_EVENTS, MAX_KEY_TEXT_BYTES, MAX_ROW_BYTES};
use crate::table::{self, count};

/// The events so far. Each method's error is a cause, to which the caller adds the line.
pub(super) struct Events {
    pub(super) list: Vec<Event>,
    pub(super) text_keys: bool,
    /// Each catalog key's answer since its last invalidation, and the line that first gave it.
    answers: HashMap<u64, (Action, usize)>,
    /// The number given to each text key.
    words: HashMap<String, u64>,
    word_bytes: usize,
}

impl Events {
    pub(super) fn new(text_keys: bool) -> Self {
        Self {
            list: Vec::new(),
            text_keys,
            answers: HashMap::new(),
            words: HashMap::new(),
            word_bytes: 0,
        }
    }

    /// Adds a lookup of the key in `field`.
    pub(super) fn lookup(&mut self, field: &str) -> Result<(), String> {
        let key = self.key(field)?;
        self.lookups(key, 1)
    }

    /// Adds the events of one row of a table. Returns false if its operation is one that a cache
    /// would not notice.
    pub(super) fn row(&mut self, layout: &Layout, line: usize, row: &str) -> Result<bool, String> {
        let cells = layout.cells(row)?;
        let cell = |at: usize| cells.get(at).map_or("", |cell| cell);
        let unknown = |at: usize, known: &str| {
            let problem = match cell(at) {
                "" => "is missing".to_owned(),
                word => format!("{} is not one such as {known}", quote(word)),
            };
            format!(
                "the operation {problem}; to take every row as a lookup, pass `--op-column none`"
            )
        };
        let action = match layout.operations {
            Operations::Lookups => Action::Row(0),
            Operations::Words(at) => match operations::action(cell(at)) {
                Some(Some(action)) => action,
                Some(None) => return Ok(false),
                None => return Err(unknown(at, "get, set or delete")),
            },
            Operations::Catalog(at, sizes) => match bare(cell(at)) {
                "G" | "g" => Action::Row(sizes.map_or(Ok(0), |at| row_size(cell(at)))?),
                "N" | "n" => Action::NoRow,
                "I" | "i" => Action::Invalidate,
                _ => return Err(unknown(at, "G, N or I")),
            },
        };
        let times = layout
            .repeats
            .map_or(Ok(1), |at| number(cell(at), "repeat count"))?;
        let key = self.key(cell(layout.key))?;
        let event = Event { key, action };
        if matches!(layout.operations, Operations::Catalog(..)) && times > 0 {
            self.check_answer(event, cell(layout.key), line)?;
        }
        self.check_room(times)?;
        self.list.extend(std::iter::repeat_n(event, times as usize));
        Ok(true)
    }

    /// Adds the lookups of one line of an ARC trace.
    pub(super) fn block_range(&mut self, line: &str) -> Result<(), String> {
        match &split_any(line).map_err(|bad| bad.to_string())?[..] {
            [first, blocks, _, _] => self.lookups(
                number(first, "first block")?,
                number(blocks, "block count")?,
            ),
            _ => Err(expected(
                "four columns: first block, block count and two more",
                line,
            )),
        }
    }

    /// Adds the event on one line of a catalog trace.
    pub(super) fn catalog(&mut self, line_number: usize, line: &str) -> Result<(), String> {
        const ANY: &str = "`G KEY BYTES`, `N KEY` or `I KEY`";
        let [letter, field, rest @ ..] = &split_any(line).map_err(|bad| bad.to_string())?[..]
        else {
            return Err(expected(ANY, line));
        };
        let action = match (bare(letter), rest) {
            ("G" | "g", [bytes]) => Action::Row(row_size(bytes)?),
            ("G" | "g", _) => return Err(expected("`G KEY BYTES`", line)),
            ("N" | "n", []) => Action::NoRow,
            ("N" | "n", _) => return Err(expected("`N KEY`", line)),
            ("I" | "i", []) => Action::Invalidate,
            ("I" | "i", _) => return Err(expected("`I KEY`", line)),
            _ => return Err(expected(ANY, line)),
        };
        let key = self.key(field)?;
        let event = Event { key, action };
        self.check_answer(event, field, line_number)?;
        self.list.push(event);
        Ok(())
    }

    /// Fails if a catalog key's answer has changed without an invalidation.
    fn check_answer(
        &mut self,
        event: Event,
        field: &str,
        line_number: usize,
    ) -> Result<(), String> {
        match (event.action, self.answers.entry(event.key)) {
            (Action::Invalidate, Entry::Occupied(known)) => _ = known.remove(),
            (Action::Invalidate, Entry::Vacant(_)) => {}
            (answer, Entry::Vacant(unknown)) => _ = unknown.insert((answer, line_number)),
            (answer, Entry::Occupied(known)) => {
                let (earlier, earlier_line) = *known.get();
                if answer != earlier {
                    return Err(format!(
                        "the trace contradicts itself: key {} is {answer} here but {earlier} on \
                         line {earlier_line}, with no `I` for it between them",
                        quote(field)
                    ));
                }
            }
        }
        Ok(())
    }

    fn check_room(&self, events: u64) -> Result<(), String> {
        if events > (MAX_EVENTS - self.list.len()) as u64 {
            let limit = count(MAX_EVENTS);
            return Err(format!("a trace may have at most {limit} events"));
        }
        Ok(())
    }

    fn key(&mut self, field: &str) -> Result<u64, String> {
        if field.is_empty() {
            return Err("the key is missing".to_owned());
        }
        if is_cell_error(field) {
            return Err(format!("the key {} is a spreadsheet's error", quote(field)));
        }
        if !self.text_keys {
            // Programs without unsigned integers write half of all hashes as negative.
            let signed = |cause| digits(field).parse().map(i64::cast_unsigned).or(Err(cause));
            return number(field, "key")
                .or_else(signed)
                .map_err(|cause| format!("{cause}; to take keys as text, pass `--text-keys`"));
        }
        let unused = self.words.len() as u64;
        let key = *self.words.entry_ref(field).or_insert(unused);
        self.word_bytes += if key == unused { field.len() } else { 0 };
        if self.word_bytes > MAX_KEY_TEXT_BYTES {
            let limit = table::bytes(MAX_KEY_TEXT_BYTES);
            return Err(format!(
                "the distinct keys may have at most {limit} of text"
            ));
        }
        Ok(key)
    }

    /// Adds lookups of `keys` consecutive keys.
    fn lookups(&mut self, first: u64, keys: u64) -> Result<(), String> {
        self.check_room(keys)?;
        if first.checked_add(keys.saturating_sub(1)).is_none() {
            return Err("the last block does not fit in 64 bits".to_owned());
        }
        let action = Action::Row(0);
        self.list.extend((0..keys).map(|step| Event {
            key: first + step,
            action,
        }));
        Ok(())
    }
}

fn expected(shape: &str, line: &str) -> String {
    format!("expected {shape}, but found {}", quote(line))
}

fn row_size(field: &str) -> Result<u32, String> {
    let bytes = number(field, "row size")?;
    let size = u32::try_from(bytes).ok();
    size.filter(|&size| size <= MAX_ROW_BYTES).ok_or_else(|| {
        let limit = count(MAX_ROW_BYTES as usize);
        format!("a row may have at most {limit} bytes, not {bytes}")
    })
}
