//! serde.

use std::collections::BTreeMap;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use nearside_map::{LockMap, LockSet};
use serde_json::{from_str, to_string};

#[test]
fn maps_sets_and_guards_are_written_as_std_writes_them() {
    let map: LockMap<&str, Vec<u8>> = from_str(r#"{"a": [1], "a": [2, 3]}"#).unwrap();
    assert_eq!(to_string(&map).unwrap(), r#"{"a":[2,3]}"#);
    assert_eq!(to_string(&map.get_mut("a")).unwrap(), "[2,3]");
    assert_eq!(
        to_string(&map.get("a").unwrap().map(|it| &it[1])).unwrap(),
        "3"
    );
    let set: LockSet<u8> = from_str("[4, 4]").unwrap();
    assert_eq!(to_string(&(&set, set.get(&4))).unwrap(), "[[4],4]");
    assert!(from_str::<LockMap<u8, u8>>("[1]").is_err());
}

#[test]
fn writing_a_map_out_does_not_deadlock_with_a_holder_of_two_keys() {
    let map = &LockMap::<u32, u32>::from_iter((0..100).map(|key| (key, 1)));
    let order = Vec::from_iter(map.iter().map(|it| *it.key()));
    let (locked, is_locked) = channel();
    let text = thread::scope(|scope| {
        scope.spawn(move || {
            let mut last = map.get_mut(&order[99]).unwrap();
            locked.send(()).unwrap();
            thread::sleep(Duration::from_micros(500));
            *last += std::mem::take(&mut *map.get_mut(&order[0]).unwrap());
        });
        is_locked.recv().unwrap();
        to_string(map).unwrap()
    });
    let copy: BTreeMap<u32, u32> = from_str(&text).unwrap();
    assert_eq!((copy.len(), copy.values().sum::<u32>()), (100, 100));
}
