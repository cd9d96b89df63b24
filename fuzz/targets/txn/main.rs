//! `Transactions` and a bare `CommitLog` against lists of statuses, across reopening and crashes.
//!
//! A crash is a copy of the directory taken while the log is open, which is what `kill -9` leaves.

#![no_main]

mod log;
mod restart;
mod session;

use arbitrary::Arbitrary;
use nearside_fuzz::Script;

#[derive(Arbitrary, Debug)]
enum Input {
    Transactions(Script<restart::Setup, session::Step>),
    Log(Script<(), log::Step>),
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    match input {
        Input::Transactions(script) => restart::run(&script.setup, &script.steps),
        Input::Log(script) => log::run(&script.steps),
    }
});
