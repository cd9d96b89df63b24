//! How much memory is left, and what happens when none is.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

/// Before the heap grows by this much at once, the room for it is checked. Linux would grant the
/// memory, and kill the process when it is used.
pub(super) const LARGE: isize = 4 << 20;

static ADVICE: OnceLock<&str> = OnceLock::new();

/// From now on, running out of memory ends the process with a message that gives `advice`, and with
/// status 1. Without this, Rust aborts.
pub fn exit_on_shortage(advice: &'static str) {
    ADVICE.get_or_init(|| advice);
    // nearside's own heap maps its memory past the global allocator, and aborts if that fails.
    let on_abort = || {
        if io::Error::last_os_error().kind() == io::ErrorKind::OutOfMemory {
            refused();
        }
    };
    // SAFETY: the handler reads `errno` and a static, and writes to standard error. That takes a
    // lock which this thread may enter again, and which any other thread soon releases.
    _ = unsafe { signal_hook::low_level::register(signal_hook::consts::SIGABRT, on_abort) };
}

#[cold]
pub(super) fn check_room(bytes: usize) {
    if ADVICE.get().is_some() && available().is_some_and(|room| room < bytes) {
        refused();
    }
}

/// It allocates nothing, and runs no destructor that could.
#[cold]
pub(super) fn refused() {
    if let Some(advice) = ADVICE.get() {
        // Other threads that run out wait here, so the message comes once.
        let mut stderr = io::stderr().lock();
        _ = writeln!(stderr, "error: out of memory; {advice}");
        signal_hook::low_level::exit(1);
    }
}

/// The bytes that the process could still take without swapping or passing a limit on its memory.
/// `None` where Linux's files are missing.
pub fn available() -> Option<usize> {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix(name))?;
        line.split_whitespace().next().map(str::to_owned)
    };
    let number = |file: &str, name: &str| field(file, name)?.parse::<usize>().ok();
    // The limit in `file`, less what the process has already by the measure named `used`.
    let left = |file: &str, name: &str, used: &str| {
        Some(number(file, name)?.saturating_sub(number("/proc/self/status", used)? << 10))
    };
    let free = number("/proc/meminfo", "MemAvailable:")? << 10;
    let own = [
        ("Max address space", "VmSize:"),
        ("Max data size", "VmData:"),
    ];
    let own = own.map(|(name, used)| left("/proc/self/limits", name, used));
    let group = field("/proc/self/cgroup", "0::").unwrap_or_default();
    let groups = Path::new(&group).ancestors().map(|group| {
        let file = format!("/sys/fs/cgroup{}/memory.max", group.display());
        left(&file, "", "VmRSS:")
    });
    Some(groups.chain(own).flatten().fold(free, usize::min))
}
