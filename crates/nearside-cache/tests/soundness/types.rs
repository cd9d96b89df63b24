//! Keys and values of unusual size and alignment, and the auto traits.

use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use nearside_cache::{
    BudgetError, BuildError, Builder, Cache, EntryRef, Iter, LoadError, ManualClock, Ref, Withheld,
};
use nearside_testkit::Census;

use crate::audit;
use crate::support::{entries, ok};

/// Takes each pair through insertion, loading and eviction, and through a load that is not kept.
fn round_trip<K, V>(pair: impl Fn(u8) -> (K, V))
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: PartialEq + Debug + Send + Sync + 'static,
{
    for room in [0, 3] {
        let cache = Cache::<K, V>::builder().max_entries(room).build().unwrap();
        for nth in 0..12 {
            let (key, value) = pair(nth);
            if nth % 2 == 0 {
                _ = cache.insert(key.clone(), pair(nth).1);
            }
            let found = cache.get_or_load(&key, || ok(pair(nth).1));
            let found = found.unwrap().unwrap();
            assert!(std::ptr::from_ref(&*found).is_aligned());
            assert_eq!(*found, value);
        }
        assert_eq!(cache.is_empty(), room == 0);
        for entry in &cache {
            assert!(std::ptr::from_ref(entry.key()).is_aligned());
        }
        audit(&cache);
    }
}

#[test]
fn zero_sized_keys_and_values() {
    round_trip(|_| ((), ()));
    round_trip(|nth| (nth, ()));
    round_trip(|_| ([0_u128; 0], 7));
}

#[test]
fn a_zero_sized_value_is_dropped_once_and_a_negative_entry_drops_none() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            DROPS.fetch_add(1, SeqCst);
        }
    }
    let cache = entries(4, 4);
    for key in 0..20 {
        _ = cache.insert(key, Counted);
        _ = cache.insert_absent(key / 2);
    }
    drop(cache);
    nearside_rcu::flush().unwrap();
    assert_eq!(DROPS.load(SeqCst), 20);
}

#[test]
fn over_aligned_keys_and_values() {
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    #[repr(align(256))]
    struct Lines(u8);
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    #[repr(align(8192))]
    struct Pages(u8);
    round_trip(|nth| (Lines(nth), nth));
    round_trip(|nth| (nth, Pages(nth)));
    round_trip(|nth| (Pages(nth), Lines(nth)));
}

#[test]
fn very_large_keys_and_values() {
    let roomy = thread::Builder::new().stack_size(256 << 20);
    let work = || round_trip(|nth| ([nth; 70_000], [nth; 1 << 20]));
    roomy.spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_narrowed_reference_keeps_the_whole_value_whether_or_not_it_was_cached() {
    for room in [0, 1] {
        let (cache, census) = (entries(room, 0), Census::default());
        let load = || ok((census.value(1), String::from("pg_class")));
        let whole = cache.get_or_load(&1, load).unwrap().unwrap();
        let whole = Ref::filter_map(whole, |_| None::<&u8>).unwrap_err();
        let name = Ref::map(whole.clone(), |row| row.1.as_str());
        let tail = Ref::filter_map(name, |name| name.get(3..)).unwrap();
        drop(whole);
        cache.invalidate(&1);
        cache.flush().unwrap();
        assert_eq!((&*tail, census.alive()), ("class", 1));
        thread::scope(|scope| drop(scope.spawn(move || drop(tail))));
        cache.flush().unwrap();
        assert_eq!(census.alive(), 0);
    }
}

#[test]
fn the_auto_traits_are_kept() {
    fn shared<T: Send + Sync + Unpin>() {}
    fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    shared::<(Cache<u8, u8>, Builder<u8, u8>, ManualClock)>();
    shared::<(Ref<'_, str>, EntryRef<'_, u8, u8>, Iter<'_, u8, u8>)>();
    shared::<(BuildError, BudgetError, LoadError<String>)>();
    unwind_safe::<(Cache<u8, u8>, Ref<'_, str>)>();
    shared::<Withheld<'_, u8, u8>>();
}

#[test]
fn a_struct_that_has_a_cache_needs_no_bounds() {
    #[derive(Debug)]
    struct Layer<K, V>(Cache<K, V>);
    fn size<K, V>(layer: &Layer<K, V>) -> usize {
        layer.0.len()
    }
    assert_eq!(size(&Layer(entries::<u8>(1, 1))), 0);
}
