//! Finding, for each mutant, a model that catches it.
//!
//! Each model first runs unchanged, which shows that it passes, what it executes and what it
//! costs. Then, cheapest first, it tries the mutants that it executes and that are still at large.
//!
//! Weakening only adds behaviours, so a model that passes with several mutants at once passes
//! with each. That spares the long models a run for every survivor. A group that does not pass is
//! halved, and only a mutant that fails alone is caught.

use std::sync::Mutex;

use anyhow::Result;
use serde_json::json;

use crate::journal::Journal;
use crate::models::Model;
use crate::mutant::Mutant;
use crate::run::{Ending, Run};

/// What became of a mutant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No model executes it on loom's atomics.
    Unreached,
    /// Every model that executes it passes.
    Survived,
    /// No model caught it, and this one did not pass either.
    Inconclusive {
        model: String,
        reason: String,
    },
    Caught {
        model: String,
        message: String,
    },
}

/// Runs a model with the mutants of some ids, within a limit in seconds.
pub type Runner<'a> = &'a (dyn Fn(&Model, &[String], u32) -> Result<Run> + Sync);

pub struct Search<'a> {
    pub mutants: &'a [Mutant],
    pub run: Runner<'a>,
    pub journal: &'a Journal,
    pub jobs: usize,
    /// The limit of each run, in seconds of processor time.
    pub timeout: u32,
    /// Whether each mutant is run on its own, even to show that it survives.
    pub singly: bool,
}

/// What a model does without mutants.
struct Baseline<'a> {
    model: &'a Model,
    seconds: f64,
    reached: Vec<String>,
}

type Verdicts = Mutex<Vec<Verdict>>;

impl Search<'_> {
    /// Returns a verdict for each mutant, and a complaint about each model that had to be left out.
    pub fn judge(&self, models: &[Model]) -> Result<(Vec<Verdict>, Vec<String>)> {
        let results = self.for_each("baseline", models, |model| {
            let baseline = self.baseline(model)?;
            let note = (baseline.as_ref()).map_or_else(String::clone, |it| {
                format!("{}: {:.1} s", model.name, it.seconds)
            });
            Ok((baseline, note))
        })?;
        let (mut baselines, mut broken) = (Vec::new(), Vec::new());
        for result in results {
            result.map_or_else(|why| broken.push(why), |it| baselines.push(it));
        }
        baselines.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));

        let verdicts = Mutex::new(vec![Verdict::Unreached; self.mutants.len()]);
        self.for_each(
            "mutants",
            &baselines,
            |Baseline { model, reached, .. }| {
                let is_reached = |&at: &usize| reached.contains(&self.mutants[at].site);
                let group = Vec::from_iter((0..self.mutants.len()).filter(is_reached));
                self.try_group(model, &group, &verdicts)?;
                let left = verdicts.lock().unwrap().clone();
                let left = left.iter().filter(|it| !it.is_caught()).count();
                Ok(((), format!("{}: {left} not caught yet", model.name)))
            },
        )?;
        Ok((verdicts.into_inner().unwrap(), broken))
    }

    fn baseline<'m>(&self, model: &'m Model) -> Result<Result<Baseline<'m>, String>> {
        let known = self.journal.get(&model.key);
        let (seconds, reached) = match known.and_then(|it| serde_json::from_value(it).ok()) {
            Some(known) => known,
            None => {
                let run = (self.run)(model, &[], self.timeout)?;
                if let Ending::Failed(why) | Ending::Inconclusive(why) = run.ending {
                    let name = &model.name;
                    return Ok(Err(format!("{name} fails even without a mutant: {why}")));
                }
                let found = (run.cost.as_secs_f64(), run.reached);
                self.journal.put(model.key.clone(), json!(found))?;
                found
            }
        };
        Ok(Ok(Baseline {
            model,
            seconds,
            reached,
        }))
    }

    fn try_group(&self, model: &Model, group: &[usize], verdicts: &Verdicts) -> Result<()> {
        let question = |at: usize| format!("{} {}", model.key, self.mutants[at].id());
        let settle = |at: usize, ending| verdicts.lock().unwrap()[at].add(model, ending);

        // An answer is the message of a catch, or the size of a group that passed.
        let mut open = Vec::new();
        for &at in group {
            let answer = self.journal.get(&question(at)).unwrap_or_default();
            if let Some(message) = answer.as_str() {
                settle(at, Ending::Failed(message.into()));
            } else if answer == 1 || (answer.is_number() && !self.singly) {
                settle(at, Ending::Passed);
            } else if !verdicts.lock().unwrap()[at].is_caught() {
                open.push(at);
            }
        }
        if open.len() == 1 || (open.len() > 1 && !self.singly) {
            let ids = Vec::from_iter(open.iter().map(|&at| self.mutants[at].id()));
            let ending = (self.run)(model, &ids, self.timeout)?.ending;
            if ending == Ending::Passed || open.len() == 1 {
                for &at in &open {
                    match &ending {
                        Ending::Passed => self.journal.put(question(at), json!(open.len()))?,
                        Ending::Failed(message) => {
                            self.journal.put(question(at), json!(message))?
                        }
                        Ending::Inconclusive(_) => {}
                    }
                    settle(at, ending.clone());
                }
                return Ok(());
            }
        }
        (open.chunks(open.len().div_ceil(2).max(1)))
            .try_for_each(|half| self.try_group(model, half, verdicts))
    }

    /// Works through `items` in order, on several threads, and shows the note that each gives.
    /// An error is shown too, and returned at the end.
    fn for_each<'i, T: Sync, R: Send>(
        &self,
        stage: &str,
        items: &'i [T],
        work: impl Fn(&'i T) -> Result<(R, String)> + Sync,
    ) -> Result<Vec<R>> {
        let (queue, results) = (Mutex::new(items.iter()), Mutex::new(Vec::new()));
        let next = || queue.lock().unwrap().next();
        let worker = || {
            while let Some(item) = next() {
                let result = work(item);
                let mut results = results.lock().unwrap();
                let note = match &result {
                    Ok((_, note)) => note.clone(),
                    Err(error) => format!("{error:#}"),
                };
                eprintln!("{stage} {}/{} {note}", results.len() + 1, items.len());
                results.push(result.map(|(result, _)| result));
            }
        };
        std::thread::scope(|scope| (0..self.jobs).for_each(|_| _ = scope.spawn(worker)));
        results.into_inner().unwrap().into_iter().collect()
    }
}

impl Verdict {
    pub fn is_caught(&self) -> bool {
        matches!(self, Self::Caught { .. })
    }

    /// Takes in one more model's run.
    fn add(&mut self, model: &Model, ending: Ending) {
        let model = model.name.clone();
        *self = match (&self, ending) {
            (Self::Caught { .. }, _) | (Self::Inconclusive { .. }, Ending::Passed) => return,
            (_, Ending::Passed) => Self::Survived,
            (_, Ending::Failed(message)) => Self::Caught { model, message },
            (_, Ending::Inconclusive(reason)) => Self::Inconclusive { model, reason },
        };
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::instrument::instrument;

    /// Judges six mutants, and lists the runs. `slow` and `quick` both catch 0, only `slow`
    /// catches 1, 2 and 3 fail only together, 4 makes `quick` hang, and neither executes 5.
    fn judge(journal: &Journal, singly: bool) -> (Vec<Verdict>, Vec<(String, usize)>) {
        let source = format!("fn f() {{ {} }}", "fence(SeqCst);".repeat(6));
        let mutants = instrument("f.rs", &source).unwrap().mutants;
        let runs = Mutex::new(Vec::new());
        let run = |model: &Model, ids: &[String], _| {
            runs.lock().unwrap().push((model.name.clone(), ids.len()));
            let has = |at: usize| ids.contains(&mutants[at].id());
            let is_slow = model.name == "slow";
            let ending = if has(0) || (has(1) && is_slow) || (has(2) && has(3)) {
                Ending::Failed("race".into())
            } else if has(4) && !is_slow {
                Ending::Inconclusive("timed out".into())
            } else {
                Ending::Passed
            };
            Ok(Run {
                ending,
                cost: Duration::from_secs(is_slow.into()),
                reached: mutants[..5].iter().map(|it| it.site.clone()).collect(),
            })
        };
        let search = Search {
            mutants: &mutants,
            run: &run,
            journal,
            jobs: 1,
            timeout: 1,
            singly,
        };
        let models = ["slow", "quick"].map(|name| Model {
            name: name.into(),
            test: name.into(),
            key: name.into(),
            program: name.into(),
        });
        (search.judge(&models).unwrap().0, runs.into_inner().unwrap())
    }

    #[test]
    fn groups_give_the_verdicts_of_single_runs_and_are_remembered() {
        let caught = |model: &str| Verdict::Caught {
            model: model.into(),
            message: "race".into(),
        };
        let hung = Verdict::Inconclusive {
            model: "quick".into(),
            reason: "timed out".into(),
        };
        let expected = [
            caught("quick"),
            caught("slow"),
            Verdict::Survived,
            Verdict::Survived,
            hung,
            Verdict::Unreached,
        ];
        for singly in [false, true] {
            let dir = tempfile::tempdir().unwrap();
            let journal = Journal::open(&dir.path().join("journal"), false).unwrap();
            let (verdicts, runs) = judge(&journal, singly);
            assert_eq!(verdicts, expected);
            assert_eq!(runs.iter().all(|&(_, mutants)| mutants <= 1), singly);

            // Only the run that proved nothing is repeated.
            let (verdicts, runs) = judge(&journal, singly);
            assert_eq!(verdicts, expected);
            assert_eq!(runs, [("quick".into(), 1)]);
        }
    }
}
