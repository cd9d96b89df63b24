//! rayon.

use nearside_map::{LockMap, LockSet};
use rayon::prelude::*;

use crate::common::sorted;

#[test]
fn parallel_iterators_meet_each_entry_once() {
    for len in [0, 1, 50, 20_000u64] {
        let mut map: LockMap<_, _> = (0..len / 2).into_par_iter().map(|key| (key, key)).collect();
        map.par_extend((len / 2..len).into_par_iter().map(|key| (key, key)));
        map.par_iter_mut().for_each(|mut entry| *entry += 1);
        (&mut map).into_par_iter().for_each(|mut entry| *entry += 1);
        let values = Vec::from_iter(2..len + 2);
        assert_eq!(
            sorted(Vec::from_par_iter(map.par_iter().map(|it| *it))),
            values
        );
        let view = map.into_read_only();
        assert_eq!(
            sorted(Vec::from_par_iter(view.par_iter().map(|it| *it))),
            values
        );
        assert_eq!(
            sorted(Vec::from_par_iter(view.into_par_iter().map(|it| it.1))),
            values
        );
    }
}

#[test]
fn sets_are_collected_and_read_in_parallel() {
    let mut set: LockSet<_> = (0..2_000u64).into_par_iter().map(|key| key / 2).collect();
    set.par_extend(500..1_500u64);
    assert_eq!(
        sorted(Vec::from_par_iter(set.par_iter().map(|it| *it))),
        Vec::from_iter(0..1_500)
    );
    assert_eq!(set.into_par_iter().count(), 1_500);
}
