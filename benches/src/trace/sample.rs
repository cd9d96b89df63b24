//! The first rows of a table: its separator, its width and its headings.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::detect::{MAX_HEADINGS, names_keys};
use super::fields::{is_comment, quote, starts_with_digit};
use super::lines::Line;
use super::split::{BadQuote, split};
use super::{Fault, MAX_LINE_BYTES, Separator};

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
pub(super) struct Row {
    pub(super) line: Line,
    pub(super) cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    pub(super) fn cell(&self, index: usize) -> &str {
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
pub(super) struct Sample {
    pub(super) separator: Separator,
    pub(super) rows: Vec<Row>,
    /// A comment before the first row, without its `#`. Some programs write the header so.
    comment: Option<Row>,
    /// The commonest number of cells, and how many rows have it.
    pub(super) width: usize,
    support: usize,
}

impl Sample {
    pub(super) fn new(lines: &[Line], separator: Separator) -> Self {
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
    pub(super) fn detect(lines: &[Line]) -> Result<Self, Fault> {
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
    pub(super) fn headings(&self, column: usize) -> usize {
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

    pub(super) fn is_mostly(&self, column: usize, is_so: fn(&str) -> bool) -> bool {
        let such = self.rows.iter().filter(|row| is_so(row.cell(column)));
        such.count() * 2 > self.rows.len()
    }

    /// The comment before the first row, if it has a cell for each column.
    pub(super) fn commented_header(&self) -> Option<&Row> {
        self.comment.as_ref().filter(|row| self.is_full(row))
    }

    fn is_full(&self, row: &Row) -> bool {
        row.cells.len() == self.width && row.filled().count() * 2 > self.width
    }

    /// The header that has a column for which `is_wanted` holds, and that column.
    pub(super) fn find(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<(&Row, usize)>, Fault> {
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
    pub(super) fn refuse(&self, problem: &str, advice: &str) -> Fault {
        let shown = self.rows.iter().find(|row| self.is_full(row));
        let shown = shown.unwrap_or(&self.rows[0]);
        let cause = format!("{problem}: the columns are {}; {advice}", shown.listed());
        Fault::at(shown.line.number, cause)
    }
}
