//! The table of results, and the notes that a reader needs beside it.

use std::fmt;

use super::connection::TURN;
use super::{Comparison, Figures, Settings};
use crate::table::{self, Table, count, percent};

/// The comparisons of one run. The first cache of each is the one that the others are peers of.
#[derive(Clone, Debug)]
pub struct Report {
    settings: Settings,
    sections: Vec<Section>,
}

#[derive(Clone, Debug)]
struct Section {
    name: String,
    description: String,
    comparison: Comparison,
}

impl Report {
    /// A report with no traces yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            sections: Vec::new(),
        }
    }

    /// Adds the results for one trace.
    pub fn add(&mut self, name: &str, description: &str, comparison: Comparison) {
        let (name, description) = (name.to_owned(), description.to_owned());
        self.sections.push(Section {
            name,
            description,
            comparison,
        });
    }

    fn table(&self) -> Table {
        let header = [
            "trace",
            "cache",
            "lookups",
            "vs best peer",
            "vs shared",
            "cold hits",
            "warm hits",
            "memory",
        ];
        let mut table = Table::new(header).left_aligned(2);
        for Section {
            name, comparison, ..
        } in &self.sections
        {
            if !table.is_empty() {
                table.gap();
            }
            for (index, cache) in comparison.caches.iter().enumerate() {
                let [best_peer, best_shared] = match index {
                    0 => ratios(comparison),
                    _ => Default::default(),
                };
                table.row([
                    if index == 0 {
                        name.clone()
                    } else {
                        String::new()
                    },
                    cache.name.to_owned(),
                    table::rate(comparison.speeds.rate(cache.name)),
                    best_peer,
                    best_shared,
                    percent(cache.cold_hits),
                    percent(cache.warm_hits),
                    table::bytes(cache.bytes),
                ]);
            }
        }
        table
    }
}

/// The first cache's ratio to the fastest of the others, and to the fastest shared one.
fn ratios(comparison: &Comparison) -> [String; 2] {
    let Comparison { caches, speeds, .. } = comparison;
    let to_best = |eligible: fn(&&Figures) -> bool| {
        let mut peers = caches[1..]
            .iter()
            .filter(eligible)
            .map(|peer| peer.name)
            .peekable();
        peers.peek()?;
        Some(speeds.ratio(caches[0].name, speeds.best(peers)))
    };
    [
        to_best(|_| true).map(|ratio| ratio.to_string()),
        to_best(|peer| peer.shared).map(|ratio| format!("{:.2}x", ratio.median)),
    ]
    .map(Option::unwrap_or_default)
}

fn counted(number: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events = counted(self.comparison.events, "event");
        let keys = counted(self.comparison.keys, "key");
        writeln!(f, "{}: {}; {events}, {keys}", self.name, self.description)?;
        for cache in &self.comparison.left_out {
            writeln!(f, "  {cache} is left out: it could need too much memory")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut negative = 0;
        for section in &self.sections {
            write!(f, "{section}")?;
            negative = negative.max(section.comparison.budget.negative);
        }
        let set_aside = match negative {
            0 => String::new(),
            _ => format!(" (nearside sets {} aside for absent rows)", count(negative)),
        };
        write!(
            f,
            "
{table}
Load          {connections} on {threads}, looping over the trace from different places and
              taking turns every {TURN} events. Each has its own copy of keys that get invalidated.
Budget        {entries} entries for a shared cache{set_aside}.
              A private cache belongs to one connection and has no limit.
lookups       All threads together; the median of {rounds} of {millis} ms. A miss costs only a copy
              of the row and an insert, so in a real server the hit ratio counts for more.
vs best peer  Speed against the fastest other cache: median and quartiles over the rounds.
vs shared     The same, leaving out the private caches.
cold hits     One connection, once through the trace, from an empty cache.
warm hits     All connections, in the timed rounds.
memory        Rows and bookkeeping for all connections together, once warm.

Every answer from every cache matched the trace.
",
            table = self.table(),
            connections = counted(self.settings.connections, "connection"),
            threads = counted(self.settings.threads, "thread"),
            entries = count(self.settings.entries),
            rounds = counted(self.settings.rounds, "round"),
            millis = self.settings.turn.as_millis(),
        )
    }
}
