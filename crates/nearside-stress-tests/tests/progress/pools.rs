//! Hits in the pools, while other threads are stopped in updates, write-backs and checkpoints.

use std::hint::black_box;

use nearside::slru::{MemoryStore, Pool, WordPool};
use nearside_stress_tests::progress::Trial;
use nearside_stress_tests::{Machine, Rng, alone};

use crate::{TRIAL, blocks, finishes, passes};

const FRAMES: usize = 8;
const PAGE_SIZE: usize = 64;

fn word_pool(pages: u64) -> WordPool<MemoryStore> {
    let builder = WordPool::builder().frames(FRAMES).page_size(PAGE_SIZE);
    let pool = builder.build(MemoryStore::new()).unwrap();
    (0..pages).for_each(|page| pool.create(page).unwrap());
    pool
}

fn word_call(pool: &WordPool<MemoryStore>, pages: u64, rng: &mut Rng) {
    let (page, index) = (rng.u64(..pages), rng.usize(..2));
    match rng.bool() {
        true => _ = black_box(pool.load(page, index).unwrap()),
        false => _ = pool.update(page, index, |word| Some(word + 1)).unwrap(),
    }
}

/// Victims use the first `pages`, and witnesses the first two.
fn word_trial(pool: &WordPool<MemoryStore>, pages: u64, races: bool) {
    let victim = |rng: &mut Rng| match rng.u8(..16) {
        0 => pool.checkpoint().unwrap(),
        1 => _ = pool.write_back(2).unwrap(),
        _ => word_call(pool, pages, rng),
    };
    passes(Trial { races, ..TRIAL }, &victim, &|rng| {
        word_call(pool, 2, rng)
    });
}

#[test]
fn resident_words_are_lock_free() {
    let _alone = alone();
    word_trial(&word_pool(2), 2, true);
}

/// A search that is under way while a page is evicted may have to take a lock, so nobody races.
#[test]
fn kept_words_do_not_wait_for_a_stopped_eviction() {
    let _alone = alone();
    let pool = word_pool(32);
    (0..2).for_each(|page| pool.keep_resident(page).unwrap());
    word_trial(&pool, 32, false);
    assert!(pool.stats().evictions > 100);
}

fn page_pool() -> Pool<MemoryStore> {
    let builder = Pool::builder().frames(FRAMES).page_size(PAGE_SIZE);
    let pool = builder.build(MemoryStore::new()).unwrap();
    (0..4).for_each(|page| drop(pool.create(page).unwrap()));
    pool
}

fn read_page(pool: &Pool<MemoryStore>, rng: &mut Rng) {
    match (rng.u64(..2), rng.u8(..3)) {
        (page, 0) => _ = black_box(pool.read(page).unwrap()[0]),
        (page, 1) => _ = black_box(pool.pin(page).unwrap().read().unwrap().version()),
        (page, _) => pool.read_at(page, 0, &mut [0; 8]).unwrap(),
    }
}

#[test]
fn readers_of_a_page_that_nobody_writes_are_lock_free() {
    let _alone = alone();
    let pool = page_pool();
    let victim = |rng: &mut Rng| match rng.u8(..16) {
        0 => pool.checkpoint().unwrap(),
        1..4 => pool.write(rng.u64(2..4)).unwrap()[0] ^= 1,
        _ => read_page(&pool, rng),
    };
    finishes(Machine::Real, &victim, &|rng| read_page(&pool, rng));
}

#[test]
fn blocks_users_of_a_page_that_is_written() {
    let _alone = alone();
    let pool = page_pool();
    blocks(Machine::Real, &|rng| match rng.bool() {
        true => pool.write(0).unwrap()[0] ^= 1,
        false => read_page(&pool, rng),
    });
}
