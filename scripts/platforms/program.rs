//! What `check-platforms` builds for each target, and runs on wasm32, which has no clock, no threads
//! and no files.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use nearside::cache::{Cache, ManualClock};
use nearside::map::{HashMap, HashSet, LockMap, ReplicatedMap, WordMap};
use nearside::numa::{Buffer, PerNode, Placement, Topology, current_node, pin_to_node};
use nearside::rcu::{Rcu, ReplicatedRcu, flush, flush_timeout};

const KEYS: u64 = 20_000;

#[cfg(target_family = "wasm")]
#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn report(start: *const u8, len: usize);
}

#[unsafe(no_mangle)]
pub extern "C" fn run() {
    #[cfg(target_family = "wasm")]
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.to_string();
        report(message.as_ptr(), message.len());
    }));
    machine();
    values();
    maps();
    lock_map();
    caches();
    flush().unwrap();
    flush_timeout(Duration::from_secs(1)).unwrap();
}

fn machine() {
    assert_eq!(Topology::current().nodes().len(), 1);
    pin_to_node(current_node()).unwrap();
    assert_eq!(*PerNode::new(|_| 7).local(), 7);
    let buffer = Buffer::zeroed(100_000, Placement::Interleaved).unwrap();
    assert!(buffer.iter().all(|&byte| byte == 0));
}

fn values() {
    let life = Arc::new(());
    let (plain, replicated) = (Rcu::new((0, life.clone())), ReplicatedRcu::new(0));
    for next in 1..KEYS {
        let before = plain.load();
        plain.store((next, life.clone()));
        replicated.store(next);
        assert_eq!(
            [before.0 + 1, plain.load().0, *replicated.load()],
            [next; 3]
        );
    }
    // Garbage must not wait for a clock that stands still.
    assert!(Arc::strong_count(&life) < KEYS as usize / 4);
    drop(plain);
    flush().unwrap();
    assert_eq!(Arc::strong_count(&life), 1);
}

fn lock_map() {
    let counts = LockMap::new();
    (0..3 * KEYS).for_each(|call| *counts.entry(call % KEYS).or_insert(0) += 1);
    // So many reads bias the key's lock, and the removal revokes that.
    assert!((0..100).all(|_| *counts.get(&7).unwrap() == 3));
    assert_eq!(counts.remove(&7), Some((7, 3)));
    assert_eq!(counts.iter().count(), KEYS as usize - 1);
}

fn maps() {
    let (map, set, words) = (HashMap::new(), HashSet::new(), WordMap::<u64, u64>::new());
    let replicated = ReplicatedMap::new();
    for key in 0..KEYS {
        map.insert(key.to_string(), key);
        set.insert(key);
        words.insert(key << 40, key);
        replicated.insert(key, key);
    }
    for key in (0..KEYS).step_by(2) {
        assert_eq!(*map.remove(&key.to_string()).unwrap(), key);
        assert!(set.remove(&key));
        assert_eq!(words.remove(key << 40), Some(key));
        assert_eq!(*replicated.remove(&key).unwrap(), key);
    }
    let lens = [map.len(), set.len(), words.len(), replicated.len()];
    assert_eq!(lens, [KEYS as usize / 2; 4]);
    assert_eq!(map.pin().values().sum::<u64>(), KEYS * KEYS / 4);
    map.clear();
    assert!(map.is_empty());
}

fn caches() {
    let cache = Cache::<u64, String>::builder()
        .max_entries(1000)
        .build()
        .unwrap();
    let answer = |key: u64| Ok::<_, Infallible>(Some(key.to_string()));
    for key in 0..KEYS {
        let value = cache.get_or_load(&key, || answer(key)).unwrap().unwrap();
        assert_eq!(*value, key.to_string());
    }
    assert!((500..=1000).contains(&cache.len()));
    let load = pin!(cache.get_or_load_async(&KEYS, || async { answer(7) }));
    let loaded = load.poll(&mut Context::from_waker(Waker::noop()));
    assert!(matches!(loaded, Poll::Ready(Ok(Some(value))) if *value == "7"));

    let minute = Duration::from_secs(60);
    let expiring = || {
        Cache::<u64, u64>::builder()
            .max_entries(10)
            .time_to_live(minute)
    };
    // Entries that never expired would be wrong answers.
    assert_eq!(expiring().build().is_err(), cfg!(target_family = "wasm"));
    let clock = ManualClock::new();
    let cache = expiring().clock(clock.clone()).build().unwrap();
    assert!(cache.insert(1, 10).is_kept());
    assert!(cache.get(&1).is_found());
    clock.advance(minute);
    assert!(cache.get(&1).is_unknown());
}
