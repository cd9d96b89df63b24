//! The ordering audit: `cargo audit-orderings`.
//!
//! It copies the workspace under `target/`, with every ordering of the libraries chosen at run
//! time, builds the loom models once, and looks for a model that fails with each weakening.

mod excuses;
mod instrument;
mod journal;
mod models;
mod mutant;
mod report;
mod run;
mod search;
mod sites;
mod tree;

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::journal::Journal;
use crate::mutant::Mutant;
use crate::report::Scope;
use crate::search::Search;
use crate::tree::Tree;

/// Weakens each memory ordering and removes each fence of the libraries, and reports which loom
/// model catches it. Exits with 1 if one survives without a reason beside it, if such a reason is
/// stale, if less than 90% are caught, or if a model fails as it is. Exits with 2 if the audit
/// could not be made.
#[derive(Parser)]
#[command(name = "cargo audit-orderings")]
struct Options {
    /// Audit only the files whose paths contain one of these, such as `nearside-rcu` or `ring.rs`
    paths: Vec<String>,
    /// Run only the models whose `file::name` contains this; may be repeated
    #[arg(long = "model", value_name = "PART")]
    models: Vec<String>,
    /// List the mutants and check the form of their excuses, without building anything
    #[arg(long)]
    list: bool,
    /// Run every mutant on its own, even to show that it survives
    #[arg(long)]
    singly: bool,
    /// Forget the results of earlier audits
    #[arg(long)]
    fresh: bool,
    /// The processor time that one run of a model may take
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    timeout: NonZero<u32>,
    /// How many models run at once [default: one for each CPU]
    #[arg(short, long)]
    jobs: Option<NonZero<usize>>,
    /// The workspace to audit [default: the one that this was built from]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

fn main() -> ExitCode {
    match audit(Options::parse()) {
        Ok(faults) => {
            faults.iter().for_each(|fault| eprintln!("error: {fault}"));
            ExitCode::from(u8::from(!faults.is_empty()))
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Prints the report, and returns what makes the audit fail.
fn audit(options: Options) -> Result<Vec<String>> {
    let own_workspace = || concat!(env!("CARGO_MANIFEST_DIR"), "/../..").into();
    let root = options.root.unwrap_or_else(own_workspace);
    let root = (root.canonicalize()).with_context(|| format!("cannot open {}", root.display()))?;
    let tree = Tree::read(&root)?;
    let mutants = select(&tree.mutants, &options.paths)?;
    if options.list {
        print(&String::from_iter(
            mutants.iter().map(|it| format!("{it}\n")),
        ))?;
        return Ok(Vec::new());
    }

    let work = root.join("target/audit");
    std::fs::create_dir_all(&work).with_context(|| format!("cannot make {}", work.display()))?;
    let journal = Journal::open(&work.join("journal"), options.fresh)?;
    let copy = work.join("tree");
    tree.write(&copy)?;
    let models = models::build(&copy, &options.models, &options.paths)?;
    let jobs = options.jobs.or(std::thread::available_parallelism().ok());
    let search = Search {
        mutants: &mutants,
        run: &run::run,
        journal: &journal,
        jobs: jobs.map_or(1, NonZero::get),
        timeout: options.timeout.get(),
        singly: options.singly,
    };
    let (verdicts, broken) = search.judge(&models)?;
    let scope = Scope {
        all_mutants: mutants.len() == tree.mutants.len(),
        all_models: options.models.is_empty() && broken.is_empty(),
    };
    let (text, faults) = report::report(&mutants, &verdicts, scope);
    print(&text)?;
    Ok([broken, faults].concat())
}

fn select(mutants: &[Mutant], paths: &[String]) -> Result<Vec<Mutant>> {
    for part in paths {
        let is_used = mutants.iter().any(|mutant| mutant.file.contains(part));
        ensure!(is_used, "no file with an ordering has `{part}` in its path");
    }
    let is_wanted = |it: &&Mutant| paths.is_empty() || paths.iter().any(|p| it.file.contains(p));
    Ok(mutants.iter().filter(is_wanted).cloned().collect())
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
