//! What the test programs share.

#![allow(dead_code, reason = "each test program uses a part")]

pub mod process;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

/// The engine is process-wide, so a test that says when something is dropped runs alone, and
/// starts with no garbage.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    nearside_rcu::flush().unwrap();
    turn
}

/// Counts the values that it has made and that are not dropped yet.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<AtomicUsize>);

impl Census {
    pub fn value(&self, number: u64) -> Counted {
        self.0.fetch_add(1, SeqCst);
        Counted {
            number,
            check: !number,
            census: self.clone(),
        }
    }

    pub fn alive(&self) -> usize {
        self.0.load(SeqCst)
    }
}

#[derive(Debug)]
pub struct Counted {
    number: u64,
    check: u64,
    census: Census,
}

impl Counted {
    pub fn get(&self) -> u64 {
        assert_eq!(self.check, !self.number, "read after drop");
        self.number
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.check = self.get();
        // Keeps the store, which is otherwise dead.
        std::hint::black_box(&*self);
        self.census.0.fetch_sub(1, SeqCst);
    }
}

/// Runs a closure when dropped.
pub struct OnDrop(Mutex<Option<Box<dyn FnOnce() + Send>>>);

pub fn on_drop(action: impl FnOnce() + Send + 'static) -> OnDrop {
    OnDrop(Mutex::new(Some(Box::new(action))))
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.get_mut().unwrap().take().unwrap()();
    }
}

/// A thread that has run a closure and idles, keeping the result, until this is dropped.
pub struct Parked(Option<(Sender<()>, JoinHandle<()>)>);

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
