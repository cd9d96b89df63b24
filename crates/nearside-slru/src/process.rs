//! Telling a process from its forked children.

/// The process that made this value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    pub(crate) fn current() -> Self {
        // Only Unix forks, and some other systems have no ids.
        Self(if cfg!(unix) { std::process::id() } else { 0 })
    }

    pub(crate) fn is_current(self) -> bool {
        self == Self::current()
    }
}
