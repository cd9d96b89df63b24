//! The instrumented copy of the workspace.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::instrument::instrument;
use crate::mutant::Mutant;

/// The crate that only passes orderings on. Every other depends on it, so it gets the probes.
const SHIM: &str = "crates/nearside-sync/src";

const NOT_AUDITED: [&str; 4] = [
    SHIM,
    // A stand-in for the processor's instructions, which does not ship.
    "crates/nearside-map/src/word/pair/modelled",
    "crates/nearside-stress-tests",
    "crates/nearside-testkit",
];

/// The contents of the copy, and the mutants that it can switch on.
pub struct Tree {
    files: BTreeMap<PathBuf, Vec<u8>>,
    pub mutants: Vec<Mutant>,
}

impl Tree {
    /// Reads the workspace at `root`, and instruments its libraries.
    pub fn read(root: &Path) -> Result<Self> {
        let mut tree = Self {
            files: BTreeMap::new(),
            mutants: Vec::new(),
        };
        for file in files_under(root, Path::new(""))? {
            let contents = fs::read(root.join(&file));
            let contents = contents.with_context(|| format!("cannot read {}", file.display()))?;
            tree.files.insert(file, contents);
        }
        tree.instrument_libraries()?;

        let shim = (tree.files.get_mut(&Path::new(SHIM).join("lib.rs")))
            .with_context(|| format!("{} is not nearside's workspace", root.display()))?;
        shim.extend(b"pub mod probe;\n");
        let probe = include_bytes!("probe.rs");
        (tree.files).insert(Path::new(SHIM).join("probe.rs"), probe.into());
        Ok(tree)
    }

    /// Instruments `crates/*/src`, apart from the modules that do not ship.
    fn instrument_libraries(&mut self) -> Result<()> {
        let mut sources = Vec::from_iter(self.files.iter_mut().filter(|(file, _)| {
            file.starts_with("crates")
                && file.iter().nth(2) == Some("src".as_ref())
                && file.extension() == Some("rs".as_ref())
        }));
        // A module then comes before those that it declares.
        sources.sort_by_key(|(file, _)| module_of(file));
        let mut left_out = Vec::from(NOT_AUDITED.map(PathBuf::from));
        for (file, contents) in sources {
            let (module, name) = (module_of(file), file.display().to_string());
            if !left_out.iter().any(|outer| module.starts_with(outer)) {
                let done = instrument(&name, &String::from_utf8_lossy(contents)).context(name)?;
                *contents = done.source.into();
                self.mutants.extend(done.mutants);
                left_out.extend(done.unshipped.iter().map(|inner| module.join(inner)));
            }
        }
        Ok(())
    }

    /// Makes `copy` hold these files. Those that are right already are not touched, so that cargo
    /// rebuilds only what has changed.
    pub fn write(&self, copy: &Path) -> Result<()> {
        for (file, contents) in &self.files {
            let path = copy.join(file);
            if fs::read(&path).ok().as_ref() != Some(contents) {
                fs::create_dir_all(path.with_file_name(""))
                    .and_then(|()| fs::write(&path, contents))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        for file in files_under(copy, Path::new(""))? {
            if !self.files.contains_key(&file) {
                fs::remove_file(copy.join(file))?;
            }
        }
        Ok(())
    }
}

/// What a build may need: sources, manifests, and the text that doc comments include.
fn files_under(root: &Path, directory: &Path) -> Result<Vec<PathBuf>> {
    let path = root.join(directory);
    ensure!(path.is_dir(), "{} is not a directory", path.display());
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let (name, file) = (entry.file_name(), directory.join(entry.file_name()));
        if name == "target" || name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        let is_needed = |kind| ["rs", "toml", "lock", "md"].iter().any(|it| kind == *it);
        if entry.file_type()?.is_dir() {
            files.extend(files_under(root, &file)?);
        } else if file.extension().is_some_and(is_needed) {
            files.push(file);
        }
    }
    Ok(files)
}

/// The directory that holds the modules which `file` declares.
fn module_of(file: &Path) -> PathBuf {
    match file.ends_with("lib.rs") || file.ends_with("mod.rs") {
        true => file.with_file_name(""),
        false => file.with_extension(""),
    }
}
