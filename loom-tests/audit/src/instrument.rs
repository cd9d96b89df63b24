//! Rewriting a source file so that each ordering is chosen at run time, by `probe`.

use anyhow::Result;

use crate::mutant::{Loss, Mutant, Role};
use crate::{excuses, sites};

/// A rewritten file. Its lines keep their numbers.
#[derive(Debug)]
pub struct Instrumented {
    pub source: String,
    pub mutants: Vec<Mutant>,
    /// The modules that it declares in other files, for tests or loom alone.
    pub unshipped: Vec<String>,
}

/// `file` is the path from the workspace's root.
pub fn instrument(file: &str, source: &str) -> Result<Instrumented> {
    let found = sites::find(source)?;
    let (mut mutants, mut insertions) = (Vec::new(), Vec::new());
    let mut surround = |bytes: &std::ops::Range<usize>, before: String, after: String| {
        // Of two that start together, the longer is the outer.
        insertions.push((bytes.start, usize::MAX - bytes.len(), before));
        insertions.push((bytes.end, bytes.len(), after));
    };
    let mut ordinals = 0..;
    for call in &found.calls {
        for (site, ordinal) in call.sites.iter().zip(&mut ordinals) {
            let name = format!("{file}#{ordinal}#");
            let probe = format!("::nearside_sync::probe!({name:?})");
            if site.role == Role::Fence {
                let before = format!("(if {probe}.keeps_fence() {{ ");
                surround(&call.subject, before, " })".into());
            } else {
                surround(&call.subject, format!("{probe}.reach(&"), ")".into());
                let after = format!(
                    ", ::std::sync::atomic::Ordering::{})",
                    site.role.below_seq_cst()
                );
                surround(&site.bytes, format!("{probe}.weaken("), after);
            }
            let losses = Loss::all(site.role, site.ordering);
            mutants.extend(losses.iter().map(|&loss| Mutant {
                site: name.clone(),
                file: file.into(),
                line: call.line,
                call: call.name.clone(),
                role: site.role,
                ordering: site.ordering,
                loss,
                excuse: None,
            }));
        }
    }
    excuses::attach(source, &mut mutants)?;

    insertions.sort();
    let mut source = source.to_owned();
    for (at, _, text) in insertions.iter().rev() {
        source.insert_str(*at, text);
    }
    Ok(Instrumented {
        source,
        mutants,
        unshipped: found.unshipped,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_smallest_step_is_a_mutant() {
        let source = "fn f() { // é\n\
            a.compare_exchange(0, 1, AcqRel, Acquire);\n\
            b[a.load(SeqCst)].store(1, SeqCst);\n\
            fence(Release)\n}";
        let done = instrument("f.rs", source).unwrap();
        assert_eq!(
            Vec::from_iter(done.mutants.iter().map(Mutant::to_string)),
            [
                "f.rs:2 compare_exchange AcqRel -> Release",
                "f.rs:2 compare_exchange AcqRel -> Acquire",
                "f.rs:2 compare_exchange on failure Acquire -> Relaxed",
                "f.rs:3 load SeqCst -> Acquire",
                "f.rs:3 store SeqCst -> Release",
                "f.rs:4 fence(Release) removed",
            ]
        );
        syn::parse_file(&done.source).unwrap();
        assert_eq!(done.source.lines().count(), source.lines().count());
    }
}
