//! Hands histories to the Wing-Gong-Lowe checker of `todc-utils`, in pieces.
//!
//! That crate has no dependencies. `porcupine-rs` has the same algorithm, but would bring criterion,
//! regex and serde into every sanitizer and cross build, and `stateright` searches without
//! remembering where it has been. The search is quadratic at best, so a history is cut after calls
//! that overlap no other and leave a known state. That loses nothing, and keeps a failure short.

use std::fmt::{self, Debug, Write};
use std::hash::Hash;
use std::marker::PhantomData;

use todc_utils::linearizability::WGLChecker;
use todc_utils::linearizability::history::{Action, History};
use todc_utils::specifications::Specification;

use super::Event;

/// How one key behaves when calls come one at a time.
pub trait Spec {
    /// What the key holds. It starts as the default.
    type State: Clone + Debug + Default + Eq + Hash;
    /// A call, with its result.
    type Op: Clone + Debug;

    /// The state after `op`, or `None` if `op` cannot have had its result in `state`.
    fn step(state: &Self::State, op: &Self::Op) -> Option<Self::State>;

    /// The state after `op`, if that is the same whatever came before.
    fn reveals(_op: &Self::Op) -> Option<Self::State> {
        None
    }
}

/// A broken promise.
pub struct Violation(pub String);

impl Violation {
    /// Fails with `message` unless the promise was `kept`.
    ///
    /// # Errors
    /// If it was not.
    pub fn unless(kept: bool, message: fmt::Arguments<'_>) -> Result<(), Self> {
        kept.then_some(()).ok_or_else(|| Self(message.to_string()))
    }
}

impl Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug)]
enum Step<State, Op> {
    StartFrom(State),
    Call(Op),
}

struct Piecewise<S>(PhantomData<S>);

impl<S: Spec> Specification for Piecewise<S> {
    type State = S::State;
    type Operation = Step<S::State, S::Op>;

    fn init() -> S::State {
        S::State::default()
    }

    fn apply(step: &Self::Operation, state: &S::State) -> (bool, S::State) {
        let next = match step {
            Step::StartFrom(start) => Some(start.clone()),
            Step::Call(op) => S::step(state, op),
        };
        (next.is_some(), next.unwrap_or_default())
    }
}

/// Checks the events of one key, which are in the order of their starts.
pub(super) fn linearizable<S: Spec>(events: &[Event<S::Op>]) -> Result<(), Violation> {
    let (mut state, mut first, mut latest_end) = (S::State::default(), 0, 0);
    for (at, pair) in events.windows(2).enumerate() {
        let (event, next) = (&pair[0], &pair[1]);
        let is_alone = latest_end < event.time.start && event.time.end < next.time.start;
        latest_end = latest_end.max(event.time.end);
        if is_alone && let Some(revealed) = S::reveals(&event.op) {
            check_piece::<S>(state, &events[first..=at])?;
            (state, first) = (revealed, at + 1);
        }
    }
    check_piece::<S>(state, &events[first..])
}

fn check_piece<S: Spec>(state: S::State, events: &[Event<S::Op>]) -> Result<(), Violation> {
    let is_linearizable = match events {
        [only] => S::step(&state, &only.op).is_some(),
        _ => WGLChecker::<Piecewise<S>>::is_linearizable(translate(state.clone(), events)),
    };
    if is_linearizable {
        return Ok(());
    }
    let key = events[0].key;
    let mut report = format!("no order explains these calls on key {key}, from {state:?}:");
    for Event { node, time, op, .. } in events {
        _ = write!(report, "\n  {time:?} on node {node}: {op:?}");
    }
    Err(Violation(report))
}

/// Each event is a process of its own, since the parts of one call overlap each other.
fn translate<State: Clone, Op: Clone>(
    state: State,
    events: &[Event<Op>],
) -> History<Step<State, Op>> {
    let calls = events
        .iter()
        .map(|event| (event.time.clone(), Step::Call(event.op.clone())));
    let mut actions = Vec::new();
    for (process, (time, step)) in calls.chain([(0..0, Step::StartFrom(state))]).enumerate() {
        actions.push((time.start, process, Action::Call(step.clone())));
        actions.push((time.end, process, Action::Response(step)));
    }
    actions.sort_by_key(|(stamp, ..)| *stamp);
    History::from_actions(actions.into_iter().map(|it| (it.1, it.2)).collect())
}
