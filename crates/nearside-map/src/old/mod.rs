//! The table that the cache still stands on.

#![allow(dead_code, unused_imports)]

mod count;
mod shards;
pub(crate) mod table;
