//! Finds the pages, so that a new one cannot be forgotten.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let root = package
        .ancestors()
        .nth(2)
        .expect("the package is in crates/");
    let mut folders = vec![root.to_owned(), root.join("docs")];
    folders.extend(entries(&root.join("crates"))?);
    folders.extend(["benches", "benches/report"].map(|package| root.join(package)));
    println!("cargo::rerun-if-changed=../../docs");

    let (mut modules, mut list) = (String::new(), String::new());
    for folder in folders {
        for page in entries(&folder)? {
            if page.extension().is_some_and(|ending| ending == "md") {
                let name = page.strip_prefix(root).expect("it is below").display();
                let module = name
                    .to_string()
                    .replace(|c: char| !c.is_alphanumeric(), "_");
                let module = module.to_lowercase();
                // A crate's README is its front page, so that crate runs its examples.
                if !page.starts_with(root.join("crates")) {
                    let doc = format!("#[doc = include_str!({page:?})]");
                    writeln!(modules, "#[cfg(doctest)] {doc} mod {module} {{}}").unwrap();
                }
                write!(list, "{page:?},").unwrap();
                println!("cargo::rerun-if-changed={}", page.display());
            }
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(out.join("modules.rs"), modules)?;
    fs::write(out.join("list.rs"), format!("&[{list}]"))
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect()
}
