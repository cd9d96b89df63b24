//! Pools of several shards.

use nearside_loom_tests::{both, model};
use nearside_slru::models::shard_of;
use nearside_slru::{Error, Pool};

use crate::pools::{Bytes, build, get, set};

/// A page of each of two shards. Only page 0 is written.
fn one_of_each_shard(pool: &Bytes) -> [u64; 2] {
    let other = (200..300).find(|&page| shard_of(pool, page) != shard_of(pool, 0));
    [0, other.unwrap()]
}

/// The one free frame holds a dirty page of one shard, and a page of the other wants it.
#[test]
fn loom_a_miss_takes_a_frame_from_another_shard() {
    model(1, || {
        let pool = &build!(Pool, 1, 2);
        let [own, other] = one_of_each_shard(pool);
        set(pool, own, 5);
        let flush = || {
            pool.flush(own..=own).unwrap();
            assert_eq!(pool.store().records().synced.get(&own), Some(&5));
        };
        both(flush, || assert_eq!(get(pool, other), other));
        assert_eq!((get(pool, own), pool.stats().resident), (5, 4));
    });
}

#[test]
fn loom_misses_in_two_shards_share_the_last_frames() {
    model(2, || {
        let pool = &build!(Pool, 2, 2);
        let [own, other] = one_of_each_shard(pool);
        pool.prefetch(1).unwrap();
        let miss = |page| assert_eq!(get(pool, page), page);
        both(|| miss(own), || miss(other));
        assert_eq!(pool.stats().resident, 4);
    });
}

#[test]
fn loom_truncate_against_a_miss_in_either_shard() {
    for shard in 0..2 {
        model(2, move || {
            let pool = &build!(Pool, 4, 2);
            let page = one_of_each_shard(pool)[shard];
            let miss = || {
                assert!(matches!(
                    pool.read(page),
                    Ok(_) | Err(Error::Truncated { .. })
                ))
            };
            both(|| pool.truncate(page + 1).unwrap(), miss);
            assert!(!pool.is_resident(page));
        });
    }
}
