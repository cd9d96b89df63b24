//! Progress, on standard error: a bar on a terminal, and elsewhere a line for each case.
//!
//! It is drawn only between races. No thread animates it, because that would take a timed CPU.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};

pub struct Progress(ProgressBar);

pub fn say(line: &str) {
    // If standard error is closed, there is nowhere to report that.
    _ = writeln!(io::stderr(), "{line}");
}

impl Progress {
    pub fn new(turns: usize) -> Self {
        let template = "[{bar:20}] {percent:>3}% {elapsed:>3}  {prefix}  {wide_msg}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        Self(ProgressBar::new(turns as u64).with_style(style.progress_chars("=> ")))
    }

    pub fn begin(&self, case: &str) {
        if self.0.is_hidden() {
            say(&format!("{:3.0}%  {case}", 100.0 * self.share()));
        }
        self.0.set_prefix(case.to_owned());
    }

    pub fn show(&self, step: &str) {
        self.0.set_message(step.to_owned());
    }

    pub fn advance(&self, turns: usize) {
        self.0.inc(turns as u64);
    }

    pub fn share(&self) -> f64 {
        self.0.position() as f64 / self.0.length().unwrap_or(1) as f64
    }

    pub fn warn(&self, line: &str) {
        self.0.suspend(|| say(line));
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
