//! What the test programs use.

use std::convert::Infallible;
use std::hash::Hash;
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
