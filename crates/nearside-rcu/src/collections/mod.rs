//! Lock-free tables by small index, whose items never move.

mod index_set;
mod segments;

pub(crate) use index_set::{IndexSet, Indices, bits};
pub(crate) use segments::Segments;
