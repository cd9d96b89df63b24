//! Keys and values whose `Clone`, `Hash`, `Eq` and `Drop` panic or use the map again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nearside_map::ReplicatedMap;

use crate::{Hashes, contents, enter};

type Map = ReplicatedMap<Spy, Spy, Hashes>;

/// What to do at a later call of user code on this thread, and how many calls to skip.
type Trap = (usize, Box<dyn FnOnce()>);

thread_local!(static TRAP: RefCell<Option<Trap>> = const { RefCell::new(None) });

fn step() {
    match TRAP.try_with(RefCell::take) {
        Ok(Some((0, action))) => action(),
        Ok(Some((skip, action))) => TRAP.set(Some((skip - 1, action))),
        _ => {}
    }
}

#[derive(Debug, PartialOrd, Ord, Eq)]
struct Spy(u32);

impl Clone for Spy {
    fn clone(&self) -> Self {
        step();
        Self(self.0)
    }
}

impl Hash for Spy {
    fn hash<H: Hasher>(&self, state: &mut H) {
        step();
        self.0.hash(state);
    }
}

impl PartialEq for Spy {
    fn eq(&self, other: &Self) -> bool {
        step();
        self.0 == other.0
    }
}

impl Drop for Spy {
    fn drop(&mut self) {
        step();
    }
}

fn bump(value: &Spy) -> Spy {
    step();
    Spy(value.0 + 1)
}

/// A write of one key, that key, and the value that it leaves in place of another.
type Write = (fn(&Map), u32, fn(Option<u32>) -> Option<u32>);

const WRITES: [Write; 6] = [
    (|map| _ = map.insert(Spy(2), Spy(50)), 2, |_| Some(50)),
    (|map| _ = map.insert(Spy(99), Spy(50)), 99, |_| Some(50)),
    (|map| _ = map.remove(&Spy(2)), 2, |_| None),
    (|map| _ = map.update(Spy(2), bump), 2, |old| Some(old? + 1)),
    (
        |map| _ = map.get_or_insert_with(Spy(99), || Spy(50)),
        99,
        |old| old.or(Some(50)),
    ),
    (
        |map| _ = map.pin().update_or_insert(Spy(99), bump, Spy(50)),
        99,
        |old| Some(old.map_or(50, |old| old + 1)),
    ),
];

fn numbers(map: &Map) -> BTreeMap<u32, u32> {
    let entries = contents(map).into_iter();
    entries.map(|(key, value)| (key.0, value.0)).collect()
}

fn after(mut entries: BTreeMap<u32, u32>, (_, key, effect): Write) -> BTreeMap<u32, u32> {
    let new = effect(entries.remove(&key));
    entries.extend(new.map(|new| (key, new)));
    entries
}

/// Runs `write` with `action` at its first call of user code, then at its second, and so on.
/// `check` gets the entries before and after. Some of the sizes make the write grow a shard.
fn at_each_step(
    write: Write,
    action: impl Fn(&Map) + Copy + 'static,
    check: impl Fn(BTreeMap<u32, u32>, BTreeMap<u32, u32>),
) {
    for (nodes, hashes, len) in [(1, 2, 7), (3, 1, 3), (2, 2, 14), (3, u64::MAX, 14)] {
        let _entered = enter(nodes, nodes / 2);
        for skip in 0.. {
            let map = Rc::new(Map::with_hasher(Hashes(hashes)));
            (0..len).for_each(|key| _ = map.insert(Spy(key), Spy(key)));
            let (before, shared) = (numbers(&map), map.clone());
            // Other tests' garbage is dropped when this closes, and must not spring the trap.
            let guard = nearside_rcu::pin();
            TRAP.set(Some((skip, Box::new(move || action(&shared)))));
            let outcome = catch_unwind(AssertUnwindSafe(|| write.0(&map)));
            let is_past_the_end = TRAP.take().is_some();
            drop(guard);
            assert!(outcome.err().is_none_or(|panic| panic.is::<Planned>()));
            if is_past_the_end {
                assert!(skip > 0);
                assert_eq!(numbers(&map), after(before, write));
                break;
            }
            check(before, numbers(&map));
            map.clear();
            assert!(numbers(&map).is_empty());
        }
    }
}

struct Planned;

#[test]
fn a_panic_at_any_step_changes_every_replica_or_none() {
    for write in WRITES {
        let panic = |_: &Map| resume_unwind(Box::new(Planned));
        at_each_step(write, panic, |before, now| {
            assert!(now == before || now == after(before, write));
        });
    }
}

#[test]
fn a_write_from_inside_any_step_comes_wholly_before_or_after() {
    for outer in WRITES {
        for inner in [WRITES[0], WRITES[2], WRITES[5]] {
            at_each_step(outer, inner.0, |before, now| {
                let in_order = |first, second| after(after(before.clone(), first), second);
                assert!(now == in_order(inner, outer) || now == in_order(outer, inner));
            });
        }
    }
}

#[test]
fn an_update_that_always_writes_another_key_of_its_hash_runs_once() {
    let _entered = enter(2, 0);
    let map = ReplicatedMap::with_hasher(Hashes(1));
    map.insert(0u32, 0);
    let calls = AtomicUsize::new(0);
    map.update(0, |old| {
        map.insert(1, calls.fetch_add(1, Relaxed));
        old + 5
    });
    assert_eq!(contents(&map), BTreeMap::from([(0, 5), (1, 0)]));
}

#[test]
fn a_default_is_still_stored_after_the_key_has_come_and_gone() {
    let _entered = enter(2, 0);
    let map = Rc::new(Map::with_hasher(Hashes(2)));
    let (view, shared) = (map.pin(), map.clone());
    // After the hash, the first clone: by then the key has been found absent.
    TRAP.set(Some((
        1,
        Box::new(move || _ = shared.insert(Spy(1), Spy(7))),
    )));
    let removed = Cell::new(None);
    let removes = |old: &Spy| {
        removed.set(view.remove(&Spy(1)).map(|it| it.0));
        bump(old)
    };
    assert_eq!(view.update_or_insert(Spy(1), removes, Spy(50)).0, 50);
    assert_eq!(removed.get(), Some(7));
    assert_eq!(numbers(&map), BTreeMap::from([(1, 50)]));
}

#[test]
fn deferred_destructors_may_write_the_key_that_is_being_written() {
    struct Writes(Arc<ReplicatedMap<u8, usize>>);
    impl Drop for Writes {
        fn drop(&mut self) {
            self.0.update(0, |count| count + 1);
        }
    }
    let _entered = enter(2, 0);
    let map = Arc::new(ReplicatedMap::from([(0, 0)]));
    // Enough for the close of many of these updates' guards to run some.
    for _ in 0..300 {
        nearside_rcu::defer_drop_with_size(Writes(map.clone()), 0);
        (0..30).for_each(|_| _ = map.update(0, |count| count + 1));
    }
    nearside_rcu::flush().unwrap();
    assert_eq!(contents(&map)[&0], 300 * 31);
}
