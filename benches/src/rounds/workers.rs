//! Worker threads, each pinned to a CPU of its own.

use std::{panic, thread};

use nearside_numa::pin_to_cpu;

use super::Layout;

/// How many threads this process can run at once.
pub fn available_threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Calls `work` with each index below `threads`, in parallel, and returns the results in order.
///
/// Each index runs on the CPU that it would have in a [`Race`](super::Race). A panic is passed on.
pub fn on_threads<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    run(threads, &Layout::current().packed(), work)
}

/// Like [`on_threads`], with one thread on each of `cpus`.
pub fn on_cpus<T: Send>(cpus: &[u32], work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    run(cpus.len(), cpus, work)
}

fn run<T: Send>(threads: usize, cpus: &[u32], work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| join(spawn(scope, threads, cpus, |thread| move || work(thread))))
}

/// Starts `threads` workers on the first of `cpus`, each on the job that `job` makes for its index.
pub(super) fn spawn<'scope, T: Send + 'scope, J: FnOnce() -> T + Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    threads: usize,
    cpus: &[u32],
    mut job: impl FnMut(usize) -> J,
) -> Vec<thread::ScopedJoinHandle<'scope, T>> {
    let spawn = |thread: usize| {
        // With more threads than CPUs, the scheduler balances them better than pins would.
        let cpu = (threads <= cpus.len()).then(|| cpus[thread]);
        let job = job(thread);
        scope.spawn(move || {
            // Where pinning is refused or unknown, timings are noisier but still valid.
            _ = cpu.map(pin_to_cpu);
            job()
        })
    };
    (0..threads).map(spawn).collect()
}

pub(super) fn join<T>(workers: Vec<thread::ScopedJoinHandle<'_, T>>) -> Vec<T> {
    let results = workers.into_iter().map(|worker| worker.join());
    results
        .map(|result| result.unwrap_or_else(|payload| panic::resume_unwind(payload)))
        .collect()
}
