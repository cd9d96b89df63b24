//! What the journal says. A record is a word with its kind in the low byte and a count above that,
//! and then that many numbers.
//!
//! Records may be replayed in any order, and any number of times.

/// A transaction's id and then those of its subtransactions, in ascending order.
pub(crate) type Tree = std::sync::Arc<[u64]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    /// These ids have committed.
    Commit = 1,
    /// These ids, which were prepared, have aborted.
    Abort = 2,
    /// These ids are prepared, unless they have a final status.
    Prepare = 3,
    /// If one of these ids has committed, so have the others.
    Together = 4,
    /// These pages were about to be written for the first time, with zeros.
    NewPages = 5,
}

#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) fact: Fact,
    /// Ids, or the numbers of pages. There is at least one, and they ascend.
    pub(crate) numbers: Tree,
}

/// Records, as they are written.
#[derive(Debug, Default)]
pub(crate) struct Records(pub(super) Vec<u64>);

impl Records {
    /// Adds a record, unless there are no numbers.
    pub(crate) fn push(&mut self, fact: Fact, numbers: impl IntoIterator<Item = u64>) {
        let start = self.0.len();
        self.0.push(0);
        self.0.extend(numbers);
        match self.0.len() - start - 1 {
            0 => self.0.truncate(start),
            count => self.0[start] = (count as u64) << 8 | fact as u64,
        }
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(crate) fn words(&self) -> usize {
        self.0.len()
    }

    /// Returns `None` if they are malformed.
    pub(super) fn decode(&self) -> Option<Vec<Record>> {
        use Fact::*;
        let (mut rest, mut records) = (&self.0[..], Vec::new());
        while let Some((&head, tail)) = rest.split_first() {
            let mut facts = [Commit, Abort, Prepare, Together, NewPages].into_iter();
            let fact = facts.find(|&fact| fact as u64 == head & 0xFF)?;
            let numbers;
            (numbers, rest) = tail.split_at_checked(usize::try_from(head >> 8).ok()?)?;
            if numbers.is_empty() || !numbers.is_sorted() {
                return None;
            }
            let numbers = numbers.into();
            records.push(Record { fact, numbers });
        }
        Some(records)
    }
}
