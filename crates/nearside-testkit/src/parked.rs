//! Threads that hold something and do nothing.

use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

/// A thread that has run a closure and idles, keeping the result, until this is dropped.
#[derive(Debug)]
pub struct Parked(Option<(Sender<()>, JoinHandle<()>)>);

/// Runs `work` on a new thread, and returns once it has.
pub fn park_after<T>(work: impl FnOnce() -> T + Send + 'static) -> Parked {
    let (ready, is_ready) = channel();
    let (release, released) = channel();
    let thread = thread::spawn(move || {
        let _kept = work();
        ready.send(()).unwrap();
        _ = released.recv();
    });
    is_ready.recv().unwrap();
    Parked(Some((release, thread)))
}

impl Drop for Parked {
    fn drop(&mut self) {
        let (release, thread) = self.0.take().unwrap();
        drop(release);
        thread.join().unwrap();
    }
}
