//! Maps whose keys come and go.

use std::time::Instant;

use crate::report::{Section, Unit};
use crate::rounds::Ratio;
use crate::subjects::maps::{Dashmap, Map, Ours, Words};
use crate::sweep::case::{Built, Case, Setup, Site, Studied, Suite, looping, once};
use crate::sweep::traffic::repeat;
use crate::table::count;

/// A contender for each of our two maps and each peer.
macro_rules! lineup {
    ($build:ident($keys:expr)) => {{
        let ours = [
            contender!(ours, $build::<Ours<u64>>($keys)),
            contender!(ours, $build::<Words>($keys)),
        ];
        ours.into_iter().chain(peers!($build::<u64>($keys)))
    }};
}

pub fn add(suite: &mut Suite, setup: &Setup) {
    let keys = setup.size(10_000);
    let all = count(keys as usize);
    let about = format!("an insert of a new key and a removal of the oldest, among {all}");
    let case = Case::new("map/churn", about).alias("workload/churn");
    suite.family([case], lineup!(churn(keys)));

    let keys = setup.size(1_000_000);
    let about = format!("inserts into an empty map, up to {}", count(keys as usize));
    let case = Case::new("map/growth", about).alias("workload/growth");
    suite.family([case.most_rounds(7).extra()], lineup!(growth(keys)));

    let keys = setup.size(10_000_000);
    let about = format!("keys removed by one `clear` of {}", count(keys as usize));
    let case = Case::new("map/clear", about).threads(&[1]).most_rounds(3);
    let contenders = [
        contender!(ours, clear::<Ours<u64>>(keys)),
        contender!(ours, clear::<Words>(keys)),
        contender!(peer, clear::<Dashmap<u64>>(keys)),
    ];
    suite.family([case.extra()], contenders).bytes = 80 * keys as usize;

    let about = format!(
        "the slowest insert as a map grows to {}",
        count(keys as usize)
    );
    suite.study("map/pause", about, move |_, table| pauses(keys, table));
}

/// One thread's keys in a map, which it takes out when the race is over.
struct Window<'a, M: Map<u64>> {
    map: &'a M,
    keys: std::ops::Range<u64>,
}

impl<M: Map<u64>> Window<'_, M> {
    #[inline]
    fn advance(&mut self) -> u64 {
        self.map.put(self.keys.end, 1);
        self.map.remove(&self.keys.start);
        self.keys = self.keys.start + 1..self.keys.end + 1;
        0
    }
}

impl<M: Map<u64>> Drop for Window<'_, M> {
    fn drop(&mut self) {
        self.keys.clone().for_each(|key| self.map.remove(&key));
    }
}

fn churn<M: Map<u64> + 'static>(_: &Site, residents: u64) -> Built {
    let map = M::with_capacity(residents as usize);
    looping((map, residents), |(map, residents), thread| {
        let first = thread.seed >> 1;
        let keys = first..first + residents.div_ceil(thread.count as u64);
        keys.clone().for_each(|key| map.put(key, 1));
        let mut window = Window { map, keys };
        repeat(move || window.advance())
    })
}

fn growth<M: Map<u64> + 'static>(_: &Site, keys: u64) -> Built {
    once(move || {
        let map = M::with_capacity(0);
        move |thread| {
            let insert = |inserted, key| (map.put(key, key), inserted + 1).1;
            thread.share(keys).fold(0, insert)
        }
    })
}

fn clear<M: Map<u64> + 'static>(_: &Site, keys: u64) -> Built {
    once(move || {
        let map = M::filled((0..keys as usize).map(|key| key as u64));
        move |thread| match thread.index {
            0 => (map.clear(), keys).1,
            _ => 0,
        }
    })
}

/// In nanoseconds.
fn slowest_insert<M: Map<u64>>(keys: u64) -> f64 {
    let (map, mut before) = (M::with_capacity(0), Instant::now());
    let time_insert = |key| {
        map.put(key, key);
        let began = std::mem::replace(&mut before, Instant::now());
        (before - began).as_nanos() as f64
    };
    (0..keys).map(time_insert).fold(0.0, f64::max)
}

fn pauses(keys: u64, table: Section) -> Studied {
    let mut table =
        table
            .column("map", "map", Unit::Text)
            .column("slowest", "slowest insert", Unit::Nanos);
    type Slowest = fn(u64) -> f64;
    let maps: [(_, Slowest); 3] = [
        (Ours::<u64>::NAME, slowest_insert::<Ours<u64>>),
        (Words::NAME, slowest_insert::<Words>),
        (Dashmap::<u64>::NAME, slowest_insert::<Dashmap<u64>>),
    ];
    let rounds = [(); 3].map(|()| maps.map(|(_, slowest)| slowest(keys)));
    for (at, (name, _)) in maps.into_iter().enumerate() {
        table.row([name.into(), Ratio::of(rounds.map(|it| it[at])).into()]);
    }
    Ok(table)
}
