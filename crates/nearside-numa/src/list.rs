//! A list that only grows, and that is read and extended without a lock.
//!
//! Model: `racing_pushes_are_both_listed_and_seen_whole`.

use nearside_sync::{OnceBox, const_unless_loom};

/// Items in the order that they were added. They never move.
#[derive(Debug)]
pub struct List<T>(OnceBox<(T, List<T>)>);

impl<T> List<T> {
    const_unless_loom! {
        /// Makes an empty list.
        pub fn new() -> Self {
            Self(OnceBox::new())
        }
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.links().map(|(item, _)| item)
    }

    fn links(&self) -> impl Iterator<Item = &(T, List<T>)> {
        std::iter::successors(self.0.get(), |(_, rest)| rest.0.get())
    }

    /// Adds `item` at the end.
    pub fn push(&self, item: T) {
        let (mut end, mut link) = (self, (item, List::new()));
        loop {
            end = end.links().last().map_or(end, |(_, rest)| rest);
            match end.0.set(link) {
                Ok(()) => return,
                Err(refused) => link = refused,
            }
        }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}
