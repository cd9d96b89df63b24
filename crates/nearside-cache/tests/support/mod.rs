//! What both test programs use.

use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use nearside_cache::{Cache, Lookup};

pub fn entries<V: Send + Sync + 'static>(values: usize, negative: usize) -> Cache<u64, V> {
    let builder = Cache::builder().max_entries(values);
    builder.max_negative_entries(negative).build().unwrap()
}

/// Looks `key` up without using it.
pub fn seen<K, S>(cache: &Cache<K, u64, S>, key: K) -> Lookup<u64>
where
    K: Hash + Eq + Send + Sync,
    S: std::hash::BuildHasher,
{
    cache.peek(&key).map(|value| *value)
}

pub fn ok<V>(value: V) -> Result<Option<V>, Infallible> {
    Ok(Some(value))
}

/// Runs `work` on `threads` threads at once, and collects the results.
pub fn on_threads<R: Send>(threads: u64, work: impl Fn(u64) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let work = &work;
        let spawn = |thread| scope.spawn(move || work(thread));
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        handles.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// Counts the weight of the tokens that are alive.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<[AtomicUsize; 2]>);

#[derive(Debug)]
pub struct Token {
    census: Census,
    pub weight: usize,
}

impl Census {
    pub fn token(&self, weight: usize) -> Token {
        let alive = self.0[0].fetch_add(weight, SeqCst) + weight;
        self.0[1].fetch_max(alive, SeqCst);
        let census = self.clone();
        Token { census, weight }
    }

    pub fn alive(&self) -> usize {
        self.0[0].load(SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.0[1].load(SeqCst)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.census.0[0].fetch_sub(self.weight, SeqCst);
    }
}
