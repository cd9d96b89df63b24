//! Switches in the environment.

use std::io::{self, Write};

use crate::atomic::Ordering::Relaxed;
use crate::unmodelled::AtomicU8;

const ON_WORDS: [&str; 4] = ["on", "1", "true", "yes"];
const OFF_WORDS: [&str; 4] = ["off", "0", "false", "no"];

const UNREAD: u8 = 0;
const ON: u8 = 1;
const OFF: u8 = 2;

/// An environment variable that turns something off.
///
/// It takes `on`, `1`, `true` or `yes`, and `off`, `0`, `false` or `no`, in any case. Unset or empty,
/// it is on. Any other word is reported once on standard error, and ignored.
#[derive(Debug)]
pub struct Switch {
    name: &'static str,
    state: AtomicU8,
}

impl Switch {
    /// The switch in the variable `name`. Keep it in a `static`.
    pub const fn new(name: &'static str) -> Self {
        let state = AtomicU8::new(UNREAD);
        Self { name, state }
    }

    /// Whether it is on. The first call reads the variable, and its answer stays.
    pub fn is_on(&self) -> bool {
        match self.state.load(Relaxed) {
            UNREAD => self.read() == ON,
            state => state == ON,
        }
    }

    #[cold]
    fn read(&self) -> u8 {
        let value = std::env::var_os(self.name).unwrap_or_default();
        let meaning = parse(&value.to_string_lossy());
        let state = meaning.unwrap_or(ON);
        if let Err(first) = (self.state).compare_exchange(UNREAD, state, Relaxed, Relaxed) {
            return first;
        }
        if meaning.is_none() {
            let (name, on, off) = (self.name, ON_WORDS.join(", "), OFF_WORDS.join(", "));
            let line = format!("nearside: ignoring {name}={value:?}: expected {on}, or {off}\n");
            // There is nowhere else to say that standard error is closed.
            let _ = report(&line);
        }
        state
    }
}

fn parse(word: &str) -> Option<u8> {
    let word = word.trim();
    let is_among = |words: [&str; 4]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
    if word.is_empty() || is_among(ON_WORDS) {
        Some(ON)
    } else {
        is_among(OFF_WORDS).then_some(OFF)
    }
}

/// Goes round std's lock on standard error, which a forked child may find held for good.
fn report(line: &str) -> io::Result<()> {
    let out = io::stderr();
    #[cfg(unix)]
    let out = std::fs::File::from(std::os::fd::AsFd::as_fd(&out).try_clone_to_owned()?);
    (&out).write_all(line.as_bytes())
}
