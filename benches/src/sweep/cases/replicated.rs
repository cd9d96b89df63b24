//! Replicas against their plain forms.
//!
//! `replicated/real` uses this machine. `replicated/four` uses a synthetic one of four nodes, and so
//! shows the work that replicas add, but nothing of what local memory saves.

use nearside_rcu::{Rcu, ReplicatedRcu};

use super::maps::steady::{SIZES, numbers};
use super::values;
use crate::subjects::maps::{Map, Ours, Replicated, Unpinned};
use crate::sweep::case::{Case, Contender, Setup, Suite, four_nodes};
use crate::table::count;

pub fn add(suite: &mut Suite, setup: &Setup) {
    for (machine, topology) in [("real", None), ("four", Some(four_nodes()))] {
        let cases = |what: &str, about: &str, stretch| {
            let case = |verb| {
                let name = format!("replicated/{machine}/{verb}/{what}");
                let case = Case::new(name, format!("{verb}s of {about}"));
                case.longer(stretch).extra()
            };
            [case("read"), case("write").writes(1.0).threads(&[1])]
        };
        let contenders = [
            Contender::ours("ReplicatedRcu", values::one::<ReplicatedRcu<u64>>),
            Contender::peer("Rcu", values::one::<Rcu<u64>>),
        ];
        let family = suite.family(cases("rcu", "one value", 1), contenders);
        family.topology = topology.clone();

        for (label, keys) in SIZES {
            // A turn begins by fetching the map again, which must be a small part of it.
            let (stretch, keys) = (if keys > 1_000 { 3 } else { 1 }, setup.size(keys));
            let about = format!("{} uniform keys", count(keys as usize));
            let pinned = pair::<Replicated<u64>, Ours<u64>>(keys);
            let unpinned = pair::<Unpinned<Replicated<u64>>, Unpinned<Ours<u64>>>(keys);
            let cases = cases(&format!("map/{label}"), &about, stretch);
            let family = suite.family(cases, pinned.into_iter().chain(unpinned));
            (family.topology, family.bytes) = (topology.clone(), 400 * keys as usize);
        }
    }
}

fn pair<R: Map<u64> + 'static, P: Map<u64> + 'static>(keys: u64) -> [Contender; 2] {
    [
        Contender::ours(R::NAME, move |site| numbers::<R>(site, keys)).against(P::NAME),
        Contender::peer(P::NAME, move |site| numbers::<P>(site, keys)),
    ]
}
