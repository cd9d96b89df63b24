//! The command-line tool, run as a user runs it.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::Value as Json;

struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn start(args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nearside-bench"));
    command.args(args);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn finish(mut child: Child, input: &str) -> Finished {
    // A run that refuses its arguments reads nothing.
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn rows(report: &str, id: &str) -> Vec<Json> {
    let report: Json = serde_json::from_str(report).unwrap();
    let sections = report["sections"].as_array().unwrap();
    let section = sections.iter().find(|it| it["id"] == id).unwrap();
    section["rows"].as_array().unwrap().clone()
}

#[test]
fn the_quick_run_has_every_cell_of_the_four_problems() {
    let run = finish(start(&["--quick", "--threads", "3", "--json", "-"]), "");
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    let rows = rows(&run.stdout, "problems");
    let ours = rows.iter().filter(|row| row["design"] == "nearside");
    let cells = ours.map(|row| {
        format!(
            "{}/{}",
            row["problem"].as_str().unwrap(),
            row["connections"]
        )
    });
    let expected = [
        ("1 catalog", &[2, 100, 1000][..]),
        ("2 temp tables", &[1]),
        ("2 small budget", &[16]),
        ("3 snapshots", &[64, 88, 128, 256]),
        ("3 commits", &[64, 88, 128, 256]),
        ("4 store", &[100, 1000, 10_000]),
    ];
    let expected = expected
        .iter()
        .flat_map(|(name, all)| all.iter().map(move |it| format!("{name}/{it}")));
    assert_eq!(Vec::from_iter(cells), Vec::from_iter(expected));
}

#[test]
fn a_file_gets_hit_ratios_speeds_and_plain_progress() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    let [trace, json, html] = ["<s>.csv", "out.json", "out.html"].map(path);
    std::fs::write(&trace, "at,<u>\r\n1,a\r\n2,b\r\n3,a\r\n4,a\r\n").unwrap();
    let files = ["--json", &json, "replay", &trace, "--html", &html];
    let options = [
        "--column",
        "<u>",
        "--rounds",
        "1",
        "--millis",
        "1",
        "--threads",
        "2",
    ];
    let run = finish(start(&[&files[..], &options].concat()), "");
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    assert!(run.stdout.contains("16 connections on 2 threads"));
    assert!(run.stderr.contains(":1: skipped \"at,<u>\" as a title"));
    assert!(!run.stderr.contains(['\r', '\x1b']), "{:?}", run.stderr);

    let [json, html] = [json, html].map(|file| std::fs::read_to_string(file).unwrap());
    let lru = rows(&json, "hit_ratios")
        .into_iter()
        .map(|it| it["lru"].as_f64());
    assert!(lru.eq([Some(0.25), Some(0.5)]));
    assert_eq!(rows(&json, "speed").len(), 4);
    assert!(html.contains("<svg") && html.contains("&lt;s&gt;.csv"));
    assert!(!html.contains("<s>") && !html.contains("<u>"));
}

#[test]
fn sizes_are_sorted_and_standard_input_needs_no_name() {
    let args = ["replay", "--sizes", "2k,3,3", "--no-speed", "--json", "-"];
    let run = finish(start(&args), "1\n");
    let sizes = rows(&run.stdout, "hit_ratios").into_iter();
    assert!(
        sizes
            .map(|it| it["entries"].as_u64())
            .eq([Some(3), Some(2000)])
    );
}

#[test]
fn a_broken_trace_fails_with_its_line_and_no_table() {
    let run = finish(start(&["replay", "-"]), "G 1 20\nN 1\n");
    assert_eq!((run.code, run.stdout.as_str()), (Some(1), ""));
    assert!(
        run.stderr
            .contains("error: standard input:2: the trace contradicts itself")
    );
}

#[test]
fn lookups_writes_and_deletes_are_counted_apart() {
    let table = "key,op,op_count\na,GET,5\nb,SET,2\na,DELETE,1\n";
    let run = finish(start(&["replay", "--no-speed", "--json", "-"]), table);
    let read = &rows(&run.stdout, "traces")[0];
    let counts = ["events", "lookups", "keys", "writes", "deletes"].map(|key| &read[key]);
    assert_eq!(counts, [8, 5, 1, 2, 1]);
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_memory_is_a_message() {
    let mut command = Command::new("sh");
    let limited = r#"ulimit -v 300000; echo '0 40000000 0 0' | "$0" replay --no-speed"#;
    command.args(["-c", limited, env!("CARGO_BIN_EXE_nearside-bench")]);
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{stderr}");
    assert!(
        stderr.starts_with("error: out of memory; replay the start"),
        "{stderr}"
    );
}

#[test]
fn a_missing_file_is_named() {
    let run = finish(start(&["replay", "no-such.trace"]), "");
    assert_eq!(run.code, Some(1));
    assert!(
        run.stderr.contains("error: no-such.trace: cannot open it"),
        "{}",
        run.stderr
    );
}

#[test]
fn options_that_cannot_be_met_are_usage_errors() {
    let refused = [
        (
            "replay --threads 2 --connections 1",
            "at least 2 connections",
        ),
        ("replay --sizes 0", "from 1 to"),
        ("replay --sizes 1,000", "no separators"),
        ("replay --format lis --column 2", "only with `--format csv`"),
        ("replay --embedded some.trace", "cannot be used with"),
        ("--threads 2 sweep", "after its name"),
        ("--only 5", "possible values"),
    ];
    for (line, cause) in refused {
        let run = finish(start(&Vec::from_iter(line.split(' '))), "1\n");
        assert_eq!(run.code, Some(2), "{line}");
        assert!(run.stderr.contains(cause), "{line}: {}", run.stderr);
    }
}

#[test]
fn closed_pipes_are_not_an_error() {
    let mut child = start(&["replay", "--no-speed"]);
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(finish(child, "key\n1\n").code, Some(0));
}
