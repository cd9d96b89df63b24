//! What the user can say about a file, where its content does not tell.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

/// How a trace is written. Whatever is not given is told from its first lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Reading the file (told from its first lines unless given)")]
pub struct Hints {
    /// What each line holds
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,

    /// The column of a table that has the keys: a name from its header, or a number from 1
    #[arg(long, value_name = "NAME|N")]
    pub column: Option<Column>,

    /// The column that has operations, such as get, set and delete; `none` makes every row a lookup
    #[arg(long, value_name = "NAME|N")]
    pub op_column: Option<Column>,

    /// The column that says how many times a row happened; `none` takes each row once
    #[arg(long, value_name = "NAME|N")]
    pub repeat_column: Option<Column>,

    /// What divides the columns of a table
    #[arg(long)]
    pub separator: Option<Separator>,

    /// How many lines at the start are titles and headers; 0 reads every line as data
    #[arg(long, value_name = "LINES")]
    pub skip: Option<usize>,

    /// Compare keys as text, even if most of them look like numbers
    #[arg(long)]
    pub text_keys: bool,
}

impl Hints {
    /// Whether any of them applies only to a table.
    pub(super) fn imply_a_table(&self) -> bool {
        let columns = [&self.column, &self.op_column, &self.repeat_column];
        self.separator.is_some() || columns.iter().any(|column| column.is_some())
    }

    /// Why they cannot all hold, if they cannot.
    pub fn contradiction(&self) -> Option<&'static str> {
        (self.imply_a_table() && self.format.is_some_and(|it| it != Format::Csv))
            .then_some("the options for columns and `--separator` go only with `--format csv`")
    }
}

impl From<Format> for Hints {
    fn from(format: Format) -> Self {
        Self {
            format: Some(format),
            ..Self::default()
        }
    }
}

/// What each line of a trace holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// `G KEY BYTES` (a row), `N KEY` (no such row) or `I KEY` (an invalidation)
    Catalog,
    /// One key, which is a number or any text
    Keys,
    /// ARC's columns: first block, block count and two that are ignored
    Lis,
    /// A row of a table: CSV, TSV or the like
    #[value(alias = "tsv")]
    Csv,
    /// No lines, but libCacheSim's binary records
    #[value(name = "oracleGeneral", alias = "oracle-general")]
    OracleGeneral,
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// Its place, counted from 1.
    Number(usize),
    /// Its name in the header. Case matters only between names that differ in nothing else.
    Name(String),
}

impl FromStr for Column {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let text = text.trim();
        Ok((text.parse()).map_or_else(|_| Self::Name(text.to_owned()), Self::Number))
    }
}

/// What divides the fields of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[expect(missing_docs, reason = "`--help` would repeat each name")]
pub enum Separator {
    #[value(alias = ",")]
    Comma,
    #[value(alias = "\t", alias = "\\t")]
    Tab,
    #[value(alias = ";")]
    Semicolon,
    #[value(alias = "|")]
    Bar,
    #[value(alias = " ")]
    Space,
}

impl Separator {
    /// All but spaces. The earlier ones are less likely to occur inside a field.
    pub(super) const MARKS: [Self; 4] = [Self::Tab, Self::Semicolon, Self::Bar, Self::Comma];

    pub(super) fn byte(self) -> u8 {
        match self {
            Self::Comma => b',',
            Self::Tab => b'\t',
            Self::Semicolon => b';',
            Self::Bar => b'|',
            Self::Space => b' ',
        }
    }
}

impl fmt::Display for Separator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = clap::ValueEnum::to_possible_value(self).expect("none is hidden");
        f.pad(value.get_name())
    }
}
