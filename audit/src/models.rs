//! Building the models, and listing them.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::mutant::Mutant;

/// One test of one program.
#[derive(Clone, Debug)]
pub struct Model {
    /// The test's file and name, as `file::name`.
    pub name: String,
    pub test: String,
    pub program: PathBuf,
    /// Changes whenever the program does.
    pub key: String,
}

/// Builds the models in `copy` as `cargo loom` does, and returns those that are worth running:
/// their names match one of `wanted`, if there is any, and their programs hold one of `mutants`.
pub fn build(copy: &Path, wanted: &[String], mutants: &[Mutant]) -> Result<Vec<Model>> {
    let built = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args([
            "loom",
            "--no-run",
            "--message-format=json-render-diagnostics",
        ])
        .current_dir(copy)
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(built.status.success(), "the models do not build");

    let (mut models, mut matched) = (Vec::new(), vec![false; wanted.len()]);
    for message in String::from_utf8_lossy(&built.stdout).lines() {
        let message: Value = serde_json::from_str(message).unwrap_or_default();
        let (file, program) = (&message["target"]["name"], &message["executable"]);
        let Some((file, program)) = file.as_str().zip(program.as_str()) else {
            continue;
        };
        let code = fs::read(program).with_context(|| format!("cannot read {program}"))?;
        let holds = |mutant: &Mutant| memchr::memmem::find(&code, mutant.site.as_bytes()).is_some();
        let is_relevant = mutants.iter().any(holds);
        let mut hasher = DefaultHasher::new();
        hasher.write(&code);
        for test in tests_of(program)? {
            let name = format!("{file}::{test}");
            let mut is_wanted = wanted.is_empty();
            for (part, matched) in wanted.iter().zip(&mut matched) {
                is_wanted |= name.contains(part);
                *matched |= name.contains(part);
            }
            if is_wanted && is_relevant {
                models.push(Model {
                    key: format!("{:016x} {test}", hasher.finish()),
                    program: program.into(),
                    name,
                    test,
                });
            }
        }
    }
    for (part, matched) in wanted.iter().zip(matched) {
        ensure!(matched, "no model's name contains `{part}`");
    }
    models.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(models)
}

/// The tests that are not ignored.
fn tests_of(program: &str) -> Result<Vec<String>> {
    let list = |options: &[&str]| -> Result<Vec<String>> {
        let output = Command::new(program).arg("--list").args(options).output();
        let output = output.with_context(|| format!("cannot run {program}"))?;
        ensure!(output.status.success(), "{program} cannot list its tests");
        let text = String::from_utf8_lossy(&output.stdout);
        let tests = text.lines().filter_map(|line| line.strip_suffix(": test"));
        Ok(tests.map(String::from).collect())
    };
    let (mut tests, ignored) = (list(&[])?, list(&["--ignored"])?);
    tests.retain(|test| !ignored.contains(test));
    Ok(tests)
}
