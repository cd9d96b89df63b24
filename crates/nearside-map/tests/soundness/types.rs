//! Keys and values of any size and alignment, and the auto traits that users may rely on.

use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::{ptr, thread};

use nearside_map::{
    BuildError, Builder, HashMap, HashSet, RandomState, ReplicatedMap, TryReserveError, WordMap,
    flush, map, set, word,
};

use crate::common::enter;

#[test]
fn the_auto_traits_are_kept() {
    fn plain<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    fn send(_: impl Send) {}

    plain::<(HashMap<u8, String>, HashSet<String>, WordMap<u8, u8>)>();
    plain::<(ReplicatedMap<u8, String>, RandomState)>();
    plain::<(Builder<HashSet<u8>>, word::Iter<'_, u8, u8>)>();
    plain::<(
        map::Refs<'_, u8, u8>,
        map::IntoIter<u8, u8>,
        set::IntoIter<u8>,
    )>();
    error::<BuildError>();
    error::<TryReserveError>();
    send(HashSet::<u8>::new().iter());
    send(ReplicatedMap::<u8, u8>::new().iter());
}

static ALIVE: AtomicIsize = AtomicIsize::new(0);

/// Adds nothing to the size or the alignment of an entry, and counts them.
#[derive(PartialEq, Eq, Hash)]
struct Token;

impl Clone for Token {
    fn clone(&self) -> Self {
        ALIVE.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, SeqCst);
    }
}

/// Tries `T` as key and value at once, with enough keys for the first shard to be rebuilt.
fn check<T: Clone + Hash + Eq + Send + Sync + 'static>(make: fn(u8) -> T) {
    let item = |number| {
        (
            make(number),
            Clone::clone(&std::mem::ManuallyDrop::new(Token) as &Token),
        )
    };
    let is_right = |it: &(T, Token), number| ptr::from_ref(it).is_aligned() && it.0 == make(number);
    let (map, set, replicated) = (HashMap::new(), HashSet::new(), ReplicatedMap::new());
    for number in 0..20 {
        map.insert(item(number), item(number));
        set.insert(item(number));
        replicated.insert(item(number), item(number));
    }
    let keys = if size_of::<T>() == 0 { 1 } else { 20 };
    assert_eq!([map.len(), set.len(), replicated.len()], [keys; 3]);

    let held = [
        map.insert(item(3), item(4)),
        set.get(&item(3)),
        replicated.remove(&item(3)),
    ];
    set.clear();
    replicated.clear();
    flush().unwrap();
    assert_eq!(ALIVE.load(SeqCst), 2 * keys as isize + 2 + 1 + 2);
    assert!(held.into_iter().all(|it| is_right(&it.unwrap(), 3)));
    assert!(is_right(&map.get(&item(3)).unwrap(), 4));
    assert_eq!(map.into_iter().count(), keys);
    flush().unwrap();
    assert_eq!(ALIVE.load(SeqCst), 0);
}

#[test]
fn entries_of_any_size_and_alignment_are_held_and_dropped_once() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    #[repr(align(8192))]
    struct Aligned<T>(T);
    #[derive(Clone, PartialEq, Eq, Hash)]
    #[repr(align(131072))]
    struct Vast(u8);

    let roomy = thread::Builder::new().stack_size(256 << 20);
    let checks = roomy.spawn(|| {
        for nodes in [1, 2] {
            let _entered = enter(nodes, 0);
            check(|_| ());
            check(|_| Aligned(()));
            check(|number| number);
            check(Aligned);
            check(Vast);
            check(|number| [number; 100_000]);
        }
    });
    checks.unwrap().join().unwrap();
}

#[test]
fn words_of_no_size_work() {
    let map = WordMap::new();
    assert_eq!([map.insert((), ()), map.insert((), ())], [None, Some(())]);
    assert_eq!((map.iter().count(), map.remove(())), (1, Some(())));
    assert!(map.is_empty());
}
