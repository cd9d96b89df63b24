//! One table of a report.

use crate::{Chart, Unit, Value};

/// A table, with the charts that are drawn from it and the notes that explain it.
#[derive(Clone, Debug)]
pub struct Section {
    pub(crate) id: String,
    pub(crate) title: String,
    pub(crate) columns: Vec<Column>,
    pub(crate) rows: Vec<Vec<Value>>,
    pub(crate) charts: Vec<Chart>,
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub key: String,
    pub label: String,
    pub unit: Unit,
}

/// A row as people see it.
pub(crate) struct Shown {
    /// Whether the row's first cell differs from the one above, in a table whose rows form groups.
    pub opens_group: bool,
    pub cells: Vec<String>,
}

impl Section {
    /// An empty table. Programs find it in the JSON by `id`, which must therefore stay the same.
    pub fn new(id: impl Into<String>, title: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            title: title.into(),
            columns: Vec::new(),
            rows: Vec::new(),
            charts: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a column, with its lasting name in the JSON and its heading for people.
    /// A column in which no row has a value is shown only in the JSON.
    pub fn column(mut self, key: impl Into<String>, label: impl Into<String>, unit: Unit) -> Self {
        let (key, label) = (key.into(), label.into());
        assert!(self.rows.is_empty(), "columns come before rows");
        let is_new = self.columns.iter().all(|column| column.key != key);
        assert!(is_new, "there are two columns named {key}");
        self.columns.push(Column { key, label, unit });
        self
    }

    /// Adds a chart of columns that have been added already.
    pub fn chart(mut self, chart: Chart) -> Self {
        for key in chart.keys() {
            self.position(key);
        }
        self.charts.push(chart);
        self
    }

    /// Adds a paragraph under the table.
    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(text.into());
        self
    }

    /// Adds a row, with one value for each column.
    pub fn row(&mut self, values: impl IntoIterator<Item = Value>) {
        let values: Vec<Value> = values.into_iter().collect();
        assert_eq!(values.len(), self.columns.len(), "a row of {}", self.id);
        self.rows.push(values);
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(crate) fn position(&self, key: &str) -> usize {
        let found = self.columns.iter().position(|column| column.key == key);
        found.unwrap_or_else(|| panic!("{} has no column named {key}", self.id))
    }

    /// The columns that have values, and their cells. Where rows form groups, the leading cells
    /// that repeat those above are left blank.
    pub(crate) fn shown(&self) -> (Vec<&Column>, Vec<Shown>) {
        let used: Vec<usize> = (0..self.columns.len())
            .filter(|&at| self.rows.iter().any(|row| row[at] != Value::Missing))
            .collect();
        let columns: Vec<&Column> = used.iter().map(|&at| &self.columns[at]).collect();
        let is_name = |column: &&&Column| matches!(column.unit, Unit::Text | Unit::Count);
        let names = columns.iter().take_while(is_name).count().saturating_sub(1);

        let mut above: Option<&Vec<Value>> = None;
        let mut rows = Vec::new();
        for row in &self.rows {
            let repeats = |at: &&usize| above.is_some_and(|above| above[**at] == row[**at]);
            let blank = used[..names].iter().take_while(repeats).count();
            let mut cells = vec![String::new(); blank];
            cells.extend(
                used[blank..]
                    .iter()
                    .map(|&at| row[at].show(self.columns[at].unit)),
            );
            rows.push(Shown {
                opens_group: blank == 0 && above.is_some(),
                cells,
            });
            above = Some(row);
        }
        if rows.iter().skip(1).all(|row| row.opens_group) {
            rows.iter_mut().for_each(|row| row.opens_group = false);
        }
        (columns, rows)
    }
}
