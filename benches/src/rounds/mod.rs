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
//! use nearside_bench::keys::Keys;
//! use nearside_bench::rounds::{Options, Race, Target};
//! use nearside_bench::table::{self, Table};
//!
//! let options = Options::default(); // A benchmark calls `Options::from_args()`.
//! let mut report = Table::new(["cell", "rwlock", "ratio", "target"]);
//! if options.selects("read/2") {
//!     let keys = Keys::uniform(64, 4096, 1);
//!     let (rwlock, mutex) = (&RwLock::new([0u8; 64]), &Mutex::new([0u8; 64]));
//!     let mut race = Race::new(2, &options);
//!     race.add("rwlock", |thread| {
//!         let mut keys = keys.cursor(thread);
//!         move || _ = black_box(rwlock.read().unwrap()[keys.next_key() as usize])
//!     });
//!     race.add("mutex", |thread| {
//!         let mut keys = keys.cursor(thread);
//!         move || _ = black_box(mutex.lock().unwrap()[keys.next_key() as usize])
//!     });
//!     let outcome = race.run();
//!     let ratio = outcome.ratio("rwlock", "mutex");
//!     report.row([
//!         "read/2".to_owned(),
//!         table::rate(outcome.rate("rwlock")),
//!         ratio.to_string(),
//!         Target::AtLeast(1.0).verdict(ratio.median),
//!     ]);
//! }
//! report.print();
//! ```

mod contender;
mod gate;
mod layout;
mod options;
mod outcome;
mod race;
mod sampled;
mod workers;

pub use layout::Layout;
pub use options::Options;
pub use outcome::{Outcome, Ratio, Target, geometric_mean};
pub use race::{Length, Race};
pub use sampled::{Batch, Latencies};
pub use workers::{available_threads, on_cpus, on_threads};
