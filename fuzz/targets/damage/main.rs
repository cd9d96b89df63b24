//! Segment directories and transaction directories whose files have been damaged.
//!
//! Nothing may panic or hang. Damage that the formats can detect must give an error, never a wrong
//! answer, and what was not damaged must be kept.

#![no_main]

mod fixtures;
mod harm;
mod logs;
mod segments;

use arbitrary::Arbitrary;
use nearside_fuzz::Script;

use harm::Harm;

#[derive(Arbitrary, Debug)]
enum Input {
    Segments(Script<segments::Setup, segments::Step>),
    Log(Script<logs::Setup, Harm>),
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    match input {
        Input::Segments(script) => segments::run(&script.setup, &script.steps),
        Input::Log(script) => logs::run(&script.setup, &script.steps),
    }
});
