//! Lock-free, NUMA-aware shared state for database engines and servers.
//!
//! This crate only re-exports the others, and passes on their features. Each of them can be used alone.
//!
//! ```
//! use nearside::cache::Cache;
//! use nearside::map::HashMap;
//! use nearside::rcu::Rcu;
//!
//! let settings = Rcu::new(String::from("read-write"));
//! let sessions = HashMap::new();
//! let catalog = Cache::<u32, String>::builder().max_entries(1000).build()?;
//!
//! sessions.insert(7, settings.load_owned());
//! catalog.insert(1259, String::from("pg_class"));
//! assert_eq!(sessions.get(&7).unwrap().as_str(), "read-write");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
