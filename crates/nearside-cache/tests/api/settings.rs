use std::time::Duration;

use nearside_cache::{Builder, Cache, Clock, Placement};
use nearside_numa::Topology;

use crate::support::{entries, ok};

#[test]
fn a_bad_configuration_names_the_setting() {
    let new = Cache::<String, String>::builder;
    let fine = || new().max_entries(1);
    let cases: [(Builder<_, _>, &[&str]); 12] = [
        (new(), &["`max_entries`", "`max_bytes`"]),
        (fine().max_bytes(1), &["`max_entries`", "`max_bytes`"]),
        (fine().weigher(|_, _| 1), &["`weigher`", "`max_bytes`"]),
        (new().max_bytes(1), &["`weigher`", "`max_bytes`"]),
        (new().max_weight(1), &["`weigher`", "`max_weight`"]),
        (fine().max_weight(1), &["`max_entries`", "`max_weight`"]),
        (fine().negative_weigher(|_| 1), &["`negative_weigher`"]),
        (
            fine().max_negative_bytes(1).max_negative_entries(1),
            &["`max_negative_bytes`"],
        ),
        (
            fine().replicated().placement(Placement::Node(0)),
            &["`replicated`", "`placement`"],
        ),
        (fine().shards(0), &["`shards`"]),
        (fine().shards(3), &["`shards`"]),
        (
            fine().placement(Placement::Node(9_999)),
            &["`placement`", "9999"],
        ),
    ];
    for (builder, words) in cases {
        let error = builder.build().unwrap_err().to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}

#[test]
fn a_budget_keeps_its_unit() {
    let cache = entries::<u64>(1, 1);
    let error = cache.set_max_bytes(1 << 20).unwrap_err().to_string();
    assert!(error.contains("`max_bytes`") && error.contains("`max_entries`"));
    assert!(cache.set_max_negative_bytes(1 << 20).is_err());
}

#[test]
fn byte_budgets_count_overhead_and_the_keys_of_negative_entries() {
    let builder = Cache::<String, u64>::builder().max_bytes(usize::MAX);
    let builder = builder.weigher(|_, _| 0).max_negative_bytes(1 << 20);
    let cache = builder.build().unwrap();
    _ = cache.insert(String::new(), 0);
    _ = cache.insert_absent("x".repeat(5_000));
    let stats = cache.stats();
    assert!((64..200).contains(&stats.used), "{stats:?}");
    assert!((5_064..5_200).contains(&stats.negative_used), "{stats:?}");
}

#[test]
fn the_clock_is_not_read_unless_an_entry_can_expire() {
    struct Forbidden;
    impl Clock for Forbidden {
        fn now(&self) -> Duration {
            panic!("the clock was read");
        }
    }
    let cache = Cache::<u64, u64>::builder().max_entries(2).clock(Forbidden);
    let cache = cache.build().unwrap();
    for key in [1, 1, 2, 3, 4] {
        cache.get_or_load(&key, || ok(key)).unwrap();
        _ = cache.insert(key, key);
    }
    assert_eq!(cache.iter().count(), 2);
    cache.invalidate_all();
    cache.flush().unwrap();
}

#[test]
fn keys_are_on_the_nodes_that_the_placement_names() {
    let topology = Topology::builder()
        .node(0, [0])
        .node(2, [1])
        .build()
        .unwrap();
    let _entered = topology.enter(0).unwrap();
    let on_node_two = |placement| {
        let cache = Cache::<u64, u64>::builder().max_entries(9);
        let cache = cache.placement(placement).build().unwrap();
        (0..1_000).filter(|key| cache.node_of(key) == 2).count()
    };
    assert_eq!(on_node_two(Placement::Node(2)), 1_000);
    assert!((350..650).contains(&on_node_two(Placement::Interleaved)));
}

/// Even in a full cache a shard keeps some spare bytes, which are a share of the old budget.
#[test]
fn a_lowered_budget_ends_growth_at_once() {
    let cache = Cache::<u64, usize>::builder().max_bytes(1 << 20).shards(1);
    let cache = cache.weigher(|_, &weight| weight).build().unwrap();
    (1..2_000).for_each(|key| _ = cache.insert(key, 500));
    _ = cache.insert(0, 3_000);
    cache.invalidate(&0);

    cache.set_max_bytes(1 << 19).unwrap();
    let before = cache.stats().used;
    assert!(cache.insert(0, 2_500).is_kept());
    assert!(cache.stats().used <= before);
}

#[test]
fn a_budget_of_weights_adds_nothing_to_them() {
    for shards in [1, 8] {
        let builder = Cache::<u64, usize>::builder()
            .max_weight(1_000)
            .shards(shards);
        let cache = builder.weigher(|_, &weight| weight).build().unwrap();
        (0..900).for_each(|key| assert!(cache.insert(key, 5).is_kept()));
        assert_eq!((cache.len(), cache.stats().used), (200, 1_000));
        assert!(cache.insert(0, 1_000).is_kept() && !cache.insert(1, 1_001).is_kept());
        assert_eq!(cache.len(), 1);

        cache.set_max_weight(10).unwrap();
        cache.upkeep();
        (0..900).for_each(|key| assert!(cache.insert(key, 0).is_kept()));
        assert_eq!(cache.len(), 10);
        assert!(cache.set_max_entries(5).is_err());
    }
}
