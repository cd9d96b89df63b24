//! What the test programs share.

#![allow(dead_code, reason = "each test program uses a part")]

use std::hash::{BuildHasher, Hasher};

use nearside_numa::{Entered, Topology};
use nearside_testkit::Census;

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

/// How many values are alive once the garbage is gone.
pub fn settled(census: &Census) -> usize {
    nearside_rcu::flush().unwrap();
    census.alive()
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
