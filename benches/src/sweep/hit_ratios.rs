//! Tables of hit ratios: one thread, default settings, insert on a miss.

use super::case::Studied;
use crate::report::{Section, Unit, Value};
use crate::trace::public;

/// Makes a cache of this many entries, as a function that uses a key and says whether that hit.
pub type NewCache = fn(usize) -> Box<dyn FnMut(u64) -> bool>;

/// A table with a column for each of `caches`, the first of which is nearside's.
pub struct HitRatios<'a> {
    table: Section,
    caches: &'a [(&'a str, NewCache)],
    points: Vec<Vec<f64>>,
}

impl<'a> HitRatios<'a> {
    pub fn new(table: Section, caches: &'a [(&'a str, NewCache)]) -> Self {
        let table =
            table
                .column("trace", "trace", Unit::Text)
                .column("entries", "entries", Unit::Count);
        let column = |table: Section, &(name, _): &(&str, _)| table.column(name, name, Unit::Share);
        let table = caches.iter().fold(table, column);
        Self {
            table: table.column("lead", "points over the best other", Unit::Number),
            caches,
            points: Vec::new(),
        }
    }

    /// Adds a row. The first `warm_up` lookups do not count.
    pub fn measure(&mut self, trace: &str, keys: &[u64], warm_up: usize, entries: usize) {
        let ratios = Vec::from_iter(self.caches.iter().map(|(_, new)| {
            let (mut is_hit, lookups) = (new(entries), keys.iter().enumerate());
            let hits = lookups.filter(|&(nth, &key)| is_hit(key) && nth >= warm_up);
            hits.count() as f64 / (keys.len() - warm_up) as f64
        }));
        self.row([trace.into(), entries.into()], &ratios);
        self.points.push(ratios);
    }

    fn row(&mut self, names: [Value; 2], ratios: &[f64]) {
        let lead = 100.0 * (ratios[0] - ratios[1..].iter().copied().fold(0.0, f64::max));
        let figures = ratios.iter().copied().chain([lead]).map(Value::from);
        self.table.row(names.into_iter().chain(figures));
    }

    /// The table, with a last row of means.
    pub fn finish(mut self) -> Section {
        let sum = |cache| {
            self.points
                .iter()
                .map(|it: &Vec<f64>| -> f64 { it[cache] })
                .sum::<f64>()
        };
        let means = (0..self.caches.len()).map(|cache| sum(cache) / self.points.len() as f64);
        let means = Vec::from_iter(means);
        self.row(["mean".into(), Value::Missing], &means);
        self.table
    }

    /// The table for the 20 points of the published traces.
    pub fn published(mut self) -> Studied {
        let Some(directory) = public::directory() else {
            let variable = public::DIRECTORY_VARIABLE;
            return Ok((self.table).note(format!("Set {variable} to the traces' directory.")));
        };
        for trace in public::TRACES {
            let keys = trace.load(&directory)?;
            for &entries in trace.sizes {
                self.measure(trace.name, &keys, 0, entries);
            }
        }
        Ok(self.finish())
    }
}
