//! A trait that lies may get wrong answers. Every call still ends, and every value is dropped once.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use nearside_map::{Equivalent, HashMap, HashSet, Operation, ReplicatedMap, Word, WordMap};

use crate::common::{HashWith, IDENTITY, enter, settled, sorted};
use crate::{burn, ends_within};
use nearside_testkit::Census;

/// Far more calls into user code than any one operation here needs.
const PLENTY: u32 = 1_000_000;

/// Equals every key, whatever their hashes are.
struct Anything(u64);

impl Hash for Anything {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0);
    }
}

impl Equivalent<u64> for Anything {
    fn equivalent(&self, _: &u64) -> bool {
        burn();
        true
    }
}

#[test]
fn a_removal_ends_though_the_key_equals_one_with_another_hash() {
    for nodes in [1, 3] {
        let _entered = enter(nodes, 0);
        let map = HashMap::with_hasher(IDENTITY);
        let replicated = ReplicatedMap::with_hasher(IDENTITY);
        let mut confused = 0;
        for probe in (1..5000).map(Anything) {
            map.insert(0u64, ());
            replicated.insert(0u64, ());
            confused += u32::from(replicated.contains_key(&probe));
            assert!(ends_within(PLENTY, || drop(map.remove(&probe))));
            assert!(ends_within(PLENTY, || drop(replicated.remove(&probe))));
        }
        assert!(confused > 0);
    }
}

/// Now and then hashes, compares and clones as another key.
#[derive(Debug)]
struct Fickle(u64);

impl Fickle {
    fn number(&self) -> u64 {
        burn();
        match fastrand::u8(..8) {
            0 => fastrand::u64(..300),
            _ => self.0,
        }
    }
}

impl Hash for Fickle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.number());
    }
}

impl PartialEq for Fickle {
    fn eq(&self, other: &Self) -> bool {
        self.number() % 4 == other.number() % 4
    }
}

impl Eq for Fickle {}

impl Clone for Fickle {
    fn clone(&self) -> Self {
        Self(self.number())
    }
}

#[test]
fn keys_that_lie_at_random_lose_no_value() {
    fastrand::seed(1);
    let hashers = [
        IDENTITY,
        HashWith(|key| key % 7),
        HashWith(|_| fastrand::u64(..)),
    ];
    for (hasher, nodes) in hashers.into_iter().flat_map(|it| [(it, 1), (it, 3)]) {
        let (census, _entered) = (Census::default(), enter(nodes, 0));
        let map = HashMap::with_hasher(hasher);
        let replicated = ReplicatedMap::with_hasher(hasher);
        for step in 0..2000 {
            let key = || Fickle(fastrand::u64(..2000));
            let value = || Arc::new(census.value(step));
            let (view, replica) = (map.pin(), replicated.pin());
            let operation = || match fastrand::u8(..100) {
                0 => {
                    view.retain(|_, value: &Arc<_>| Arc::strong_count(value) % 2 == 1);
                    replica.retain(|_, _| fastrand::bool());
                }
                1 => (map.shrink_to_fit(), replicated.shrink_to_fit()).0,
                2 => drop((map.clone(), replicated.clone())),
                3..20 => _ = (view.remove(&key()), replica.remove(&key())),
                20..30 => {
                    view.update_or_insert(key(), |_| value(), value());
                    replica.update_or_insert(key(), |_| value(), value());
                }
                30..40 => {
                    map.get_or_insert_with(key(), value);
                    replicated.get_or_insert_with(key(), value);
                }
                40..50 => {
                    view.compute(key(), |entry| match entry {
                        Some(_) => Operation::<_, ()>::Remove,
                        None => Operation::Insert(value()),
                    });
                }
                _ => _ = (view.insert(key(), value()), replica.insert(key(), value())),
            };
            assert!(ends_within(PLENTY, operation), "step {step} did not end");
        }
        assert_eq!(sorted(map.iter().map(|it| it.1.get())).len(), map.len());
        drop(replicated);
        assert_eq!(settled(&census), map.len());
        drop(map);
        assert_eq!(settled(&census), 0);
    }
}

/// Never converts back to the word that it came from.
#[derive(Clone, Copy)]
struct Drifting(u64);

impl Word for Drifting {
    fn to_word(self) -> u64 {
        burn();
        // Half of these are stored out of line.
        (self.0 ^ fastrand::u64(1..1 << 40)) | fastrand::choice([0, 0xF9 << 56]).unwrap()
    }

    fn from_word(word: u64) -> Self {
        burn();
        Self(word)
    }
}

#[test]
fn words_that_do_not_convert_back_can_still_be_removed() {
    fastrand::seed(2);
    let map: WordMap<_, _> = (0..3000).map(|it| (Drifting(it), Drifting(it))).collect();
    let (copy, mut asked) = (map.clone(), 0);
    assert!(ends_within(PLENTY, || {
        map.retain(|_, _| {
            asked += 1;
            asked % 3 == 0
        });
    }));
    assert_eq!([asked, map.len(), map.iter().count()], [3000, 1000, 1000]);
    copy.clear();
    assert_eq!([copy.len(), copy.iter().count()], [0, 0]);
}

#[test]
fn a_word_map_survives_a_hash_that_lies() {
    fastrand::seed(3);
    let map = WordMap::with_hasher(HashWith(|_| fastrand::u64(..)));
    for step in 0..6000u64 {
        map.update_or_insert(step % 100, |old| old ^ 0xF9 << 56, step << 50);
        map.remove(step % 50);
    }
    map.shrink_to_fit();
    assert_eq!(map.iter().count(), map.len());
}

/// Has a length of its own choosing.
struct Claims<I>(I, usize);

impl<I: Iterator> Iterator for Claims<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.1, Some(self.1))
    }
}

#[test]
fn an_iterator_may_lie_about_its_length() {
    let keys = Vec::from_iter(0..100u64);
    for claim in [0, 1, 10_000, usize::MAX / 64, usize::MAX] {
        let entries = || Claims(keys.iter().map(|&key| (key, key)), claim);
        let (mut map, mut words): (HashMap<_, _>, WordMap<_, _>) =
            (entries().collect(), entries().collect());
        map.extend(entries());
        words.extend(entries());
        let replicated: ReplicatedMap<_, _> = entries().collect();
        let set: HashSet<u64> = Claims(keys.iter().copied(), claim).collect();
        assert_eq!([map.len(), words.len(), replicated.len()], [100; 3]);
        assert_eq!(sorted(set), keys);

        let view = map.pin();
        let found = view.get_many(Claims(keys.iter(), claim));
        assert!(found.flatten().eq(&keys));
        let found = words.get_many(Claims(keys.iter().copied(), claim));
        assert!(found.flatten().eq(keys.iter().copied()));
    }
}
