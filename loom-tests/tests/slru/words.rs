//! `WordPool`.

use nearside_loom_tests::{both, model};
use nearside_slru::WordPool;
use nearside_sync::modelled::allow_stale_seq_cst_loads;

use crate::pools::{Words, build, set_word};

#[test]
fn loom_word_load_against_refill() {
    model(3, || {
        allow_stale_seq_cst_loads();
        let pool = &build!(WordPool, 1);
        pool.prefetch(1).unwrap();
        let load = || {
            for page in [1, 2] {
                match pool.try_load(page, 0) {
                    Ok(word) => assert_eq!(word, page),
                    Err(error) => assert!(error.is_would_block()),
                }
            }
        };
        both(load, || pool.prefetch(2).unwrap());
    });
}

#[test]
fn loom_word_update_against_evict() {
    model(3, || {
        let pool = &build!(WordPool, 1);
        // An update that changes nothing leaves the frame biased and clean.
        (0..4).for_each(|_| _ = pool.update(0, 0, |_| None).unwrap());
        let evict = || pool.prefetch(1).unwrap();
        both(|| set_word(pool, 0, 7), evict);
        assert_eq!(pool.load(0, 0).unwrap(), 7);
    });
}

#[test]
fn loom_word_update_against_write_back() {
    // A change of 0 has no log position, whose upkeep would order it too.
    for last in [7, 0] {
        model(3, move || {
            let pool = &build!(WordPool, 4);
            (2..6).for_each(|value| set_word(pool, 0, value));
            let checkpoint = || pool.checkpoint().unwrap();
            both(|| set_word(pool, 0, last), checkpoint);
            checkpoint();
            assert_eq!(pool.store().records().synced[&0], last);
        });
    }
}

/// The call that made the change may not have returned, but whoever has seen it relies on it.
#[test]
fn loom_checkpoint_covers_a_word_that_was_seen() {
    let update: fn(&Words) = |pool| set_word(pool, 1, 0);
    let create: fn(&Words) = |pool| pool.create(1).unwrap();
    for (change, biased) in [(update, false), (update, true), (create, false)] {
        model(2, move || {
            let pool = &build!(WordPool, 4);
            pool.prefetch(1).unwrap();
            if biased {
                (0..4).for_each(|_| _ = pool.update(1, 0, |_| None).unwrap());
            }
            both(
                || change(pool),
                || {
                    if pool.load(1, 0).unwrap() == 0 {
                        pool.checkpoint().unwrap();
                        assert_eq!(pool.store().records().synced.get(&1), Some(&0));
                    }
                },
            );
        });
    }
}

/// Each side changes its page's word and then reads the other's, by a load or by a refused update.
#[test]
fn loom_words_are_sequentially_consistent() {
    let load: fn(&Words, u64) -> u64 = |pool, page| pool.load(page, 0).unwrap();
    let refuse: fn(&Words, u64) -> u64 = |pool, page| {
        let refused = pool.update(page, 0, |_| None).unwrap();
        refused.unwrap_err()
    };
    for read in [load, refuse] {
        model(1, move || {
            let pool = &build!(WordPool, 4);
            (0..2).for_each(|page| pool.prefetch(page).unwrap());
            let side = |own: u64| {
                set_word(pool, own, 7);
                read(pool, 1 - own)
            };
            assert!(matches!(both(|| side(0), || side(1)), (7, _) | (_, 7)));
        });
    }
}

/// The same, while one page moves to another frame. The old frame still has the old word, and
/// only its version keeps a load from returning that.
#[test]
fn loom_words_are_sequentially_consistent_across_frames() {
    model(1, || {
        let pool = &build!(WordPool, 3);
        pool.keep_resident(0).unwrap();
        pool.prefetch(1).unwrap();
        pool.keep_resident(2).unwrap();
        let stay = || {
            set_word(pool, 0, 7);
            pool.try_load(1, 0).unwrap_or(7)
        };
        let move_page = || {
            pool.keep_resident(3).unwrap();
            pool.allow_eviction(2);
            set_word(pool, 1, 7);
            pool.load(0, 0).unwrap()
        };
        assert!(matches!(both(stay, move_page), (7, _) | (_, 7)));
    });
}
