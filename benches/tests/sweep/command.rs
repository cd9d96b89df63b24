//! `sweep`, run as a user runs it.

use std::process::{Command, Stdio};

use serde_json::Value;

const ENDLESS: &str = "rcu/read --threads 1 --rounds 10000 --millis 1";

fn sweep(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nearside-bench"));
    command.arg("sweep").args(arguments.split(' '));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The report and the progress of a run that succeeds.
fn run(arguments: &str) -> (Value, String) {
    let output = sweep(arguments).args(["--json", "-"]).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    (serde_json::from_slice(&output.stdout).unwrap(), stderr)
}

fn rows<'a>(report: &'a Value, id: &str) -> &'a [Value] {
    let sections = report["sections"].as_array().unwrap();
    let section = sections.iter().find(|section| section["id"] == id);
    section.map_or(&[], |section| section["rows"].as_array().unwrap())
}

#[test]
fn every_listed_case_is_timed_with_every_structure_and_placement() {
    let (list, _) = run("--list");
    let (report, progress) = run("--keys 1000 --rounds 1 --millis 1 --threads 2");
    assert_eq!(report["unfinished"], Value::Null);
    assert_eq!(rows(&list, "cases").len(), 17);
    for case in rows(&list, "cases") {
        let case = case["case"].as_str().unwrap();
        assert!(progress.contains(case), "{progress}");
        let rows = rows(&report, case);
        let ours = rows.iter().filter(|row| row["ratio"].is_object()).count();
        assert!(0 < ours && ours < rows.len(), "{case}");
        for row in rows {
            assert_eq!((&row["threads"], &row["rounds"]), (&2.into(), &1.into()));
            for figure in ["rate", "p50", "memory"] {
                assert!(row[figure].as_f64().unwrap() > 0.0, "{case}: {row}");
            }
        }
    }
    let placed = "HashMap WordMap Cache Pool::read_at Pool::read WordPool".split(' ');
    let placed = placed.flat_map(|it| [format!("{it}, interleaved"), format!("{it}, one node")]);
    let others = "Rcu;ReplicatedRcu;ReplicatedMap;Cache, replicated;Transactions;CommitLog";
    for name in placed.chain(others.split(';').map(String::from)) {
        let summary = rows(&report, "summary");
        assert!(summary.iter().any(|row| row["contender"] == name), "{name}");
    }
    // Frames are mapped outside the global allocator.
    for row in rows(&report, "pool/read") {
        assert!(row["memory"].as_u64().unwrap() >= 16 * 8192, "{row}");
    }
}

#[test]
fn passes_add_up_and_far_more_threads_than_cpus_finish() {
    let (report, _) = run("txn/commit --threads 1,2,96 --rounds 4 --millis 1");
    assert_eq!(report["sections"].as_array().unwrap().len(), 3);
    let rows = rows(&report, "txn/commit");
    assert!(rows.iter().any(|row| row["threads"] == 96));
    assert!(rows.iter().all(|row| row["rounds"] == 4));
}

#[test]
fn a_time_limit_is_not_a_failure_but_is_reported() {
    let (report, _) = run(&format!("{ENDLESS} --time-limit 200ms"));
    let why = report["unfinished"].as_str().unwrap();
    assert!(why.contains("time limit"), "{why}");
}

#[cfg(unix)]
#[test]
fn a_signal_keeps_the_results_so_far() {
    for (signal, status) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
        let folder = tempfile::tempdir().unwrap();
        let [json, html] = ["a.json", "a.html"].map(|name| folder.path().join(name));
        let mut command = sweep(ENDLESS);
        command.arg("--json").arg(&json).arg("--html").arg(&html);
        let mut child = command.spawn().unwrap();
        while !html.exists() {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        let kill = format!("kill -{signal} {}", child.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), status);

        let report: Value = serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap();
        assert!(report["unfinished"].is_string());
        let rounds = Vec::from_iter(rows(&report, "rcu/read").iter().map(|row| &row["rounds"]));
        assert!(rounds.len() == 5 && rounds.iter().all(|it| *it == rounds[0]));
        assert!(std::fs::read_to_string(html).unwrap().contains("<svg"));
        let tables = String::from_utf8(output.stdout).unwrap();
        assert_eq!(tables.contains("ReplicatedRcu"), status.is_some());
    }
}

#[test]
fn bad_arguments_are_refused_before_anything_is_timed() {
    for (arguments, message) in [
        ("map mpa", "no case has \"mpa\" in its name"),
        ("--threads 1,0", "--threads"),
        ("--time-limit 0", "such as 90s"),
        ("--time-limit soon", "such as 90s"),
        ("--keys 5", "--keys"),
        ("--json no/such/folder.json", "no/such/folder.json"),
    ] {
        let output = sweep(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(stderr.contains(message), "{arguments}: {stderr}");
        assert!(!stderr.contains("pass 1"), "{arguments}: {stderr}");
    }
}
