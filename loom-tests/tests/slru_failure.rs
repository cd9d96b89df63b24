//! A model that fails as a user's does, by unwinding. It has a program of its own, because the
//! other models' harness ends the process at a panic.

#![cfg(loom)]

use nearside_slru::{MemoryStore, Pool};

#[test]
fn a_failed_model_does_not_abort_the_test_program() {
    for deadlocks in [false, true] {
        let body = move || {
            let builder = Pool::builder().frames(4).page_size(8);
            let pool = builder.build(MemoryStore::new()).unwrap();
            (0..3).for_each(|page| drop(pool.create(page).unwrap()));
            let _held = (pool.read(0), pool.write(1), pool.pin(2));
            assert!(deadlocks, "a failure on purpose");
            loom::thread::park();
        };
        assert!(std::panic::catch_unwind(|| loom::model(body)).is_err());
    }
}
