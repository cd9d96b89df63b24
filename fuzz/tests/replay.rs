//! Runs each target once on every input in `inputs/`: its seeds, and whatever has made it fail.
//!
//! This needs neither cargo-fuzz nor a sanitizer.

use std::fs;
use std::path::Path;
use std::process::Command;

fn replay(target: &str, program: &str) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("inputs")
        .join(target);
    let inputs = Vec::from_iter(
        fs::read_dir(directory)
            .unwrap()
            .map(|it| it.unwrap().path()),
    );
    // Given no file, the program would fuzz for ever.
    assert!(!inputs.is_empty(), "{target} has no inputs");
    let output = Command::new(program).args(&inputs).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    assert_eq!(log.matches("\nExecuted ").count(), inputs.len(), "{log}");
}

macro_rules! replay {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            replay(stringify!($target), env!(concat!("CARGO_BIN_EXE_", stringify!($target))));
        }
    )*};
}

replay!(cache, damage, lockmap, maps, pool, rcu, txn);
#[cfg(feature = "trace")]
replay!(trace);
