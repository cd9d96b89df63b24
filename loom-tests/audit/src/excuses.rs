//! The comments that say why no model catches a mutant.
//!
//! ```text
//! // UNCAUGHT(Acquire, failure): the reason.     for those mutants of the next call
//! // UNMODELLED: the reason.                     for the next call
//! //! UNMODELLED: the reason.                    for the whole file
//! ```

use anyhow::{Context, Result, bail, ensure};

use crate::mutant::{Excuse, Mutant};

/// How many lines of code may lie between a comment and its call.
const REACH: usize = 4;

/// Gives the mutants of one file, which are in order of line, their excuses.
pub fn attach(source: &str, mutants: &mut [Mutant]) -> Result<()> {
    let lines: Vec<_> = source.lines().map(str::trim).collect();
    for (index, line) in lines.iter().enumerate() {
        attach_one(line, index + 1, &lines, mutants)
            .with_context(|| format!("line {}", index + 1))?;
    }
    Ok(())
}

fn attach_one(line: &str, number: usize, lines: &[&str], mutants: &mut [Mutant]) -> Result<()> {
    let is_excuse = |text: &&str| text.starts_with("UNCAUGHT") || text.starts_with("UNMODELLED");
    let comment = line.strip_prefix("//!").or(line.strip_prefix("//"));
    let Some(text) = comment.map(str::trim).filter(is_excuse) else {
        return Ok(());
    };
    let (head, reason) = text.split_once(':').unwrap_or((text, ""));
    ensure!(!reason.trim().is_empty(), "give a reason after `{head}:`");

    let is_for_file = line.starts_with("//!");
    let is_near = |&call: &usize| {
        let code = (lines[number..call - 1].iter()).filter(|line| !line.starts_with("//"));
        code.count() <= REACH
    };
    let mut calls = mutants.iter().map(|mutant| mutant.line);
    let next = calls.find(|&call| call > number).filter(is_near);
    let mut scope: Vec<_> = (mutants.iter_mut())
        .filter(|mutant| is_for_file || Some(mutant.line) == next)
        .collect();
    ensure!(!scope.is_empty(), "stale excuse: no ordering follows it");

    let labels = head.strip_prefix("UNCAUGHT(");
    match labels.and_then(|labels| labels.strip_suffix(')')) {
        None if head == "UNMODELLED" => {
            (scope.iter_mut()).for_each(|mutant| mutant.excuse = Some(Excuse::Unmodelled));
        }
        Some(labels) if !is_for_file => {
            for label in labels.split(',').map(str::trim) {
                let Some(mutant) = scope.iter_mut().find(|mutant| mutant.label() == label) else {
                    bail!("stale excuse: the next call has no `{label}` to lose");
                };
                mutant.excuse = Some(Excuse::Uncaught);
            }
        }
        _ => bail!("write `// UNCAUGHT(what): why`, `// UNMODELLED: why` or `//! UNMODELLED: why`"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Excuse::{Uncaught, Unmodelled};
    use super::*;
    use crate::instrument::instrument;

    fn excuses(header: &str, comment: &str) -> Result<Vec<Option<Excuse>>> {
        let source = format!(
            "{header}\nfn f() {{\n{comment}\nlet won =\na.compare_exchange(0, 1, AcqRel, Acquire);
             fence(SeqCst);\n}}"
        );
        let mutants = instrument("f.rs", &source)?.mutants;
        Ok(mutants.iter().map(|mutant| mutant.excuse).collect())
    }

    #[test]
    fn an_excuse_covers_only_what_it_names() {
        assert_eq!(
            excuses("", "// UNCAUGHT(Release, failure): why.\n// More.").unwrap(),
            [None, Some(Uncaught), Some(Uncaught), None]
        );
        assert_eq!(
            excuses("", "// UNMODELLED: why.").unwrap(),
            [Some(Unmodelled), Some(Unmodelled), Some(Unmodelled), None]
        );
        assert_eq!(
            excuses("//! UNMODELLED: why.", "").unwrap(),
            [Some(Unmodelled); 4]
        );
    }

    #[test]
    fn a_faulty_excuse_is_refused() {
        for (header, comment, expected) in [
            ("", "// UNCAUGHT(Release):", "give a reason"),
            ("", "// UNCAUGHT: why.", "write `//"),
            ("//! UNCAUGHT(Release): why.", "", "write `//"),
            ("", "// UNCAUGHT(fence): why.", "no `fence` to lose"),
            ("", "// UNMODELLED: why.\na;\nb;\nc;\nd;", "no ordering"),
        ] {
            let error = format!("{:#}", excuses(header, comment).unwrap_err());
            assert!(error.contains(expected), "{comment}: {error}");
        }
    }
}
