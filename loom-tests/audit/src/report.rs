//! The verdicts as text, and whether they pass the audit.

use std::fmt::Write;

use crate::mutant::{Excuse, Mutant};
use crate::search::Verdict;

/// The share of all mutants, even those that loom does not execute, that a whole audit must catch.
const LEAST_PERCENT: usize = 90;

/// How much of the audit was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub all_mutants: bool,
    pub all_models: bool,
}

/// What is wrong with a verdict, given the mutant's excuse.
fn fault(mutant: &Mutant, verdict: &Verdict, scope: Scope) -> Option<String> {
    let label = mutant.label();
    Some(match (verdict, mutant.excuse) {
        (Verdict::Caught { .. }, None)
        | (Verdict::Survived, Some(Excuse::Uncaught))
        | (Verdict::Unreached, Some(Excuse::Unmodelled)) => return None,
        (Verdict::Caught { .. }, Some(_)) => "stale excuse: a model catches it".into(),
        (Verdict::Inconclusive { model, reason }, _) => format!("{model} {reason}"),
        (Verdict::Survived, Some(_)) => "stale excuse: a model executes it".into(),
        // One of the other models may settle these.
        _ if !scope.all_models => return None,
        (Verdict::Unreached, Some(_)) => "stale excuse: no model executes it".into(),
        (Verdict::Survived, None) => {
            format!("it survives: add a model, relax it, or write `// UNCAUGHT({label}): why`")
        }
        (Verdict::Unreached, None) => {
            "no model executes it: add one, or write `// UNMODELLED: why`".into()
        }
    })
}

/// Returns the report, and what makes the audit fail.
pub fn report(mutants: &[Mutant], verdicts: &[Verdict], scope: Scope) -> (String, Vec<String>) {
    let (mut text, mut faults) = (String::new(), Vec::new());
    let [mut caught, mut survived, mut inconclusive, mut unreached] = [0; 4];
    for (mutant, verdict) in mutants.iter().zip(verdicts) {
        let (count, word, detail) = match verdict {
            Verdict::Caught { model, message } => (
                &mut caught,
                "caught",
                format!("\n    by {model}: {message}"),
            ),
            Verdict::Inconclusive { model, reason } => {
                let detail = format!("\n    {model} {reason}");
                (&mut inconclusive, "inconclusive", detail)
            }
            Verdict::Survived => (&mut survived, "survived", String::new()),
            Verdict::Unreached => (&mut unreached, "not executed", String::new()),
        };
        *count += 1;
        let excused = mutant.excuse.map_or("", |_| " (explained)");
        _ = writeln!(text, "{word:<12} {mutant}{excused}{detail}");
        faults.extend(fault(mutant, verdict, scope).map(|fault| format!("{mutant}: {fault}")));
    }

    let all = mutants.len();
    let share = 100.0 * caught as f64 / all.max(1) as f64;
    _ = writeln!(
        text,
        "\nCaught {caught} of {all} mutants ({share:.1}%): \
         {survived} survived, {unreached} not executed, {inconclusive} inconclusive.",
    );
    if !scope.all_models {
        text.push_str("Only some models ran: the others may catch more.\n");
    }
    if scope.all_mutants && scope.all_models && caught * 100 < all * LEAST_PERCENT {
        faults.push(format!("less than {LEAST_PERCENT}% are caught"));
    }
    (text, faults)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instrument::instrument;

    const WHOLE: Scope = Scope {
        all_mutants: true,
        all_models: true,
    };

    fn mutant(excuse: Option<Excuse>) -> Mutant {
        let mut done = instrument("f.rs", "fn f() { fence(SeqCst) }").unwrap();
        Mutant {
            excuse,
            ..done.mutants.remove(0)
        }
    }

    fn caught() -> Verdict {
        Verdict::Caught {
            model: "m".into(),
            message: "race".into(),
        }
    }

    #[test]
    fn each_verdict_passes_with_one_kind_of_excuse_at_most() {
        let hung = Verdict::Inconclusive {
            model: "m".into(),
            reason: "timed out".into(),
        };
        let excuses = [None, Some(Excuse::Uncaught), Some(Excuse::Unmodelled)];
        for (verdict, passes) in [
            (caught(), [true, false, false]),
            (Verdict::Survived, [false, true, false]),
            (Verdict::Unreached, [false, false, true]),
            (hung, [false; 3]),
        ] {
            let pass = |excuse| fault(&mutant(excuse), &verdict, WHOLE).is_none();
            assert_eq!(excuses.map(pass), passes, "{verdict:?}");
        }
    }

    #[test]
    fn excuses_do_not_make_up_for_too_few_catches() {
        for (catches, passes) in [(18, true), (17, false)] {
            let mut mutants = vec![mutant(None); catches];
            mutants.extend([Excuse::Uncaught, Excuse::Unmodelled].map(|it| mutant(Some(it))));
            let mut verdicts = vec![caught(); catches];
            verdicts.extend([Verdict::Survived, Verdict::Unreached]);
            let (text, faults) = report(&mutants, &verdicts, WHOLE);
            assert!(text.contains(&format!("Caught {catches} of {} ", catches + 2)));
            assert_eq!(faults.is_empty(), passes);
        }
    }
}
