//! Real histories of each structure, checked against what its documentation promises.
//!
//! Each module's `rejects_` tests put a faulty structure through the same rounds.

#![cfg(target_os = "linux")]

mod cache;
mod lock_map;
mod maps;
mod pools;
mod published;
mod replicas;
mod snapshots;

/// How the checker's reports begin.
const NO_ORDER: &str = "no order explains";
