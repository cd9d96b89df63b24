//! From a line to its fields, and from a field to a number.

/// Separators other than white space, in order of precedence.
const SEPARATORS: [char; 3] = [';', '|', ','];
/// What spreadsheets write in a broken cell. These must be reported, not skipped as comments.
const CELL_ERRORS: [&str; 7] = [
    "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!",
];

/// The line without its comment, its padding, and the empty cells that spreadsheets append.
pub(super) fn content(line: &str) -> &str {
    // Joining files with `cat` leaves byte-order marks inside the result.
    let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let starts_comment = |&at: &usize| {
        let (before, rest) = line.split_at(at);
        (before.is_empty() || before.ends_with(char::is_whitespace))
            && !CELL_ERRORS.iter().any(|error| rest.starts_with(error))
    };
    let comment = line
        .match_indices('#')
        .map(|(at, _)| at)
        .find(starts_comment);
    let mut line = &line[..comment.unwrap_or(line.len())];
    loop {
        line = line.trim_end_matches(|c: char| c.is_whitespace() || SEPARATORS.contains(&c));
        match line.strip_suffix("\"\"") {
            Some(shorter) => line = shorter,
            None => return line,
        }
    }
}

/// The first few fields of a line, and how many it has.
pub(super) struct Fields<'a> {
    first: [&'a str; 5],
    count: usize,
}

impl<'a> Fields<'a> {
    pub(super) fn of(line: &'a str) -> Self {
        let mut fields = Self {
            first: [""; 5],
            count: 0,
        };
        let mut push = |field: &'a str| {
            if let Some(slot) = fields.first.get_mut(fields.count) {
                *slot = unquote(field.trim());
            }
            fields.count += 1;
        };
        match SEPARATORS
            .into_iter()
            .find(|&separator| line.contains(separator))
        {
            Some(separator) => line.split(separator).for_each(&mut push),
            None => line.split_whitespace().for_each(&mut push),
        }
        fields
    }

    /// The fields. A line with more than any format has is cut, but still matches none.
    pub(super) fn as_slice(&self) -> &[&'a str] {
        &self.first[..self.count.min(self.first.len())]
    }
}

fn unquote(field: &str) -> &str {
    let inside = |quote| field.strip_prefix(quote)?.strip_suffix(quote);
    inside('"')
        .or_else(|| inside('\''))
        .map_or(field, str::trim)
}

/// Whether the field was meant as a number, even if it is not a valid one.
pub(super) fn is_numeric(field: &str) -> bool {
    let digits = field.strip_prefix(['-', '+']).unwrap_or(field);
    digits.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok()
}

/// Parses a whole number. `what` names the field in the error.
pub(super) fn number(field: &str, what: &str) -> Result<u64, String> {
    // Data frames write a column that has gaps as `112.0`. `1.000` may be a thousand.
    let whole = field
        .strip_suffix(".0")
        .or_else(|| field.strip_suffix(".00"));
    let digits = whole.unwrap_or(field);
    digits.parse().map_err(|_| {
        let problem = if field.is_empty() {
            return format!("the {what} is missing");
        } else if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            "does not fit in 64 bits"
        } else if is_numeric(field) && field.contains(['e', 'E']) {
            "is in scientific notation, which drops digits; export it as text"
        } else if is_numeric(field) && field.starts_with('-') {
            "is negative"
        } else {
            "is not a whole number in plain digits"
        };
        format!("the {what} {} {problem}", quote(field))
    })
}

/// Text from a file, made short and safe for a terminal.
pub(super) fn quote(text: &str) -> String {
    const SHOWN: usize = 40;
    let shown: String = text.chars().take(SHOWN).collect();
    let more = if shown.len() < text.len() { "..." } else { "" };
    format!("{shown:?}{more}")
}
