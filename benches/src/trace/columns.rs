//! Which columns of a table have the key, the operation and the repeat count.

use super::detect::{is_action, is_key_column, is_text};
use super::fields::{is_comment, is_numeric, quote, starts_with_digit};
use super::lines::Line;
use super::operations::{self, is_operation};
use super::sample::{Row, Sample};
use super::split::{Fields, split};
use super::{Column, Fault, Hints, Separator};

/// A published layout that is known without a header. Columns count from 0.
#[derive(PartialEq)]
struct Published {
    width: usize,
    key: usize,
    operation: usize,
    repeats: Option<usize>,
}

/// Time, key, key size, value size, client, operation and time to live.
const TWITTER: Published = Published {
    width: 7,
    key: 1,
    operation: 5,
    repeats: None,
};

/// Time, key, key size, operation, repeat count, value size and four more numbers.
const CACHELIB: Published = Published {
    width: 10,
    key: 1,
    operation: 3,
    repeats: Some(4),
};

impl Published {
    /// Whether the operations are in their place, and all else but the key is numbers.
    fn fits(&self, sample: &Sample) -> bool {
        let mut others = (0..self.width).filter(|&at| at != self.key && at != self.operation);
        (self.width..sample.width).all(|at| sample.is_mostly(at, str::is_empty))
            && sample.is_mostly(self.operation, is_operation)
            && others.all(|at| sample.is_mostly(at, is_numeric))
    }
}

/// What a table's rows do to their keys. Columns count from 0.
#[derive(Clone, Copy)]
pub(super) enum Operations {
    Lookups,
    /// This column has words such as `get` and `set`.
    Words(usize),
    /// The first column has the catalog format's `G`, `N` and `I`, and the second the rows' sizes.
    Catalog(usize, Option<usize>),
}

/// How a table is read. Columns count from 0.
pub(super) struct Layout {
    pub(super) separator: Separator,
    /// The line of the last title or header, or 0.
    pub(super) last_heading: usize,
    pub(super) text_keys: bool,
    pub(super) key: usize,
    pub(super) operations: Operations,
    pub(super) repeats: Option<usize>,
    /// Columns that were passed over, although they might have been meant.
    pub(super) doubts: Vec<Fault>,
    /// The header's cells, if there is one.
    names: Vec<String>,
    width: usize,
    /// Rows often leave their last cells empty, so one that omits them is not damaged.
    is_ragged: bool,
    /// The first column has numbers or dates.
    starts_with_figure: bool,
    /// Twitter's traces do not quote the keys that have commas.
    has_bare_keys: bool,
}

impl Layout {
    /// Tells the layout from the first `lines`, which include any that `hints` says to skip.
    pub(super) fn detect(lines: &[Line], hints: &Hints) -> Result<Self, Fault> {
        let sample = &match hints.separator {
            Some(separator) => Sample::new(lines, separator),
            None => Sample::detect(lines)?,
        };
        if sample.rows.is_empty() {
            let line = lines.iter().find(|line| !is_comment(&line.text));
            let number = line.map_or(1, |line| line.number);
            return Err(Fault::at(number, "its quotes do not pair up"));
        }
        let published = [&TWITTER, &CACHELIB].into_iter().find(|it| it.fits(sample));
        let (header, key) = key_column(sample, hints, published)?;
        let skipped = hints.skip.unwrap_or(0);
        let header = header.or_else(|| match hints.skip {
            None => sample.rows[..sample.headings(key)].last(),
            Some(_) => None,
        });
        let last_heading = header.map_or(0, |row| row.line.number).max(skipped);
        let data = Vec::from_iter((sample.rows.iter()).filter(|it| it.line.number > last_heading));
        let header = header.filter(|row| !row.cell(key).is_empty());
        let width = sample.width.max(header.map_or(0, |row| row.cells.len()));
        let ends_empty = data.iter().filter(|row| row.cell(width - 1).is_empty());

        // A header that `--skip` passes over still says which columns are which.
        let last_skipped = sample.rows.iter().rfind(|row| row.line.number <= skipped);
        let mut others = Others {
            sample,
            header: header.or(last_skipped).or(sample.commented_header()),
            data: &data,
            key,
            doubts: Vec::new(),
        };
        let usual_repeats = published
            .filter(|_| header.is_none())
            .and_then(|it| it.repeats);
        Ok(Self {
            separator: sample.separator,
            last_heading,
            text_keys: hints.text_keys || is_text(data.iter().map(|row| row.cell(key))),
            key,
            operations: others.operations(hints)?,
            repeats: others.repeats(hints, usual_repeats)?,
            doubts: others.doubts,
            names: header.map_or_else(Vec::new, |row| row.cells.clone()),
            width: header.map_or(width, |row| row.cells.len().max(key + 1)),
            is_ragged: ends_empty.count() > 1,
            starts_with_figure: sample.is_mostly(0, starts_with_digit),
            has_bare_keys: published == Some(&TWITTER)
                && (key, width) == (TWITTER.key, TWITTER.width),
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

    /// The cells of one row, which reach the key at least.
    pub(super) fn cells<'a>(&self, row: &'a str) -> Result<Fields<'a>, String> {
        let mut cells = split(row, self.separator).map_err(|bad| bad.to_string())?;
        let (found, width) = (cells.len(), self.width);
        if self.has_bare_keys && found > width && is_operation(&cells[found - 2]) {
            let parts = Vec::from_iter(cells.drain(self.key..=self.key + found - width));
            cells.insert(self.key, parts.join(",").into());
        }
        let is_long = cells.iter().skip(width).any(|cell| !cell.is_empty());
        let is_short = found < width && !self.is_ragged;
        // Logs end in free text, so between spaces only the columns up to the key need be there.
        let is_log = self.separator == Separator::Space && self.names.is_empty();
        if found <= self.key || ((is_long || is_short) && !is_log) {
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
        Ok(cells)
    }

    /// The columns that are read, as in `column 2 ("url"), operations from column 4`.
    pub(super) fn describe(&self) -> String {
        let column = |at: usize| {
            let name = self.names.get(at).map(|it| format!(" ({})", quote(it)));
            format!("column {}{}", at + 1, name.unwrap_or_default())
        };
        let mut text = column(self.key);
        if let Operations::Words(at) | Operations::Catalog(at, _) = self.operations {
            text += &format!(", operations from {}", column(at));
        }
        text.extend(
            self.repeats
                .map(|at| format!(", repeats from {}", column(at))),
        );
        text
    }
}

/// The column that an option names, and the header that has the name. `advice` ends an error.
fn chosen<'a>(
    sample: &'a Sample,
    column: &Column,
    advice: &str,
) -> Result<(Option<&'a Row>, usize), Fault> {
    match column {
        Column::Name(name) => {
            let lowercase = name.to_lowercase();
            let found = match sample.find(|cell| cell == name)? {
                None => sample.find(|cell| cell.to_lowercase() == lowercase)?,
                exact => exact,
            };
            let missing = format!("no column is named {}", quote(name));
            let (header, at) = found.ok_or_else(|| sample.refuse(&missing, advice))?;
            Ok((Some(header), at))
        }
        Column::Number(number) if (1..=sample.width).contains(number) => Ok((None, number - 1)),
        Column::Number(number) => {
            Err(sample.refuse(&format!("there is no column {number}"), advice))
        }
    }
}

/// The column of keys, and the header that names it.
fn key_column<'a>(
    sample: &'a Sample,
    hints: &Hints,
    published: Option<&Published>,
) -> Result<(Option<&'a Row>, usize), Fault> {
    const CHOOSE: &str = "choose the keys with `--column NAME` or `--column NUMBER`";
    if let Some(column) = &hints.column {
        return chosen(sample, column, CHOOSE);
    } else if let Some((header, at)) = sample.find(is_key_column)? {
        return Ok((Some(header), at));
    }
    match (published, sample.width) {
        (Some(published), _) => Ok((None, published.key)),
        (None, 1) => Ok((None, 0)),
        (None, 2) if sample.is_mostly(0, is_operation) => Ok((None, 1)),
        (None, _) => {
            let advice = format!("{CHOOSE}, or pass `--format keys` if each line is a key");
            Err(sample.refuse("the line has several fields", &advice))
        }
    }
}

/// The columns beside the key.
struct Others<'a> {
    sample: &'a Sample,
    header: Option<&'a Row>,
    data: &'a [&'a Row],
    key: usize,
    doubts: Vec<Fault>,
}

impl Others<'_> {
    fn columns(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        Vec::from_iter((0..self.sample.width).filter(|&at| at != self.key && is_wanted(at)))
    }

    fn named(&self, is_name: fn(&str) -> bool) -> Vec<usize> {
        self.columns(|at| self.header.is_some_and(|row| is_name(row.cell(at))))
    }

    fn is_mostly(&self, at: usize, is_so: fn(&str) -> bool) -> bool {
        2 * self.data.iter().filter(|row| is_so(row.cell(at))).count() > self.data.len()
    }

    /// The column that `--{option}` names. The word `none` names none.
    fn given(&self, column: &Column, option: &str) -> Result<Option<usize>, Fault> {
        if matches!(column, Column::Name(name) if name.eq_ignore_ascii_case("none")) {
            return Ok(None);
        }
        let advice = format!("give `--{option}` a name, a number or `none`");
        Ok(Some(chosen(self.sample, column, &advice)?.1))
    }

    /// The one of `candidates`, if there is any.
    fn only(&self, candidates: &[usize], what: &str, option: &str) -> Result<Option<usize>, Fault> {
        let [one, other, ..] = candidates else {
            return Ok(candidates.first().copied());
        };
        let problem = format!(
            "columns {} and {} could both have {what}",
            one + 1,
            other + 1
        );
        Err(self
            .sample
            .refuse(&problem, &format!("choose with `--{option}`")))
    }

    fn doubt(&mut self, at: usize, cause: &str) {
        let header = self.header.expect("the column has a name");
        let cause = format!("column {} ({}) {cause}", at + 1, quote(header.cell(at)));
        self.doubts.push(Fault::at(header.line.number, cause));
    }

    fn operations(&mut self, hints: &Hints) -> Result<Operations, Fault> {
        let column = match &hints.op_column {
            Some(column) => self.given(column, "op-column")?,
            None => self.find_operations(hints)?,
        };
        Ok(match column {
            None => Operations::Lookups,
            Some(at) if self.is_mostly(at, is_action) => {
                Operations::Catalog(at, self.named(operations::names_sizes).first().copied())
            }
            Some(at) => Operations::Words(at),
        })
    }

    fn find_operations(&mut self, hints: &Hints) -> Result<Option<usize>, Fault> {
        let named = self.named(operations::names_operations);
        let is_known = |&at: &usize| {
            let has_word = |row: &&Row| operations::action(row.cell(at)).is_some();
            self.data.iter().any(has_word) || self.is_mostly(at, is_action)
        };
        let mut found = Vec::from_iter(named.iter().copied().filter(is_known));
        if found.is_empty() {
            found = self.columns(|at| self.is_mostly(at, is_operation));
        }
        if found.is_empty() {
            let letters = self.columns(|at| self.is_mostly(at, is_action));
            // Taking every row as a lookup would silently lose the invalidations.
            if let (Some(at), None) = (letters.first(), &hints.column) {
                let advice = format!("pass `--op-column {}`, or `--op-column none`", at + 1);
                return Err(self
                    .sample
                    .refuse("this looks like a catalog trace", &advice));
            } else if let Some(&at) = named.first() {
                self.doubt(
                    at,
                    "has no word such as get, set or delete, so every row is a lookup",
                );
            }
        }
        self.only(&found, "the operations", "op-column")
    }

    fn repeats(&mut self, hints: &Hints, usual: Option<usize>) -> Result<Option<usize>, Fault> {
        if let Some(column) = &hints.repeat_column {
            return self.given(column, "repeat-column");
        }
        let named = self.named(operations::names_repeats);
        let found = self
            .only(&named, "the repeat counts", "repeat-column")?
            .or(usual);
        if let (None, Some(&at)) = (found, self.named(operations::may_name_repeats).first()) {
            let option = format!("--repeat-column {}", at + 1);
            self.doubt(
                at,
                &format!("is ignored; if it has repeat counts, pass `{option}`"),
            );
        }
        Ok(found)
    }
}
