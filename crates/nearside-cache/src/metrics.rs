//! Reporting to the `metrics` crate.

use metrics::{counter, gauge};

use crate::Stats;

impl Stats {
    /// Reports these figures to the `metrics` recorder, each as `nearside_cache_<field>` with the
    /// label `cache = name`. The counters' names end in `_total`; what the cache holds is a gauge.
    ///
    /// A lookup never calls the recorder, which would make threads contend. Call this before each
    /// scrape, or on a timer.
    pub fn record_metrics(&self, name: &str) {
        let label = [("cache", name.to_owned())];
        macro_rules! report {
            (counters: $($count:ident)+; gauges: $($level:ident)+;) => {
                $(counter!(concat!("nearside_cache_", stringify!($count), "_total"), &label)
                    .absolute(self.$count);)+
                $(gauge!(concat!("nearside_cache_", stringify!($level)), &label)
                    .set(self.$level as f64);)+
            };
        }
        report! {
            counters: hits negative_hits misses loads refreshes failed_loads superseded_loads
                refused_too_large refused_withheld evictions negative_evictions expirations;
            gauges: entries negative_entries used negative_used;
        }
    }
}
