//! Where a report goes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Report;

/// The `--json`, `--html` and `--svg` options. Call [`check`](Self::check) before the run, so that a
/// mistyped path costs no results, and [`finish`](Self::finish) after it.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Output {
    /// Also write the results as JSON; `-` prints that in place of the tables
    #[arg(long, global = true, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// Also write a self-contained page with charts; `-` prints that in place of the tables
    #[arg(long, global = true, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Also write the page's first chart as a picture; `-` prints that in place of the tables
    #[arg(long, global = true, value_name = "FILE")]
    pub svg: Option<PathBuf>,
}

/// Why a report cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    /// The system refused.
    #[error("cannot write {}: {cause}", path.display())]
    Io {
        /// The file, as it was given.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// Two forms would go to one place.
    #[error("two of --json, --html and --svg name {}", .0.display())]
    SameFile(PathBuf),
    /// The report would replace what the run reads.
    #[error("{} is the input; write the report to another file", .0.display())]
    IsInput(PathBuf),
    /// `--svg` has nothing to draw.
    #[error("these results have no chart for --svg")]
    NoChart,
}

type Render = fn(&Report) -> Option<String>;

impl Output {
    /// Finds out whether the files can be written, and that neither is one of the run's `inputs`.
    /// It changes none of them.
    pub fn check(&self, inputs: &[&Path]) -> Result<(), OutputError> {
        let mut places = Vec::new();
        for (path, _) in self.forms() {
            let place = Place::of(path).map_err(failed(path))?;
            if places.contains(&place) {
                return Err(OutputError::SameFile(path.to_owned()));
            }
            if let Place::File(file) = &place {
                if (inputs.iter()).any(|input| input.canonicalize().is_ok_and(|it| it == *file)) {
                    return Err(OutputError::IsInput(path.to_owned()));
                }
                draft_beside(file).map_err(failed(path))?;
            }
            places.push(place);
        }
        Ok(())
    }

    /// Whether no form has been asked for, beside the tables.
    pub fn is_empty(&self) -> bool {
        self.forms().next().is_none()
    }

    /// Writes the results so far. Each file is replaced whole, so that a run which is killed
    /// leaves the last complete one. Pipes and devices wait for [`finish`](Self::finish).
    pub fn save(&self, report: &Report) -> Result<(), OutputError> {
        match self.write(report, |place| matches!(place, Place::File(_))) {
            Err(OutputError::NoChart) => Ok(()),
            saved => saved,
        }
    }

    /// Prints the tables and writes the files. One that fails does not stop the others.
    pub fn finish(&self, report: &Report) -> Result<(), OutputError> {
        let mut printed = Ok(());
        if self.forms().all(|(path, _)| path != Path::new("-")) {
            let tables = Place::Stdout.write(&report.to_string());
            printed = tables.map_err(failed(Path::new("to standard output")));
        }
        self.write(report, |_| true).and(printed)
    }

    fn write(&self, report: &Report, wanted: fn(&Place) -> bool) -> Result<(), OutputError> {
        let mut outcome = Ok(());
        for (path, render) in self.forms() {
            let written = Place::of(path).and_then(|place| match wanted(&place) {
                true => render(report).map(|text| place.write(&text)).transpose(),
                false => Ok(Some(())),
            });
            let written = written.map_err(failed(path));
            outcome = outcome.and(written.and_then(|it| it.ok_or(OutputError::NoChart)));
        }
        outcome
    }

    fn forms(&self) -> impl Iterator<Item = (&Path, Render)> {
        let forms: [(_, Render); 3] = [
            (&self.json, |report| Some(report.to_json())),
            (&self.html, |report| Some(report.to_html())),
            (&self.svg, Report::to_svg),
        ];
        (forms.into_iter()).filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> OutputError {
    |cause| OutputError::Io {
        path: path.to_owned(),
        cause,
    }
}

#[derive(PartialEq)]
enum Place {
    Stdout,
    /// A pipe or a device, which must be written to and never replaced.
    Stream(PathBuf),
    /// A file that may not exist yet, with links resolved.
    File(PathBuf),
}

impl Place {
    fn of(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => Ok(Self::Stream(path.to_owned())),
            Ok(found) if found.permissions().readonly() => {
                Err(io::ErrorKind::PermissionDenied.into())
            }
            Ok(_) => path.canonicalize().map(Self::File),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let whole = std::path::absolute(path)?;
                let (folder, name) = whole.parent().zip(whole.file_name()).ok_or(error)?;
                Ok(Self::File(folder.canonicalize()?.join(name)))
            }
            Err(error) => Err(error),
        }
    }

    fn write(&self, text: &str) -> io::Result<()> {
        let written = match self {
            Self::Stdout => {
                let mut stdout = io::stdout().lock();
                stdout
                    .write_all(text.as_bytes())
                    .and_then(|()| stdout.flush())
            }
            Self::Stream(path) => fs::write(path, text),
            Self::File(path) => {
                let mut draft = draft_beside(path)?;
                draft.write_all(text.as_bytes())?;
                draft
                    .persist(path)
                    .map(drop)
                    .map_err(|failure| failure.error)
            }
        };
        match written {
            // A reader such as `head` has seen all it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    }
}

/// A temporary file that can take `file`'s place, with the permissions that it has or would get.
fn draft_beside(file: &Path) -> io::Result<NamedTempFile> {
    let folder = file.parent().unwrap_or(file);
    let draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    if let Ok(old) = fs::metadata(file) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok(draft)
}
