//! `Pool` and `WordPool` over a store that fails, against a map of pages.
//!
//! Every error must have a cause, no change may be lost to one, no page may be written ahead of
//! its log position, and a checkpoint that succeeds must have made everything durable.

#![no_main]

mod session;
mod store;

use std::time::Duration;

use arbitrary::Arbitrary;
use nearside::slru::{Builder, Pool, WordPool};
use nearside_fuzz::{Machine, Script};

use session::{Session, Step, Subject, assert_durable, either};
use store::{Store, WORDS};

#[derive(Arbitrary, Debug)]
struct Setup {
    words: bool,
    frames: u8,
    machine: u8,
}

impl Setup {
    fn configure<P>(&self, builder: Builder<P>, store: Store) -> Builder<P> {
        builder
            .frames(4 + usize::from(self.frames >> (self.frames % 8)))
            .page_size(8 * WORDS)
            .frame_timeout(Duration::ZERO)
            .guard_timeout(Duration::ZERO)
            .before_write(move |page, lsn| store.flush_log(page, lsn))
    }

    fn build(&self, store: &Store) -> Subject {
        let [hook, store] = [store.clone(), store.clone()];
        match self.words {
            true => Subject::Words(
                self.configure(WordPool::builder(), hook)
                    .build(store)
                    .unwrap(),
            ),
            false => Subject::Bytes(self.configure(Pool::builder(), hook).build(store).unwrap()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|script: Script<Setup, Step>| {
    let _machine = Machine::enter(script.setup.machine);
    let (store, mut lsn) = (Store::default(), 0);
    for steps in script
        .steps
        .split_inclusive(|step| matches!(step, Step::Reopen { .. }))
    {
        let pool = script.setup.build(&store);
        let mut session = Session::new(&pool, &store, &mut lsn);
        steps.iter().for_each(|&step| session.step(step));
        let (pages, healthy) = session.end();

        store.disk().plan = Default::default();
        let survivors = store.disk().durable.clone();
        assert_eq!(either!(pool, close()).is_ok(), healthy);
        if healthy {
            assert_durable(&store, &pages);
        }
        if !healthy || matches!(steps.last(), Some(Step::Reopen { crash: true })) {
            let mut disk = store.disk();
            (disk.cached, disk.durable) = (survivors.clone(), survivors);
        }
    }
});
