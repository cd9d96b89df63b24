//! Tells a trace's format, its kind of key and its headings from its first lines.

use super::fields::{bare, content, is_numeric, quote, starts_with_digit};
use super::lines::Line;
use super::split::{Fields, split_any};
use super::{Fault, Format};

/// How many lines may be titles and headers, unless the user says otherwise.
pub(super) const MAX_HEADINGS: usize = 16;

/// The format that most of `sample` is in. Later lines win a tie, since headings come first.
pub(super) fn format(name: &str, sample: &[&Line]) -> Result<Format, Fault> {
    let titles = sample.iter().take(MAX_HEADINGS);
    let titles = titles
        .take_while(|line| !resembles_data(&line.text))
        .count();
    // In a very short file, the headings could outvote the data.
    let voters = match sample.get(titles..) {
        Some(data @ [first, ..]) if shape(&first.text) != Format::Keys || is_numbers(data) => data,
        _ => sample,
    };
    let votes: Vec<_> = voters.iter().map(|line| shape(&line.text)).collect();
    let support = |format: &&Format| votes.iter().filter(|vote| vote == format).count();
    match votes.iter().max_by_key(support) {
        Some(Format::Lis) => confirm_lis(name, sample),
        format => Ok(format.copied().unwrap_or(Format::Keys)),
    }
}

/// Any table might have four numeric columns. ARC's has its suffix, or zeros in the third.
fn confirm_lis(name: &str, sample: &[&Line]) -> Result<Format, Fault> {
    let name = name.to_lowercase();
    let has_suffix = |wanted| name.split('.').skip(1).any(|suffix| suffix == wanted);
    let names_key = |line: &&Line| fields(&line.text).iter().any(|it| is_key_column(it));
    if has_suffix("lis") {
        return Ok(Format::Lis);
    } else if sample.iter().any(names_key) {
        return Ok(Format::Csv);
    }
    let is_table = has_suffix("csv") || has_suffix("tsv");
    let unlike_arc = |line: &&&Line| {
        shape(&line.text) == Format::Lis && (is_table || fields(&line.text)[2].parse() != Ok(0.0))
    };
    sample
        .iter()
        .find(unlike_arc)
        .map_or(Ok(Format::Lis), |line| {
            let cause = format!(
                "{} has four numbers, but may not be an ARC block range; \
             pass `--format lis` if it is, or choose the keys with `--column`",
                quote(&line.text)
            );
            Err(Fault::at(line.number, cause))
        })
}

/// Whether the keys are text: that is, whether fewer than half of them are numbers.
pub(super) fn has_text_keys(format: Format, sample: &[&Line]) -> bool {
    match format {
        Format::Catalog => {
            let events = sample.iter().filter(|line| shape(&line.text) == format);
            is_text(events.map(|line| fields(&line.text).swap_remove(1)))
        }
        Format::Keys => {
            let is_title = |line: &&&Line| shape(&line.text) != format || names_keys(&line.text);
            let titles = sample.iter().take(MAX_HEADINGS).take_while(is_title);
            let keys = &sample[titles.count()..];
            keys.is_empty() || !is_numbers(keys)
        }
        _ => false,
    }
}

fn is_numbers(lines: &[&Line]) -> bool {
    let first_fields = lines.iter().map(|line| match &fields(&line.text)[..] {
        [key] => key.to_string(),
        _ => String::new(),
    });
    !is_text(first_fields)
}

/// Whether fewer than half of `keys` are numbers.
pub(super) fn is_text(keys: impl Iterator<Item: AsRef<str>>) -> bool {
    let lead = keys.map(|key| if is_numeric(key.as_ref()) { -1 } else { 1 });
    lead.sum::<isize>() > 0
}

/// How many lines at the start of `sample` are titles and headers.
pub(super) fn headings(format: Format, text_keys: bool, sample: &[&Line]) -> usize {
    let candidates = sample.iter().take(MAX_HEADINGS);
    if !(format == Format::Keys && text_keys) {
        return candidates
            .take_while(|it| !resembles_data(&it.text))
            .count();
    }
    // Any text could be a key. Sentences are titles only if the keys below are single words.
    let has_spaces = |line: &&&Line| content(&line.text, true).contains(char::is_whitespace);
    let is_header = |line: &&&Line| names_keys(&fields(&line.text).join(" "));
    let mut titles = candidates
        .take_while(|it| has_spaces(it) && !is_header(it))
        .count();
    if sample[titles..]
        .iter()
        .next()
        .is_some_and(|it| is_header(&it))
    {
        titles += 1;
    } else if titles == sample.len() || sample[titles..].iter().any(|it| has_spaces(&it)) {
        titles = 0;
    }
    titles
}

/// Whether a column of this name is taken as the keys without being chosen.
pub(super) fn is_key_column(name: &str) -> bool {
    name.eq_ignore_ascii_case("key")
}

/// Whether `text` is a usual header for a column of keys, such as `url` or `Cache key`.
pub(super) fn names_keys(text: &str) -> bool {
    const NAMES: [&str; 7] = ["key", "keys", "id", "name", "url", "uri", "path"];
    let text = text.to_lowercase();
    let words: Vec<_> = text.split([' ', '_']).collect();
    let is_word = |word: &&str| word.chars().all(char::is_alphabetic);
    words.len() <= 2 && words.iter().all(is_word) && NAMES.contains(&words[words.len() - 1])
}

/// The fields of a line, or the line as one field if its quotes do not pair up.
fn fields(line: &str) -> Fields<'_> {
    let line = content(line, false);
    split_any(line).unwrap_or_else(|_| vec![line.into()])
}

fn shape(line: &str) -> Format {
    match &fields(line)[..] {
        [_] => Format::Keys,
        [action, _] | [action, _, _] if is_action(action) => Format::Catalog,
        all @ [_, _, _, _] if all.iter().all(|field| is_numeric(field)) => Format::Lis,
        _ => Format::Csv,
    }
}

/// Whether the line is an event, even a broken one, which must be reported and not skipped.
fn resembles_data(line: &str) -> bool {
    let fields = fields(line);
    let is_word = |field: &str| field.len() > 1 && !starts_with_digit(field);
    let numbers = fields.iter().filter(|field| is_numeric(field)).count();
    is_action(&fields[0])
        || numbers * 2 > fields.len()
        || (fields.iter().any(|it| starts_with_digit(it)) && !fields.iter().any(|it| is_word(it)))
}

pub(super) fn is_action(field: &str) -> bool {
    matches!(bare(field), "G" | "N" | "I" | "g" | "n" | "i")
}
