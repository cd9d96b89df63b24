//! Progress and messages, on standard error.
//!
//! A terminal gets a bar; anything else gets one plain line for each trace. No thread animates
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

    /// Starts on a new trace.
    pub fn begin(&self, trace: &str) {
        if self.0.is_hidden() {
            self.say(&format!("replaying {trace}"));
        }
        self.0.set_prefix(trace.to_owned());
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

    pub fn error(&self, text: &str) {
        self.say(&format!("error: {text}"));
    }

    /// Removes the bar.
    pub fn clear(&self) {
        self.0.finish_and_clear();
    }

    fn say(&self, line: &str) {
        // If standard error is closed, there is nowhere to report that.
        self.0.suspend(|| _ = writeln!(io::stderr(), "{line}"));
    }
}
