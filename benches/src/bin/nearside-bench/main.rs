//! Replays cache traces through nearside and its peers, and prints a table.

mod args;
mod status;

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use nearside_bench::replay::{self, Comparison, Report, Settings, caches};
use nearside_bench::trace::{Hints, Trace, embedded};

use args::{Args, Command};
use status::Status;

fn main() -> ExitCode {
    let (settings, command) = Args::from_command_line();
    let status = Status::new();
    if cfg!(debug_assertions) {
        status.note("this is a debug build, so speeds mean nothing; use `cargo run --release`");
    }
    let report = match command {
        None => replay_embedded(settings, &status),
        Some(Command::Replay { file, hints }) => replay_file(&file, &hints, settings, &status),
    };
    status.clear();
    match report.and_then(|report| print(&report)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            status.error(&error.to_string());
            ExitCode::FAILURE
        }
    }
}

fn replay_embedded(settings: Settings, status: &Status) -> Result<Report, Box<dyn Error>> {
    let mut report = Report::new(settings);
    for (done, trace) in embedded::TRACES.iter().enumerate() {
        status.begin(&format!(
            "[{}/{}] {}",
            done + 1,
            embedded::TRACES.len(),
            trace.name
        ));
        let comparison = compare(&trace.load(), &settings, status)?;
        report.add(
            trace.name,
            &format!("PostgreSQL, {}", trace.workload),
            comparison,
        );
    }
    Ok(report)
}

fn replay_file(
    file: &Path,
    hints: &Hints,
    settings: Settings,
    status: &Status,
) -> Result<Report, Box<dyn Error>> {
    let name = match file.file_name() {
        Some(name) if name == "-" => "stdin".into(),
        name => name.unwrap_or(file.as_os_str()).to_string_lossy(),
    };
    status.begin(&name);
    let trace = Trace::open(file, Some(hints))?;
    trace.notes.iter().for_each(|note| status.note(note));
    let mut report = Report::new(settings);
    report.add(
        &name,
        &trace.description,
        compare(&trace, &settings, status)?,
    );
    Ok(report)
}

fn compare(
    trace: &Trace,
    settings: &Settings,
    status: &Status,
) -> Result<Comparison, replay::Error> {
    replay::compare(trace, &caches::lineup(), settings, &|stage, share| {
        status.show(stage, share)
    })
}

fn print(report: &Report) -> Result<(), Box<dyn Error>> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{report}").and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen all it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(format!("cannot write the report: {error}").into()),
        Ok(()) => Ok(()),
    }
}
