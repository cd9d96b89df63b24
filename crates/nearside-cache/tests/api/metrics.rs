use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

#[derive(Default)]
struct Cells(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Cells {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let label = key.labels().next().unwrap();
        let name = format!("{} {}={}", key.name(), label.key(), label.value());
        self.0.lock().unwrap().entry(name).or_default().clone()
    }
}

impl Recorder for Cells {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }
    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }
    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn reporting_twice_does_not_count_twice() {
    let (cache, cells) = (crate::support::entries(10, 10), Cells::default());
    _ = cache.insert(1, 1);
    for _ in 0..3 {
        cache.get(&1);
        metrics::with_local_recorder(&cells, || cache.stats().record_metrics("rows"));
    }
    let read = |name: &str| cells.0.lock().unwrap()[name].load(SeqCst);
    assert_eq!(read("nearside_cache_hits_total cache=rows"), 3);
    assert_eq!(
        f64::from_bits(read("nearside_cache_entries cache=rows")),
        1.0
    );
}
