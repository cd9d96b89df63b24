//! Plain aligned tables, and the formats of the figures in them.
//!
//! ```
//! use nearside_report::table::{self, Table};
//!
//! let mut report = Table::new(["cache", "lookups", "memory"]);
//! report.row(["ours".to_owned(), table::rate(312e6), table::bytes(1536)]);
//! assert_eq!(report.to_string(), "\
//! cache  lookups   memory
//! -----  -------  -------
//! ours   312 M/s  1.5 KiB
//! ");
//! ```

use std::fmt;
use std::io::{self, Write};

/// Rows under a header. The first column is aligned left and the others right.
#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    /// Whether each column is aligned left. Those past the end are not.
    left: Vec<bool>,
}

impl Table {
    /// An empty table with these column names.
    pub fn new(header: impl IntoIterator<Item: ToString>) -> Self {
        Self {
            header: cells(header),
            rows: Vec::new(),
            left: vec![true],
        }
    }

    /// Aligns the first `columns` columns left.
    pub fn left_aligned(self, columns: usize) -> Self {
        self.left_aligned_where(vec![true; columns])
    }

    pub(crate) fn left_aligned_where(mut self, left: impl IntoIterator<Item = bool>) -> Self {
        self.left = left.into_iter().collect();
        self
    }

    /// Adds a row. A short one is padded with empty cells, and a long one panics.
    pub fn row(&mut self, row: impl IntoIterator<Item: ToString>) {
        let row = cells(row);
        assert!(
            row.len() <= self.header.len(),
            "{row:?} has more cells than the header"
        );
        self.rows.push(row);
    }

    /// Adds a blank line.
    pub fn gap(&mut self) {
        self.rows.push(Vec::new());
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Prints the table and a blank line, unless it has no rows. A closed pipe is ignored.
    pub fn print(&self) {
        if !self.is_empty()
            && let Err(error) = writeln!(io::stdout(), "{self}")
        {
            assert!(
                error.kind() == io::ErrorKind::BrokenPipe,
                "cannot print: {error}"
            );
        }
    }
}

fn cells(row: impl IntoIterator<Item: ToString>) -> Vec<String> {
    row.into_iter().map(|cell| cell.to_string()).collect()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = vec![0; self.header.len()];
        for row in self.rows.iter().chain([&self.header]) {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.header, &rule].into_iter().chain(&self.rows) {
            let mut line = String::new();
            for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
                line += &if self.left.get(column) == Some(&true) {
                    format!("{cell:<width$}  ")
                } else {
                    format!("{cell:>width$}  ")
                };
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Operations a second to three digits, such as `31.2 M/s`.
pub fn rate(per_second: f64) -> String {
    let (value, unit) = scale(per_second, 1000.0, &["/s", "k/s", "M/s", "G/s"]);
    format!("{} {unit}", number(value))
}

/// A time to three digits, such as `2.40 us`.
pub fn nanos(nanos: f64) -> String {
    let (value, unit) = scale(nanos, 1000.0, &["ns", "us", "ms", "s"]);
    format!("{} {unit}", number(value))
}

/// A number to three digits, such as `2.10` or `312`. Only zero is written as zero.
pub fn number(value: f64) -> String {
    let digits = match value.abs() {
        0.0 => 0,
        small @ ..0.095 => 1 - small.log10().floor() as isize,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    } as usize;
    format!("{value:.digits$}")
}

/// A size such as `1.5 MiB`.
pub fn bytes(bytes: usize) -> String {
    match scale(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]) {
        (_, "B") => format!("{bytes} B"),
        (value, unit) => format!("{value:.1} {unit}"),
    }
}

/// A share of one, such as `56.7%`.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A count such as `1,000,000`.
pub fn count(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// A count with its noun, such as `1 thread` or `1,000 keys`.
pub fn counted(number: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

fn scale(mut value: f64, step: f64, units: &[&'static str]) -> (f64, &'static str) {
    let mut unit = 0;
    while value.round() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    (value, units[unit])
}
