//! When values are dropped, and how little a call that has stopped holds back.

mod common;

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use common::enter;
use nearside_map::{HashMap, HashSet, Operation, ReplicatedMap, WordMap};
use nearside_rcu::reclaim;
use nearside_testkit::{Census, Counted, in_own_process};

const KEYS: u64 = 600;

#[test]
fn each_write_to_a_quiet_map_drops_what_it_took_out() {
    type Write = fn(&HashMap<u64, Counted>, Counted);
    let writes: [(Write, usize); 9] = [
        (|map, new| _ = map.insert(0, new), 2),
        (|map, new| _ = map.pin().insert(0, new), 2),
        (|map, new| _ = map.pin_owned().insert(0, new), 2),
        (|map, new| _ = map.update(0, |_| new.clone()), 2),
        (|map, new| _ = map.update_by_ref(&0, |_| new.clone()), 2),
        (
            |map, _| _ = map.compute(0, |_| Operation::<_, ()>::Remove),
            1,
        ),
        (|map, _| _ = map.remove(&0), 1),
        (|map, _| map.retain(|&key, _| key > 0), 1),
        (|map, _| map.clear(), 0),
    ];
    for (write, left) in writes {
        let census = Census::default();
        let map = HashMap::from([(0, census.value(0)), (1, census.value(1))]);
        write(&map, census.value(2));
        assert_eq!(census.alive(), left);
    }
}

#[test]
fn the_last_holder_drops_a_removed_value() {
    for nodes in [1, 3] {
        let (census, _entered) = (Census::default(), enter(nodes, 0));
        let map = ReplicatedMap::from([(0, census.value(0))]);
        let held = map.get(&0).unwrap();
        map.remove(&0);
        assert_eq!((census.alive(), held.get()), (1, 0));
        drop(held);
        assert_eq!(census.alive(), 0);
    }
}

#[test]
fn clearing_and_dropping_leave_nothing_behind_a_busy_map() {
    for nodes in [1, 3] {
        let (census, _entered) = (Census::default(), enter(nodes, 0));
        let map = ReplicatedMap::new();
        let fill =
            || (0..10 * KEYS).for_each(|step| _ = map.insert(step % KEYS, census.value(step)));
        fill();
        map.retain(|&key, _| key < 5);
        assert_eq!(census.alive(), 5 * nodes as usize);
        fill();
        map.clear();
        assert_eq!(census.alive(), 0);
        fill();
        drop(map);
        assert_eq!(census.alive(), 0);
    }
}

#[test]
fn a_view_holds_back_only_its_own_map() {
    let census = Census::default();
    let [viewed, other] = [0, 1].map(|_| HashMap::from([(0, census.value(0))]));
    let mut guard = viewed.guard();
    viewed.clear();
    other.clear();
    assert_eq!(census.alive(), 1);
    guard.refresh();
    assert_eq!(census.alive(), 0);
}

#[test]
fn another_maps_guard_is_refused() {
    let [map, other] = [0, 1].map(|_| HashMap::from([(0, 0)]));
    let guard = other.owned_guard();
    let calls: [&dyn Fn(); 5] = [
        &|| _ = map.with_guard(&guard),
        &|| _ = map.guarded().get(&0, &guard),
        &|| _ = map.guarded().insert(0, 1, &guard),
        &|| _ = map.guarded().iter(&guard),
        &|| map.guarded().clear(&guard),
    ];
    for call in calls {
        let panic = catch_unwind(AssertUnwindSafe(call)).unwrap_err();
        assert_eq!(
            panic.downcast_ref(),
            Some(&"the guard belongs to another map")
        );
    }
    assert_eq!(map.get_cloned(&0), Some(0));
}

/// How many calls into user code to skip, and what to do in the next.
type Stop = (usize, Box<dyn FnOnce()>);

thread_local! {
    static STOP: RefCell<Option<Stop>> = const { RefCell::new(None) };
}

fn user_code() {
    match STOP.take() {
        Some((0, meanwhile)) => meanwhile(),
        Some((skip, meanwhile)) => STOP.set(Some((skip - 1, meanwhile))),
        None => {}
    }
}

/// A key or a value in whose traits a call can be stopped.
#[derive(Eq)]
struct Spy(Counted);

impl PartialEq for Spy {
    fn eq(&self, other: &Self) -> bool {
        user_code();
        self.0 == other.0
    }
}

impl Hash for Spy {
    fn hash<H: Hasher>(&self, state: &mut H) {
        user_code();
        self.0.hash(state);
    }
}

impl Clone for Spy {
    fn clone(&self) -> Self {
        user_code();
        // Clones are not what the test counts.
        Self(Census::default().value(self.0.get()))
    }
}

impl fmt::Debug for Spy {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        user_code();
        Ok(())
    }
}

/// Stops each call at several points, and there clears the map and counts the keys that remain.
macro_rules! assert_calls_hold_back_few {
    ($map:ident: $type:ty, $item:expr, [$($call:expr),* $(,)?]) => {
        let calls: Vec<fn(&$type)> = vec![$(|$map| _ = $call),*];
        for (nth, call) in calls.into_iter().enumerate() {
            let has_stopped = [0, 1, 2, 100].map(|skip| {
                let census = Census::default();
                let map = Rc::new(<$type>::from_iter((0..KEYS).map(|key| $item(Spy(census.value(key))))));
                let shared = map.clone();
                let meanwhile = move || {
                    shared.clear();
                    assert!(census.alive() <= 2, "call {nth} holds {}", census.alive());
                    // It would fail if this thread had a guard open.
                    nearside_map::flush().unwrap();
                };
                STOP.set(Some((skip, Box::new(meanwhile))));
                call(&map);
                STOP.take().is_none()
            });
            assert!(has_stopped[0], "call {nth}");
        }
    };
}

fn spy(key: u64) -> Spy {
    Spy(Census::default().value(key))
}

#[test]
fn a_call_that_is_stopped_holds_back_two_entries_at_most() {
    // Another test's `flush` could otherwise be holding the garbage that this one counts.
    in_own_process(&[], || {
        assert_calls_hold_back_few!(map: HashMap<Spy, u8>, |key| (key, 0), [
            map.clone(),
            *map == *map,
            write!(String::new(), "{map:?}"),
            map.retain(|_, _| true),
            map.iter().for_each(|_| user_code()),
            map.reserve(20 * KEYS as usize),
            map.get_cloned(&spy(1)),
            map.insert(spy(1), 1),
            map.update_by_ref(&spy(1), |old| old + 1),
            map.remove_if(&spy(1), |key, _| key.clone().0.get() == 1),
        ]);
        assert_calls_hold_back_few!(set: HashSet<Spy>, |key| key, [
            set.clone(),
            *set == *set,
            write!(String::new(), "{set:?}"),
            set.contains(&spy(1)),
        ]);
        for nodes in [1, 2] {
            let _entered = enter(nodes, 0);
            assert_calls_hold_back_few!(map: ReplicatedMap<Spy, u8>, |key| (key, 0), [
                map.clone(),
                *map == *map,
                write!(String::new(), "{map:?}"),
                map.retain(|key, _| key.clone().0.get() > 9),
                map.iter().for_each(|_| user_code()),
                map.update(spy(1), |old| old + 1),
            ]);
        }
    });
}

#[test]
fn a_word_maps_iterators_hold_no_guard() {
    let words: WordMap<u64, u64> = (0..KEYS).map(|key| (key, 0xF9 << 56)).collect();
    let (mut entries, mut values) = (words.iter(), words.get_many(0..KEYS));
    assert!(entries.next().is_some() && values.next().is_some());
    words.clear();
    words.shrink_to_fit();
    reclaim();
    assert_eq!(nearside_map::flush(), Ok(()));
    assert!(values.all(|value| value.is_none()));
}

#[test]
fn a_destructor_may_write_the_replicated_map_that_drops_it() {
    static MAP: std::sync::OnceLock<ReplicatedMap<u8, Writes>> = std::sync::OnceLock::new();
    #[derive(Clone)]
    struct Writes(Option<Counted>);
    impl Drop for Writes {
        fn drop(&mut self) {
            if self.0.is_some() {
                // It takes the lock that the write which dropped this has taken.
                MAP.get().unwrap().update(0, |_| Writes(None));
            }
        }
    }
    let (census, _entered) = (Census::default(), enter(3, 0));
    let map = MAP.get_or_init(ReplicatedMap::new);
    for step in 0..200 {
        map.insert(0, Writes(Some(census.value(step))));
        map.pin().insert(0, Writes(Some(census.value(step))));
    }
    map.clear();
    assert_eq!(common::settled(&census), 0);
}
