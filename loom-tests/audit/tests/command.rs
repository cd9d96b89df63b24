//! The whole command, on this workspace and on a tiny one whose "models" look at the orderings.

use std::fs;
use std::path::Path;
use std::process::Command;

const SHIM: &str = "
use std::cell::Cell;
pub use std::sync::atomic::Ordering;
thread_local!(pub static SEEN: Cell<Vec<Ordering>> = Cell::default());
pub fn fence(order: Ordering) {
    let mut seen = SEEN.take();
    seen.push(order);
    SEEN.set(seen);
}
pub struct Atomic;
impl Atomic {
    pub fn swap(&self, _: u8, order: Ordering) { fence(order) }
}
";

const LIBRARY: &str = "
use nearside_sync::{Atomic, Ordering::*, fence};
#[cfg(test)] mod helper;
pub fn run() {
    // EXCUSE
    Atomic.swap(1, AcqRel);
    fence(SeqCst);
    // UNMODELLED: it is std's.
    std::sync::atomic::AtomicU8::new(0).load(Acquire);
}
";

/// It needs the swap's Release and the fence.
const MODEL: &str = r#"
use nearside_sync::{Ordering::*, SEEN};
#[test]
fn publishes() {
    std::panic::set_hook(Box::new(|_| {
        use std::io::Write;
        _ = writeln!(std::io::stderr(), "\nmodel `publishes` failed: a race");
    }));
    tiny::run();
    assert!(matches!(SEEN.take()[..], [AcqRel | Release, SeqCst]));
}
"#;

fn write(root: &Path, file: &str, text: &str) {
    fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
    fs::write(root.join(file), text).unwrap();
}

/// Returns the exit code, and all that was printed.
fn audit(root: &Path, options: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_audit-orderings"));
    command.arg("--root").arg(root).args(options);
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[track_caller]
fn expect((code, text): (i32, String), expected: i32, parts: &[&str]) {
    assert_eq!(code, expected, "{text}");
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
fn a_survivor_needs_an_excuse_and_a_catch_must_have_none() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path();
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    let tiny = package("tiny") + "[dependencies]\nnearside-sync.path = '../nearside-sync'";
    let alias = "alias.loom = 'test --offline --test model --target-dir target'";
    for (file, text) in [
        ("Cargo.toml", "[workspace]\nmembers = ['crates/*']"),
        (".cargo/config.toml", alias),
        ("crates/nearside-sync/Cargo.toml", &package("nearside-sync")),
        ("crates/nearside-sync/src/lib.rs", SHIM),
        ("crates/tiny/Cargo.toml", &tiny),
        ("crates/tiny/src/helper.rs", "fn f() { fence(SeqCst) }"),
        ("crates/tiny/tests/model.rs", MODEL),
    ] {
        write(root, file, text);
    }
    let with_excuse = |excuse, options| {
        let library = LIBRARY.replace("EXCUSE", excuse);
        write(root, "crates/tiny/src/lib.rs", &library);
        audit(root, options)
    };

    let verdicts = [
        "survived     crates/tiny/src/lib.rs:6 swap AcqRel -> Release\n",
        "swap AcqRel -> Acquire\n    by model::publishes: a race",
        "fence(SeqCst) removed\n    by model::publishes: a race",
        "not executed crates/tiny/src/lib.rs:9 load Acquire -> Relaxed (explained)",
        "Caught 2 of 4 mutants (50.0%)",
        "1 survived, 1 not executed, 0 inconclusive",
        "write `// UNCAUGHT(Acquire): why`",
        "less than 90%",
    ];
    expect(with_excuse("", &[]), 1, &verdicts);
    let excused = with_excuse("UNCAUGHT(Acquire): why.", &["--model", "publishes"]);
    expect(excused, 0, &["Release (explained)"]);
    let stale = with_excuse("UNCAUGHT(Acquire, Release): why.", &["--singly"]);
    expect(stale, 1, &["stale excuse: a model catches it"]);

    expect(audit(root, &["--model", "typo"]), 2, &["no model's name"]);
    let broken = MODEL.replace("SeqCst]", "Acquire]");
    write(root, "crates/tiny/tests/model.rs", &broken);
    expect(audit(root, &[]), 1, &["even without a mutant"]);
}

#[test]
fn every_ordering_and_excuse_of_this_workspace_is_understood() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let crates = ["numa", "rcu", "map", "cache", "slru", "txn"].map(|it| format!("-{it}/src/"));
    let crates = crates.each_ref().map(String::as_str);
    expect(audit(&root, &["--list"]), 0, &crates);
    expect(audit(&root, &["typo"]), 2, &["has `typo` in its path"]);
    expect(
        audit(&root.join("loom-tests/audit"), &[]),
        2,
        &["not nearside's"],
    );
}
