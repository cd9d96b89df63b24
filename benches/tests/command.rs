//! The command-line tool, run as a user runs it.

use std::io::Write;
use std::process::{Child, Command, Stdio};

const QUICKLY: [&str; 6] = ["--rounds", "1", "--millis", "1", "--threads", "2"];

struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn start(args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nearside-bench"));
    command.args(args).args(QUICKLY);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn finish(mut child: Child, input: &str) -> Finished {
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[test]
fn a_file_gets_a_row_for_each_cache_and_plain_progress() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(b"key\r\n1\r\n2\r\n1\r\n1\r\n").unwrap();
    let run = finish(start(&["replay", file.path().to_str().unwrap()]), "");
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    for cache in ["nearside", "private", "quick_cache", "moka"] {
        let is_its_row = |line: &str| line.contains(cache) && line.contains(" 50.0% ");
        assert!(run.stdout.lines().any(is_its_row), "{}", run.stdout);
    }
    assert!(run.stdout.contains("4 events, 2 keys"));
    assert!(run.stdout.contains("16 connections on 2 threads"));
    assert!(
        run.stderr
            .contains(":1: skipped \"key\" as a title or a header")
    );
    assert!(!run.stderr.contains(['\r', '\x1b']), "{:?}", run.stderr);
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
fn a_thread_without_a_connection_is_a_usage_error() {
    let run = finish(start(&["--connections", "1"]), "");
    assert_eq!(run.code, Some(2));
    assert!(
        run.stderr.contains("2 threads need at least 2 connections"),
        "{}",
        run.stderr
    );
}

#[test]
fn closed_pipes_are_not_an_error() {
    let mut child = start(&["replay", "-"]);
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(finish(child, "key\n1\n").code, Some(0));
}
