//! Tells a trace's format, and its title and header lines, from its first lines.

use super::fields::{Fields, is_numeric, quote};
use super::{Fault, Format};

/// How many lines with content are looked at.
pub(super) const SAMPLE_LINES: usize = 64;
/// How many of them may be titles and headers.
const MAX_HEADINGS: usize = 8;
/// A first line of text keys is a header only if it is one of these.
const KEY_HEADERS: [&str; 6] = ["key", "keys", "id", "name", "url", "path"];

/// A line's number and content.
pub(super) type Line = (usize, String);

/// The format that most of `sample` is in. Later lines win a tie, since headings come first.
pub(super) fn format(name: &str, sample: &[Line]) -> Result<Format, Fault> {
    let votes: Vec<_> = sample.iter().filter_map(|(_, line)| shape(line)).collect();
    let support = |format: &&Format| votes.iter().filter(|vote| vote == format).count();
    // One stray word, such as a title, does not make a table of something else a list of keys.
    let convincing =
        |format: &&Format| **format != Format::Text || support(format) * 2 >= sample.len();
    match votes.iter().max_by_key(support).filter(convincing) {
        Some(Format::Lis) => confirm_lis(name, sample),
        Some(&format) => Ok(format),
        None => {
            let shapeless = sample.iter().filter(|(_, line)| shape(line).is_none());
            let data = shapeless.clone().find(|(_, line)| resembles_data(line));
            let (number, line) = data.or(shapeless.clone().next()).unwrap_or(&sample[0]);
            let cause = format!(
                "{} is in no known format: expected `G KEY BYTES`, `N KEY` or `I KEY`, \
                 a single key, or the four numbers of an ARC .lis file",
                quote(line)
            );
            Err(Fault::at(*number, cause))
        }
    }
}

/// Any table might have four numeric columns. ARC's has its suffix, or zeros in the third.
fn confirm_lis(name: &str, sample: &[Line]) -> Result<Format, Fault> {
    let named = name
        .to_lowercase()
        .split('.')
        .skip(1)
        .any(|suffix| suffix == "lis");
    let unlike_arc = |(_, line): &&Line| {
        shape(line) == Some(Format::Lis) && Fields::of(line).as_slice()[2].parse() != Ok(0.0)
    };
    match sample.iter().find(unlike_arc) {
        Some((number, line)) if !named => {
            let cause = format!(
                "{} has four numbers, but may not be an ARC block range; \
                 pass `--format lis` if it is, or keep only the column of keys",
                quote(line)
            );
            Err(Fault::at(*number, cause))
        }
        _ => Ok(Format::Lis),
    }
}

/// How many lines at the start of `sample` are titles and headers.
pub(super) fn headings(format: Format, sample: &[Line]) -> usize {
    let is_heading = |(_, line): &&Line| match (format, Fields::of(line).as_slice()) {
        (Format::Text, [word]) => KEY_HEADERS
            .iter()
            .any(|header| word.eq_ignore_ascii_case(header)),
        (Format::Text, _) => true,
        _ => !resembles_data(line),
    };
    sample
        .iter()
        .take(MAX_HEADINGS)
        .take_while(is_heading)
        .count()
}

fn shape(line: &str) -> Option<Format> {
    match *Fields::of(line).as_slice() {
        [action, _, ..] if is_action(action) => Some(Format::Catalog),
        [key] if is_numeric(key) => Some(Format::Keys),
        [_] => Some(Format::Text),
        [a, b, c, d] if [a, b, c, d].into_iter().all(is_numeric) => Some(Format::Lis),
        _ => None,
    }
}

/// Whether the line is an event, even a broken one, which must be reported and not skipped.
fn resembles_data(line: &str) -> bool {
    let fields = Fields::of(line);
    let fields = fields.as_slice();
    let has_digits = |field: &&str| {
        field
            .trim_start_matches(['-', '+'])
            .starts_with(|c: char| c.is_ascii_digit())
    };
    let is_word = |field: &&str| field.len() > 1 && !has_digits(field);
    let numbers = fields.iter().filter(|field| is_numeric(field)).count();
    fields.first().is_some_and(|first| is_action(first))
        || numbers * 2 > fields.len()
        || (fields.iter().any(has_digits) && !fields.iter().any(is_word))
}

fn is_action(field: &str) -> bool {
    matches!(field, "G" | "N" | "I" | "g" | "n" | "i")
}
