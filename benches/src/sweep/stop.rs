//! The reasons for a sweep to end early: its time limit, and signals.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, io};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

#[derive(Clone, Copy, Debug)]
pub enum Reason {
    TimeLimit,
    Signal(u8),
    Panic,
}

impl Reason {
    /// The process's exit status. A shell gives a signal's number plus 128.
    pub fn status(self) -> u8 {
        match self {
            Self::TimeLimit => 0,
            Self::Signal(signal) => 128 + signal,
            Self::Panic => 101,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimeLimit => "the time limit was reached",
            Self::Signal(_) => "the run was interrupted",
            Self::Panic => "the run ended in a panic",
        })
    }
}

pub struct Stop {
    /// The number of the signal that has come, or 0.
    signal: Arc<AtomicUsize>,
    deadline: Option<Instant>,
}

impl Stop {
    /// Starts the clock, and catches SIGINT and SIGTERM.
    ///
    /// A second signal does no more than the first, since `timeout` sends each one twice.
    pub fn watch(limit: Option<Duration>) -> io::Result<Self> {
        let signal = Arc::default();
        for number in [SIGINT, SIGTERM] {
            flag::register_usize(number, Arc::clone(&signal), number as usize)?;
        }
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        Ok(Self { signal, deadline })
    }

    /// Why to stop now, if there is a reason. Once there is one, there always is.
    pub fn reason(&self) -> Option<Reason> {
        match self.signal.load(Relaxed) {
            0 => (self.deadline.filter(|&at| Instant::now() >= at)).map(|_| Reason::TimeLimit),
            signal => Some(Reason::Signal(signal as u8)),
        }
    }
}
