//! Forgetting may leak, and nothing worse. It affects the whole process, so each test has its own.

use std::mem::forget;
use std::sync::Arc;

use nearside_map::{FlushError, HashMap, HashSet, ReplicatedMap, WordMap, flush};

use crate::common::{enter, settled};
use nearside_testkit::{Census, in_own_process};

fn after_one_step(mut iterator: impl Iterator) {
    assert!(iterator.next().is_some());
    forget(iterator);
}

#[test]
fn forgotten_refs_and_their_iterators_leak_only_what_they_held() {
    in_own_process(&[], || {
        let (census, _entered) = (Census::default(), enter(2, 0));
        let entries = |keys| (0..keys).map(|key| (key, Arc::new(census.value(key))));
        let map: HashMap<_, _> = entries(3000).collect();
        let replicated: ReplicatedMap<_, _> = entries(3000).collect();
        forget((map.remove(&1), replicated.remove(&1)));
        forget((map.get(&2), replicated.get(&2)));
        assert_eq!(settled(&census), 6000);

        let set: HashSet<_> = (0..3000).map(|key| key.to_string()).collect();
        let words: WordMap<u32, u32> = (0..3000).map(|key| (key, key)).collect();
        forget(set.get("1"));
        after_one_step(map.iter());
        after_one_step(replicated.iter());
        after_one_step(set.iter());
        after_one_step(words.iter());

        // Entries that are still in a map go with it, and the two removed ones stay.
        drop((map, replicated, set, words));
        assert_eq!(settled(&census), 2);

        let map: HashMap<_, _> = entries(10).collect();
        after_one_step(map.into_iter());
        assert_eq!(settled(&census), 2 + 9);
    });
}

#[test]
fn forgotten_views_keep_what_is_retired_until_their_map_goes() {
    in_own_process(&[], || {
        let (census, _entered) = (Census::default(), enter(2, 0));
        let entries = |keys| (0..keys).map(|key| (key, Arc::new(census.value(key))));
        let map: HashMap<_, _> = entries(100).collect();
        let replicated: ReplicatedMap<_, _> = entries(100).collect();
        let (set, words) = (HashSet::from([1]), WordMap::from([(1u32, 1u32)]));

        let views = Box::leak(Box::new((map.pin(), replicated.pin(), set.pin())));
        let lent = [views.0.get(&7).unwrap(), views.1.get(&7).unwrap()];
        after_one_step(views.0.iter());
        after_one_step(views.0.get_many(&[1, 2]));
        after_one_step(views.1.iter());
        after_one_step(views.2.iter());
        after_one_step(words.get_many([1, 2]));

        // Replaces the first hundred, in tables that are rebuilt many times.
        (&map).extend(entries(3000));
        (&replicated).extend(entries(3000));
        (&words).extend((0..3000).map(|key| (key, key)));
        nearside_rcu::reclaim();
        assert_eq!(lent.map(|value| value.get()), [7, 7]);

        assert!(matches!(flush(), Err(FlushError::GuardHeld)));
        assert_eq!(census.alive(), 6000 + 200);
        drop((map, replicated, set, words));
        assert_eq!(census.alive(), 0);
    });
}
