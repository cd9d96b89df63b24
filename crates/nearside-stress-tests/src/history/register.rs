//! The specification of one key of a map, one `Rcu`, or one page or word of a pool, and the weaker
//! one of their replicas.

use std::collections::{BTreeMap, BTreeSet};

use super::check::linearizable;
use super::{Event, Evidence, History, Spec, Violation};

/// What a key holds, if anything.
pub type Content = Option<u64>;

/// What a call came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It read this.
    Read(Content),
    /// It read whether there is anything.
    Holds(bool),
    /// It is a write that found this, and so changed nothing.
    Left(Content),
    /// It replaced the first by the second.
    Swap(Content, Content),
    /// It wrote this, whatever was there.
    Store(Content),
    /// It removed this, if it was there.
    Discard(u64),
}

impl Access {
    /// A removal that returned `old`.
    pub fn removal(old: Content) -> Self {
        old.map_or(Self::Left(None), |_| Self::Swap(old, None))
    }

    fn is_read(self) -> bool {
        matches!(self, Self::Read(_) | Self::Holds(_))
    }

    fn seen(self) -> Content {
        match self {
            Self::Read(seen) | Self::Left(seen) => seen,
            _ => None,
        }
    }

    fn written(self) -> Content {
        match self {
            Self::Swap(_, new) | Self::Store(new) => new,
            _ => None,
        }
    }

    /// Whether it is known to have changed something.
    fn is_change(self) -> bool {
        matches!(self, Self::Swap(..) | Self::Store(Some(_)))
    }
}

impl Spec for Access {
    type State = Content;
    type Op = Self;

    fn step(&held: &Content, op: &Self) -> Option<Content> {
        match *op {
            Self::Read(seen) | Self::Left(seen) => (seen == held).then_some(held),
            Self::Holds(any) => (any == held.is_some()).then_some(held),
            Self::Swap(old, new) => (old == held).then_some(new),
            Self::Store(new) => Some(new),
            Self::Discard(unwanted) => Some(held.filter(|&held| held != unwanted)),
        }
    }

    fn reveals(op: &Self) -> Option<Content> {
        match *op {
            Self::Read(now) | Self::Left(now) | Self::Swap(_, now) | Self::Store(now) => Some(now),
            Self::Holds(_) | Self::Discard(_) => None,
        }
    }
}

impl History<Access> {
    /// Checks what replicas promise: nodes may disagree during a write, and at no other time.
    ///
    /// - Each node's reads are linearizable together with all writes. So no node goes back, and
    ///   none is behind a write that has returned, even one that changed nothing.
    /// - So are all nodes' reads together, once each may have begun as early as the writes that it
    ///   overlaps. So all nodes see one order of writes.
    ///
    /// # Errors
    /// If either fails.
    pub fn check_replicas(self) -> Result<Evidence, Violation> {
        self.check_each(|events| {
            let nodes: BTreeSet<_> = events.iter().map(|event| Some(event.node)).collect();
            let mut views = nodes.into_iter().chain([None]);
            views.try_for_each(|node| linearizable::<Access>(&seen_from(node, events)))
        })
    }
}

/// The history as it must be on `node`, or as a whole if there is none.
fn seen_from(node: Option<u32>, events: &[Event<Access>]) -> Vec<Event<Access>> {
    let birth = |event: &Event<Access>| Some((event.op.written()?, event.time.start));
    let births: BTreeMap<_, _> = events.iter().filter_map(birth).collect();
    let (mut view, mut writes) = (Vec::new(), Vec::<&Event<Access>>::new());
    for event in events {
        writes.retain(|write| write.time.end > event.time.start);
        let mut seen = event.clone();
        let is_local = node == Some(event.node);
        if !is_local && !event.op.is_change() {
            let earliest = writes.first().unwrap_or(&event).time.start;
            // Nothing is seen before it is written. Saying so spares the search most of its work.
            let written = event.op.seen().and_then(|value| births.get(&value));
            let written = written.map_or(0, |&start| event.time.start.min(start));
            seen.time.start = earliest.max(written);
        }
        if !event.op.is_read() {
            writes.push(event);
        }
        if is_local || node.is_none() || !event.op.is_read() {
            view.push(seen);
        }
    }
    // Of two like reads from one start, the shorter implies the longer. Keeping both would double
    // the search.
    view.sort_by_key(|event| (event.time.start, event.op, event.time.end));
    view.dedup_by(|longer, kept| {
        let is_alike = (longer.time.start, longer.op) == (kept.time.start, kept.op);
        is_alike && (kept.op.is_read() || matches!(kept.op, Access::Left(_)))
    });
    view
}
