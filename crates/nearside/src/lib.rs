#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub use {
    nearside_cache as cache, nearside_map as map, nearside_numa as numa, nearside_rcu as rcu,
    nearside_slru as slru, nearside_txn as txn,
};

/// The example `kv_store`, which the benchmark tool measures. Not part of the API.
#[cfg(feature = "__kv_store")]
#[doc(hidden)]
#[allow(missing_debug_implementations)]
#[path = "../examples/kv_store"]
pub mod kv_store {
    pub mod catalog;
    pub mod error;
    pub mod rows;
    pub mod store;
}
