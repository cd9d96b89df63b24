//! Which pages stay.

use std::ops::Range;

use nearside_slru::Pool;

use crate::support::*;

fn visit(pool: &Pool<Numbered>, pages: Range<u64>) {
    pages.for_each(|page| assert_eq!(get(pool, page), page));
}

fn resident(pool: &Pool<Numbered>, pages: Range<u64>) -> u64 {
    pages.filter(|&page| pool.is_resident(page)).count() as u64
}

/// Fills a pool with other pages, then makes half its size hot, then runs `scan` over ten times
/// its size. Nine in ten of the hot pages must stay. A ghost is sometimes lost by chance, and in a
/// small pool one page is more than a tenth, so several of those count together.
fn assert_resists(scan: impl Fn(&Pool<Numbered>, u64)) {
    for (frames, pools) in [(16, 12), (200, 1), (2048, 1)] {
        let left_in_one = |_| {
            let pool = pool(frames as usize, Numbered);
            visit(&pool, 100 * frames..101 * frames);
            (0..3).for_each(|_| visit(&pool, 0..frames / 2));
            (frames..11 * frames).for_each(|page| scan(&pool, page));
            resident(&pool, 0..frames / 2)
        };
        let left: u64 = (0..pools).map(left_in_one).sum();
        assert!(
            left * 10 >= pools * frames / 2 * 9,
            "{left} left in {pools} of {frames} frames"
        );
    }
}

#[test]
fn a_scan_does_not_flush_hot_pages() {
    assert_resists(|pool, page| assert_eq!(get(pool, page), page));
}

#[test]
fn nor_does_one_that_reads_each_page_in_pieces_and_changes_it() {
    assert_resists(|pool, page| {
        (0..3).for_each(|piece| pool.read_at(page, piece * 8, &mut [0; 8]).unwrap());
        pool.write(page).unwrap();
    });
}

#[test]
fn nor_does_one_that_prefetches() {
    assert_resists(|pool, page| {
        pool.prefetch(page + 3).unwrap();
        assert_eq!(get(pool, page), page);
    });
}

const OTHER_TABLE: u64 = 1 << 40;

#[test]
fn nor_do_two_scans_in_turn_or_a_copy_from_one_table_to_another() {
    assert_resists(|pool, page| {
        for _row in 0..4 {
            assert_eq!(get(pool, OTHER_TABLE + page) - get(pool, page), OTHER_TABLE);
        }
    });
    assert_resists(|pool, page| {
        pool.create(OTHER_TABLE + page).unwrap();
        for _row in 0..4 {
            assert_eq!(get(pool, page), page);
            pool.write(OTHER_TABLE + page).unwrap();
        }
    });
}

#[test]
fn nor_does_one_whose_misses_another_thread_takes() {
    assert_resists(|pool, page| {
        if page % 4 == 0 {
            std::thread::scope(|scope| drop(scope.spawn(|| visit(pool, page..page + 4))));
        }
        (0..4).for_each(|_row| assert_eq!(get(pool, page), page));
    });
}

#[test]
fn nor_does_one_that_reads_ahead() {
    assert_resists(|pool, page| {
        if page % 2 == 0 {
            pool.read_ahead(page..page + 3).unwrap();
        }
        assert_eq!(get(pool, page), page);
    });
}

#[test]
fn nor_do_two_scans_of_one_table_at_any_distance() {
    for is_full in [false, true] {
        for distance in [1, 5, 15, 25, 100, 400, 900, 3000] {
            let pool = pool(1000, Numbered);
            visit(&pool, OTHER_TABLE..OTHER_TABLE + 2000 * u64::from(is_full));
            (0..6).for_each(|_| visit(&pool, 0..500));
            for page in 5000..15_000 {
                for _row in 0..3 {
                    assert_eq!(get(&pool, page) - get(&pool, page - distance), distance);
                }
            }
            let left = resident(&pool, 0..500);
            assert!(left >= 450, "{left} left at {distance}, {is_full}");
        }
    }
}

#[test]
fn with_the_hint_no_number_of_scans_takes_more_than_a_few_frames() {
    let pool = pool(1000, Numbered);
    visit(&pool, 0..900);
    for page in 5000..10_000 {
        for distance in [0, 20, 100, 300, 700] {
            assert_eq!(
                stamp_of(&pool.once().read(page - distance).unwrap()),
                page - distance
            );
        }
        pool.once().write(page - 15).unwrap();
    }
    assert_eq!(resident(&pool, 0..900), 900);
}

#[test]
fn a_page_that_came_with_the_hint_can_still_become_hot() {
    let pool = pool(200, Numbered);
    visit(&pool, 1000..1400);
    pool.once().read(0).unwrap();
    for page in 2000..3000 {
        visit(&pool, page..page + 1);
        assert_eq!(stamp_of(&pool.try_read(0).unwrap()), 0);
    }
}

#[test]
fn prefetched_pages_stay_until_they_are_used() {
    let pool = pool(200, Numbered);
    (0..2).for_each(|_| visit(&pool, 1000..1200));
    (0..50).for_each(|page| pool.prefetch(page).unwrap());
    for page in 0..900 {
        pool.prefetch(page + 50).unwrap();
        assert_eq!(stamp_of(&pool.try_read(page).unwrap()), page);
    }
}

#[test]
fn prefetched_pages_that_are_never_used_take_half_the_pool_and_then_leave() {
    let pool = pool(200, Numbered);
    visit(&pool, 0..200);
    (1000..3000).for_each(|page| pool.prefetch(page).unwrap());
    assert!(resident(&pool, 0..200) >= 99);
    visit(&pool, 5000..5600);
    assert_eq!(resident(&pool, 1000..3000), 0);
}

#[test]
fn a_new_working_set_replaces_the_old() {
    // Scattered page numbers share buckets, and must not keep each other out.
    for (frames, stride) in [(200, 1), (256, 1 << 20), (4096, 1 << 20)] {
        let pool = pool(frames as usize, Numbered);
        (0..4).for_each(|_| visit(&pool, 0..frames));
        let new = (frames..frames + frames * 3 / 4).map(|nth| nth * stride);
        for page in (0..10).flat_map(|_| new.clone()) {
            assert_eq!(get(&pool, page), page);
        }
        let missing = new.filter(|&page| !pool.is_resident(page)).count() as u64;
        assert!(
            missing <= frames / 100,
            "{missing} missing from {frames} frames"
        );
    }
}

#[test]
fn nothing_is_evicted_while_a_frame_is_free() {
    let pool = pool(5000, Numbered);
    let mut rng = fastrand::Rng::with_seed(1);
    (0..5000).for_each(|_| drop(pool.read(rng.u64(..)).unwrap()));
    let stats = pool.stats();
    assert_eq!((stats.resident, stats.evictions), (5000, 0));
}

#[test]
fn a_kept_page_stays_until_it_is_released() {
    let pool = pool(4, Numbered);
    let churn = || {
        for first in (10..100).step_by(2) {
            (0..4).for_each(|_| visit(&pool, first..first + 2));
        }
    };
    pool.keep_resident(0).unwrap();
    put(&pool, 0, 7);
    churn();
    assert_eq!(stamp_of(&pool.try_read(0).unwrap()), 7);
    assert!(pool.allow_eviction(0) && !pool.allow_eviction(0));
    churn();
    assert!(!pool.is_resident(0));
}
