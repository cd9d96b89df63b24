//! What a line or a field holds: a comment, nothing, or a number.

/// What spreadsheets write in a broken cell. These must be reported, not skipped as comments.
const CELL_ERRORS: [&str; 7] = [
    "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!",
];

pub(super) fn is_cell_error(field: &str) -> bool {
    CELL_ERRORS.iter().any(|error| field.starts_with(error))
}

pub(super) fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    // A spreadsheet quotes a comment that has a comma in it.
    (line.starts_with('#') && !is_cell_error(line)) || line.starts_with("\"# ")
}

/// Whether the line is empty, or a row of empty cells.
pub(super) fn is_blank(line: &str) -> bool {
    (line.chars()).all(|c| c.is_whitespace() || matches!(c, ',' | ';' | '|' | '"'))
}

/// The line without its padding, a comment after it, or the empty cells that spreadsheets append.
///
/// A text key such as `Issue #7` may hold a `#`, so beside those a comment needs a space after it.
pub(super) fn content(line: &str, text_keys: bool) -> &str {
    let starts_comment = |&at: &usize| {
        let (before, rest) = line.split_at(at);
        before.ends_with(char::is_whitespace)
            && before.matches('"').count().is_multiple_of(2)
            && !is_cell_error(rest)
            && (!text_keys || rest[1..].starts_with(char::is_whitespace))
    };
    let comment = line
        .match_indices('#')
        .map(|(at, _)| at)
        .find(starts_comment);
    let mut line = line[..comment.unwrap_or(line.len())].trim_start();
    let is_padding = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '|');
    loop {
        line = line.trim_end_matches(is_padding);
        match line.strip_suffix("\"\"") {
            Some(shorter) if shorter.ends_with(is_padding) => line = shorter,
            _ => return line,
        }
    }
}

/// The field without the apostrophes that programs put around it, or spreadsheets before it.
pub(super) fn bare(field: &str) -> &str {
    let inside = field.strip_prefix('\'');
    inside.map_or(field, |it| it.strip_suffix('\'').unwrap_or(it))
}

/// Whether the field starts as a number, a date or a time does.
pub(super) fn starts_with_digit(field: &str) -> bool {
    let digits = bare(field).trim_start_matches(['-', '+']);
    digits.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether the field was meant as a number, even if it is not a valid one.
pub(super) fn is_numeric(field: &str) -> bool {
    starts_with_digit(field) && bare(field).replace(',', ".").parse::<f64>().is_ok()
}

/// The digits of a whole number. Data frames write a column that has gaps as `112.0`.
pub(super) fn digits(field: &str) -> &str {
    let field = bare(field);
    // `1.000` may be a thousand, so it stays as it is.
    let whole = field
        .strip_suffix(".0")
        .or_else(|| field.strip_suffix(".00"));
    whole.unwrap_or(field)
}

/// Parses a whole number. `what` names the field in the error.
pub(super) fn number(field: &str, what: &str) -> Result<u64, String> {
    let digits = digits(field);
    digits.parse().map_err(|_| {
        let problem = if field.is_empty() {
            return format!("the {what} is missing");
        } else if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            "does not fit in 64 bits"
        } else if is_numeric(field) && field.contains(['e', 'E']) {
            "is in scientific notation, which drops digits"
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
