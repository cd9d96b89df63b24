//! [`ReplicatedMap`], its view and its iterators.

mod base;
mod iter;
mod lock;
mod replicas;
mod view;

pub use crate::map::IntoIter;
pub use base::ReplicatedMap;
pub use iter::{Iter, Keys, Refs, Values};
pub use view::ReplicatedMapRef;
