//! Times contenders in one process, in short interleaved rounds.
//!
//! A machine's speed drifts by tens of percent, but it drifts alike for rounds that run back to
//! back. So a [`Race`] gives each contender one short turn a round, in rotating order and after
//! a warm-up round, and its [`Outcome`] reports the median of the per-round ratios.
//!
//! The same worker threads serve the whole race and start each turn together. Each builds its
//! own closure for each contender, so per-thread state need not be `Send`. The timed loop is
//! compiled for that closure and makes no dynamic call.
//!
//! Workers are pinned, one to a CPU, so each sees a machine of one CPU. Build shared structures
//! outside them: many choose their number of shards from what they see.
//!
//! ```
//! use std::hint::black_box;
//! use std::sync::{Mutex, RwLock};
//!
//! use nearside_bench::rounds::Race;
//!
//! let (rwlock, mutex) = (&RwLock::new(0), &Mutex::new(0));
//! let mut race = Race::new(2);
//! race.add("rwlock", |_thread| || _ = black_box(*rwlock.read().unwrap()));
//! race.add("mutex", |_thread| || _ = black_box(*mutex.lock().unwrap()));
//! let ratio = race.run().ratio("rwlock", "mutex");
//! assert!(ratio.low <= ratio.median && ratio.median <= ratio.high);
//! ```

mod contender;
mod gate;
mod layout;
mod outcome;
mod race;
mod sampled;
mod workers;

pub use layout::Layout;
pub use outcome::{Outcome, Ratio, geometric_mean};
pub use race::{Length, Race};
pub use sampled::{Batch, Latencies};
pub use workers::{available_threads, on_cpus, on_threads};
