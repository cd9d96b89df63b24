//! A fence with a light side and a heavy side.

use std::sync::Mutex;

use loom::MAX_THREADS;
use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{self, AcqRel, Acquire, Release};
use loom::thread::{self, ThreadId};

/// Orders each light fence with each heavy one, one way or the other, and does not order two
/// light ones.
///
/// A light fence updates a word of its thread's, and a heavy one updates every thread's.
#[derive(Debug, Default)]
pub struct AsymmetricFence {
    words: [AtomicBool; MAX_THREADS],
    /// Passes the heavy fences on to each other, and to threads that had no word at the time.
    latest: AtomicBool,
    /// The owner of each word, and whether it has looked at `latest`. Loom cannot see this lock,
    /// so it orders nothing.
    owners: Mutex<Vec<(ThreadId, bool)>>,
}

impl AsymmetricFence {
    /// The light side. With `Release` or `Acquire` for `AcqRel`, it is that half alone.
    pub fn light(&self, order: Ordering) {
        let this = thread::current().id();
        let mut owners = self.owners.lock().unwrap();
        let word = owners.iter().position(|owner| owner.0 == this);
        let word = word.unwrap_or_else(|| {
            owners.push((this, false));
            owners.len() - 1
        });
        let is_behind = order != Release && !std::mem::replace(&mut owners[word].1, true);
        drop(owners);
        if is_behind {
            self.latest.swap(false, Acquire);
        }
        self.words[word].swap(false, order);
    }

    /// The heavy side.
    pub fn heavy(&self) {
        let this = thread::current().id();
        self.latest.swap(false, AcqRel);
        let owners = self.owners.lock().unwrap().clone();
        for (word, owner) in self.words.iter().zip(owners) {
            if owner.0 != this {
                word.swap(false, AcqRel);
            }
        }
    }
}
