//! Writers and readers on different nodes at once.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use nearside_map::ReplicatedMap;

use crate::{Hashes, contents, enter, on_each_node};

fn on_all_nodes_at_once(nodes: u32, work: impl Fn(u32) + Sync) {
    thread::scope(|scope| {
        for node in 0..nodes {
            let work = &work;
            scope.spawn(move || {
                let _entered = enter(nodes, node);
                work(node);
            });
        }
    });
}

#[test]
fn no_update_is_lost_while_neighbours_come_and_go() {
    for hashes in [u64::MAX, 40] {
        let _entered = enter(3, 0);
        let map = ReplicatedMap::with_hasher(Hashes(hashes));
        on_all_nodes_at_once(3, |node| {
            for round in 0..1500u32 {
                map.pin().update_or_insert(round % 3, |count| count + 1, 1);
                map.insert(10 + round, node);
                map.remove(&(10 + round.saturating_sub(100)));
                if round % 200 == node {
                    map.shrink_to_fit();
                }
            }
        });
        let entries = contents(&map);
        assert_eq!([0, 1, 2].map(|key| entries[&key]), [1500; 3]);
        assert!(entries.keys().copied().skip(3).eq(1410..1510));
    }
}

#[test]
fn no_node_is_behind_a_write_that_has_returned() {
    let _entered = enter(3, 0);
    let (map, returned) = (ReplicatedMap::from([(0, 0)]), AtomicU32::new(0));
    on_all_nodes_at_once(3, |_| {
        for _ in 0..2000 {
            let written = *map.update(0, |count| count + 1).unwrap();
            let floor = returned.fetch_max(written, Ordering::AcqRel).max(written);
            let seen = on_each_node(&map, || map.get_cloned(&0).unwrap());
            assert!(seen.iter().all(|&count| count >= floor));
        }
    });
    assert_eq!(contents(&map)[&0], 6000);
}
