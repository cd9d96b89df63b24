//! What the test programs share.

#![allow(dead_code, reason = "each test program uses a part")]

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

use nearside_numa::{Entered, Topology};

/// Hashes an integer key with a function of the test's choosing.
#[derive(Clone, Copy, Debug)]
pub struct HashWith(pub fn(u64) -> u64);

pub const IDENTITY: HashWith = HashWith(|key| key);
pub const CONSTANT: HashWith = HashWith(|_| 7);
pub const FIVE_HASHES: HashWith = HashWith(|key| key % 5);

pub struct WordHasher(HashWith, u64);

impl BuildHasher for HashWith {
    type Hasher = WordHasher;

    fn build_hasher(&self) -> WordHasher {
        WordHasher(*self, 0)
    }
}

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.1 = u64::from_ne_bytes(bytes.try_into().unwrap());
    }

    fn finish(&self) -> u64 {
        (self.0.0)(self.1)
    }
}

/// Counts the values that it has made and that are not dropped yet.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<AtomicIsize>);

impl Census {
    pub fn value(&self, number: u64) -> Counted {
        self.0.fetch_add(1, SeqCst);
        Counted {
            number,
            check: Box::new(!number),
            census: self.clone(),
        }
    }

    /// How many are alive once the garbage is gone.
    pub fn settled(&self) -> isize {
        nearside_rcu::flush().unwrap();
        self.alive()
    }

    pub fn alive(&self) -> isize {
        self.0.load(SeqCst)
    }
}

#[derive(Debug)]
pub struct Counted {
    number: u64,
    check: Box<u64>,
    census: Census,
}

impl Counted {
    pub fn get(&self) -> u64 {
        assert_eq!(*self.check, !self.number, "read after drop");
        self.number
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        *self.check = self.get();
        self.census.0.fetch_sub(1, SeqCst);
    }
}

/// Runs `work` on `threads` threads, giving each its number, and collects what they return.
pub fn on_threads<T: Send>(threads: u64, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = Vec::from_iter((0..threads).map(|thread| scope.spawn(move || work(thread))));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items
}

/// Puts the thread on `node` of a machine of `nodes`.
pub fn enter(nodes: u32, node: u32) -> Entered {
    let machine = (0..nodes).fold(Topology::builder(), |machine, id| machine.node(id, [id]));
    machine.build().unwrap().enter(node).unwrap()
}
