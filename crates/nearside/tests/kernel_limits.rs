//! The structures under a process's limits.
//!
//! They hold on any machine. `scripts/guest-tests` runs them on machines with several nodes.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![cfg(not(any(nearside_sanitize, nearside_portable)))]

use std::fs;

use nearside::cache::Cache;
use nearside::map::{HashMap, ReplicatedMap};
use nearside::numa::{Homes, Topology};
use nearside::rcu::ReplicatedRcu;
use nearside_testkit::in_own_process;

#[test]
fn replicas_that_cannot_be_placed_are_not_kept() {
    in_own_process(&[("NEARSIDE_BIND", "off")], || {
        let cache = Cache::<u64, u64>::builder().max_entries(100).replicated();
        let homes = [
            ReplicatedRcu::new(7).homes(),
            ReplicatedMap::<u64, u64>::new().homes(),
            ReplicatedMap::<u64, u64>::builder()
                .build()
                .unwrap()
                .homes(),
            cache.build().unwrap().homes(),
        ];
        assert_eq!(homes.map(|homes| homes.nodes().len()), [1; 4]);
    });
}

#[test]
fn a_map_of_one_entry_needs_little_address_space() {
    // glibc would reserve 64 MiB for this thread.
    in_own_process(&[("MALLOC_ARENA_MAX", "1")], || {
        Topology::current();
        let sizes = fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
        let nodes = Homes::default().nodes().len().min(2) as u64;
        let bytes = pages * 4096 + nodes * (17 << 20);
        let limit = libc::rlimit {
            rlim_cur: bytes,
            rlim_max: bytes,
        };
        // SAFETY: the kernel only reads the limit.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
        let map = HashMap::new();
        map.insert(1u64, 2u64);
        assert_eq!(*map.get(&1).unwrap(), 2);
    });
}

#[test]
fn large_inline_entries_share_mappings() {
    in_own_process(&[], || {
        let mappings = || {
            fs::read_to_string("/proc/self/maps")
                .unwrap()
                .lines()
                .count()
        };
        let (map, before) = (HashMap::new(), mappings());
        (0..1000u64).for_each(|key| _ = map.insert(key, [1u8; 64 << 10]));
        map.retain(|key, _| key % 2 == 0);
        nearside::rcu::flush().unwrap();
        assert!(mappings() < before + 50, "{}", mappings() - before);
    });
}
