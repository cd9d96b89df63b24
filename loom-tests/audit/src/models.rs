//! Building the models, and listing them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// One test of one program.
#[derive(Clone, Debug)]
pub struct Model {
    /// The test's file and name, as `file::name`.
    pub name: String,
    pub test: String,
    pub program: PathBuf,
    /// Changes whenever the program is rebuilt.
    pub key: String,
}

/// Builds the models in `copy` as `cargo loom` does, and returns those that are worth running:
/// their names match one of `wanted`, and their programs mention one of `paths`. An empty list
/// rules nothing out.
pub fn build(copy: &Path, wanted: &[String], paths: &[String]) -> Result<Vec<Model>> {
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
        let unreadable = || format!("cannot read {program}");
        let built_at = fs::metadata(program).and_then(|it| it.modified());
        let built_at = built_at
            .with_context(unreadable)?
            .duration_since(UNIX_EPOCH)?;
        // The name of each site that the linker has kept includes its path.
        let is_relevant = paths.is_empty() || {
            let code = fs::read(program).with_context(unreadable)?;
            (paths.iter()).any(|part| memchr::memmem::find(&code, part.as_bytes()).is_some())
        };
        for test in tests_of(program)? {
            let name = format!("{file}::{test}");
            let mut is_wanted = wanted.is_empty();
            for (part, matched) in wanted.iter().zip(&mut matched) {
                is_wanted |= name.contains(part);
                *matched |= name.contains(part);
            }
            if is_wanted && is_relevant {
                models.push(Model {
                    key: format!("{} {name}", built_at.as_nanos()),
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
