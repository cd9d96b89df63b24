//! Progress and messages, on standard error.
//!
//! A terminal gets a bar; anything else gets one plain line for each step. No thread animates
//! the bar, because it would compete with the timed ones.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};

const STEPS: u64 = 1000;

pub struct Status(ProgressBar);

impl Status {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix}  [{bar:24}] {wide_msg}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        Self(ProgressBar::new(STEPS).with_style(style))
    }

    /// Starts on a new step, such as a problem or a trace.
    pub fn begin(&self, step: &str) {
        if self.0.is_hidden() {
            self.say(step);
        }
        self.0.set_prefix(printable(step));
        self.show("reading", 0.0);
    }

    /// Shows the current stage, and what share of it is done.
    pub fn show(&self, stage: &str, share: f64) {
        self.0.set_position((share * STEPS as f64) as u64);
        self.0.set_message(stage.to_owned());
    }

    pub fn note(&self, text: &str) {
        self.say(&format!("note: {text}"));
    }

    pub fn warn_of_debug_build(&self) {
        if cfg!(debug_assertions) {
            self.note("this is a debug build, so speeds mean nothing; use `cargo run --release`");
        }
    }

    pub fn error(&self, text: &str) {
        self.say(&format!("error: {text}"));
    }

    /// Removes the bar.
    pub fn clear(&self) {
        self.0.finish_and_clear();
    }

    fn say(&self, line: &str) {
        // If standard error is closed, there is nowhere to report that.
        self.0
            .suspend(|| _ = writeln!(io::stderr(), "{}", printable(line)));
    }
}

/// A file's name must not command the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}
