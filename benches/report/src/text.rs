//! The report for a terminal.

use std::fmt;

use crate::table::Table;
use crate::value::printable;
use crate::{Report, Section, Unit};

const WIDTH: usize = 100;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "nearside: {}", printable(&self.title))?;
        writeln!(f, "{}", self.machine.summary())?;
        for section in &self.sections {
            write!(f, "\n{section}")?;
        }
        paragraphs(f, &self.notes)?;
        let unfinished = self
            .unfinished
            .as_ref()
            .map(|why| format!("Unfinished: {why}"));
        paragraphs(f, unfinished.as_slice())
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", printable(&self.title))?;
        if self.is_empty() {
            writeln!(f, "No results.")?;
        } else {
            let (columns, rows) = self.shown();
            let mut table = Table::new(columns.iter().map(|column| printable(&column.label)))
                .left_aligned_where(columns.iter().map(|column| column.unit == Unit::Text));
            for row in rows {
                if row.opens_group {
                    table.gap();
                }
                table.row(row.cells);
            }
            write!(f, "{table}")?;
        }
        paragraphs(f, &self.notes)
    }
}

/// Writes a blank line and then each note, wrapped with a hanging indent.
fn paragraphs(f: &mut fmt::Formatter<'_>, notes: &[String]) -> fmt::Result {
    if !notes.is_empty() {
        writeln!(f)?;
    }
    let layout = textwrap::Options::new(WIDTH)
        .subsequent_indent("  ")
        .break_words(false);
    (notes.iter()).try_for_each(|note| writeln!(f, "{}", textwrap::fill(&printable(note), &layout)))
}
