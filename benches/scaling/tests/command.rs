//! `cargo scaling` as a user runs it.

#![cfg(nearside_lines)]

use std::process::{Command, Output};

fn run(arguments: &[&str]) -> Output {
    let program = std::env::var_os("CARGO_BIN_EXE_nearside-scaling").unwrap();
    Command::new(program).args(arguments).output().unwrap()
}

#[test]
fn every_form_has_the_figures_and_says_that_it_is_a_model() {
    for form in [&[][..], &["--json", "-"], &["--html", "-"]] {
        let output = run(&[&["ONE COUNTER"], form].concat());
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success());
        assert!(text.contains("This is a model, not a timing"), "{text}");
        assert!(text.contains("controls.rs:"), "{text}");
    }
    let output = run(&["one counter", "--json", "-"]);
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = json["sections"][0]["rows"].as_array().unwrap();
    let figures = |row: &serde_json::Value| ["threads", "hottest_share"].map(|it| row[it].as_f64());
    let expected = [64.0, 256.0].map(|threads| [Some(threads), Some(1.0)]);
    assert_eq!(Vec::from_iter(rows.iter().map(figures)), expected);
}

#[test]
fn a_curve_is_fitted_to_one_thread_and_states_its_error_on_two() {
    let path = format!("{}/timings.json", env!("CARGO_TARGET_TMPDIR"));
    let timings = r#"{"move_nanos": 50, "rates": {"control padded counters": [1e8, 1e8]}}"#;
    std::fs::write(&path, timings).unwrap();
    let output = run(&["padded", "--curve", "--timings", &path, "--json", "-"]);
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = json["sections"][0]["rows"].as_array().unwrap();
    assert_eq!(rows.len(), 9);
    for row in rows {
        let each = row["rate"].as_f64().unwrap() / row["threads"].as_f64().unwrap();
        assert!((0.98e8..1.02e8).contains(&each), "{row}");
    }
    assert!(
        json.to_string()
            .contains("from 2.00 to 2.00 times the timed rate"),
        "{json}"
    );

    let said = run(&["Rcu load", "--curve", "--timings", &path]).stderr;
    assert!(
        String::from_utf8(said)
            .unwrap()
            .contains("`Rcu load` is not among them")
    );
}

#[test]
fn bad_arguments_are_refused_before_anything_runs() {
    let cases: [(&[&str], _); 6] = [
        (&["Rcu", "typo"], "no workload's name contains `typo`"),
        (&["--threads", "257"], "257 is not in 1..=256"),
        (&["--threads", "0"], "0 is not in 1..=256"),
        (&["--timings", "Cargo.toml"], "--curve"),
        (
            &["--curve", "--timings", "Cargo.toml"],
            "cannot use the timings in Cargo.toml",
        ),
        (&["--json", "."], "cannot write ."),
    ];
    for (arguments, message) in cases {
        let output = run(arguments);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(said.contains(message) && !said.contains("[1/"), "{said}");
    }
}
