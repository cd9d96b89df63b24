//! The words that tables use for operations, and for the columns that hold them.

use super::Action;
use super::fields::bare;

/// memcached's commands, CacheLib's, Redis's, HTTP's methods, and plain English. An operation without
/// an action leaves a cache's entries as they are.
const WORDS: [(Option<Action>, &str); 4] = [
    (
        Some(Action::Row(0)),
        "get gets get_lease gat gats mget getex head read lookup fetch select find r",
    ),
    (
        Some(Action::Write),
        "set set_lease add replace cas append prepend incr decr mset setex psetex setnx incrby \
         decrby put write insert update upsert store w",
    ),
    (
        Some(Action::Invalidate),
        "delete del unlink remove invalidate purge post patch d",
    ),
    (None, "touch expire options connect trace"),
];

/// What the operation in `cell` does to its key, if the word is known.
pub(super) fn action(cell: &str) -> Option<Option<Action>> {
    let cell = bare(cell);
    let has_it = |words: &str| words.split(' ').any(|word| word.eq_ignore_ascii_case(cell));
    let found = WORDS.iter().find(|(_, words)| has_it(words));
    found.map(|&(action, _)| action)
}

/// Whether `cell` shows that its column has operations. A single letter could be anything.
pub(super) fn is_operation(cell: &str) -> bool {
    bare(cell).len() > 1 && action(cell).is_some()
}

/// Whether `header` is one of `names`, whatever its case and the marks between its words.
fn is_one_of(header: &str, names: &[&str]) -> bool {
    let letters = header.replace(|c: char| !c.is_alphanumeric(), "");
    names.contains(&letters.to_lowercase().as_str())
}

pub(super) fn names_operations(header: &str) -> bool {
    is_one_of(
        header,
        &[
            "op",
            "operation",
            "optype",
            "opcode",
            "command",
            "cmd",
            "method",
        ],
    )
}

pub(super) fn names_repeats(header: &str) -> bool {
    is_one_of(header, &["opcount", "repeat", "repeats", "repeatcount"])
}

/// Whether a column of this name might hold repeat counts, but might as well hold something else.
pub(super) fn may_name_repeats(header: &str) -> bool {
    is_one_of(header, &["count", "times", "requests"])
}

pub(super) fn names_sizes(header: &str) -> bool {
    is_one_of(header, &["bytes", "size"])
}
