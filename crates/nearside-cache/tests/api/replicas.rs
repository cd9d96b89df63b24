//! A replicated cache on a made-up machine of three nodes.

use std::time::Duration;

use nearside_cache::{Builder, Cache, ManualClock};
use nearside_numa::{Topology, current_node};

use crate::support::ok;

const NODES: [u32; 3] = [0, 1, 4];

/// Remembers the node on which it was made or cloned.
#[derive(Debug)]
struct Row {
    version: u64,
    node: u32,
}

fn row(version: u64) -> Row {
    let node = current_node();
    Row { version, node }
}

impl Clone for Row {
    fn clone(&self) -> Self {
        row(self.version)
    }
}

struct Machine(Topology, Cache<u64, Row>);

impl Machine {
    fn new(builder: Builder<u64, Row>) -> Self {
        let nodes = NODES
            .iter()
            .fold(Topology::builder(), |it, &id| it.node(id, [id]));
        let topology = nodes.build().unwrap();
        let _entered = topology.enter(0).unwrap();
        Self(topology, builder.replicated().build().unwrap())
    }

    fn on<R>(&self, node: u32, work: impl FnOnce(&Cache<u64, Row>) -> R) -> R {
        let _entered = self.0.enter(node).unwrap();
        work(&self.1)
    }

    fn versions(&self, key: u64) -> [Option<u64>; 3] {
        NODES.map(|node| self.on(node, |cache| cache.get(&key).found().map(|it| it.version)))
    }
}

#[test]
fn one_load_serves_all_nodes_and_the_others_clone_it_for_themselves() {
    let machine = Machine::new(Cache::builder().max_entries(900));
    for key in 0..300 {
        for node in NODES {
            machine.on(node, |cache| drop(cache.get_or_load(&key, || ok(row(key)))));
        }
    }
    let stats = machine.1.stats();
    assert_eq!(
        (stats.loads, stats.hits, stats.entries, stats.used),
        (300, 600, 300, 900)
    );
    assert_eq!(machine.1.iter().count(), 300);
    machine.on(4, |cache| {
        assert_eq!(cache.node_of(&0), 4);
        // The other third are this node's masters, which node 0 loaded.
        let cloned = (0..300).filter(|key| cache.get(key).found().unwrap().node == 4);
        assert!((150..250).contains(&cloned.count()));
    });
}

#[test]
fn every_write_reaches_every_node() {
    let machine = Machine::new(Cache::builder().max_entries(900));
    let cache = &machine.1;
    for key in 0..30 {
        for version in 0..2 {
            _ = cache.insert(key, row(version));
            assert_eq!(machine.versions(key), [Some(version); 3]);
        }
        match key % 3 {
            0 => _ = cache.invalidate(&key),
            1 => _ = cache.insert_absent(key),
            _ => cache.invalidate_all(),
        }
        assert_eq!(machine.versions(key), [None; 3]);
    }
}

#[test]
fn hits_on_any_one_node_keep_an_entry_and_eviction_takes_all_copies() {
    for node in NODES {
        let machine = Machine::new(Cache::builder().max_entries(12));
        _ = machine.1.insert(0, row(0));
        for key in 1..200 {
            assert!(machine.on(node, |cache| cache.get(&0).is_found()));
            _ = machine.1.insert(key, row(key));
            machine.versions(key);
        }
        let cached = (0..200).filter(|&key| machine.versions(key) != [None; 3]);
        assert_eq!(cached.count(), 4);
    }
}

#[test]
fn use_on_any_one_node_puts_off_the_time_to_idle_on_all() {
    for node in NODES {
        let (clock, idle) = (ManualClock::new(), Duration::from_secs(2));
        let builder = Cache::builder().max_entries(9).clock(clock.clone());
        let machine = Machine::new(builder.time_to_idle(idle));
        _ = machine.1.insert(0, row(7));
        machine.versions(0);
        for _ in 0..5 {
            clock.advance(idle / 2);
            machine.1.flush().unwrap();
            assert!(machine.on(node, |cache| cache.get(&0).is_found()));
        }
        assert_eq!(machine.versions(0), [Some(7); 3]);
        clock.advance(idle);
        assert_eq!(machine.versions(0), [None; 3]);
    }
}
