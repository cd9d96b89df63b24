//! The cells of a table, and how each kind of figure is written.

use crate::table;

/// What a column's numbers measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Names and remarks.
    Text,
    /// A whole number: `1,000`.
    Count,
    /// Any other plain number: `0.25`.
    Number,
    /// Operations a second: `31.2 M/s`.
    Rate,
    /// Bytes: `1.5 MiB`.
    Bytes,
    /// Nanoseconds: `2.40 us`.
    Nanos,
    /// A share of one: `56.7%`.
    Share,
    /// A multiple: `2.10x`.
    Ratio,
}

impl Unit {
    /// Writes `figure` for people.
    pub fn show(self, figure: f64) -> String {
        match self {
            Self::Count => table::count(figure.round() as usize),
            Self::Text | Self::Number => table::number(figure),
            Self::Rate => table::rate(figure),
            Self::Bytes => table::bytes(figure.round() as usize),
            Self::Nanos => table::nanos(figure),
            Self::Share => table::percent(figure),
            Self::Ratio => format!("{}x", table::number(figure)),
        }
    }

    /// The unit's name in JSON.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Count => "count",
            Self::Number => "number",
            Self::Rate => "per_second",
            Self::Bytes => "bytes",
            Self::Nanos => "nanoseconds",
            Self::Share => "share",
            Self::Ratio => "ratio",
        }
    }
}

/// One cell. Strings, numbers and options of them convert into it.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Nothing was measured.
    Missing,
    /// Shown as it is, whatever characters it has.
    Text(String),
    /// A figure in the column's [`Unit`].
    Number(f64),
    /// The median of several figures, with their quartiles.
    Spread {
        /// The median.
        median: f64,
        /// The lower quartile.
        low: f64,
        /// The upper quartile.
        high: f64,
    },
}

impl Value {
    /// The figure that a chart plots, if there is a finite one.
    pub fn figure(&self) -> Option<f64> {
        match *self {
            Self::Number(figure) | Self::Spread { median: figure, .. } => {
                figure.is_finite().then_some(figure)
            }
            Self::Missing | Self::Text(_) => None,
        }
    }

    pub(crate) fn show(&self, unit: Unit) -> String {
        match (self, self.figure()) {
            (Self::Text(text), _) => printable(text),
            (_, None) => String::new(),
            (&Self::Spread { low, high, .. }, Some(median)) => {
                let bound = if unit == Unit::Ratio {
                    Unit::Number
                } else {
                    unit
                };
                format!(
                    "{} ({}-{})",
                    unit.show(median),
                    bound.show(low),
                    bound.show(high)
                )
            }
            (_, Some(figure)) => unit.show(figure),
        }
    }
}

/// Spells out control characters, so that a name from a file cannot command the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<f64> for Value {
    fn from(figure: f64) -> Self {
        Self::Number(figure)
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Value {
            fn from(figure: $integer) -> Self {
                Self::Number(figure as f64)
            }
        }
    )*};
}
from_integers!(i32, u32, u64, usize);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}
