//! The `durable_db` example.

#![cfg(unix)]

#[path = "../../examples/durable_db/db.rs"]
mod db;
#[path = "../../examples/durable_db/error.rs"]
mod error;
#[path = "../../examples/durable_db/heap.rs"]
mod heap;
#[path = "../../examples/durable_db/page.rs"]
mod page;
#[path = "../../examples/durable_db/wal.rs"]
mod real_wal;
#[path = "../../examples/durable_db/session.rs"]
mod session;

mod kills;
mod tables;
mod wal;
mod workload;
