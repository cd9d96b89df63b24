//! Reserving ids, apart from the log, whose locks could stand in for a missing ordering.

#![cfg(loom)]

use std::convert::Infallible;

use nearside_loom_tests::{Plain, both, model};
use nearside_txn::model::Ids;

#[test]
fn an_id_that_is_ready_has_its_page() {
    model(3, || {
        let (ids, page) = (Ids::new(0), Plain::default());
        let begin = || {
            let Ok(()) = ids.prepare(1, |_, _| {
                page.write();
                Ok::<_, Infallible>(true)
            });
            page.read();
        };
        both(begin, begin);
    });
}
