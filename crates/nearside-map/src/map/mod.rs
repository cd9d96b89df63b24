//! [`HashMap`], its view, its iterators and what its calls return.

mod base;
mod held;
mod iter;
mod outcomes;
pub(crate) mod view;

pub use crate::table::Operation;
pub use base::HashMap;
pub use iter::{GetMany, IntoIter, Iter, Keys, Refs, Values};
pub use outcomes::{Compute, Computed, OccupiedError, TryInsertError};
pub use view::HashMapRef;
