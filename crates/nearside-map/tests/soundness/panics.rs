//! `Clone`, `Word`, `Equivalent` and iterators that panic or re-enter, in the calls that visit many
//! keys.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use nearside_map::{Equivalent, HashMap, ReplicatedMap, Word, WordMap};

use crate::common::{IDENTITY, enter, settled, sorted};
use crate::{burn, ends_within};
use nearside_testkit::{Census, Counted};

/// Runs `work` with a panic in each of its calls into user code in turn, and `check` after each.
fn at_every_call(work: impl Fn(), check: impl Fn()) {
    let panics = (0..).take_while(|&calls| {
        let has_ended = ends_within(calls, &work);
        check();
        !has_ended
    });
    assert!(panics.count() > 20);
}

struct Fragile(Counted, Census);

impl Clone for Fragile {
    fn clone(&self) -> Self {
        burn();
        Self(self.1.value(self.0.get()), self.1.clone())
    }
}

#[derive(Hash)]
struct Borrowed(u64);

impl Equivalent<u64> for Borrowed {
    fn equivalent(&self, key: &u64) -> bool {
        burn();
        self.0 == *key
    }
}

#[test]
fn a_panic_in_cloning_collecting_or_looking_up_leaks_nothing() {
    const KEYS: u64 = 12;
    let (census, _entered) = (Census::default(), enter(2, 0));
    let entries = || {
        let keys = (0..KEYS).inspect(|_| burn());
        keys.map(|key| (key, Fragile(census.value(key), census.clone())))
    };
    let map: HashMap<_, _> = entries().collect();
    let replicated: ReplicatedMap<_, _> = entries().collect();
    let borrowed = Vec::from_iter((0..KEYS).map(Borrowed));
    let work = || {
        drop((map.clone(), replicated.clone()));
        (&map).extend(entries());
        (&replicated).extend(entries());
        assert!(map.pin().get_many(&borrowed).all(|it| it.is_some()));
        assert_eq!(map.get_cloned(&borrowed[1]).unwrap().0.get(), 1);
        assert!(map.pin().remove_if(&borrowed[2], |_, _| false).is_err());
        assert!(
            replicated
                .pin()
                .remove_if(&borrowed[2], |_, _| false)
                .is_err()
        );
        map.retain(|_, value| value.clone().0.get() < KEYS);
        replicated.retain(|_, value| value.clone().0.get() < KEYS);
    };
    // Settling also shows that no guard was left open.
    at_every_call(work, || assert_eq!(settled(&census), 3 * KEYS as usize));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Burning(u64);

impl Word for Burning {
    fn to_word(self) -> u64 {
        burn();
        self.0
    }

    fn from_word(word: u64) -> Self {
        burn();
        Self(word)
    }
}

#[test]
fn a_panic_in_a_conversion_leaves_the_map_whole() {
    // The values are stored out of line.
    let entries = || (0..6).map(|key| (Burning(key), Burning(0xF9 << 56 | key)));
    let map: WordMap<_, _> = entries().collect();
    let work = || {
        (&map).extend(entries());
        for (key, value) in entries() {
            assert_eq!(map.update(key, |old| old), Some(value));
            assert_eq!(map.compare_and_swap(key, value, value), Ok(value));
            assert_eq!(map.try_insert(key, key), Err(value));
        }
        assert!(
            map.get_many(entries().map(|it| it.0))
                .all(|it| it.is_some())
        );
        map.clone().retain(|_, _| false);
    };
    at_every_call(work, || {
        assert_eq!((sorted(&map), map.len()), (entries().collect(), 6));
        nearside_map::flush().unwrap();
    });
}

#[test]
fn a_conversion_or_a_borrowed_key_may_grow_the_map_that_is_asking() {
    static WORDS: LazyLock<WordMap<u64, Growing>> = LazyLock::new(WordMap::new);

    /// Reading one adds keys, whose values are never read.
    #[derive(Clone, Copy)]
    struct Growing(u64);
    impl Word for Growing {
        fn to_word(self) -> u64 {
            self.0
        }

        fn from_word(word: u64) -> Self {
            for key in (WORDS.len() as u64..5000).take(100) {
                WORDS.insert(key, Self(0));
            }
            nearside_rcu::reclaim();
            Self(word)
        }
    }

    WORDS.insert(0, Growing(0xF9 << 56));
    (0..20).for_each(|_| _ = WORDS.update(0, |old| Growing(old.0 + 1)));
    assert_eq!(WORDS.get(0).unwrap().0, 0xF9 << 56 | 20);
    assert!(WORDS.len() > 2000);

    /// Replaces the very entry that it is being compared with, once, and rebuilds its shard.
    struct Meddling<'a>(
        &'a HashMap<u64, Counted, crate::common::HashWith>,
        &'a Census,
    );
    impl Hash for Meddling<'_> {
        fn hash<H: Hasher>(&self, state: &mut H) {
            state.write_u64(0);
        }
    }
    impl Equivalent<u64> for Meddling<'_> {
        fn equivalent(&self, key: &u64) -> bool {
            if self.0.len() == 1 {
                (&mut &*self.0).extend((0..5000).map(|key| (key, self.1.value(key + 1))));
                nearside_rcu::reclaim();
            }
            *key == 0
        }
    }

    let (census, map) = (Census::default(), HashMap::with_hasher(IDENTITY));
    map.insert(0, census.value(0));
    assert_eq!(map.remove(&Meddling(&map, &census)).unwrap().get(), 1);
    assert_eq!([settled(&census), map.len()], [4999; 2]);
}
