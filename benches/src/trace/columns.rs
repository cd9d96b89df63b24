//! Tables: their separator, their header and their column of keys.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::detect::{MAX_HEADINGS, is_action, is_key_column, is_text, names_keys};
use super::fields::{BadQuote, is_comment, quote, split, starts_with_digit};
use super::lines::Line;
use super::{Column, Fault, Hints, MAX_LINE_BYTES, Separator};

/// A quoted field that goes on for more lines than this is taken for a missing quote.
const MAX_ROW_LINES: usize = 100;

/// Joins the lines of a row that has a line break inside quotes.
pub(super) struct Rows {
    separator: Separator,
    open: Option<Line>,
}

impl Rows {
    pub(super) fn new(separator: Separator) -> Self {
        let open = None;
        Self { separator, open }
    }

    /// Takes the next line, and returns the row that it ends.
    pub(super) fn push<'a>(&mut self, line: &'a Line) -> Result<Option<Cow<'a, Line>>, Fault> {
        let row = match self.open.take() {
            None if is_comment(&line.text) => return Ok(Some(Cow::Borrowed(line))),
            None => Cow::Borrowed(line),
            Some(Line { number, text }) => {
                let text = text + "\n" + &line.text;
                if text.len() > MAX_LINE_BYTES || line.number - number >= MAX_ROW_LINES {
                    return Err(Fault::at(number, BadQuote::Open.to_string()));
                }
                Cow::Owned(Line { number, text })
            }
        };
        if row.text.contains('"') && split(&row.text, self.separator) == Err(BadQuote::Open) {
            self.open = Some(row.into_owned());
            return Ok(None);
        }
        Ok(Some(row))
    }

    /// Fails if the text ended inside quotes.
    pub(super) fn finish(self) -> Result<(), Fault> {
        let unclosed = |row: Line| Err(Fault::at(row.number, BadQuote::Open.to_string()));
        self.open.map_or(Ok(()), unclosed)
    }
}

/// A row near the start of the file.
struct Row {
    line: Line,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", String::as_str)
    }

    fn listed(&self) -> String {
        const SHOWN: usize = 12;
        let cells = (1..).zip(&self.cells).take(SHOWN);
        let cells = cells.map(|(number, cell)| format!("{number} {}", quote(cell)));
        let more = (self.cells.len() > SHOWN).then(|| "...".to_owned());
        Vec::from_iter(cells.chain(more)).join(", ")
    }
}

/// The first rows, as one separator divides them.
struct Sample {
    separator: Separator,
    rows: Vec<Row>,
    /// A comment before the first row, without its `#`. Some programs write the header so.
    comment: Option<Row>,
    /// The commonest number of cells, and how many rows have it.
    width: usize,
    support: usize,
}

impl Sample {
    fn new(lines: &[Line], separator: Separator) -> Self {
        let (mut joiner, mut rows, mut comment) = (Rows::new(separator), Vec::new(), None);
        // Faults are passed over here, and reported when the rows are read.
        for line in lines.iter().filter_map(|it| joiner.push(it).ok().flatten()) {
            let row = |text| {
                let cells = split(text, separator).ok()?;
                let cells = cells.into_iter().map(Cow::into_owned).collect();
                let line = Line::clone(&line);
                Some(Row { line, cells })
            };
            if !is_comment(&line.text) {
                rows.extend(row(&line.text));
            } else if rows.is_empty() {
                comment = row(line.text.trim_start().trim_start_matches('#'));
            }
        }
        let support = |width| rows.iter().filter(|row| row.cells.len() == width).count();
        let widths = rows.iter().map(|row| row.cells.len());
        let width = widths.max_by_key(|&it| (support(it), it)).unwrap_or(1);
        Self {
            separator,
            support: support(width),
            width,
            rows,
            comment,
        }
    }

    /// Divides `lines` at the separator that makes the most rows alike.
    fn detect(lines: &[Line]) -> Result<Self, Fault> {
        let mut samples = Vec::from(Separator::MARKS.map(|mark| Self::new(lines, mark)));
        samples.retain(|sample| sample.width > 1);
        samples.sort_by_key(|sample| Reverse(sample.support));
        if let [best, next, ..] = &samples[..]
            && best.support == next.support
            && best.separator != Separator::Tab
        {
            let (one, other) = (best.separator, next.separator);
            let cause = format!(
                "either {one}s or {other}s could divide the columns; \
                 pass `--separator {one}` or `--separator {other}`"
            );
            return Err(Fault::at(best.rows[0].line.number, cause));
        }
        let best = samples.into_iter().next();
        Ok(best.unwrap_or_else(|| {
            // A header of one word stands over one column, whose keys may have spaces in them.
            let spaced = Self::new(lines, Separator::Space);
            let is_header = |row: &Row| matches!(&row.cells[..], [name] if names_keys(name));
            match spaced.width == 1 || spaced.rows.first().is_some_and(is_header) {
                true => Self::new(lines, Separator::Tab),
                false => spaced,
            }
        }))
    }

    /// Whether `row` has no figure, although a column below it is mostly figures or dates.
    fn is_header_by_type(&self, row: &Row) -> bool {
        let below = self
            .rows
            .iter()
            .filter(|it| it.line.number > row.line.number);
        let is_figures = |column| {
            let figures = below
                .clone()
                .filter(|it| starts_with_digit(it.cell(column)));
            !row.cell(column).is_empty() && figures.count() * 2 > below.clone().count()
        };
        !row.cells.iter().any(|it| starts_with_digit(it)) && (0..row.cells.len()).any(is_figures)
    }

    /// How many rows at the start are titles and headers, when no column's name is known.
    fn headings(&self, column: usize) -> usize {
        let rows = self.rows.iter().take(MAX_HEADINGS);
        let is_header = |row: &Row| names_keys(row.cell(column)) || self.is_header_by_type(row);
        let is_title = |row: &Row| {
            let is_odd = row.cells.len() != self.width || row.filled().count() * 2 <= self.width;
            is_odd && self.width > 1 && !row.filled().any(|cell| starts_with_digit(cell))
        };
        let named = rows.clone().position(|row| names_keys(row.cell(column)));
        // Whatever stands above a header is a title, if it is not a row of the table.
        let above = named.filter(|&at| self.rows[..at].iter().all(|row| !self.is_full(row)));
        let known = above.map_or(0, |at| at + 1);
        let more = rows.skip(known);
        known
            + more
                .take_while(|it| known == 0 && (is_title(it) || is_header(it)))
                .count()
    }

    fn is_mostly(&self, column: usize, is_so: fn(&str) -> bool) -> bool {
        let such = self.rows.iter().filter(|row| is_so(row.cell(column)));
        such.count() * 2 > self.rows.len()
    }

    fn is_full(&self, row: &Row) -> bool {
        row.cells.len() == self.width && row.filled().count() * 2 > self.width
    }

    /// The header that has a column for which `is_wanted` holds, and that column.
    fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Option<(&Row, usize)>, Fault> {
        let rows = self.rows.iter().take(MAX_HEADINGS);
        // A title or a comment may hold the word too, so rows as wide as the table go first.
        let wide = rows
            .clone()
            .chain(&self.comment)
            .filter(|it| self.is_full(it));
        for row in wide.chain(rows) {
            let mut found = (0..row.cells.len()).filter(|&at| is_wanted(row.cell(at)));
            match (found.next(), found.next()) {
                (Some(at), None) => return Ok(Some((row, at))),
                (Some(one), Some(other)) => {
                    let (name, one, other) = (quote(row.cell(one)), one + 1, other + 1);
                    let cause = format!(
                        "columns {one} and {other} are both named {name}; \
                         pass `--column {one}` or `--column {other}`"
                    );
                    return Err(Fault::at(row.line.number, cause));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// An error about the choice of a column, which shows the columns that there are.
    fn refuse(&self, problem: &str, advice: &str) -> Fault {
        let shown = self.rows.iter().find(|row| self.is_full(row));
        let shown = shown.unwrap_or(&self.rows[0]);
        let cause = format!("{problem}: the columns are {}; {advice}", shown.listed());
        Fault::at(shown.line.number, cause)
    }
}

/// Where the keys of a table are.
pub(super) struct Layout {
    pub(super) separator: Separator,
    /// The line of the last title or header, or 0.
    pub(super) last_heading: usize,
    pub(super) text_keys: bool,
    /// Counted from 0.
    column: usize,
    name: Option<String>,
    width: usize,
    /// Rows often leave their last cells empty, so one that omits them is not damaged.
    is_ragged: bool,
    /// The first column has numbers or dates.
    starts_with_figure: bool,
}

impl Layout {
    /// Tells the layout from the first `lines`, which include any that `hints` says to skip.
    pub(super) fn detect(lines: &[Line], hints: &Hints) -> Result<Self, Fault> {
        const CHOOSE: &str = "choose the keys with `--column NAME` or `--column NUMBER`";
        let sample = match hints.separator {
            Some(separator) => Sample::new(lines, separator),
            None => Sample::detect(lines)?,
        };
        if sample.rows.is_empty() {
            let line = lines.iter().find(|line| !is_comment(&line.text));
            let number = line.map_or(1, |line| line.number);
            return Err(Fault::at(number, "its quotes do not pair up"));
        }
        let (header, column) = match &hints.column {
            Some(Column::Name(name)) => {
                let lowercase = name.to_lowercase();
                let found = match sample.find(|cell| cell == name)? {
                    None => sample.find(|cell| cell.to_lowercase() == lowercase)?,
                    exact => exact,
                };
                let missing = format!("no column is named {}", quote(name));
                let (header, at) = found.ok_or_else(|| sample.refuse(&missing, CHOOSE))?;
                (Some(header), at)
            }
            &Some(Column::Number(number)) if (1..=sample.width).contains(&number) => {
                (None, number - 1)
            }
            Some(Column::Number(number)) => {
                return Err(sample.refuse(&format!("there is no column {number}"), CHOOSE));
            }
            None => match sample.find(is_key_column)? {
                // Taking every row as a lookup would silently lose the invalidations.
                Some(_) if (0..sample.width).any(|at| sample.is_mostly(at, is_action)) => {
                    let advice = "keep only the event, the key and the size, in that order, \
                                  or pass `--column key` to take every row as a lookup";
                    return Err(sample.refuse("this looks like a catalog trace", advice));
                }
                Some((header, at)) => (Some(header), at),
                None if sample.width == 1 => (None, 0),
                None => {
                    let advice = format!("{CHOOSE}, or pass `--format keys` if each line is a key");
                    return Err(sample.refuse("the line has several fields", &advice));
                }
            },
        };
        let header = match hints.skip {
            None => header.or_else(|| sample.rows[..sample.headings(column)].last()),
            Some(_) => header,
        };
        let last_heading = header.map_or(0, |row| row.line.number);
        let last_heading = last_heading.max(hints.skip.unwrap_or(0));
        let data = (sample.rows.iter()).filter(|row| row.line.number > last_heading);
        let header = header.filter(|row| !row.cell(column).is_empty());
        let width = sample.width.max(header.map_or(0, |row| row.cells.len()));
        let ends_empty = data.clone().filter(|row| row.cell(width - 1).is_empty());
        Ok(Self {
            separator: sample.separator,
            last_heading,
            text_keys: hints.text_keys || is_text(data.clone().map(|row| row.cell(column))),
            column,
            name: header.map(|row| row.cell(column).to_owned()),
            width: header.map_or(width, |row| row.cells.len().max(column + 1)),
            starts_with_figure: sample.is_mostly(0, starts_with_digit),
            is_ragged: ends_empty.count() > 1,
        })
    }

    /// Whether `row` is a spreadsheet's sums: it has `Total` where the others have a figure.
    pub(super) fn is_total(&self, row: &str) -> bool {
        let start = row
            .trim_start()
            .trim_start_matches('"')
            .get(.."total".len());
        self.starts_with_figure && start.is_some_and(|it| it.eq_ignore_ascii_case("total"))
    }

    /// The key in one row.
    pub(super) fn key<'a>(&self, row: &'a str) -> Result<Cow<'a, str>, String> {
        let mut cells = split(row, self.separator).map_err(|bad| bad.to_string())?;
        let (found, width) = (cells.len(), self.width);
        let is_long = cells.iter().skip(width).any(|cell| !cell.is_empty());
        let is_short = found < width && !self.is_ragged;
        // Logs end in free text, so between spaces only the columns up to the key need be there.
        let is_log = self.separator == Separator::Space && self.name.is_none();
        if found <= self.column || ((is_long || is_short) && !is_log) {
            let plural = if found == 1 { "" } else { "s" };
            let advice = match is_long {
                true => format!("; put quotes around a field that has a {}", self.separator),
                false => String::new(),
            };
            let row = quote(row);
            return Err(format!(
                "{row} has {found} field{plural}, but the table has {width}{advice}"
            ));
        }
        Ok(cells.swap_remove(self.column))
    }

    /// The column, as in `column 2 ("url")`.
    pub(super) fn describe(&self) -> String {
        let name = self.name.as_ref().map(|it| format!(" ({})", quote(it)));
        format!("column {}{}", self.column + 1, name.unwrap_or_default())
    }
}
