//! Lock-free tables by small index, whose items never move.

mod index_set;
mod segments;

pub use index_set::IndexSet;
pub(crate) use index_set::{Indices, bits};
pub(crate) use segments::Segments;
