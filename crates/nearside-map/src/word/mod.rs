//! [`WordMap`], its iterators and the [`Word`] trait.

mod bucket;
mod convert;
mod iter;
mod map;
mod operations;
mod pair;
mod table;
mod traits;
mod value;

pub use convert::Word;
pub use iter::{IntoIter, Iter};
pub use map::WordMap;
pub use operations::GetMany;
#[cfg(loom)]
#[doc(hidden)]
pub use pair::use_wide_atomics;
