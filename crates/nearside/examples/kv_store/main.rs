//! A small multi-version key-value store, with a bank on top.
//!
//! ```sh
//! cargo run --release -p nearside --example kv_store
//! ```
//!
//! | File | Shows |
//! |---|---|
//! | `store.rs` | Snapshots, write conflicts, vacuum and truncation; `Rcu` and `PerNode` |
//! | `rows.rs` | Versions in a `HashMap`, and which of them the horizon lets go |
//! | `catalog.rs` | Records in a `Pool`, behind a `Cache` with negative entries |
//! | `bank.rs` | Concurrent transfers, whose total is the same in every snapshot |

mod bank;
mod catalog;
mod error;
mod rows;
mod store;

use std::time::Duration;

use bank::{Bank, OPENING_BALANCE};
use store::{Settings, Store};

const ACCOUNTS: u64 = 100;
const TELLERS: u64 = 4;
const TRANSFERS_EACH: usize = 25_000;

fn main() -> Result<(), error::Error> {
    let store = Store::new()?;
    let patience = Duration::from_millis(50);
    store.settings.store(Settings { patience });

    let totals = Bank::open(&store, ACCOUNTS)?.run(TELLERS, TRANSFERS_EACH)?;
    let expected = ACCOUNTS as i64 * OPENING_BALANCE;
    assert!(totals.iter().all(|&total| total == expected));

    store.vacuum()?;
    let stats = store.stats();
    let transfers = TELLERS as usize * TRANSFERS_EACH;
    println!("{transfers} transfers, {} conflicts", stats.conflicts);
    println!("{} audits, each with a total of {expected}", totals.len());
    println!(
        "{} versions and {} statuses are left",
        stats.versions, stats.statuses
    );
    Ok(())
}
