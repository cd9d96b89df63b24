//! Hit ratios at several sizes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::policies::{PASSES, POLICIES};
use super::{Budget, Error, Progress, Script};

/// What an entry may take in the hungriest of the caches.
const ENTRY_BYTES: usize = 400;
/// How many sizes there are by default.
const DEFAULT_SIZES: usize = 8;

/// The hit ratios at one size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// The size.
    pub budget: Budget,
    /// The hit ratio of each of [`POLICIES`].
    pub ratios: [f64; POLICIES.len()],
}

fn footprint(script: &Script, entries: usize) -> usize {
    // The optimum has a word for each event.
    entries.min(script.stored_keys()) * ENTRY_BYTES + script.events().len() * size_of::<u32>()
}

/// Sizes in the series 1, 2, 5, 10, up to the first that holds every key or the last that fits in
/// `memory`.
pub fn default_sizes(script: &Script, memory: usize) -> Vec<usize> {
    let keys = script.stored_keys();
    let mut sizes = vec![1];
    for size in (0..).flat_map(|power| [2, 5, 10].map(|step| step * 10_usize.pow(power))) {
        if sizes[sizes.len() - 1] >= keys || footprint(script, size) > memory {
            break;
        }
        sizes.push(size);
    }
    sizes.split_off(sizes.len().saturating_sub(DEFAULT_SIZES))
}

/// Replays the script through every policy at each of `sizes`, on up to `threads` threads and
/// within `memory`.
pub fn hit_ratios(
    script: &Script,
    sizes: &[usize],
    threads: usize,
    memory: usize,
    progress: Progress,
) -> Result<Vec<Point>, Error> {
    let largest = sizes.iter().copied().max().unwrap_or(0);
    let each = footprint(script, largest);
    script.fit(largest, each, memory)?;
    let budgets: Vec<_> = sizes.iter().map(|&size| script.budget(size)).collect();

    let policies = |point| (0..PASSES.len()).map(move |policy| (point, policy));
    let jobs = Vec::from_iter((0..sizes.len()).flat_map(policies));
    let (taken, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let threads = threads.min(jobs.len()).min(memory / each);
    progress("hit ratios", 0.0);
    let work = || {
        let passes = std::iter::from_fn(|| jobs.get(taken.fetch_add(1, Relaxed)));
        Vec::from_iter(passes.map(|&(point, policy)| {
            let hits = PASSES[policy](script, budgets[point]);
            let done = done.fetch_add(1, Relaxed) + 1;
            progress(
                "hit ratios",
                done as f64 / (sizes.len() * PASSES.len()) as f64,
            );
            (point, policy, hits)
        }))
    };
    // Plain threads, since a cache that is built on a pinned one takes the machine for one CPU.
    let results = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        let results = workers.into_iter().map(|worker| worker.join());
        Vec::from_iter(results.flat_map(|it| it.unwrap_or_else(|it| std::panic::resume_unwind(it))))
    });

    let lookups = script.trace.keys().count() as f64;
    let ratios = [0.0; POLICIES.len()];
    let mut curve = Vec::from_iter(budgets.iter().map(|&budget| Point { budget, ratios }));
    for (point, policy, hits) in results {
        let hits = hits.map_err(|answer| script.blame(POLICIES[policy], answer))?;
        curve[point].ratios[policy] = hits as f64 / lookups;
    }
    Ok(curve)
}
