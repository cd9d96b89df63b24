//! `Hash`, `Eq`, `Drop` and closures that stop, panic, lie or re-enter.

mod common;

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use common::{FIVE_HASHES, HashWith, IDENTITY, settled, sorted};
use nearside_map::{HashMap, WordMap};
use nearside_testkit::{Census, Counted};

thread_local! {
    /// How many more calls into user code this thread makes before `ACTION` runs.
    static COUNTDOWN: Cell<Option<u64>> = const { Cell::new(None) };
    static ACTION: RefCell<Option<Box<dyn FnOnce()>>> = const { RefCell::new(None) };
}

fn arm(calls: u64, action: impl FnOnce() + 'static) {
    COUNTDOWN.set(Some(calls));
    ACTION.set(Some(Box::new(action)));
}

/// Returns whether the action has run.
fn disarm() -> bool {
    COUNTDOWN.set(None);
    ACTION.take().is_none()
}

fn user_code() {
    if COUNTDOWN.replace(COUNTDOWN.get().and_then(|calls| calls.checked_sub(1))) == Some(0) {
        ACTION.take().unwrap()();
    }
}

fn quiet_panic() {
    resume_unwind(Box::new("in user code"));
}

/// A thread that is stopped in a guard would stall the other tests' flushes.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Eq)]
struct Key(u64);

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        user_code();
        self.0 == other.0
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        user_code();
        state.write_u64(self.0);
    }
}

struct Value(Counted);

impl Drop for Value {
    fn drop(&mut self) {
        user_code();
    }
}

struct Maps {
    map: HashMap<Key, Value, HashWith>,
    words: WordMap<u64, u64, HashWith>,
    census: Census,
}

impl Maps {
    fn new() -> Arc<Self> {
        let hooked = HashWith(|key| {
            user_code();
            key % 5
        });
        let (map, words) = (
            HashMap::with_hasher(FIVE_HASHES),
            WordMap::with_hasher(hooked),
        );
        Arc::new(Self {
            map,
            words,
            census: Census::default(),
        })
    }

    /// Counts one visit to `key`, in each map.
    fn visit_map(&self, key: u64) {
        let next = |count| {
            user_code();
            Value(self.census.value(count + 1))
        };
        self.map
            .pin()
            .update_or_insert_with(Key(key), |old| next(old.0.get()), || next(0));
    }

    fn visit_words(&self, key: u64) {
        let next = |count| {
            user_code();
            count + 1
        };
        self.words.update_or_insert(key, next, 1);
    }

    /// Visits each key twice, growing both maps, and then runs the garbage's destructors.
    /// `run` makes each call.
    fn visit_all(&self, mut run: impl FnMut(&dyn Fn())) {
        for key in (0..KEYS).chain(0..KEYS) {
            run(&|| self.visit_map(key));
            run(&|| self.visit_words(key));
        }
        nearside_rcu::reclaim();
    }

    fn assert_visits(&self, visits: u64) {
        let expected = Vec::from_iter((0..KEYS).map(|key| (key, visits)));
        assert_eq!(
            sorted(self.map.iter().map(|entry| (entry.0.0, entry.1.0.get()))),
            expected
        );
        assert_eq!(sorted(&self.words), expected);
        assert_eq!([self.map.len(), self.words.len()], [KEYS as usize; 2]);
        assert_eq!(settled(&self.census), KEYS as usize);
    }
}

const KEYS: u64 = 18;

/// Runs `test` with each countdown in turn, until one is longer than the test.
fn at_every_call(test: impl Fn(u64) -> bool) {
    let _alone = alone();
    let calls = (0..).take_while(|&calls| test(calls)).count();
    assert!(calls > 200, "only {calls} calls were tried");
}

#[test]
fn a_thread_stopped_in_any_user_code_blocks_nobody() {
    at_every_call(|calls| {
        let maps = Maps::new();
        let ((stopped, is_stopped), (resume, resumed)) = (channel(), channel::<()>());
        let shared = maps.clone();
        let victim = thread::spawn(move || {
            arm(calls, move || {
                stopped.send(()).unwrap();
                _ = resumed.recv();
            });
            shared.visit_all(|call| call());
            disarm()
        });
        _ = is_stopped.recv();
        maps.visit_all(|call| call());
        maps.map.shrink_to_fit();
        maps.words.reserve(2000);
        drop(resume);
        let was_stopped = victim.join().unwrap();
        maps.assert_visits(4);
        was_stopped
    });
}

#[test]
fn a_panic_in_any_user_code_leaves_the_map_whole() {
    at_every_call(|calls| {
        let maps = Maps::new();
        arm(calls, quiet_panic);
        // A call that panics has had no effect, so it is made again.
        maps.visit_all(|call| catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| call()));
        let has_panicked = disarm();
        maps.assert_visits(2);
        has_panicked
    });
}

#[test]
fn any_user_code_may_use_the_map() {
    at_every_call(|calls| {
        let maps = Maps::new();
        let shared = maps.clone();
        arm(calls, move || shared.visit_all(|call| call()));
        maps.visit_all(|call| call());
        let has_entered = disarm();
        maps.assert_visits(if has_entered { 4 } else { 2 });
        has_entered
    });
}

#[test]
fn dropping_the_map_drops_every_value_though_one_panics() {
    let _alone = alone();
    let census = Census::default();
    let map: HashMap<_, _> = (0..3000)
        .map(|key| (key, Value(census.value(key))))
        .collect();
    arm(1500, quiet_panic);
    assert!(catch_unwind(AssertUnwindSafe(|| drop(map))).is_err());
    assert_eq!(settled(&census), 0);
}

#[test]
fn a_hash_that_lies_loses_no_value() {
    let _alone = alone();
    let census = Census::default();
    fastrand::seed(1);
    let map = HashMap::with_hasher(HashWith(|_| fastrand::u64(..)));
    for key in 0..6000 {
        map.insert(key % 100, census.value(key));
        map.remove(&(key % 50));
    }
    map.shrink_to_fit();
    assert_eq!([settled(&census), map.iter().count()], [map.len(); 2]);
    drop(map);
    assert_eq!(settled(&census), 0);
}

#[test]
fn a_removed_entry_outlives_other_maps_and_a_reused_heap() {
    let _alone = alone();
    let census = Census::default();
    let map = HashMap::from([(1u64, census.value(1))]);
    let view = map.pin();
    let removed = view.remove(&1).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let sibling = HashMap::with_hasher(IDENTITY);
            (0..20_000u64).for_each(|key| _ = sibling.insert(key % 5000, census.value(key)));
            drop(sibling);
            nearside_rcu::reclaim();
        });
    });
    assert_eq!(removed.get(), 1);
    drop(view);
    assert_eq!(settled(&census), 0);
}

#[test]
fn a_refused_value_is_dropped_though_its_keys_drop_panics() {
    #[derive(PartialEq, Eq, Hash)]
    struct Dropping;
    impl Drop for Dropping {
        fn drop(&mut self) {
            user_code();
        }
    }

    let _alone = alone();
    let census = Census::default();
    let map = HashMap::from([(Dropping, census.value(1))]);
    arm(0, quiet_panic);
    let refuse = || drop(map.pin().try_insert(Dropping, census.value(2)));
    assert!(catch_unwind(AssertUnwindSafe(refuse)).is_err());
    assert_eq!(settled(&census), 1);
}
