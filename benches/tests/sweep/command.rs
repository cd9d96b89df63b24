//! `sweep`, run as a user runs it.

use std::process::{Command, Stdio};

use serde_json::Value;

const ENDLESS: &str = "rcu/read --threads 1 --rounds 10000 --millis 1";

fn sweep(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nearside-bench"));
    command.arg("sweep").args(arguments.split(' '));
    command.env_remove("NEARSIDE_TRACES");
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

fn names(arguments: &str) -> Vec<String> {
    let (list, _) = run(format!("--list {arguments}").trim());
    let names = rows(&list, "cases").iter().map(|row| row["case"].as_str());
    names.map(|name| name.unwrap().to_owned()).collect()
}

#[test]
fn filters_take_a_whole_name_or_the_default_cases_before_the_extra_ones() {
    assert_eq!(names("pool/miss map/read"), ["map/read", "pool/miss"]);
    assert_eq!(names("rcu/m"), ["rcu/mixed", "rcu/many"]);
    assert_eq!(names("map/grid/4M").len(), 4);
    assert_eq!(names("pool/checkp"), ["pool/checkpoint"]);
    assert_eq!(names("pool/checkp --all").len(), 2);
    assert_eq!(names("speed/hits --all"), ["cache/hit"]);

    let (default, mut all) = (names(""), names("--all"));
    assert!(default.len() < all.len() && default.iter().all(|name| all.contains(name)));
    all.sort();
    assert!(all.is_sorted_by(|a, b| a < b), "two cases share a name");
}

#[test]
fn every_listed_case_is_timed_with_every_structure_and_placement() {
    let (report, progress) = run("--all --keys 1000 --rounds 1 --millis 1 --threads 2");
    assert_eq!(report["unfinished"], Value::Null);
    assert_eq!(report["sections"][0]["id"], "summary");
    assert!(!progress.contains("left out"), "{progress}");
    let default = names("");
    for case in &names("--all") {
        assert!(progress.contains(case), "{progress}");
        let rows = rows(&report, case);
        let needs_traces = ["cache/ratio/published", "pool/hit-ratio"].contains(&case.as_str());
        assert_eq!(rows.is_empty(), needs_traces, "{case}");
        let timed = Vec::from_iter(rows.iter().filter(|row| row["rounds"] == 1));
        if !timed.is_empty() && !case.starts_with("numa/node") {
            let ours = timed.iter().filter(|row| row["ratio"].is_object()).count();
            assert!(0 < ours && ours < rows.len(), "{case}");
        }
        for row in timed {
            assert!(row["threads"] == 2 || case.ends_with("crowded"), "{case}");
            assert!(row["rate"].as_f64().unwrap() > 0.0, "{case}: {row}");
            // A subject that each turn uses up has neither memory nor latency.
            if let Some(bytes) = row["memory"].as_u64() {
                assert!(bytes > 0 || !default.contains(case), "{case}: {row}");
                // A median needs two samples, and each timed thread is sure of only one.
                let times_one = case.ends_with("bystander") || case.ends_with("horizon");
                assert!(row["p50"].as_u64() > Some(0) || times_one, "{case}: {row}");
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
        (
            "--dir no/such/folder",
            "cannot make files in no/such/folder",
        ),
        ("--temp-tables no.trace", "no.trace: cannot open it"),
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
