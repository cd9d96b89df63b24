//! Interrupting the calling thread at random instructions, with a timer that signals it alone.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Once;
use std::sync::atomic::{Ordering, compiler_fence};
use std::time::Duration;
use std::{io, mem, thread};

use crate::Rng;

const SIGNAL: c_int = libc::SIGUSR1;

thread_local! {
    // None of these has a destructor or a lazy initialiser, so the handler can use them.
    static ALARM: Cell<Option<NonNull<Alarm<'static>>>> = const { Cell::new(None) };
    static IN_ALLOCATOR: Cell<bool> = const { Cell::new(false) };
    /// Where a signal found the thread in the allocator.
    static POSTPONED: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Alarm<'a> {
    timer: libc::timer_t,
    seed: Cell<u64>,
    action: &'a dyn Fn(usize),
}

impl Alarm<'_> {
    /// Rings once, after 4 to 512 µs. Each doubling is as likely as the next, which suits fast
    /// builds and emulators alike.
    fn set(&self) {
        let mut rng = Rng::with_seed(self.seed.get());
        let shortest = 4_000 << rng.u8(..7);
        // SAFETY: it is all integers.
        let mut time: libc::itimerspec = unsafe { mem::zeroed() };
        time.it_value.tv_nsec = rng.i32(shortest..2 * shortest).into();
        self.seed.set(rng.get_seed());
        // SAFETY: the timer exists until we are dropped, and the old setting is not asked for.
        unsafe { libc::timer_settime(self.timer, 0, &time, ptr::null_mut()) };
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        ALARM.set(None);
        compiler_fence(Ordering::SeqCst);
        // SAFETY: it is ours, and a signal that is still on its way no longer finds it.
        unsafe { libc::timer_delete(self.timer) };
    }
}

/// Runs `work`, and again and again interrupts it to run `action` on the same thread.
///
/// `action` gets the address of the instruction that is next. It runs in a signal handler, so it
/// may make system calls and use atomics, but must not allocate, lock or panic.
pub(crate) fn interrupted<R>(action: &dyn Fn(usize), work: impl FnOnce() -> R) -> R {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(install);
    let alarm = Alarm {
        timer: timer_for_this_thread(),
        seed: Cell::new(crate::rng().u64(..)),
        action,
    };
    ALARM.set(Some(NonNull::from(&alarm).cast()));
    alarm.set();
    work()
}

/// Sleeps for as short a time as the system can, which lets other threads run.
pub fn doze() {
    thread::sleep(Duration::from_micros(1));
}

fn check(result: c_int, call: &str) {
    assert!(result == 0, "{call}: {}", io::Error::last_os_error());
}

fn install() {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature of `SA_SIGINFO`.
    // Without `SA_RESTART` a thread that sleeps on a futex returns to its own code, which is where
    // ThreadSanitizer delivers signals.
    let result = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(SIGNAL, &action, ptr::null_mut())
    };
    check(result, "sigaction");
}

fn timer_for_this_thread() -> libc::timer_t {
    let mut timer = ptr::null_mut();
    // SAFETY: zeros are a valid `sigevent`, and both pointers are to locals.
    let result = unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = SIGNAL;
        event.sigev_notify_thread_id = libc::gettid();
        libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer)
    };
    check(result, "timer_create");
    timer
}

extern "C" fn handler(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the third argument of an `SA_SIGINFO` handler is the interrupted context.
    let address = next_instruction(unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext });
    if IN_ALLOCATOR.get() {
        POSTPONED.set(Some(address));
        return;
    }
    // SAFETY: it is this thread's `errno`, which the interrupted code may be about to read.
    unsafe {
        let errno = *libc::__errno_location();
        ring(address);
        *libc::__errno_location() = errno;
    }
}

/// Where the architecture is not known, each stop counts as being at a new address.
#[allow(unused_variables, unreachable_code)]
fn next_instruction(context: &libc::mcontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return context.pc as usize;
    crate::rng().usize(..)
}

fn ring(address: usize) {
    if let Some(alarm) = ALARM.get() {
        // SAFETY: it is on this thread's stack, and takes itself out of `ALARM` before it goes.
        let alarm = unsafe { alarm.as_ref() };
        (alarm.action)(address);
        alarm.set();
    }
}

/// The system's allocator, except that an interruption inside it waits until the call returns.
///
/// nearside's progress guarantees hold given the allocator, and the system's has locks.
#[derive(Debug)]
pub struct Uninterrupted;

fn shielded<R>(call: impl FnOnce() -> R) -> R {
    IN_ALLOCATOR.set(true);
    compiler_fence(Ordering::SeqCst);
    let result = call();
    compiler_fence(Ordering::SeqCst);
    IN_ALLOCATOR.set(false);
    compiler_fence(Ordering::SeqCst);
    // The timer rings once, so no signal can come between reading this and clearing it.
    if let Some(address) = POSTPONED.get() {
        POSTPONED.set(None);
        ring(address);
    }
    result
}

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Uninterrupted {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        shielded(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        shielded(|| unsafe { System.dealloc(block, layout) });
    }
}
