//! From a line to its fields, and from a field to a number.
//!
//! Fields are quoted as in CSV. The usual CSV readers pass over a stray quote, and silently merge
//! the rows up to the next one; this one refuses it, and also splits at runs of spaces.

use std::borrow::Cow;

use super::Separator;

/// What spreadsheets write in a broken cell. These must be reported, not skipped as comments.
const CELL_ERRORS: [&str; 7] = [
    "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!",
];

pub(super) type Fields<'a> = Vec<Cow<'a, str>>;

/// Why a line cannot be split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadQuote {
    #[error("a quote is opened and never closed")]
    Open,
    #[error("text follows a closing quote; inside quotes, write a quote as \"\"")]
    Stray,
}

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

/// Splits `line` at `separator`. Fields lose their quotes and the white space around them.
pub(super) fn split(line: &str, separator: Separator) -> Result<Fields<'_>, BadQuote> {
    let separates = |c| separator.matches(c);
    let runs = separator == Separator::Space;
    let mut rest = if runs { line.trim() } else { line };
    let is_padding = |c: char| c.is_whitespace() && (runs || !separates(c));
    let mut fields = Vec::with_capacity(4);
    loop {
        rest = rest.trim_start_matches(is_padding);
        let quoted = rest.strip_prefix('"').map(closing_quote).transpose()?;
        let tail = quoted.map_or(rest, |(_, tail)| tail);
        let (bare, next) = match tail.split_once(separates) {
            Some((bare, next)) => (bare.trim(), Some(next)),
            None => (tail.trim(), None),
        };
        fields.push(match quoted {
            None => bare.into(),
            Some(_) if !bare.is_empty() => return Err(BadQuote::Stray),
            Some((inside, _)) if inside.contains('"') => inside.trim().replace("\"\"", "\"").into(),
            Some((inside, _)) => inside.trim().into(),
        });
        match next {
            Some(next) => rest = next,
            None => return Ok(fields),
        }
    }
}

/// The text before and after the first quote that is not doubled.
fn closing_quote(text: &str) -> Result<(&str, &str), BadQuote> {
    let mut from = 0;
    loop {
        let at = from + text[from..].find('"').ok_or(BadQuote::Open)?;
        if !text[at + 1..].starts_with('"') {
            return Ok((&text[..at], &text[at + 1..]));
        }
        from = at + 2;
    }
}

/// Splits `line` at whichever separator it has, for the formats whose fields say what they are.
pub(super) fn split_any(line: &str) -> Result<Fields<'_>, BadQuote> {
    if !line.contains(['\t', ';', '|', ',']) {
        return split(line, Separator::Space);
    }
    let divided = Separator::MARKS.into_iter().find_map(|separator| {
        let mut fields = split(line, separator).ok()?;
        if separator == Separator::Tab {
            // Columns may be lined up with several tabs.
            fields.retain(|field| !field.is_empty());
        }
        (fields.len() > 1).then_some(fields)
    });
    divided.map_or_else(|| split(line, Separator::Space), Ok)
}

/// A whole line as one field.
pub(super) fn unquote(line: &str) -> Cow<'_, str> {
    match line.starts_with('"').then(|| split(line, Separator::Tab)) {
        Some(Ok(mut fields)) if fields.len() == 1 => fields.remove(0),
        _ => line.into(),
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
