//! One published value.

use nearside_rcu::{Rcu, ReplicatedRcu};

use super::{Batch, Built, Case, Contender, Family, Popularity::OneKey, Site, Subject, Traffic};
use crate::subjects::values::{Cached, Published, Smr, Swapped};

struct Value<P>(P);

impl<P: Published> Subject for Value<P> {
    fn batch(&self, traffic: Traffic, _: usize, seed: u64) -> Batch<'_> {
        let mut load = self.0.reader();
        traffic.drive(
            1,
            seed,
            #[inline(always)]
            move |key, is_write| {
                if is_write {
                    self.0.store(key);
                    0
                } else {
                    load()
                }
            },
        )
    }
}

fn build<P: Published + 'static>(_: &Site) -> Built {
    Ok(Box::new(Value(P::new(1))))
}

pub fn family() -> Family {
    let case = |name, writes, about: &str| Case::new(name, OneKey, writes, about.to_owned());
    Family {
        cases: vec![
            case("rcu/read", 0.0, "loads of one value"),
            case("rcu/mixed", 0.001, "loads of one value, 0.1% stores"),
        ],
        contenders: vec![
            Contender::ours(Rcu::NAME, build::<Rcu<u64>>),
            Contender::ours(ReplicatedRcu::NAME, build::<ReplicatedRcu<u64>>),
            Contender::peer(Swapped::NAME, build::<Swapped>),
            Contender::peer(Cached::NAME, build::<Cached>),
            Contender::peer(Smr::NAME, build::<Smr>),
        ],
        ..Family::default()
    }
}
