//! [`HashSet`], its view and its iterators: a [`HashMap`](crate::HashMap) whose values are `()`.

mod base;
mod iter;
pub(crate) mod view;

pub use base::HashSet;
pub use iter::{IntoIter, Iter, Refs};
pub use view::HashSetRef;
