//! Saying which model failed, and why.
//!
//! Unwinding out of a model runs destructors that use loom, which often aborts and loses the
//! message. Following a freed pointer gives no message at all. So either prints at once, past the
//! test harness's capture, and ends the process.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::io::Write;
use std::sync::Once;

/// What a failed test exits with.
const FAILED: i32 = 101;

std::thread_local! {
    /// How the report begins, while this thread runs a model.
    static HEADING: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// While it lives, a panic on this thread is reported and ends the process.
pub(crate) struct Watch(());

impl Watch {
    pub(crate) fn begin() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                let Some(heading) = HEADING.get() else {
                    return usual(panic);
                };
                _ = writeln!(std::io::stderr(), "{heading}{panic}");
                let backtrace = Backtrace::capture();
                if backtrace.status() == BacktraceStatus::Captured {
                    _ = writeln!(std::io::stderr(), "{backtrace}");
                }
                std::process::exit(FAILED);
            }));
        });
        let thread = std::thread::current();
        let heading = format!("\nmodel `{}` failed: ", thread.name().unwrap_or("?"));
        HEADING.set(Some(heading.leak()));
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        HEADING.set(None);
    }
}

pub(crate) fn is_watching() -> bool {
    HEADING.get().is_some()
}

/// Call this inside an execution: by then loom has installed the handlers that it replaces.
pub(crate) fn report_crashes() {
    #[cfg(unix)]
    {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| {
            for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL] {
                // SAFETY: zero is valid for every field, and `crashed` is fit to be a handler.
                unsafe {
                    let mut action: libc::sigaction = std::mem::zeroed();
                    action.sa_sigaction = crashed as *const () as libc::sighandler_t;
                    action.sa_flags = libc::SA_ONSTACK;
                    libc::sigaction(signal, &action, std::ptr::null_mut());
                }
            }
        });
    }
}

#[cfg(unix)]
extern "C" fn crashed(_: libc::c_int) {
    let cause = "invalid memory access: a use after free, or a stack overflow\n";
    for text in [HEADING.get().unwrap_or_default(), cause] {
        // SAFETY: the text is valid for its length, and a handler may write.
        unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    }
    // SAFETY: a handler may exit this way.
    unsafe { libc::_exit(FAILED) }
}
